//! From the catalog views to a [`Table`] that is fit to publish, or the reason why it is not.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::positions::{self, Captured, Lsn};
use super::session::Statement;
use super::{SqlServerSource, sql, types};
use crate::capture::Inspection;
use crate::config::TableConfig;
use crate::model::{
    Capture, Cell, Fault, Feed, Position, Result, Stamp, Table, TableName, fits, fits_loosely,
};
use crate::source::selection::{Found, Unique, primary_key, select};

/// SQL Server takes 2,100 parameters in one call.
pub(super) const TABLES_PER_QUERY: usize = 200;
const DDL_SETTLES_SECONDS: i64 = 10;
const RUN_SETUP: &str = "run `highwater setup`, which prints what a DBA needs";

pub(super) fn is_set(cell: &Cell) -> bool {
    *cell == Cell::Boolean(true) || cell.text() == Some("1")
}

impl SqlServerSource {
    /// A name in another letter case is taken, unless a table has it exactly.
    pub(super) fn list_tables(&mut self, pattern: &TableName) -> Result<Vec<TableName>> {
        let rows = self.session.all(sql::tables())?;
        let all = rows.iter().map(|row| TableName {
            schema: row[0].to_string(),
            table: row[1].to_string(),
        });
        let mut names: Vec<_> = all
            .filter(|name| pattern.fits(name, fits_loosely))
            .collect();
        if !pattern.is_pattern()
            && (names.is_empty() || names.iter().any(|name| pattern.fits(name, fits)))
        {
            names = vec![pattern.clone()];
        }
        Ok(names)
    }

    /// Runs a query about tables, and gives `each` every row with its table's place.
    fn ask_about(
        &mut self,
        names: &[&TableName],
        query: fn(&[&TableName]) -> Statement,
        mut each: impl FnMut(usize, &[Cell]),
    ) -> Result<()> {
        for (nth, names) in names.chunks(TABLES_PER_QUERY).enumerate() {
            for row in self.session.all(query(names))? {
                if let Some(place) = row[0].parse().filter(|&place: &usize| place < names.len()) {
                    each(nth * TABLES_PER_QUERY + place, &row[1..]);
                }
            }
        }
        Ok(())
    }

    pub(super) fn digest_columns(&mut self, names: &[&TableName]) -> Result<Vec<i64>> {
        let mut digests = vec![0_i64; names.len()];
        self.ask_about(names, sql::column_shapes, |place, row| {
            let text: Vec<_> = row.iter().map(Cell::to_string).collect();
            digests[place] =
                digests[place].wrapping_add(xxh3_64(text.join("\0").as_bytes()) as i64);
        })?;
        Ok(digests)
    }

    pub(super) fn inspect_tables(&mut self, tables: &[&Table]) -> Result<Vec<Inspection>> {
        let mut inspections = vec![Inspection::default(); tables.len()];
        let names: Vec<_> = tables.iter().map(|table| &table.name).collect();
        self.ask_about(&names, sql::objects, |place, row| {
            let tracked = tables[place].capture() == Capture::ChangeTracking;
            let began = row[3].parse().filter(|_| tracked).unwrap_or_default();
            inspections[place]
                .segments
                .push((row[0].parse().unwrap_or_default(), began));
            let seconds = |cell| Stamp::of(cell).map(|stamp| stamp.0);
            inspections[place].ddl =
                seconds(&row[1]).filter(|&ddl| Some(ddl + DDL_SETTLES_SECONDS) < seconds(&row[2]));
        })?;
        Ok(inspections)
    }

    pub(super) fn describe_table(
        &mut self,
        config: &TableConfig,
        capture: Option<Capture>,
        position: Option<&Position>,
    ) -> Result<Table> {
        let name = &config.name;
        let database = self
            .session
            .first(sql::database())?
            .unwrap_or_else(|| vec![Cell::Null; 4]);
        // First, so that DDL during these questions shows as a digest that no longer fits.
        let digest = self.digest_columns(&[name])?.pop().unwrap_or_default();
        let (mut found, computed) = self.columns(name, &database[3])?;
        self.probe(
            sql::probe_table(name),
            &format!("SELECT ON {}", sql::QUOTED.table(name)),
        )?;
        let uniques = self.uniques(name)?;
        // The table alone, with no feed.
        if capture == Some(Capture::Rowscn) {
            return select(config, &found, &uniques);
        }
        if !is_set(&database[1]) {
            return Err(Fault::table(
                "the database does not allow snapshot isolation, without which reads would lock rows",
                format!(
                    "have a DBA run: ALTER DATABASE {} SET ALLOW_SNAPSHOT_ISOLATION ON",
                    sql::QUOTED.name(&database[0].to_string())
                ),
            ));
        }
        let tracking = self.session.first(sql::tracking(name))?;
        let instances = match (capture, is_set(&database[2])) {
            (Some(Capture::ChangeTracking), _) | (_, false) => Vec::new(),
            // A user of Change Tracking alone need not see the schema `cdc`.
            _ => match self.session.all(sql::capture_instances(name)) {
                Err(fault) if fault.is_local() && capture.is_none() && tracking.is_some() => {
                    Vec::new()
                }
                instances => {
                    instances.map_err(|fault| self.or_grant(fault, "SELECT ON SCHEMA::cdc"))?
                }
            },
        };
        let feed = match (capture, tracking) {
            (None | Some(Capture::Cdc), _) if !instances.is_empty() => {
                self.instance(name, &instances, position, &mut found, &computed)?
            }
            (None | Some(Capture::ChangeTracking), Some(tracking)) => {
                self.probe(
                    sql::probe_tracking(name),
                    &format!("VIEW CHANGE TRACKING ON {}", sql::QUOTED.table(name)),
                )?;
                Feed {
                    capture: Capture::ChangeTracking,
                    name: String::new(),
                    names_columns: is_set(&tracking[0]),
                }
            }
            (None, None) => {
                return Err(Fault::table(
                    "it has neither Change Tracking nor CDC enabled",
                    RUN_SETUP,
                ));
            }
            (Some(capture), _) => {
                return Err(Fault::table(
                    format!("it does not have {capture} enabled"),
                    RUN_SETUP,
                ));
            }
        };
        let mut table = select(config, &found, &uniques)?;
        ensure_fit(&table, &feed, config, &uniques, &computed)?;
        (table.feed, table.columns_digest) = (Some(feed), digest);
        Ok(table)
    }

    fn probe(&mut self, query: Statement, grant: &str) -> Result<()> {
        self.session
            .all(query)
            .map(drop)
            .map_err(|fault| self.or_grant(fault, grant))
    }

    fn or_grant(&self, fault: Fault, grant: &str) -> Fault {
        match fault.is_local() {
            true => fault.with_remedy(format!(
                "have a DBA run: GRANT {grant} TO {}",
                sql::QUOTED.name(&self.user)
            )),
            false => fault,
        }
    }

    /// The columns, each with its id as its bit, and the names of the computed ones.
    pub(super) fn columns(
        &mut self,
        name: &TableName,
        default_collation: &Cell,
    ) -> Result<(Vec<Found>, Vec<String>)> {
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for row in self.session.all(sql::columns(name))? {
            let [
                column,
                type_name,
                bytes,
                precision,
                scale,
                nullable,
                id,
                is_computed,
                collation,
            ] = &row[..]
            else {
                continue;
            };
            let (digits, bytes) = (
                |cell: &Cell| cell.parse().unwrap_or_default(),
                bytes.parse().unwrap_or_default(),
            );
            let (mut declared, typed) = types::describe(
                &type_name.to_string(),
                bytes,
                digits(precision),
                digits(scale),
            );
            // A bound must be converted to the column's own code page. The name cannot be quoted.
            let is_plain = |name: &&str| {
                name.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            if let Some(collation) = collation
                .text()
                .filter(is_plain)
                .filter(|_| collation != default_collation)
            {
                declared += &format!(" COLLATE {collation}");
            }
            let mut found = Found::new(column.to_string(), declared, typed, !is_set(nullable));
            (found.column.width, found.column.bit) =
                (bytes.try_into().unwrap_or_default(), digits(id));
            computed.extend(is_set(is_computed).then(|| column.to_string()));
            columns.push(found);
        }
        if columns.is_empty() {
            let user = sql::QUOTED.name(&self.user);
            return Err(Fault::table(
                format!("no such table exists, or {user} may not see it"),
                format!(
                    "check its `name` under [[table]], or have a DBA run: GRANT SELECT ON {} TO {user}",
                    sql::QUOTED.table(name)
                ),
            ));
        }
        Ok((columns, computed))
    }

    pub(super) fn uniques(&mut self, name: &TableName) -> Result<Vec<Unique>> {
        let mut indexes = BTreeMap::<Option<i64>, Unique>::new();
        for row in self.session.all(sql::unique_indexes(name))? {
            let unique = || Unique {
                columns: Vec::new(),
                primary: is_set(&row[1]),
                validated: true,
                immediate: true,
            };
            indexes
                .entry(row[0].parse())
                .or_insert_with(unique)
                .columns
                .push(row[2].to_string());
        }
        Ok(indexes.into_values().collect())
    }

    /// Picks the capture instance that holds the changes at `position`, and keeps only its columns.
    fn instance(
        &mut self,
        name: &TableName,
        instances: &[Vec<Cell>],
        position: Option<&Position>,
        found: &mut Vec<Found>,
        computed: &[String],
    ) -> Result<Feed> {
        let next = position
            .map(positions::read::<Captured>)
            .transpose()?
            .map(|from| from.next);
        let begun = |row: &&Vec<Cell>| {
            next.is_none() || Lsn::of(&row[1]).is_some_and(|start| Some(start) <= next)
        };
        let instance = instances.iter().rfind(begun).unwrap_or(&instances[0])[0].to_string();
        self.probe(sql::probe_capture(&instance), "SELECT ON SCHEMA::cdc")?;
        let captured = self.session.all(sql::captured_columns(&instance))?;
        let mut uncaptured = Vec::new();
        found.retain_mut(|Found { column, .. }| {
            let same = |row: &&Vec<Cell>| {
                row[0].text() == Some(&column.name) && row[2].parse() == Some(column.bit)
            };
            let ordinal = captured
                .iter()
                .find(same)
                .and_then(|row| row[1].parse::<u32>());
            // A change table holds only nulls for a computed column.
            let ordinal = ordinal.filter(|_| !computed.contains(&column.name));
            column.bit = ordinal.unwrap_or_default().saturating_sub(1);
            uncaptured.extend(ordinal.is_none().then(|| column.name.clone()));
            ordinal.is_some()
        });
        let warning = format!(
            "{name}: capture instance {instance} does not capture {}",
            uncaptured.join(", ")
        );
        if !uncaptured.is_empty() && self.warned.insert(warning.clone()) {
            tracing::warn!(
                "{warning}, so events lack them; unless they are computed, run `highwater setup` for a \
                 second instance, which highwater then switches to"
            );
        }
        Ok(Feed {
            capture: Capture::Cdc,
            name: instance,
            names_columns: true,
        })
    }
}

fn ensure_fit(
    table: &Table,
    feed: &Feed,
    config: &TableConfig,
    uniques: &[Unique],
    computed: &[String],
) -> Result<()> {
    let tracked = feed.capture == Capture::ChangeTracking;
    let mut watched = table.watched_columns().into_iter().flatten();
    let (cause, remedy) = if tracked && primary_key(table, uniques).is_none() {
        (
            "Change Tracking knows rows by their primary key alone",
            "remove key = [...]",
        )
    } else if !table.key_enforced {
        (
            "no unique index on NOT NULL columns keeps its key unique",
            "create one on the columns of key = [...]",
        )
    } else if tracked
        && watched.any(|column| !feed.names_columns || computed.contains(&column.name))
    {
        (
            "only_when_changed needs column tracking, which never names a computed column",
            "enable tracking again WITH (TRACK_COLUMNS_UPDATED = ON), and list only stored columns",
        )
    } else if !tracked && config.ignore_context.is_some() {
        (
            "CDC keeps no change context",
            "remove ignore_context, or use capture = \"change-tracking\"",
        )
    } else {
        return Ok(());
    };
    Err(Fault::table(cause, remedy))
}
