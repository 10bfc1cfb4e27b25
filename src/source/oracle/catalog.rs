//! From the data dictionary to a [`Table`] that is fit to publish, or the reason why it is not.

use std::collections::BTreeMap;

use super::types::Type;
use super::{OracleSource, sql};
use crate::config::TableConfig;
use crate::model::{Capture, Cell, Column, Family, Fault, Log, Result, Table, TableName};
use crate::source::selection::{Found, Unique, primary_key, select};

const OR_ROWSCN: &str = "or use capture = \"rowscn\"";

pub(super) fn is(cell: &Cell, text: &str) -> bool {
    cell.text() == Some(text)
}

impl OracleSource {
    pub(super) fn list_tables(&mut self, pattern: &TableName) -> Result<Vec<TableName>> {
        if !pattern.is_pattern() {
            return Ok(vec![pattern.clone()]);
        }
        let machinery = ["MLOG$_", "RUPD$_", sql::VIEW_PREFIX];
        let rows = self.all(sql::tables(&pattern.schema))?;
        let names = rows.iter().map(|row| TableName {
            schema: pattern.schema.clone(),
            table: row[0].to_string(),
        });
        Ok(names
            .filter(|n| !machinery.iter().any(|m| n.table.starts_with(m)))
            .collect())
    }

    pub(super) fn describe_table(
        &mut self,
        config: &TableConfig,
        capture: Option<Capture>,
    ) -> Result<Table> {
        let name = &config.name;
        // First, so that DDL during these questions shows as a digest that no longer fits.
        let digest = self.digest_columns(&[name])?.pop().unwrap_or_default();
        let found = self.columns(name)?;
        let uniques = self.uniques(config)?;
        let mut table = select(config, &found, &uniques)?;
        table.columns_digest = digest;
        let organization = self.first(sql::organization(name))?;
        table.has_row_scn = organization.is_some_and(|row| row[0] == Cell::Null);
        // Two such times can be equal to the database and still differ as text.
        if let Some(column) = table.key_columns().find(|c| Type::of(c) == Type::Zoned) {
            return Err(Fault::table(
                format!(
                    "key column {} has the type {}",
                    column.name, column.declared
                ),
                "choose other columns with key = [...]",
            ));
        }
        let grant = format!("GRANT SELECT ON {name} TO {}", self.user);
        let probe = self.all(sql::probe_select(&name.schema, &name.table));
        probe.map_err(|error| error.or_grant(grant))?;
        match capture {
            Some(Capture::Rowscn) => {}
            capture => match self.first(sql::log_options(name))? {
                Some(options) => table.log = Some(self.log(&table, &uniques, &options)?),
                None if capture.is_some() => return Err(self.no_log(&table)),
                None => {}
            },
        }
        Ok(table)
    }

    pub(super) fn columns(&mut self, name: &TableName) -> Result<Vec<Found>> {
        let mut columns = Vec::new();
        for row in self.all(sql::columns(&name.schema, &name.table))? {
            let [
                column,
                declared,
                width,
                precision,
                scale,
                nullable,
                id,
                hidden,
            ] = &row[..]
            else {
                continue;
            };
            let (column, declared) = (column.to_string(), declared.to_string());
            // An unused column keeps a place in the catalog, under a name of the system's.
            if is(hidden, "YES") && column.starts_with("SYS_") && column.ends_with('$') {
                continue;
            }
            let typed = Type::parse(&declared).map(|t| {
                (
                    t.kind(precision.parse(), scale.parse()),
                    t.family(&declared),
                )
            });
            let mut found = Found::new(column, declared, typed, is(nullable, "N"));
            found.column.width = width.parse().unwrap_or_default();
            found.column.bit = id.parse().unwrap_or(u32::MAX);
            columns.push(found);
        }
        if columns.is_empty() {
            return Err(self.no_table(name)?);
        }
        Ok(columns)
    }

    pub(super) fn no_table(&mut self, name: &TableName) -> Result<Fault> {
        let remedy = match self.first(sql::near_name(name))? {
            Some(row) => {
                let (schema, table) = (row[0].to_string(), row[1].to_string());
                format!("did you mean name = '{}'?", TableName { schema, table })
            }
            None => format!(
                "check its `name` under [[table]], or have a DBA run: GRANT SELECT ON {name} TO {}",
                self.user
            ),
        };
        let cause = format!(
            "no such table or view exists, or {} may not see it",
            self.user
        );
        Ok(Fault::table(cause, remedy))
    }

    /// The primary key, and the unique indexes if that may not be the key.
    pub(super) fn uniques(&mut self, config: &TableConfig) -> Result<Vec<Unique>> {
        let rows = self.all(sql::primary_key(&config.name))?;
        let mut uniques = Vec::from_iter(rows.first().map(|first| Unique {
            columns: rows.iter().map(|row| row[0].to_string()).collect(),
            primary: true,
            immediate: is(&first[1], "NOT DEFERRABLE"),
            validated: is(&first[2], "VALIDATED"),
        }));
        if uniques.is_empty() || config.key.is_some() {
            let mut indexes = BTreeMap::<_, Vec<String>>::new();
            for row in self.all(sql::unique_indexes(&config.name))? {
                let index = (row[0].to_string(), row[1].to_string());
                indexes.entry(index).or_default().push(row[2].to_string());
            }
            uniques.extend(indexes.into_values().map(|columns| Unique {
                columns,
                primary: false,
                immediate: true,
                validated: true,
            }));
        }
        Ok(uniques)
    }

    fn no_log(&self, table: &Table) -> Fault {
        let whole = !table.columns.iter().any(|c| c.family == Family::Lob);
        let content = sql::LogContent::of(table, whole);
        Fault::table(
            format!("it has no materialized view log that {} may see", self.user),
            format!(
                "run `highwater setup --apply`, or have its owner run {}, then GRANT SELECT, \
                 DELETE on the MLOG$_ table TO {}; or use capture = \"rowscn\"",
                sql::create_log(table, &content, None),
                self.user
            ),
        )
    }

    fn log(&mut self, table: &Table, uniques: &[Unique], options: &[Cell]) -> Result<Log> {
        let name = &table.name;
        let [
            log_name,
            has_key,
            has_sequence,
            has_new_values,
            staging,
            commit_scn,
        ] = options
        else {
            return Err(self.no_log(table));
        };
        if is(staging, "YES") {
            let remedy = format!("replace it with an ordinary log, {OR_ROWSCN}");
            return Err(Fault::table("its log is a staging log", remedy));
        }
        let views = self.subscription(name, is(commit_scn, "YES"))?;
        let Some(primary) = primary_key(table, uniques) else {
            return Err(Fault::table(
                "a log is read by primary key, and the table's key is not one",
                format!("add a primary key and remove key = [...], {OR_ROWSCN}"),
            ));
        };
        let log_name = log_name.to_string();
        let logged = self.all(sql::columns(&name.schema, &log_name))?;
        let own = self.all(sql::columns(&name.schema, &name.table))?;
        // A log column that kept its scale when the table's grew holds rounded values.
        let is_logged = |column: &Column| {
            let type_in = |rows: &[Vec<Cell>]| {
                let row = rows.iter().find(|row| is(&row[0], &column.name))?;
                Some((row[1].to_string(), row[4].parse().unwrap_or(i32::MAX)))
            };
            let types = type_in(&logged).zip(type_in(&own));
            types.is_some_and(|(logged, own)| logged.0 == own.0 && logged.1 >= own.1)
        };
        if !is(has_key, "YES") || !table.key_columns().all(is_logged) {
            let remedy =
                format!("run ALTER MATERIALIZED VIEW LOG ON {name} ADD PRIMARY KEY, {OR_ROWSCN}");
            return Err(Fault::table(
                "its log does not hold the primary key",
                remedy,
            ));
        }
        let (has_sequence, has_new_values) = (is(has_sequence, "YES"), is(has_new_values, "YES"));
        // A change vector is only a hint, so no update is dropped without its values.
        if let Some(watched) = table.watched_columns() {
            let watched: Vec<_> = watched.collect();
            if !watched.iter().all(|c| has_new_values && is_logged(c)) {
                // FORCE passes over those that the log has, and ADD needs at least one.
                let listed: Vec<_> = watched.iter().map(|c| sql::QUOTED.name(&c.name)).collect();
                return Err(Fault::table(
                    "only_when_changed needs the old and new values of its columns in the log",
                    format!(
                        "run ALTER MATERIALIZED VIEW LOG FORCE ON {name} ADD ({}) INCLUDING NEW \
                         VALUES, {OR_ROWSCN}",
                        listed.join(", ")
                    ),
                ));
            }
        }
        self.probe_log(&name.schema, &log_name, views.is_none())?;
        let whole_rows = has_new_values && table.columns.iter().all(is_logged);
        Ok(Log {
            name: log_name,
            has_sequence,
            replayable: has_sequence && whole_rows && primary.immediate,
            views,
        })
    }

    /// This pipeline's two views, or `None` if the log is its own.
    fn subscription(
        &mut self,
        name: &TableName,
        by_commit_scn: bool,
    ) -> Result<Option<[String; 2]>> {
        let views = sql::view_names(&self.pipeline, name);
        if !by_commit_scn && self.number(sql::own_views(&views))? == Some(2) {
            return Ok(Some(views));
        }
        self.ensure_unshared(name).map(|()| None).map_err(|fault| match by_commit_scn {
            true if fault.is_local() => fault.with_remedy(format!(
                "a COMMIT SCN log cannot be shared: create it again without that option, {OR_ROWSCN}"
            )),
            _ => fault,
        })
    }

    fn probe_log(&mut self, schema: &str, log: &str, owned: bool) -> Result<()> {
        let name = TableName {
            schema: schema.to_owned(),
            table: log.to_owned(),
        };
        let rights = if owned { "SELECT, DELETE" } else { "SELECT" };
        let grant = format!("GRANT {rights} ON {name} TO {}", self.user);
        let mut probed = self.all(sql::probe_select(schema, log)).map(drop);
        if owned && probed.is_ok() {
            let deleted = self.session.execute(&sql::probe_delete(schema, log));
            probed = self.session.end(false).and(deleted).map(drop);
        }
        probed.map_err(|error| error.or_grant(grant))
    }
}
