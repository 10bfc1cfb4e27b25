//! Every statement that is sent to Oracle, in the SQL of release 12.1.
//!
//! Names reach a statement only through [`QUOTED`], and values only as binds.

mod catalog;
mod log;
mod rows;
mod setup;

use std::fmt::Write;
use std::time::Duration;

pub use catalog::*;
pub use log::*;
pub use rows::*;
pub use setup::*;

use super::session::{Bind, Fetch, Native, SHORT_CALL, Statement};
use super::types::Type;
use crate::capture::LeftOut;
use crate::event::EVENT_BYTES_MAX;
use crate::model::{Column, Family, Table, Xid};
use crate::source::syntax::{Quoting, filter};

pub const QUOTED: Quoting = Quoting('"', '"');
const NUMBER: Fetch = Fetch::Plain(Native::Number);
const TEXT: Fetch = Fetch::Plain(Native::Text);
const TIME: Fetch = Fetch::Plain(Native::Time);

/// A log is sorted before its first row comes.
const LOG_READ: Duration = Duration::from_secs(15 * 60);
/// A scan may find nothing to send for as long as it runs.
const FULL_SCAN: Duration = Duration::from_secs(4 * 3600);

fn master(table: &Table) -> String {
    QUOTED.table(&table.name)
}

fn log_of(table: &Table) -> String {
    let log = table.log.as_ref().map_or("", |log| &log.name);
    QUOTED.object(&table.name.schema, log)
}

/// Each column has its own seed, so that (1, 2) and (2, 1) differ. Receipts hold these numbers.
fn key_hash(alias: &str, table: &Table) -> String {
    let hash = |(seed, c)| format!("ORA_HASH({}, 4294967295, {seed})", QUOTED.column(alias, c));
    let terms: Vec<_> = table.key_columns().enumerate().map(hash).collect();
    terms.join(" + ")
}

/// A statement of fixed text, with text binds.
fn fixed(text: impl Into<String>, binds: &[&str], cells: &[Fetch]) -> Statement {
    let mut builder = Builder::default();
    for bind in binds {
        builder.bind(Bind::Text((*bind).to_owned()));
    }
    builder.cells = cells.to_vec();
    builder.row_bytes = (16 * cells.len(), 1000 * cells.len());
    builder.finish(text.into(), SHORT_CALL)
}

/// Collects a select list and binds. Placeholders must be asked for in the order of the text.
#[derive(Default)]
struct Builder {
    expressions: Vec<String>,
    cells: Vec<Fetch>,
    binds: Vec<Bind>,
    row_bytes: (usize, usize),
    /// Every log gets at least this many lists of transactions to leave out, even empty ones.
    lists_min: usize,
}

/// With 20 digits and a comma each, a list has under 1,000 characters. That is a short bind of at
/// most 4,000 bytes in either driver, whatever the character set.
const TRANSACTIONS_PER_LIST: usize = 45;

impl Builder {
    fn bind(&mut self, value: Bind) -> String {
        self.binds.push(value);
        format!(":{}", self.binds.len())
    }

    /// A value of the column's type, from its canonical text.
    fn value(&mut self, column: &Column, text: &str) -> String {
        let (text, wrap) = Type::of(column).bind(text);
        wrap(&self.bind(Bind::Text(text)))
    }

    /// The log as `l`, less the rows that are left out and those below a sequence.
    fn log_rows(&mut self, table: &Table, left_out: &LeftOut, from: Option<i64>) -> String {
        self.rows_of_log(&log_of(table), left_out, from)
    }

    fn rows_of_log(&mut self, log: &str, left_out: &LeftOut, from: Option<i64>) -> String {
        let mut terms = Vec::new();
        if let Some(after) = left_out.stamped {
            let after = after.text();
            let (text, wrap) = Type::Date.bind(&after);
            terms.push(format!(
                "l.\"SNAPTIME$$\" > {}",
                wrap(&self.bind(Bind::Text(text)))
            ));
        }
        let places = self.places_among(&left_out.transactions);
        terms.extend(places.iter().map(|place| format!("{place} = 0")));
        if let Some(from) = from {
            terms.push(format!(
                "l.\"SEQUENCE$$\" >= {}",
                self.bind(Bind::Integer(from.into()))
            ));
        }
        format!("{log} l{}", filter(&terms))
    }

    /// For each list of the transactions, where that of log row `l` stands in it, or zero. They are
    /// text, since Oracle would parse and plan an IN list of each length anew.
    fn places_among(&mut self, transactions: &[Xid]) -> Vec<String> {
        let mut lists = transactions.chunks(TRANSACTIONS_PER_LIST);
        let places = (0..lists.len().max(self.lists_min)).map(|_| {
            let mut list = String::from(",");
            for xid in lists.next().unwrap_or_default() {
                let _ = write!(list, "{},", xid.0.cast_unsigned());
            }
            let list = self.bind(Bind::Text(list));
            format!("INSTR({list}, ',' || TO_CHAR(l.\"XID$$\") || ',')")
        });
        places.collect()
    }

    fn select(&mut self, expression: Option<String>, fetch: Fetch) {
        self.cells
            .push(expression.as_ref().map_or(Fetch::Absent, |_| fetch));
        self.expressions.extend(expression);
        self.row_bytes.0 += 8;
        self.row_bytes.1 += 255;
    }

    /// Selects `value`, which has the column's type.
    fn select_as(&mut self, value: &str, column: &Column) {
        let data_type = Type::of(column);
        let (expressions, fetch) = data_type.select(value);
        self.expressions.extend(expressions);
        self.cells.push(fetch);
        let width = column.width as usize;
        let (usual, most) = match data_type {
            _ if column.family == Family::Lob => (4000, EVENT_BYTES_MAX / 8),
            Type::Text | Type::NationalText | Type::Raw => (width.min(16 + width / 8), width),
            _ => (8, 40),
        };
        self.row_bytes = (self.row_bytes.0 + usual, self.row_bytes.1 + most);
    }

    fn select_columns<'a>(&mut self, alias: &str, columns: impl IntoIterator<Item = &'a Column>) {
        for column in columns {
            self.select_as(&QUOTED.column(alias, column), column);
        }
    }

    /// Aliased, since `FETCH FIRST` needs distinct names.
    fn list(&self) -> String {
        let aliased = self.expressions.iter().enumerate();
        let aliased: Vec<_> = aliased.map(|(n, e)| format!("{e} AS c{n}")).collect();
        aliased.join(", ")
    }

    fn finish(self, text: String, time_limit: Duration) -> Statement {
        Statement {
            text,
            binds: self.binds,
            cells: self.cells,
            row_bytes: self.row_bytes,
            time_limit,
        }
    }
}

/// Ranges, bounds and zoned times must not depend on the client's or the database's locale.
pub fn session_settings() -> Statement {
    let text = "ALTER SESSION SET NLS_SORT = BINARY NLS_COMP = BINARY \
                NLS_NUMERIC_CHARACTERS = '.,' NLS_CALENDAR = 'GREGORIAN' TIME_ZONE = '+00:00'";
    fixed(text, &[], &[])
}

pub fn read_only() -> Statement {
    fixed("SET TRANSACTION READ ONLY", &[], &[])
}

/// The inexact one needs no grant. It is up to three seconds old, which is the safe side.
fn scn_from_dual(is_exact: bool) -> &'static str {
    match is_exact {
        true => "DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER FROM DUAL",
        false => "TIMESTAMP_TO_SCN(SYSTIMESTAMP) FROM DUAL",
    }
}

pub fn scn(is_exact: bool) -> Statement {
    fixed(
        format!("SELECT {}", scn_from_dual(is_exact)),
        &[],
        &[NUMBER],
    )
}

/// A query of names and numbers, with one more row: no name, and the SCN.
pub fn with_scn(mut query: Statement, is_exact: bool) -> Statement {
    query.text += " UNION ALL SELECT TO_CHAR(NULL), ";
    query.text += scn_from_dual(is_exact);
    query
}

pub fn database_name() -> Statement {
    let text = "SELECT SYS_CONTEXT('USERENV', 'DB_NAME'), SYS_CONTEXT('USERENV', 'CON_NAME') \
                FROM DUAL";
    fixed(text, &[], &[TEXT, TEXT])
}

pub fn incarnation() -> Statement {
    let text = "SELECT DBID, RESETLOGS_CHANGE# FROM V$DATABASE";
    fixed(text, &[], &[NUMBER, NUMBER])
}
