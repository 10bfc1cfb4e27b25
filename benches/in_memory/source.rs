//! A table that never changes, whose rows are made up as they are read. Its keys count from 1.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use highwater::capture::{
    Claim, Connect, Inspection, LeftOut, LogRead, LogRow, LogRows, Logs, Probe, Published, Rows,
    Scan, Source, Subscriber,
};
use highwater::config::TableConfig;
use highwater::model::{
    Bound, Capture, Cell, Column, Database, Family, Fault, KeyRange, Kind, Log, Position, Result,
    Scn, Stamp, Table, TableName, WallTime,
};

const MONEY: Kind = Kind::Decimal {
    precision: 12,
    scale: 2,
};
const COLUMNS: [(&str, Kind, Family, &str); 10] = [
    ("ID", Kind::Long, Family::Number, ""),
    ("CUSTOMER", Kind::Long, Family::Number, ""),
    ("QTY", Kind::Long, Family::Number, "7"),
    ("PRICE", MONEY, Family::Number, "1234.56"),
    ("STATUS", Kind::Text, Family::Other, "shipped"),
    ("NAME", Kind::Text, Family::Other, "customer "),
    ("EMAIL", Kind::Text, Family::Other, "example.com/user"),
    (
        "NOTE",
        Kind::Text,
        Family::Other,
        "leave it at the door of number ",
    ),
    ("CREATED", Kind::TimestampMicros, Family::Time, ""),
    ("UPDATED", Kind::TimestampMicros, Family::Time, ""),
];
/// The columns whose text ends in a number that differs from row to row.
const VARYING: [usize; 4] = [1, 5, 6, 7];
const TIME: WallTime = WallTime {
    year: 2024,
    month: 5,
    day: 17,
    hour: 9,
    minute: 30,
    second: 0,
    nanosecond: 0,
};

#[derive(Clone)]
pub struct Memory {
    rows: u64,
    claim: Arc<Mutex<Option<Claim>>>,
    first_read: Arc<OnceLock<Instant>>,
}

impl Memory {
    pub fn new(rows: u64) -> Self {
        Self {
            rows,
            claim: Arc::default(),
            first_read: Arc::default(),
        }
    }

    pub fn first_read(&self) -> Option<Instant> {
        self.first_read.get().copied()
    }
}

fn key(bound: Option<&Bound>) -> Option<u64> {
    bound.map(|bound| bound[0].parse().unwrap())
}

fn rewrite(cell: &mut Cell, start: &str, number: u64) {
    if let Cell::Number(text) | Cell::Text(text) = cell {
        text.clear();
        text.push_str(start);
        text.push_str(itoa::Buffer::new().format(number));
    }
}

fn unneeded<T>(what: &str) -> Result<T> {
    Err(Fault::internal(format!(
        "the in-memory source has no {what}"
    )))
}

impl Connect for Memory {
    fn connector(&self) -> &'static str {
        "oracle"
    }

    fn connect(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.clone()))
    }
}

impl Source for Memory {
    fn set_action(&mut self, _: &'static str) {}

    fn database(&mut self) -> Result<Database> {
        Ok(Database {
            name: "MEMORY".into(),
            incarnation: None,
        })
    }

    fn scn(&mut self) -> Result<Scn> {
        Ok(Scn(1_000_000))
    }

    fn tables(&mut self, pattern: &TableName) -> Result<Vec<TableName>> {
        Ok(vec![pattern.clone()])
    }

    fn column_digests(&mut self, names: &[&TableName]) -> Result<Vec<i64>> {
        Ok(vec![0; names.len()])
    }

    fn describe(&mut self, config: &TableConfig, _: Option<Capture>) -> Result<Table> {
        let columns = COLUMNS
            .iter()
            .zip(1..)
            .map(|(&(name, kind, family, _), bit)| Column {
                name: name.into(),
                kind,
                family,
                declared: kind.to_string(),
                width: 60,
                bit,
                overridden: false,
                masked: false,
                watched: true,
            });
        Ok(Table {
            name: config.name.clone(),
            columns: columns.collect(),
            key: vec![0],
            key_enforced: true,
            log: (config.capture != Some(Capture::Rowscn)).then(|| Log {
                name: "MLOG$_".into(),
                has_sequence: true,
                replayable: true,
                views: None,
            }),
            feed: None,
            has_row_scn: true,
            changed_column: None,
            columns_digest: 0,
            hidden: Vec::new(),
        })
    }

    fn inspect(&mut self, tables: &[&Table]) -> Result<Vec<Inspection>> {
        Ok(vec![Inspection::default(); tables.len()])
    }

    fn open_view(&mut self) -> Result<()> {
        Ok(())
    }

    fn close_view(&mut self) -> Result<()> {
        Ok(())
    }

    fn split(&mut self, _: &Table, after: Option<&Bound>, rows: usize) -> Result<Option<Bound>> {
        let key = key(after).unwrap_or(0) + rows as u64;
        Ok((key <= self.rows).then(|| vec![key.to_string()]))
    }

    fn read_range(
        &mut self,
        table: &Table,
        range: &KeyRange,
        _: Option<&Position>,
        limit: usize,
        take: &mut dyn FnMut(&[Cell]) -> Result<bool>,
    ) -> Result<bool> {
        self.first_read.get_or_init(Instant::now);
        let mut cells = Vec::from(COLUMNS.map(|(_, _, family, text)| match family {
            Family::Number => Cell::Number(text.into()),
            Family::Time => Cell::Time(TIME),
            _ => Cell::Text(text.into()),
        }));
        cells.extend(table.log.is_none().then(|| Cell::Number(String::new())));
        let first = key(range.after.as_ref()).unwrap_or(0) + 1;
        let last = key(range.through.as_ref()).unwrap_or(self.rows);
        for (taken, key) in (1..).zip(first..=last) {
            let hash = key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            rewrite(&mut cells[0], "", key);
            for place in VARYING {
                rewrite(&mut cells[place], COLUMNS[place].3, hash >> place);
            }
            if let Some(cell) = cells.get_mut(COLUMNS.len()) {
                rewrite(cell, "", hash);
            }
            if !take(&cells)? || taken == limit {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn scan(&mut self, _: &Table, scan: Scan) -> Result<Box<dyn Rows>> {
        match scan {
            Scan::ChangedSince(_) => Ok(Box::new(Nothing)),
            _ => unneeded("full scans"),
        }
    }

    fn count(&mut self, _: &Table, _: &LeftOut) -> Result<i64> {
        Ok(self.rows as i64)
    }

    fn logs(&mut self) -> Result<&mut dyn Logs> {
        Ok(self)
    }
}

impl Logs for Memory {
    fn busy_logs(&mut self, _: &[Probe]) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    fn read_log(&mut self, _: &Table, _: &LeftOut, _: LogRead) -> Result<Box<dyn LogRows>> {
        Ok(Box::new(Nothing))
    }

    fn first_tangle(&mut self, _: &Table, _: i64) -> Result<Option<i64>> {
        Ok(None)
    }

    fn subscribers(&mut self, _: &TableName) -> Result<Vec<Subscriber>> {
        Ok(Vec::new())
    }

    fn local_time(&mut self) -> Result<Stamp> {
        unneeded("shared logs")
    }

    fn refresh(&mut self, _: &TableName, _: &str) -> Result<()> {
        unneeded("shared logs")
    }

    fn claim_of(&mut self, _: &TableName) -> Result<Option<Claim>> {
        Ok(self.claim.lock().unwrap().clone())
    }

    fn claim(&mut self, claim: &Claim) -> Result<()> {
        *self.claim.lock().unwrap() = Some(claim.clone());
        Ok(())
    }

    fn release(
        &mut self,
        _: &Table,
        claim: &Claim,
        _: Scn,
        groups: &[&Published],
    ) -> Result<Vec<u64>> {
        self.claim(claim).map(|()| vec![0; groups.len()])
    }
}

struct Nothing;

impl Rows for Nothing {
    fn next(&mut self) -> Result<Option<&[Cell]>> {
        Ok(None)
    }
}

impl LogRows for Nothing {
    fn next(&mut self) -> Result<Option<LogRow<'_>>> {
        Ok(None)
    }
}
