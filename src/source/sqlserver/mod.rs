//! SQL Server as a [`Source`], by Change Tracking or CDC. It is only ever read.

mod catalog;
mod cdc;
mod errors;
mod positions;
mod provision;
mod session;
mod sql;
mod tracking;
mod types;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use catalog::TABLES_PER_QUERY;
use positions::{Captured, Tracked};
use session::Session;

use crate::capture::{
    Connect, FeedRows, Feeds, Inspection, Lag, LeftOut, Rows, Scan, Source, Window,
};
use crate::config::{SqlServerConfig, TableConfig};
use crate::model::{
    Bound, Capture, Cell, Database, KeyRange, Position, Result, Scn, Table, TableName,
};
use crate::source::{Provider, Provision, login_fault};

pub struct SqlServer(pub SqlServerConfig);

const UNWATCHED: &str = "the user cannot watch the capture job, so loads and --once may wait minutes on an idle database";

impl Provider for SqlServer {
    fn provision(&self) -> Result<Box<dyn Provision>> {
        let SqlServerConfig { connect, user, .. } = &self.0;
        let refused = |fault| login_fault(fault, connect, user, errors::CHECK_CONNECT);
        Ok(Box::new(SqlServerSource {
            is_hollow: false,
            session: Session::connect(&self.0).map_err(refused)?,
            user: user.clone(),
            in_view: false,
            sees_scans: true,
            scan_ends: (0, 0),
            omissions: Arc::default(),
            warned: HashSet::new(),
        }))
    }
}

impl Connect for SqlServer {
    fn connector(&self) -> &'static str {
        "sqlserver"
    }

    fn connect(&self) -> Result<Box<dyn Source>> {
        Ok(self.provision()?)
    }
}

struct SqlServerSource {
    session: Session,
    /// For the GRANT statements in remedies.
    user: String,
    in_view: bool,
    /// It only tries queries, for `check`.
    is_hollow: bool,
    /// Whether the user may watch the capture job.
    sees_scans: bool,
    /// The last two times at which an empty scan of the log was seen to have ended.
    scan_ends: (i64, i64),
    omissions: Arc<Mutex<cdc::Omissions>>,
    warned: HashSet<String>,
}

fn millis(cell: &Cell) -> i64 {
    match cell {
        Cell::Time(time) => time.micros().unwrap_or_default() / 1000,
        _ => 0,
    }
}

impl SqlServerSource {
    fn number(&mut self, query: session::Statement) -> Result<i64> {
        Ok(self
            .session
            .first(query)?
            .and_then(|row| row[0].parse())
            .unwrap_or_default())
    }

    /// Runs `read` in the open view, or else in one of its own.
    fn in_snapshot<T>(&mut self, read: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        if self.in_view {
            return read(&mut self.session);
        }
        self.open_view()?;
        let outcome = read(&mut self.session);
        self.close_view().and(outcome)
    }

    fn watch_remedy(&self) -> String {
        let grant = sql::grant("VIEW DATABASE STATE", &sql::Securable::Database, &self.user);
        format!("have a DBA run: {grant}")
    }

    /// The time up to which the capture job's scans show that it has done everything.
    fn scanned(&mut self) -> Result<i64> {
        let scan = match self.session.first(sql::last_empty_scan()) {
            Err(fault) if errors::is_out_of_reach(&fault) => {
                self.sees_scans = false;
                tracing::warn!("{UNWATCHED}; {}", self.watch_remedy());
                None
            }
            scan => scan?,
        };
        let Some(scan) = scan else {
            return Ok(0);
        };
        // Consecutive empty scans share a row. The last began after the one before it had ended.
        if millis(&scan[1]) != self.scan_ends.1 {
            self.scan_ends = (self.scan_ends.1, millis(&scan[1]));
        }
        Ok(millis(&scan[0]).max(self.scan_ends.0))
    }
}

impl Source for SqlServerSource {
    /// The session's application name says who it is, and cannot change.
    fn set_action(&mut self, _: &'static str) {}

    fn database(&mut self) -> Result<Database> {
        let name = self.session.first(sql::database())?;
        let fork = match self.session.first(sql::recovery_fork()) {
            // Microsoft does not list the view for Azure SQL Database.
            Err(fault) if errors::is_out_of_reach(&fault) => None,
            fork => fork?,
        };
        let text = |row: Option<Vec<Cell>>| Some(row?.first()?.text()?.to_owned());
        Ok(Database {
            name: text(name).unwrap_or_default(),
            incarnation: text(fork).map(|fork| format!("recovery fork {fork}")),
        })
    }

    fn scn(&mut self) -> Result<Scn> {
        self.number(sql::current_version()).map(Scn)
    }

    fn tables(&mut self, pattern: &TableName) -> Result<Vec<TableName>> {
        self.list_tables(pattern)
    }

    fn column_digests(&mut self, names: &[&TableName]) -> Result<Vec<i64>> {
        self.digest_columns(names)
    }

    fn describe(&mut self, config: &TableConfig, capture: Option<Capture>) -> Result<Table> {
        self.describe_table(config, capture, None)
    }

    fn describe_at(
        &mut self,
        config: &TableConfig,
        capture: Option<Capture>,
        position: Option<&Position>,
    ) -> Result<Table> {
        self.describe_table(config, capture, position)
    }

    fn inspect(&mut self, tables: &[&Table]) -> Result<Vec<Inspection>> {
        self.inspect_tables(tables)
    }

    fn open_view(&mut self) -> Result<()> {
        self.close_view()?;
        self.in_view = true;
        self.session.batch(sql::BEGIN)
    }

    fn close_view(&mut self) -> Result<()> {
        match std::mem::take(&mut self.in_view) {
            true => self.session.batch(sql::END),
            false => Ok(()),
        }
    }

    fn split(
        &mut self,
        table: &Table,
        after: Option<&Bound>,
        rows: usize,
    ) -> Result<Option<Bound>> {
        self.in_snapshot(|session| {
            let mut keys = sql::split(table, after, rows)
                .into_iter()
                .map(|query| session.first(query));
            let key = keys.find_map(Result::transpose).transpose()?;
            Ok(key.map(|key| key.iter().map(Cell::to_string).collect()))
        })
    }

    fn read_range(
        &mut self,
        table: &Table,
        range: &KeyRange,
        position: Option<&Position>,
        limit: usize,
        take: &mut dyn FnMut(&[Cell]) -> Result<bool>,
    ) -> Result<bool> {
        let tracked = position.filter(|_| table.capture() == Capture::ChangeTracking);
        let baseline = tracked
            .map(positions::read::<Tracked>)
            .transpose()?
            .map(|from| from.baseline);
        self.in_snapshot(|session| {
            let queries = sql::range(table, range, baseline, limit).into_iter();
            crate::source::ranges::read(queries.map(|query| Ok(session.query(query))), limit, take)
        })
    }

    fn scan(&mut self, table: &Table, _: Scan) -> Result<Box<dyn Rows>> {
        if !self.in_view {
            self.open_view()?;
        }
        Ok(Box::new(self.session.query(sql::all_rows(table))))
    }

    fn count(&mut self, table: &Table, _: &LeftOut) -> Result<i64> {
        let query = if self.is_hollow {
            sql::probe_table(&table.name)
        } else {
            sql::count(table)
        };
        let row = self.in_snapshot(|session| session.first(query))?;
        Ok(row.and_then(|row| row[0].parse()).unwrap_or_default())
    }

    fn feeds(&mut self) -> Result<&mut dyn Feeds> {
        Ok(self)
    }
}

impl Feeds for SqlServerSource {
    fn lag(&mut self, tables: &[&Table]) -> Result<Option<Lag>> {
        if tables.iter().all(|table| table.capture() != Capture::Cdc) {
            return Ok(None);
        }
        let scanned = if self.sees_scans { self.scanned()? } else { 0 };
        let clock = self
            .session
            .first(sql::capture_clock())?
            .unwrap_or_else(|| vec![Cell::Null; 3]);
        let lag = Lag {
            now: millis(&clock[0]),
            now_utc: millis(&clock[2]),
            captured: millis(&clock[1]).max(scanned),
        };
        self.omissions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .note(lag);
        Ok(Some(lag))
    }

    fn windows(&mut self, feeds: &[(&Table, Option<&Position>)]) -> Result<Vec<Window>> {
        let mut windows = vec![Window::Unready; feeds.len()];
        self.ask(
            feeds,
            &mut windows,
            Capture::ChangeTracking,
            Tracked::clone,
            sql::tracked_windows,
            tracking::window,
        )?;
        self.ask(
            feeds,
            &mut windows,
            Capture::Cdc,
            |from: &Captured| from.next,
            sql::captured_windows,
            cdc::window,
        )?;
        Ok(windows)
    }

    fn read_feed(
        &mut self,
        table: &Table,
        from: &Position,
        to: &Position,
    ) -> Result<Box<dyn FeedRows>> {
        if table.capture() == Capture::ChangeTracking {
            let (from, end) = (positions::read(from)?, positions::read(to)?);
            let cursor = self.session.query(sql::tracked_changes(table, &from));
            return Ok(Box::new(tracking::TrackedRows::new(
                cursor, table, from, end,
            )));
        }
        let (from, end) = (
            positions::read(from)?,
            positions::read::<Captured>(to)?.next,
        );
        let cursor = self.session.query(sql::captured_changes(table, &from, end));
        Ok(Box::new(cdc::CapturedRows::new(
            cursor,
            table,
            self.omissions.clone(),
            from,
            end,
        )))
    }
}

impl SqlServerSource {
    /// Fills in the windows of the feeds of one method.
    fn ask<From: serde::de::DeserializeOwned, Start>(
        &mut self,
        feeds: &[(&Table, Option<&Position>)],
        windows: &mut [Window],
        capture: Capture,
        start: fn(&From) -> Start,
        query: impl Fn(&[(&Table, Option<Start>)]) -> session::Statement,
        window: fn(&Table, Option<&From>, &[Cell]) -> Result<Window>,
    ) -> Result<()> {
        let own = feeds
            .iter()
            .enumerate()
            .filter(|(_, (table, _))| table.capture() == capture);
        let own = own.map(|(place, &(table, from))| {
            Ok((place, table, from.map(positions::read::<From>).transpose()?))
        });
        for own in own.collect::<Result<Vec<_>>>()?.chunks(TABLES_PER_QUERY) {
            let starts: Vec<_> = own
                .iter()
                .map(|(_, table, from)| (*table, from.as_ref().map(start)))
                .collect();
            for row in self.session.all(query(&starts))? {
                if let Some((place, table, from)) =
                    row[0].parse().and_then(|nth: usize| own.get(nth))
                {
                    windows[*place] = window(table, from.as_ref(), &row[1..])?;
                }
            }
        }
        Ok(())
    }
}
