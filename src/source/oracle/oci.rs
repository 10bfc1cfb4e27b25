//! `driver = "oci"`: the `oracle` crate over Oracle's client library, for native network
//! encryption, Kerberos and wallets.

use oracle::sql_type::{IntervalDS, IntervalYM, Timestamp, ToSql};
use oracle::{Connection, ErrorKind, ResultSet, Row};

use super::errors::OraError;
use super::session::{self, Bind, Cursor, Native, NativeRows, Result, Session, Statement};
use crate::config::OracleConfig;
use crate::model::Cell;

const REPLY_BYTES: usize = 256 << 10;
/// ODPI-C's codes for a client library that is missing, and for one that is too old.
const NO_LIBRARY: [i32; 3] = [1047, 1050, 1072];

impl From<oracle::Error> for OraError {
    fn from(error: oracle::Error) -> Self {
        let message = error.db_error().map(|db| db.message().to_owned());
        let message = message.unwrap_or_else(|| error.to_string());
        match (error.kind(), error.oci_code(), error.dpi_code()) {
            (_, _, Some(code)) if NO_LIBRARY.contains(&code) => Self::Setup(
                format!("driver = \"oci\" cannot load Oracle's client library (DPI-{code})"),
                "install Oracle Instant Client 19 or later and put its folder on the library \
                 path, or remove oracle.driver to use the built-in driver",
            ),
            (ErrorKind::OciError, Some(code), _) if code > 0 => Self::Server(code as u32, message),
            (ErrorKind::OciError | ErrorKind::DpiError, ..) => Self::Connection(message),
            _ => Self::Value(message),
        }
    }
}

struct Oci(Connection);

pub fn connect(config: &OracleConfig) -> Result<Box<dyn Session>> {
    let password = config.password.expose();
    let connection = Connection::connect(&config.user, password, &config.connect)?;
    connection.set_module(session::MODULE)?;
    Ok(Box::new(Oci(connection)))
}

/// The crate binds no integer wider than 64 bits, and a transaction id can need all 64.
fn values(binds: &[Bind]) -> Vec<Box<dyn ToSql>> {
    let values = binds.iter().map(|bind| match bind {
        Bind::Text(text) => Box::new(text.clone()) as Box<dyn ToSql>,
        Bind::Integer(integer) => Box::new(u64::try_from(*integer).unwrap_or_default()),
    });
    values.collect()
}

fn borrowed(values: &[Box<dyn ToSql>]) -> Vec<&dyn ToSql> {
    values.iter().map(Box::as_ref).collect()
}

impl Session for Oci {
    fn set_action(&mut self, action: &str) {
        // It only rides along with the next call, which reports any trouble.
        let _ = self.0.set_action(action);
    }

    fn query(&mut self, query: Statement) -> Result<Cursor> {
        self.0.set_call_timeout(Some(query.time_limit))?;
        let mut builder = self.0.statement(&query.text);
        let statement = builder.fetch_array_size(query.fetch_rows(REPLY_BYTES));
        let binds = values(&query.binds);
        let rows = statement.build()?.into_result_set(&borrowed(&binds))?;
        Ok(Cursor::new(OciRows { rows, row: None }, query.cells))
    }

    fn execute_many(
        &mut self,
        text: &str,
        rows: &[&[Bind]],
        limit: std::time::Duration,
    ) -> Result<u64> {
        self.0.set_call_timeout(Some(limit))?;
        if let [binds] = rows {
            let statement = self.0.execute(text, &borrowed(&values(binds)))?;
            return Ok(statement.row_count()?);
        }
        // One more than the rows, since a full batch runs by itself and forgets its counts.
        let mut builder = self.0.batch(text, rows.len() + 1);
        let mut batch = builder.with_row_counts().build()?;
        for binds in rows {
            batch.append_row(&borrowed(&values(binds)))?;
        }
        batch.execute()?;
        Ok(batch.row_counts()?.iter().sum())
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        self.0.set_call_timeout(Some(session::SHORT_CALL))?;
        Ok(if commit {
            self.0.commit()
        } else {
            self.0.rollback()
        }?)
    }
}

struct OciRows {
    rows: ResultSet<'static, Row>,
    row: Option<Row>,
}

impl NativeRows for OciRows {
    fn advance(&mut self) -> Result<bool> {
        // A row that is still held makes the next fetch allocate new buffers.
        self.row = None;
        self.row = self.rows.next().transpose()?;
        Ok(self.row.is_some())
    }

    fn read(&mut self, column: usize, native: Native, cell: &mut Cell) -> Result<()> {
        let Some(row) = &self.row else {
            return Ok(());
        };
        let value = match native {
            // As text, which ODPI-C writes exactly and with no exponent.
            Native::Number => row.get::<_, Option<_>>(column)?.map(Cell::Number),
            Native::Text => row.get::<_, Option<_>>(column)?.map(Cell::Text),
            Native::Bytes => row.get::<_, Option<_>>(column)?.map(Cell::Bytes),
            Native::Float => row.get::<_, Option<_>>(column)?.map(Cell::Float),
            Native::Double => row.get::<_, Option<_>>(column)?.map(Cell::Double),
            Native::Boolean => row.get::<_, Option<_>>(column)?.map(Cell::Boolean),
            Native::Time => row.get::<_, Option<_>>(column)?.map(time),
            Native::DaySecond => row.get::<_, Option<_>>(column)?.map(day_second),
            Native::YearMonth => row.get::<_, Option<_>>(column)?.map(year_month),
        };
        *cell = value.unwrap_or_default();
        Ok(())
    }
}

fn time(t: Timestamp) -> Cell {
    let parts = [t.month(), t.day(), t.hour(), t.minute(), t.second()];
    session::time(t.year() as i16, parts.map(|p| p as u8), t.nanosecond())
}

fn day_second(i: IntervalDS) -> Cell {
    session::day_second([
        i.days(),
        i.hours(),
        i.minutes(),
        i.seconds(),
        i.nanoseconds(),
    ])
}

fn year_month(i: IntervalYM) -> Cell {
    session::year_month(i.years(), i.months())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, Fault};

    #[test]
    fn times_and_intervals_convert_exactly() {
        let stamp = Timestamp::new(-1, 12, 31, 23, 59, 58, 123_456_789).unwrap();
        assert_eq!(time(stamp).to_string(), "0000-12-31T23:59:58.123456789");
        let interval = IntervalDS::new(-1, -2, -3, -4, -500_000_000).unwrap();
        assert_eq!(day_second(interval).to_string(), "-P1DT2H3M4.5S");
        let interval = IntervalYM::new(12, 11).unwrap();
        assert_eq!(year_month(interval).to_string(), "P12Y11M");
    }

    #[test]
    #[expect(deprecated, reason = "the crate has no other way to make these errors")]
    fn errors_keep_their_meaning() {
        let db = |code, message| oracle::DbError::new(code, 0, message, "", "");
        let fault = |error: oracle::Error| Fault::from(OraError::from(error));
        let denied = fault(oracle::Error::OciError(db(1017, "ORA-01017: denied")));
        assert_eq!(denied.kind.action(), Action::StopProcess);
        let lost = fault(oracle::Error::DpiError(db(
            0,
            "DPI-1080: closed by ORA-3113",
        )));
        assert_eq!(lost.kind.action(), Action::RestartLane);
        let missing = fault(oracle::Error::DpiError(db(0, "DPI-1047: Cannot locate")));
        assert!(missing.remedy.contains("Instant Client"));
    }
}
