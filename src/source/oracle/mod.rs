//! Oracle as a [`Source`]. All SQL text is under `sql/`, and both drivers send the same.

mod catalog;
mod claims;
mod errors;
mod inspection;
mod log_rows;
mod oci;
mod provision;
mod session;
mod sql;
mod thin;
mod types;
mod wallet;

use errors::OraError;
use session::{Session, Statement};

use crate::capture::{
    Claim, Connect, Inspection, LeftOut, LogRead, LogRows, Logs, Probe, Published, Rows, Scan,
    Scans, Source, Subscriber,
};
use crate::config::{Driver, OracleConfig, TableConfig};
use crate::model::{
    Bound, Capture, Cell, Database, Fault, KeyRange, Position, Result, Scn, Stamp, Table, TableName,
};
use crate::source::{Provider, Provision, login_fault};

pub struct Oracle {
    pub config: OracleConfig,
    pub pipeline: String,
}

impl Connect for Oracle {
    fn connector(&self) -> &'static str {
        "oracle"
    }

    fn connect(&self) -> Result<Box<dyn Source>> {
        Ok(self.provision()?)
    }
}

impl Provider for Oracle {
    fn provision(&self) -> Result<Box<dyn Provision>> {
        let config = &self.config;
        let session = match config.driver {
            Driver::Thin => thin::connect(config),
            Driver::Oci => oci::connect(config),
        };
        let OracleConfig { connect, user, .. } = config;
        let refused =
            |error: OraError| login_fault(error.into(), connect, user, errors::CHECK_CONNECT);
        let mut source = OracleSource {
            session: session.map_err(refused)?,
            user: user.clone(),
            pipeline: self.pipeline.clone(),
            in_view: false,
            has_exact_scn: true,
        };
        source.session.execute(&sql::session_settings())?;
        Ok(Box::new(source))
    }
}

struct OracleSource {
    session: Box<dyn Session>,
    /// For the GRANT statements in remedies.
    user: String,
    pipeline: String,
    in_view: bool,
    has_exact_scn: bool,
}

impl OracleSource {
    /// Every row of a query whose result is known to be small.
    fn all(&mut self, query: Statement) -> std::result::Result<Vec<Vec<Cell>>, OraError> {
        let mut cursor = self.session.query(query)?;
        let mut rows = Vec::new();
        while let Some(row) = cursor.fetch()? {
            rows.push(row.to_vec());
        }
        Ok(rows)
    }

    fn first(&mut self, query: Statement) -> std::result::Result<Option<Vec<Cell>>, OraError> {
        Ok(self.all(query)?.into_iter().next())
    }

    /// The one number that a query returns, or `None` for a null.
    fn number(&mut self, query: Statement) -> std::result::Result<Option<i64>, OraError> {
        Ok(self.first(query)?.and_then(|row| row[0].parse()))
    }
}

fn required(number: Option<i64>) -> Result<i64> {
    number.ok_or_else(|| Fault::internal("Oracle returned no number where one was due"))
}

impl Source for OracleSource {
    fn set_action(&mut self, action: &'static str) {
        self.session.set_action(action);
    }

    fn database(&mut self) -> Result<Database> {
        let names = self.first(sql::database_name())?.unwrap_or_default();
        let mut names: Vec<_> = names.iter().filter_map(Cell::text).collect();
        names.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        let incarnation = match self.first(sql::incarnation()) {
            Err(error) if error.is_missing_grant() => None,
            row => row?.map(|row| format!("DBID {}, RESETLOGS at SCN {}", row[0], row[1])),
        };
        Ok(Database {
            name: names.join("/"),
            incarnation,
        })
    }

    fn scn(&mut self) -> Result<Scn> {
        if self.has_exact_scn {
            match self.number(sql::scn(true)) {
                Err(error) if error.is_missing_grant() => self.has_exact_scn = false,
                scn => return required(scn?).map(Scn),
            }
        }
        required(self.number(sql::scn(false))?).map(Scn)
    }

    fn tables(&mut self, pattern: &TableName) -> Result<Vec<TableName>> {
        self.list_tables(pattern)
    }

    fn column_digests(&mut self, names: &[&TableName]) -> Result<Vec<i64>> {
        self.digest_columns(names)
    }

    fn scn_and_digests(&mut self, names: &[&TableName]) -> Result<(Scn, Vec<i64>)> {
        let is_exact = self.has_exact_scn;
        match self.ask_digests(names, |query| sql::with_scn(query, is_exact)) {
            Ok((Some(scn), digests)) => Ok((scn, digests)),
            Err(fault) if !fault.is_local() => Err(fault),
            // Asking apart mends a grant for the exact SCN that has gone.
            _ => Ok((self.scn()?, self.digest_columns(names)?)),
        }
    }

    fn describe(&mut self, config: &TableConfig, capture: Option<Capture>) -> Result<Table> {
        self.describe_table(config, capture)
    }

    fn inspect(&mut self, tables: &[&Table]) -> Result<Vec<Inspection>> {
        self.inspect_tables(tables)
    }

    fn open_view(&mut self) -> Result<()> {
        self.close_view()?;
        self.in_view = true;
        self.session.execute(&sql::read_only())?;
        Ok(())
    }

    fn close_view(&mut self) -> Result<()> {
        if std::mem::take(&mut self.in_view) {
            self.session.end(false)?;
        }
        Ok(())
    }

    fn split(
        &mut self,
        table: &Table,
        after: Option<&Bound>,
        rows: usize,
    ) -> Result<Option<Bound>> {
        for query in sql::split(table, after, rows) {
            if let Some(key) = self.first(query)? {
                return Ok(Some(key.iter().map(Cell::to_string).collect()));
            }
        }
        Ok(None)
    }

    fn read_range(
        &mut self,
        table: &Table,
        range: &KeyRange,
        _: Option<&Position>,
        limit: usize,
        take: &mut dyn FnMut(&[Cell]) -> Result<bool>,
    ) -> Result<bool> {
        let queries = sql::range(table, range, limit).into_iter();
        crate::source::ranges::read(
            queries.map(|query| Ok(self.session.query(query)?)),
            limit,
            take,
        )
    }

    fn scan(&mut self, table: &Table, scan: Scan) -> Result<Box<dyn Rows>> {
        Ok(Box::new(self.session.query(sql::scan(table, scan))?))
    }

    fn count(&mut self, table: &Table, left_out: &LeftOut) -> Result<i64> {
        // Only a hollow session gives no row.
        Ok(self
            .number(sql::count(table, left_out))?
            .unwrap_or_default())
    }

    fn backlog(
        &mut self,
        table: &TableName,
        after: Option<Stamp>,
        cap: u64,
    ) -> Result<Option<u64>> {
        let row = self.first(sql::log_options(table))?.unwrap_or_default();
        let Some(log) = row.first().and_then(Cell::text) else {
            return Ok(None);
        };
        let rows = self.number(sql::backlog(&table.schema, log, after, cap))?;
        Ok(rows.map(i64::unsigned_abs))
    }

    fn logs(&mut self) -> Result<&mut dyn Logs> {
        Ok(self)
    }

    fn scans(&mut self) -> Result<&mut dyn Scans> {
        Ok(self)
    }
}

impl Logs for OracleSource {
    fn busy_logs(&mut self, probes: &[Probe]) -> Result<Vec<usize>> {
        let rows = self.all(sql::busy_logs(probes))?;
        let mut busy: Vec<_> = rows.iter().filter_map(|row| row[0].parse()).collect();
        busy.sort_unstable();
        Ok(busy)
    }

    fn read_log(
        &mut self,
        table: &Table,
        left_out: &LeftOut,
        read: LogRead,
    ) -> Result<Box<dyn LogRows>> {
        let watched = table.watched_columns().map_or(0, Iterator::count);
        let (query, logged) = match read {
            LogRead::BySequence { with_key_hash } => {
                (sql::by_sequence(table, left_out, with_key_hash), (0, 0))
            }
            LogRead::ByKey { from } => (
                sql::by_key(table, left_out, from),
                (table.key.len(), watched),
            ),
        };
        let cursor = self.session.query(query)?;
        Ok(Box::new(log_rows::LogCursor { cursor, logged }))
    }

    fn first_tangle(&mut self, table: &Table, from: i64) -> Result<Option<i64>> {
        Ok(self.number(sql::first_tangle(table, from))?)
    }

    fn subscribers(&mut self, table: &TableName) -> Result<Vec<Subscriber>> {
        let rows = self.all(sql::refresh_times(table))?;
        let subscribers = rows.iter().map(|row| Subscriber {
            name: match (row[0].text(), row[1].text()) {
                (Some(owner), Some(name)) => format!("{owner}.{name}"),
                _ => "an unregistered view".into(),
            },
            refreshed: Stamp::of(&row[2]).unwrap_or_default(),
        });
        Ok(subscribers.collect())
    }

    fn local_time(&mut self) -> Result<Stamp> {
        let row = self.first(sql::local_time())?;
        required(row.and_then(|row| Stamp::of(&row[0])).map(|s| s.0)).map(Stamp)
    }

    fn refresh(&mut self, _: &TableName, view: &str) -> Result<()> {
        let refreshed = self.session.execute(&sql::refresh(view));
        self.session.end(refreshed.is_ok())?;
        Ok(refreshed.map(drop)?)
    }

    fn claim_of(&mut self, table: &TableName) -> Result<Option<Claim>> {
        self.read_claim(table)
    }

    fn claim(&mut self, claim: &Claim) -> Result<()> {
        self.insert_claim(claim)
    }

    fn release(
        &mut self,
        table: &Table,
        claim: &Claim,
        scn: Scn,
        groups: &[&Published],
    ) -> Result<Vec<u64>> {
        let deleted = self.delete_covered(table, claim, scn, groups);
        self.session.end(deleted.is_ok())?;
        deleted
    }
}

impl Scans for OracleSource {
    fn count_buckets(&mut self, table: &Table, buckets: usize) -> Result<Vec<i64>> {
        let mut counts = vec![0; buckets];
        for row in self.all(sql::count_buckets(table, buckets))? {
            if let Some(count) = row[0].parse().and_then(|b: usize| counts.get_mut(b)) {
                *count = required(row[1].parse())?;
            }
        }
        Ok(counts)
    }

    fn duplicate_key(&mut self, table: &Table) -> Result<Option<Vec<Cell>>> {
        Ok(self.first(sql::duplicate_key(table))?)
    }

    fn highest_changed(&mut self, table: &Table) -> Result<Option<String>> {
        let Some(column) = table.changed_column else {
            return Ok(None);
        };
        let row = self.first(sql::highest(table, &table.columns[column]))?;
        let cell = row.and_then(|mut row| row.pop());
        Ok(cell.filter(|c| *c != Cell::Null).map(|c| c.to_string()))
    }
}
