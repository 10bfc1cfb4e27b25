//! The source traits, over the model.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, MutexGuard};

use highwater::capture::{
    Connect, Dml, Feeds, Inspection, LeftOut, Logs, Rows, Scan, Scans, Source,
};
use highwater::config::TableConfig;
use highwater::model::{
    Bound, Capture, Cell, Column, Database, Family, Fault, FaultKind, Feed, KeyRange, Kind, Log,
    Position, Result, Scn, Stamp, Table, TableName,
};

use crate::database::{Committed, Logged, Row};
use crate::plan::{Defect, Method};
use crate::world::{Shared, World};

pub const VIEWS: [&str; 2] = ["A", "B"];

pub struct Listener {
    pub world: Shared,
    /// Set once another process has taken over.
    pub is_zombie: Arc<AtomicBool>,
}

impl Connect for Listener {
    fn connector(&self) -> &'static str {
        "simulator"
    }

    fn connect(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(Session {
            at_login: self.world.call()?.database.tables.clone(),
            world: self.world.clone(),
            is_zombie: self.is_zombie.clone(),
            view: None,
        }))
    }
}

pub struct Session {
    pub world: Shared,
    pub is_zombie: Arc<AtomicBool>,
    pub view: Option<Vec<Arc<Committed>>>,
    pub at_login: Vec<Arc<Committed>>,
}

pub fn place(name: &TableName) -> usize {
    name.table[1..].parse().unwrap()
}

/// Few values, so that keys collide.
pub fn key_hash(key: i64) -> i64 {
    (key * 7).rem_euclid(11)
}

pub fn number(value: i64) -> Cell {
    Cell::Number(value.to_string())
}

pub fn cells(table: &Table, key: i64, row: Row) -> Vec<Cell> {
    let mut cells = vec![
        number(key),
        number(row.value),
        row.added.map_or(Cell::Null, number),
    ];
    cells.truncate(table.columns.len());
    cells.extend((table.capture() == Capture::Rowscn).then(|| number(key_hash(key))));
    cells
}

fn bound(bound: Option<&Bound>) -> Option<i64> {
    bound.map(|bound| bound[0].parse().unwrap())
}

pub fn visible<'a>(
    committed: &'a Committed,
    left_out: &'a LeftOut,
) -> impl Iterator<Item = &'a Logged> {
    assert!(left_out.transactions.len() <= LeftOut::TRANSACTIONS_MAX);
    committed.log.iter().filter(|logged| {
        Some(logged.stamp) > left_out.stamped && !left_out.transactions.contains(&logged.xid)
    })
}

impl Session {
    /// What a query of the table sees. It may fail as with ORA-01555.
    pub fn see(&self, name: &TableName) -> Result<(MutexGuard<'_, World>, Arc<Committed>)> {
        let mut world = self.world.call()?;
        let rarity = world.plan.fault_rarity;
        if world.once_in(rarity) {
            return Err(Fault::new(FaultKind::ReadFailed, "simulated ORA-01555", ""));
        }
        let committed = self.view.as_ref().unwrap_or(&world.database.tables)[place(name)].clone();
        Ok((world, committed))
    }
}

impl Source for Session {
    fn set_action(&mut self, _: &'static str) {}

    fn database(&mut self) -> Result<Database> {
        self.world.call().map(|_| Database {
            name: "SIM".into(),
            incarnation: None,
        })
    }

    fn scn(&mut self) -> Result<Scn> {
        let world = self.world.call()?;
        let scn = world.database.scn;
        Ok(Scn(if world.plan.lagging_scn {
            scn - scn % 8
        } else {
            scn
        }))
    }

    fn tables(&mut self, pattern: &TableName) -> Result<Vec<TableName>> {
        Ok(vec![pattern.clone()])
    }

    fn column_digests(&mut self, names: &[&TableName]) -> Result<Vec<i64>> {
        names
            .iter()
            .map(|name| Ok(self.see(name)?.1.has_added.into()))
            .collect()
    }

    fn describe(&mut self, config: &TableConfig, _: Option<Capture>) -> Result<Table> {
        let (world, place) = (self.world.call()?, place(&config.name));
        let (plan, committed) = (&world.plan.tables[place], &world.database.tables[place]);
        if !plan.shared && world.database.subscribers[place].foreign.is_some() {
            return Err(Fault::new(FaultKind::SharedLog, "simulated subscriber", ""));
        }
        let names = ["ID", "V", "X"]
            .into_iter()
            .take(2 + usize::from(committed.has_added));
        let columns = names.zip(1..).map(|(name, bit)| Column {
            name: name.into(),
            kind: Kind::Long,
            family: Family::Number,
            declared: "NUMBER".into(),
            width: 22,
            bit,
            overridden: false,
            masked: false,
            watched: true,
        });
        Ok(Table {
            name: config.name.clone(),
            columns: columns.collect(),
            key: vec![0],
            key_enforced: plan.method != Method::WholeRows,
            log: plan.has_log().then(|| Log {
                name: "MLOG$_".into(),
                has_sequence: plan.method == Method::EveryChange,
                replayable: plan.method == Method::EveryChange
                    && committed.has_added == committed.logs_added,
                views: plan.shared.then(|| VIEWS.map(String::from)),
            }),
            feed: match plan.method {
                Method::Tracking => Some(Capture::ChangeTracking),
                Method::Cdc => Some(Capture::Cdc),
                _ => None,
            }
            .map(|capture| Feed {
                capture,
                name: String::new(),
                names_columns: false,
            }),
            has_row_scn: plan.method != Method::WholeRows,
            changed_column: plan.changed_column.then_some(1),
            columns_digest: committed.has_added.into(),
            hidden: Vec::new(),
        })
    }

    fn inspect(&mut self, tables: &[&Table]) -> Result<Vec<Inspection>> {
        let world = self.world.call()?;
        let inspect = |table: &&Table| {
            let place = place(&table.name);
            let subscribers = &world.database.subscribers[place];
            let owned = !table.has_shared_log();
            Inspection {
                segments: vec![(1, world.database.tables[place].segment)],
                bypasses: subscribers.purges * u64::from(owned),
                subscribers: (owned && subscribers.foreign.is_some()).into(),
                definition: *world.counts.get("altered table").unwrap_or(&0) as i64,
                ddl: None,
            }
        };
        Ok(tables.iter().map(inspect).collect())
    }

    fn open_view(&mut self) -> Result<()> {
        self.view = Some(self.world.call()?.database.tables.clone());
        Ok(())
    }

    fn close_view(&mut self) -> Result<()> {
        self.view = None;
        Ok(())
    }

    fn split(
        &mut self,
        table: &Table,
        after: Option<&Bound>,
        rows: usize,
    ) -> Result<Option<Bound>> {
        let committed = self.see(&table.name)?.1;
        let mut keys = committed
            .rows
            .keys()
            .filter(|key| Some(**key) > bound(after));
        Ok(keys.nth(rows - 1).map(|key| vec![key.to_string()]))
    }

    fn read_range(
        &mut self,
        table: &Table,
        range: &KeyRange,
        _: Option<&Position>,
        limit: usize,
        take: &mut dyn FnMut(&[Cell]) -> Result<bool>,
    ) -> Result<bool> {
        let (world, mut committed) = self.see(&table.name)?;
        if world.plan.defect == Some(Defect::SnapshotIgnoresStream) {
            committed = self.at_login[place(&table.name)].clone();
        }
        drop(world);
        let (after, through) = (bound(range.after.as_ref()), bound(range.through.as_ref()));
        let rows = committed
            .rows
            .iter()
            .filter(|(k, _)| Some(**k) > after && through.is_none_or(|t| **k <= t));
        for (taken, (&key, &row)) in (1..).zip(rows) {
            if !take(&cells(table, key, row))? || taken == limit {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn scan(&mut self, table: &Table, scan: Scan) -> Result<Box<dyn Rows>> {
        let committed = self.see(&table.name)?.1;
        let mut rows: Vec<_> = committed
            .rows
            .iter()
            .map(|(&key, &row)| (key, row))
            .collect();
        rows.retain(|&(key, row)| match scan {
            Scan::All | Scan::Keys(None) | Scan::Beyond { cursor: None, .. } => true,
            Scan::ChangedSince(scn) => committed.block_scns.get(&(key / 3)) >= Some(&scn.0),
            Scan::Beyond {
                cursor: Some(cursor),
                inclusive,
            } => row.value + i64::from(inclusive) > cursor.parse().unwrap(),
            Scan::Keys(Some((buckets, listed))) => {
                listed.contains(&(key_hash(key) as usize % buckets))
            }
        });
        rows.sort_by_key(|(_, row)| row.value);
        let rows = rows.into_iter().map(|(key, row)| match scan {
            Scan::Keys(_) => vec![number(key), number(key_hash(key))],
            _ => cells(table, key, row),
        });
        Ok(Box::new(Cursor::new(&self.world, rows.collect())))
    }

    fn count(&mut self, table: &Table, left_out: &LeftOut) -> Result<i64> {
        let committed = self.see(&table.name)?.1;
        let count = |dml| {
            visible(&committed, left_out)
                .filter(|logged| logged.dml == dml)
                .count() as i64
        };
        Ok(committed.rows.len() as i64 - count(Dml::Insert) + count(Dml::Delete))
    }

    fn feeds(&mut self) -> Result<&mut dyn Feeds> {
        Ok(self)
    }

    fn backlog(
        &mut self,
        table: &TableName,
        after: Option<Stamp>,
        cap: u64,
    ) -> Result<Option<u64>> {
        let (_world, committed) = self.see(table)?;
        Ok(Some(cap.min(
            visible(&committed, &LeftOut::stamped(after)).count() as u64,
        )))
    }

    fn logs(&mut self) -> Result<&mut dyn Logs> {
        Ok(self)
    }

    fn scans(&mut self) -> Result<&mut dyn Scans> {
        Ok(self)
    }
}

impl Scans for Session {
    fn count_buckets(&mut self, table: &Table, buckets: usize) -> Result<Vec<i64>> {
        let mut counts = BTreeMap::<usize, i64>::new();
        for key in self.see(&table.name)?.1.rows.keys() {
            *counts.entry(key_hash(*key) as usize % buckets).or_default() += 1;
        }
        Ok((0..buckets)
            .map(|bucket| counts.get(&bucket).copied().unwrap_or(0))
            .collect())
    }

    fn duplicate_key(&mut self, table: &Table) -> Result<Option<Vec<Cell>>> {
        self.see(&table.name).map(|_| None)
    }

    fn highest_changed(&mut self, table: &Table) -> Result<Option<String>> {
        let highest = self
            .see(&table.name)?
            .1
            .rows
            .values()
            .map(|row| row.value)
            .max();
        Ok(highest.map(|value| value.to_string()))
    }
}

/// A result whose fetches take time and can fail.
pub struct Cursor<T> {
    world: Shared,
    rows: Vec<T>,
    fetched: usize,
}

impl<T> Cursor<T> {
    pub fn new(world: &Shared, rows: Vec<T>) -> Self {
        Self {
            world: world.clone(),
            rows,
            fetched: 0,
        }
    }

    pub fn fetch(&mut self) -> Result<Option<&T>> {
        self.fetched += 1;
        if self.fetched.is_multiple_of(5) {
            drop(self.world.call()?);
        }
        Ok(self.rows.get(self.fetched - 1))
    }
}

impl Rows for Cursor<Vec<Cell>> {
    fn next(&mut self) -> Result<Option<&[Cell]>> {
        Ok(self.fetch()?.map(Vec::as_slice))
    }
}
