//! The default driver: Oracle's pure-Rust `oracledb`.
//!
//! It panics on what it does not implement, and its destructors then panic on the poisoned lock.
//! So every call and every drop is guarded, and a panic counts as a lost connection.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use oracledb::{
    Connection, ErrorKind, OracleIntervalDS, OracleIntervalYM, OracleNumber, OracleTimestamp, Row,
    ToDbValue,
};

use super::errors::OraError;
use super::session::{self, Bind, Cursor, Native, NativeRows, Result, Session, Statement};
use crate::config::OracleConfig;
use crate::model::Cell;

impl From<oracledb::Error> for OraError {
    fn from(error: oracledb::Error) -> Self {
        match error.kind() {
            ErrorKind::DbError(db) => Self::Server(db.code() as u32, db.message().to_owned()),
            ErrorKind::UnsupportedConversion(..)
            | ErrorKind::UnsupportedDbType(_)
            | ErrorKind::InvalidEncodedString => Self::Value(error.to_string()),
            _ => Self::Connection(error.to_string()),
        }
    }
}

fn guarded<T>(call: impl FnOnce() -> std::result::Result<T, oracledb::Error>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => Ok(result?),
        Err(_) => Err(OraError::Connection(
            "the thin driver met a reply that it cannot read".into(),
        )),
    }
}

/// One of the driver's objects, whose drop cannot take the thread with it.
struct Guarded<T>(Option<T>);

impl<T> Guarded<T> {
    fn call<R>(
        &mut self,
        call: impl FnOnce(&mut T) -> std::result::Result<R, oracledb::Error>,
    ) -> Result<R> {
        match &mut self.0 {
            Some(inner) => guarded(|| call(inner)),
            None => Err(OraError::Connection("it was closed".into())),
        }
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        let inner = self.0.take();
        let _ = catch_unwind(AssertUnwindSafe(|| drop(inner)));
    }
}

struct Thin {
    connection: Guarded<Connection>,
    reply_bytes: usize,
    time_limit: Duration,
}

pub fn connect(config: &OracleConfig) -> Result<Box<dyn Session>> {
    let parse = |text: &str| {
        guarded(|| oracledb::Config::default().set_connect_string(text)).map_err(|error| {
            let cause = match error {
                OraError::Connection(cause) => cause,
                other => format!("{other:?}"),
            };
            OraError::Setup(cause, "write oracle.connect as host:port/service")
        })
    };
    // Never ask for a larger SDU: the driver sends packets of the size asked for, not that agreed.
    let settings = parse(config.connect.trim())?;
    let settings = super::wallet::apply(settings, config)?;
    let settings = settings.set_credentials(&config.user, config.password.expose());
    let connection = catch_unwind(AssertUnwindSafe(|| oracledb::connect(settings)));
    let connection = connection.map_err(|_| {
        OraError::Setup(
            "the thin driver cannot talk to this server, most likely because it requires native \
             network encryption"
                .into(),
            "set driver = \"oci\" under [oracle] and install Oracle Instant Client, or connect \
             over TLS with tcps://",
        )
    })?;
    let connection = connection.map_err(super::wallet::explain)?;
    let mut connection = Guarded(Some(connection));
    let version = connection.call(|c| {
        c.set_module(session::MODULE)?;
        c.version()
    })?;
    Ok(Box::new(Thin {
        connection,
        // Before 23ai the driver parses a reply again after each packet, which is quadratic. Two
        // packets of the default size cost half as much again as one, and halve the round trips.
        reply_bytes: if version.0 >= 23 { 256 << 10 } else { 16_000 },
        time_limit: Duration::ZERO,
    }))
}

fn value(bind: &Bind) -> &dyn ToDbValue {
    match bind {
        Bind::Text(text) => text,
        Bind::Integer(integer) => integer,
    }
}

impl Thin {
    fn limit_calls(&mut self, limit: Duration) -> Result<()> {
        if std::mem::replace(&mut self.time_limit, limit) == limit {
            return Ok(());
        }
        self.connection.call(|c| c.set_call_timeout(Some(limit)))
    }
}

impl Session for Thin {
    fn set_action(&mut self, action: &str) {
        // It only rides along with the next call, which reports any trouble.
        let _ = self.connection.call(|c| c.set_action(action));
    }

    fn query(&mut self, query: Statement) -> Result<Cursor> {
        self.limit_calls(query.time_limit)?;
        let rows = query.fetch_rows(self.reply_bytes);
        let cursor = self.connection.call(|c| {
            let builder = c.statement(&query.text)?;
            let statement = builder.fetch_array_size(rows).prefetch_rows(rows).build()?;
            statement.query(&query.binds.iter().map(value).collect::<Vec<_>>())
        })?;
        let rows = ThinRows {
            cursor: Guarded(Some(cursor)),
            row: None,
        };
        Ok(Cursor::new(rows, query.cells))
    }

    fn execute_many(&mut self, text: &str, rows: &[&[Bind]], limit: Duration) -> Result<u64> {
        self.limit_calls(limit)?;
        let statement = self.connection.call(|c| c.statement(text)?.build())?;
        let values: Vec<_> = rows.iter().copied().flatten().map(value).collect();
        let mut rest = &values[..];
        let rows = rows.iter().filter_map(|row| rest.split_off(..row.len()));
        let rows: Vec<_> = rows.collect();
        Guarded(Some(statement)).call(|statement| match rows[..] {
            [binds] => Ok(statement.execute(binds)?.rows_affected()),
            _ => Ok(statement.execute_batch(rows[..].into())?.rows_affected()),
        })
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        self.limit_calls(session::SHORT_CALL)?;
        let end = |c: &mut Connection| if commit { c.commit() } else { c.rollback() };
        self.connection.call(end)
    }
}

struct ThinRows {
    cursor: Guarded<oracledb::Cursor>,
    row: Option<Row>,
}

impl NativeRows for ThinRows {
    fn advance(&mut self) -> Result<bool> {
        self.row = self.cursor.call(|cursor| cursor.next().transpose())?;
        Ok(self.row.is_some())
    }

    // Each arm writes in place: moving a cell that was just built stalls the processor.
    #[inline(always)]
    fn read(&mut self, column: usize, native: Native, cell: &mut Cell) -> Result<()> {
        let Some(row) = &mut self.row else {
            return Ok(());
        };
        match native {
            Native::Number => put(cell, row.get::<Option<OracleNumber>>(column), |cell, n| {
                let _ = write!(cell.clear_number(), "{n}");
            }),
            Native::Text => put(cell, row.take(column), |cell, v| *cell = Cell::Text(v)),
            Native::Bytes => put(cell, row.take(column), |cell, v| *cell = Cell::Bytes(v)),
            Native::Float => put(cell, row.get(column), |cell, v| *cell = Cell::Float(v)),
            Native::Double => put(cell, row.get(column), |cell, v| *cell = Cell::Double(v)),
            Native::Boolean => put(cell, row.get(column), |cell, v| *cell = Cell::Boolean(v)),
            Native::Time => put(cell, row.get(column), |cell, t: OracleTimestamp| {
                let parts = [t.month(), t.day(), t.hour(), t.minute(), t.second()];
                *cell = session::time(t.year(), parts, t.nanoseconds());
            }),
            Native::DaySecond => put(cell, row.get(column), |cell, i: OracleIntervalDS| {
                let [hours, minutes, seconds] =
                    [i.hours(), i.minutes(), i.seconds()].map(i32::from);
                *cell = session::day_second([i.days(), hours, minutes, seconds, i.nanoseconds()]);
            }),
            Native::YearMonth => put(cell, row.get(column), |cell, i: OracleIntervalYM| {
                *cell = session::year_month(i.years(), i.months().into());
            }),
        }
    }
}

#[inline(always)]
fn put<T>(
    cell: &mut Cell,
    value: std::result::Result<Option<T>, oracledb::Error>,
    write: impl FnOnce(&mut Cell, T),
) -> Result<()> {
    match value {
        Ok(Some(value)) => write(cell, value),
        Ok(None) => *cell = Cell::Null,
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
