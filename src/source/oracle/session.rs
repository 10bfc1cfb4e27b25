//! The one trait behind which both drivers stand, and the conversions that they share.

use std::time::Duration;

use super::errors::OraError;
use crate::capture::Rows;
use crate::model::{Cell, WallTime};

pub type Result<T> = std::result::Result<T, OraError>;

/// The time limit of a call that touches a bounded number of rows.
pub const SHORT_CALL: Duration = Duration::from_secs(120);
pub const MODULE: &str = "highwater";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bind {
    Text(String),
    Integer(i128),
}

/// What a driver is asked to turn one column of a result into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Native {
    Number,
    Text,
    Bytes,
    Float,
    Double,
    Boolean,
    Time,
    DaySecond,
    YearMonth,
}

/// How one cell of a row is made from the result's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    Plain(Native),
    /// A time in UTC.
    Utc,
    /// Text from `TO_CHAR` of a time with its offset.
    Zoned,
    /// Two columns: the length, then the content unless that is too long.
    Lob(Native),
    /// No column.
    Absent,
}

#[derive(Debug)]
pub struct Statement {
    pub text: String,
    pub binds: Vec<Bind>,
    pub cells: Vec<Fetch>,
    /// A guess at a row's bytes, and the most that one can have.
    pub row_bytes: (usize, usize),
    pub time_limit: Duration,
}

impl Statement {
    /// The rows to fetch at a time, for replies of about `bytes`.
    pub fn fetch_rows(&self, bytes: usize) -> u32 {
        const REPLY_BYTES_MAX: usize = 32 << 20;
        let (usual, most) = self.row_bytes;
        let rows = (bytes / usual.max(1)).min(REPLY_BYTES_MAX / most.max(1));
        rows.clamp(4, 5000) as u32
    }
}

pub trait Session: Send {
    fn set_action(&mut self, action: &str);
    fn query(&mut self, query: Statement) -> Result<Cursor>;
    /// Runs a statement once for each row of binds, in one call. Returns the rows changed.
    fn execute_many(&mut self, text: &str, rows: &[&[Bind]], limit: Duration) -> Result<u64>;
    /// Commits, or rolls back.
    fn end(&mut self, commit: bool) -> Result<()>;

    fn execute(&mut self, statement: &Statement) -> Result<u64> {
        self.execute_many(&statement.text, &[&statement.binds], statement.time_limit)
    }
}

/// A driver's open result.
pub trait NativeRows: Send {
    fn advance(&mut self) -> Result<bool>;
    /// Overwrites `cell`, whose buffer may be reused.
    fn read(&mut self, column: usize, native: Native, cell: &mut Cell) -> Result<()>;

    /// Puts the next row in `cells`. It stands here so that a row costs one dynamic call.
    fn fill(&mut self, fetches: &[Fetch], cells: &mut [Cell]) -> Result<bool> {
        if !self.advance()? {
            return Ok(false);
        }
        let mut column = 0;
        for (cell, &fetch) in cells.iter_mut().zip(fetches) {
            let mut length = None;
            let native = match fetch {
                Fetch::Absent => continue,
                Fetch::Plain(native) => native,
                Fetch::Utc => Native::Time,
                Fetch::Zoned => Native::Text,
                Fetch::Lob(native) => {
                    self.read(column, Native::Number, cell)?;
                    (length, column) = (cell.parse(), column + 1);
                    native
                }
            };
            self.read(column, native, cell)?;
            column += 1;
            match (fetch, &*cell) {
                (Fetch::Utc, Cell::Time(time)) => *cell = Cell::Text(format!("{time}Z")),
                (Fetch::Zoned, Cell::Text(text)) => {
                    *cell = Cell::Text(shift_bc_year(text.trim(), 1));
                }
                (Fetch::Lob(_), _) => *cell = lob(length, std::mem::take(cell), native),
                _ => {}
            }
        }
        Ok(true)
    }
}

pub struct Cursor {
    rows: Box<dyn NativeRows>,
    fetches: Vec<Fetch>,
    cells: Vec<Cell>,
}

impl Cursor {
    pub fn new(rows: impl NativeRows + 'static, fetches: Vec<Fetch>) -> Self {
        Self {
            rows: Box::new(rows),
            cells: vec![Cell::Null; fetches.len()],
            fetches,
        }
    }

    pub fn fetch(&mut self) -> Result<Option<&[Cell]>> {
        let more = self.rows.fill(&self.fetches, &mut self.cells)?;
        Ok(more.then_some(&self.cells))
    }
}

impl Rows for Cursor {
    fn next(&mut self) -> crate::model::Result<Option<&[Cell]>> {
        Ok(self.fetch()?)
    }
}

/// Both drivers deliver an empty large object as null, so its length tells the two apart.
fn lob(length: Option<u64>, content: Cell, native: Native) -> Cell {
    match (length, content) {
        (Some(0), _) if native == Native::Text => Cell::Text(String::new()),
        (Some(0), _) => Cell::Bytes(Vec::new()),
        (Some(length), Cell::Null) => Cell::Oversize(length),
        (_, content) => content,
    }
}

/// Oracle has no year 0, so its years BC lie one below ISO 8601's. `by` is 1 towards ISO, and -1
/// towards Oracle.
pub fn shift_bc_year(time: &str, by: i32) -> String {
    let digits = usize::from(time.starts_with('-')) + 4;
    let year = time.get(..digits).and_then(|year| year.parse::<i32>().ok());
    match year.filter(|&year| year <= 0).map(|year| year + by) {
        Some(0) => format!("0000{}", &time[digits..]),
        Some(year) => format!("{year:05}{}", &time[digits..]),
        None => time.to_owned(),
    }
}

pub fn time(year: i16, [month, day, hour, minute, second]: [u8; 5], nanosecond: u32) -> Cell {
    Cell::Time(WallTime {
        year: year + i16::from(year < 0),
        month,
        day,
        hour,
        minute,
        second,
        nanosecond,
    })
}

/// An interval's parts all have its sign.
pub fn day_second(parts: [i32; 5]) -> Cell {
    let sign = if parts.iter().any(|&p| p < 0) {
        "-"
    } else {
        ""
    };
    let [days, hours, minutes, seconds, nanos] = parts.map(i32::unsigned_abs);
    let fraction = format!(".{nanos:09}");
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    Cell::Text(format!(
        "{sign}P{days}DT{hours}H{minutes}M{seconds}{fraction}S"
    ))
}

pub fn year_month(years: i32, months: i32) -> Cell {
    let sign = if years < 0 || months < 0 { "-" } else { "" };
    let (years, months) = (years.unsigned_abs(), months.unsigned_abs());
    Cell::Text(format!("{sign}P{years}Y{months}M"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn years_bc_convert_both_ways() {
        for (oracle, iso) in [("-0001", "0000"), ("-4712", "-4711"), ("0001", "0001")] {
            let (oracle, iso) = (format!("{oracle}-02-03"), format!("{iso}-02-03"));
            assert_eq!(shift_bc_year(&oracle, 1), iso);
            assert_eq!(shift_bc_year(&iso, -1), oracle);
        }
    }

    #[test]
    fn intervals_are_iso_8601_with_one_sign() {
        let text = |cell: Cell| cell.to_string();
        assert_eq!(text(day_second([0, 0, 0, -1, -5000])), "-P0DT0H0M1.000005S");
        assert_eq!(text(day_second([3, 4, 5, 10, 0])), "P3DT4H5M10S");
        assert_eq!(text(year_month(0, -7)), "-P0Y7M");
    }

    #[test]
    fn an_empty_lob_differs_from_a_null_and_from_one_too_long() {
        assert_eq!(lob(None, Cell::Null, Native::Text), Cell::Null);
        assert_eq!(lob(Some(0), Cell::Null, Native::Bytes), Cell::Bytes(vec![]));
        assert_eq!(lob(Some(9), Cell::Null, Native::Text), Cell::Oversize(9));
    }
}
