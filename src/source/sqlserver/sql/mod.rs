//! Every statement that is sent to SQL Server, in the T-SQL of release 2016.
//!
//! Names reach a statement only through [`QUOTED`], and values only as parameters.

mod catalog;
mod feeds;
mod setup;

pub use catalog::*;
pub use feeds::*;
pub use setup::*;

use super::session::{Bind, Statement};
use super::types;
use crate::event::EVENT_BYTES_MAX;
use crate::model::{Bound, Column, Family, KeyRange, Kind, Table};
use crate::source::ranges::{Term, operator, pieces};
use crate::source::syntax::{Quoting, filter};

pub const QUOTED: Quoting = Quoting('[', ']');

/// Under snapshot isolation no read locks a row. The catalog is read outside it, so that a database
/// which does not allow it can be told so.
pub const BEGIN: &str = "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION";
/// Some errors end the transaction themselves.
pub const END: &str =
    "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION; SET TRANSACTION ISOLATION LEVEL READ COMMITTED";

/// A statement of fixed text, with text parameters.
pub fn fixed(text: impl Into<String>, binds: &[&str]) -> Statement {
    let binds = binds.iter().map(|bind| Bind::Text((*bind).to_owned()));
    Statement {
        text: text.into(),
        binds: binds.collect(),
        guarded: Vec::new(),
    }
}

#[derive(Default)]
struct Builder {
    expressions: Vec<String>,
    statement: Statement,
}

impl Builder {
    fn bind(&mut self, value: Bind) -> String {
        self.statement.binds.push(value);
        format!("@P{}", self.statement.binds.len())
    }

    fn select(&mut self, expression: impl Into<String>) {
        self.expressions.push(expression.into());
        self.statement.guarded.push(false);
    }

    /// Selects `value`, which has the column's type. One too large for an event stays behind.
    fn select_as(&mut self, value: &str, column: &Column) {
        let value = types::select(value, column);
        if column.family != Family::Lob {
            return self.select(value);
        }
        // Text is measured in UTF-16, which is at most twice as long as UTF-8.
        let limit = EVENT_BYTES_MAX << usize::from(column.kind == Kind::Text);
        let length = format!("DATALENGTH({value})");
        self.expressions
            .push(format!("CASE WHEN {length} > {limit} THEN {length} END"));
        self.expressions
            .push(format!("CASE WHEN {length} <= {limit} THEN {value} END"));
        self.statement.guarded.push(true);
    }

    fn select_columns<'a>(&mut self, alias: &str, columns: impl IntoIterator<Item = &'a Column>) {
        for column in columns {
            self.select_as(&QUOTED.column(alias, column), column);
        }
    }

    fn condition(&mut self, alias: &str, table: &Table, terms: &[Term]) -> Vec<String> {
        let terms = terms.iter().map(|&(place, order, or_equal, text)| {
            let column = &table.columns[table.key[place]];
            let value = types::bind(column, text, |text| self.bind(Bind::Text(text)));
            format!(
                "{} {} {value}",
                QUOTED.column(alias, column),
                operator(order, or_equal)
            )
        });
        terms.collect()
    }

    fn list(&self) -> String {
        self.expressions.join(", ")
    }

    fn finish(self, text: String) -> Statement {
        Statement {
            text,
            ..self.statement
        }
    }
}

fn in_key_order(table: &Table, query: Builder, terms: &[String], rows: &str) -> Statement {
    let filter = filter(terms);
    let (list, from, keys) = (
        query.list(),
        QUOTED.table(&table.name),
        QUOTED.key_list("t", table),
    );
    query.finish(format!(
        "SELECT {list} FROM {from} AS t{filter} ORDER BY {keys} {rows}"
    ))
}

/// The first of these to return a row gives the key.
pub fn split(table: &Table, after: Option<&Bound>, rows: usize) -> Vec<Statement> {
    let skip = format!("OFFSET {} ROWS FETCH NEXT 1 ROWS ONLY", rows - 1);
    let query = |terms: Vec<Term>| {
        let mut query = Builder::default();
        query.select_columns("t", table.key_columns());
        let terms = query.condition("t", table, &terms);
        in_key_order(table, query, &terms, &skip)
    };
    pieces(table.key.len(), after, None)
        .into_iter()
        .map(query)
        .collect()
}

/// Rows inserted since `baseline` are left to the feed. Were one deleted before the next poll, the
/// feed might say nothing of it at all, and a copy in this chunk would stay for ever.
pub fn range(
    table: &Table,
    range: &KeyRange,
    baseline: Option<i64>,
    limit: usize,
) -> Vec<Statement> {
    let first = format!("OFFSET 0 ROWS FETCH NEXT {limit} ROWS ONLY");
    let query = |terms: Vec<Term>| {
        let mut query = Builder::default();
        query.select_columns("t", &table.columns);
        let mut terms = query.condition("t", table, &terms);
        if let Some(baseline) = baseline {
            terms.push(format!(
                "NOT EXISTS (SELECT 1 FROM {} AS c WHERE c.SYS_CHANGE_OPERATION = 'I' AND {})",
                query.changes(table, baseline),
                QUOTED.keys_equal("c", "t", table)
            ));
        }
        in_key_order(table, query, &terms, &first)
    };
    let pieces = pieces(
        table.key.len(),
        range.after.as_ref(),
        range.through.as_ref(),
    );
    pieces.into_iter().map(query).collect()
}

pub fn all_rows(table: &Table) -> Statement {
    let mut query = Builder::default();
    query.select_columns("t", &table.columns);
    let text = format!(
        "SELECT {} FROM {} AS t",
        query.list(),
        QUOTED.table(&table.name)
    );
    query.finish(text)
}

pub fn count(table: &Table) -> Statement {
    fixed(
        format!("SELECT COUNT_BIG(*) FROM {}", QUOTED.table(&table.name)),
        &[],
    )
}
