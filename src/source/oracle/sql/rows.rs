//! Reading a table itself: by key range, by `ORA_ROWSCN`, and by counts.

use super::{Bind, Builder, FULL_SCAN, LOG_READ, NUMBER, QUOTED, Statement, key_hash, master};
use crate::capture::{LeftOut, Scan};
use crate::model::{Bound, Column, KeyRange, Table};
use crate::source::ranges::{Term, operator, pieces};

fn in_key_order(table: &Table, mut query: Builder, terms: &[Term], rows: &str) -> Statement {
    let terms = terms.iter().map(|&(place, order, or_equal, value)| {
        let column = &table.columns[table.key[place]];
        let operator = operator(order, or_equal);
        let value = query.value(column, value);
        format!("{} {operator} {value}", QUOTED.column("t", column))
    });
    let filter = super::filter(&terms.collect::<Vec<_>>());
    // Without the hint, releases before 19c sort the whole table for FETCH FIRST.
    let text = format!(
        "SELECT /*+ FIRST_ROWS(100) */ {} FROM {} t{filter} ORDER BY {} {rows}",
        query.list(),
        master(table),
        QUOTED.key_list("t", table)
    );
    query.finish(text, LOG_READ)
}

/// The first of these to return a row gives the key.
pub fn split(table: &Table, after: Option<&Bound>, rows: usize) -> Vec<Statement> {
    let skip = format!("OFFSET {} ROWS FETCH NEXT 1 ROWS ONLY", rows - 1);
    let query = |terms: Vec<Term>| {
        let mut query = Builder::default();
        query.select_columns("t", table.key_columns());
        in_key_order(table, query, &terms, &skip)
    };
    let pieces = pieces(table.key.len(), after, None);
    pieces.into_iter().map(query).collect()
}

fn select_row<'a>(table: &Table, columns: impl IntoIterator<Item = &'a Column>) -> Builder {
    let mut query = Builder::default();
    query.select_columns("t", columns);
    if table.log.is_none() {
        query.select(Some(key_hash("t", table)), NUMBER);
    }
    query
}

pub fn range(table: &Table, range: &KeyRange, limit: usize) -> Vec<Statement> {
    // Oracle allows no LONG in a query that it limits, so that cursor is only closed early.
    let first = match table
        .columns
        .iter()
        .any(|column| super::Type::of(column).is_long())
    {
        true => String::new(),
        false => format!("FETCH FIRST {limit} ROWS ONLY"),
    };
    let query =
        |terms: Vec<Term>| in_key_order(table, select_row(table, &table.columns), &terms, &first);
    let pieces = pieces(
        table.key.len(),
        range.after.as_ref(),
        range.through.as_ref(),
    );
    pieces.into_iter().map(query).collect()
}

fn bucket(table: &Table, buckets: usize) -> String {
    format!("MOD({}, {buckets})", key_hash("t", table))
}

pub fn scan(table: &Table, scan: Scan) -> Statement {
    let mut query = match scan {
        Scan::Keys(_) => select_row(table, table.key_columns()),
        _ => select_row(table, &table.columns),
    };
    let filter = match (scan, table.changed_column) {
        (Scan::ChangedSince(scn), _) => {
            let scn = query.bind(Bind::Integer(scn.0.into()));
            format!(" WHERE t.ORA_ROWSCN >= {scn} OR t.ORA_ROWSCN IS NULL")
        }
        (Scan::Beyond { cursor, inclusive }, Some(place)) => {
            let column = &table.columns[place];
            let test = cursor.map_or("IS NOT NULL".into(), |cursor| {
                let operator = if inclusive { ">=" } else { ">" };
                format!("{operator} {}", query.value(column, cursor))
            });
            format!(" WHERE {0} {test} ORDER BY {0}", QUOTED.column("t", column))
        }
        (Scan::Keys(Some((buckets, listed))), _) => {
            let listed = listed.iter().map(|&b| query.bind(Bind::Integer(b as i128)));
            let listed = listed.collect::<Vec<_>>().join(", ");
            format!(" WHERE {} IN ({listed})", bucket(table, buckets))
        }
        (Scan::All | Scan::Keys(None) | Scan::Beyond { .. }, _) => String::new(),
    };
    let text = format!("SELECT {} FROM {} t{filter}", query.list(), master(table));
    query.finish(text, FULL_SCAN)
}

pub fn count(table: &Table, left_out: &LeftOut) -> Statement {
    let mut query = Builder::default();
    query.select(Some("COUNT(*)".into()), NUMBER);
    let rows = format!("SELECT COUNT(*) FROM {}", master(table));
    let text = match table.log {
        None => rows,
        Some(_) => format!(
            "SELECT ({rows}) - (SELECT NVL(SUM(CASE l.\"DMLTYPE$$\" WHEN 'I' THEN 1 \
             WHEN 'D' THEN -1 ELSE 0 END), 0) FROM {}) FROM DUAL",
            query.log_rows(table, left_out, None)
        ),
    };
    query.finish(text, FULL_SCAN)
}

pub fn count_buckets(table: &Table, buckets: usize) -> Statement {
    let (bucket, master) = (bucket(table, buckets), master(table));
    let text = format!("SELECT {bucket}, COUNT(*) FROM {master} t GROUP BY {bucket}");
    Statement {
        time_limit: FULL_SCAN,
        ..super::fixed(text, &[], &[NUMBER, NUMBER])
    }
}

pub fn duplicate_key(table: &Table) -> Statement {
    let mut query = Builder::default();
    query.select_columns("t", table.key_columns());
    let text = format!(
        "SELECT {} FROM {} t GROUP BY {} HAVING COUNT(*) > 1 FETCH FIRST 1 ROWS ONLY",
        query.list(),
        master(table),
        QUOTED.key_list("t", table)
    );
    query.finish(text, FULL_SCAN)
}

pub fn highest(table: &Table, column: &Column) -> Statement {
    let mut query = Builder::default();
    query.select_as(&format!("MAX({})", QUOTED.column("t", column)), column);
    let text = format!("SELECT {} FROM {} t", query.list(), master(table));
    query.finish(text, FULL_SCAN)
}
