//! The source traits, over the model.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};

use highwater::capture::{
    Claim, Connect, Dml, Feeds, Inspection, LogHandle, LogRead, LogRow, LogRows, Logs, Probe, Rows,
    Scan, Scans, Source, Subscriber,
};
use highwater::config::TableConfig;
use highwater::model::{
    Bound, Capture, Cell, Column, Database, Family, Fault, FaultKind, Feed, KeyRange, Kind, Log,
    Position, ReadOrder, Result, Scn, Stamp, Table, TableName,
};

use crate::database::{Committed, Logged, Row};
use crate::plan::{Defect, Method};
use crate::world::{Shared, World, outage};

const VIEWS: [&str; 2] = ["A", "B"];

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
    is_zombie: Arc<AtomicBool>,
    view: Option<Vec<Arc<Committed>>>,
    at_login: Vec<Arc<Committed>>,
}

pub fn place(name: &TableName) -> usize {
    name.table[1..].parse().unwrap()
}

/// Few values, so that keys collide.
fn key_hash(key: i64) -> i64 {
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

fn visible(committed: &Committed, after: Option<Stamp>) -> impl Iterator<Item = &Logged> {
    committed
        .log
        .iter()
        .filter(move |logged| Some(logged.stamp) > after)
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
                ..Inspection::default()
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

    fn count(&mut self, table: &Table, after: Option<Stamp>) -> Result<i64> {
        let committed = self.see(&table.name)?.1;
        let count = |dml| {
            visible(&committed, after)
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
        Ok(Some(cap.min(visible(&committed, after).count() as u64)))
    }

    fn logs(&mut self) -> Result<&mut dyn Logs> {
        Ok(self)
    }

    fn scans(&mut self) -> Result<&mut dyn Scans> {
        Ok(self)
    }
}

impl Logs for Session {
    fn busy_logs(&mut self, probes: &[Probe]) -> Result<Vec<usize>> {
        let world = self.world.call()?;
        let tables = self.view.as_ref().unwrap_or(&world.database.tables);
        let rows =
            |probe: &Probe| visible(&tables[place(&probe.table.name)], probe.after).count() as u64;
        Ok((0..probes.len())
            .filter(|&p| rows(&probes[p]) != probes[p].known_rows)
            .collect())
    }

    fn read_log(
        &mut self,
        table: &Table,
        after: Option<Stamp>,
        read: LogRead,
    ) -> Result<Box<dyn LogRows>> {
        let (mut world, committed) = self.see(&table.name)?;
        let mut rows: Vec<_> = visible(&committed, after).cloned().collect();
        if world.plan.defect == Some(Defect::SequenceCursor) {
            rows.retain(|logged| logged.sequence > world.kafka.highest_sequence_read);
        }
        let highest = &mut world.kafka.highest_sequence_read;
        *highest = rows
            .iter()
            .map(|logged| logged.sequence)
            .fold(*highest, i64::max);
        let with_hash = match read {
            LogRead::BySequence { with_key_hash } => {
                rows.sort_by_key(|logged| logged.sequence);
                with_key_hash
            }
            LogRead::ByKey { from } => {
                rows.retain(|logged| Some(logged.sequence) >= from);
                rows.sort_by_key(|logged| (key_hash(logged.key), logged.key, logged.xid));
                true
            }
        };
        let mut previous = None;
        let rows = rows.into_iter().map(|logged| {
            let is_first = previous.replace(logged.key) != Some(logged.key);
            let row = match read {
                LogRead::BySequence { .. } => Some(logged.row),
                LogRead::ByKey { .. } => committed
                    .rows
                    .get(&logged.key)
                    .copied()
                    .filter(|_| is_first),
            };
            let values = row.map_or(vec![Cell::Null; table.columns.len()], |r| {
                cells(table, logged.key, r)
            });
            (
                logged.row_id.to_string(),
                [number(logged.key)],
                values,
                logged,
            )
        });
        Ok(Box::new(LogCursor {
            rows: Cursor::new(&self.world, rows.collect()),
            has_sequence: table.log.as_ref().unwrap().has_sequence,
            with_hash,
            shared: after.is_some(),
        }))
    }

    fn first_tangle(&mut self, table: &Table, from: i64) -> Result<Option<i64>> {
        let log = &self.see(&table.name)?.1.log;
        let undone = |i: &&Logged| {
            log.iter().any(|d| {
                d.dml == Dml::Delete && (d.xid, d.key) == (i.xid, i.key) && d.sequence > i.sequence
            })
        };
        let key_changes = log
            .iter()
            .filter(|i| i.vector == 0xFF && i.sequence >= from);
        Ok(key_changes.filter(undone).map(|i| i.sequence).min())
    }

    fn subscribers(&mut self, table: &TableName) -> Result<Vec<Subscriber>> {
        let own = self.world.call()?.database.subscribers[place(table)].own;
        let named = VIEWS.iter().zip(own).filter_map(|(view, refreshed)| {
            Some(Subscriber {
                name: format!("APP.{view}"),
                refreshed: refreshed?,
            })
        });
        Ok(named.collect())
    }

    fn local_time(&mut self) -> Result<Stamp> {
        Ok(self.world.call()?.local_time())
    }

    fn refresh(&mut self, table: &TableName, view: &str) -> Result<()> {
        let mut world = self.world.call()?;
        if self.is_zombie.load(Ordering::Relaxed) {
            world.database.disturbed.insert(place(table));
        }
        world.refresh(place(table), VIEWS.iter().position(|own| *own == view));
        if world.once_in(10) {
            Err(outage())
        } else {
            Ok(())
        }
    }

    fn claim_of(&mut self, table: &TableName) -> Result<Option<Claim>> {
        Ok(self
            .world
            .call()?
            .database
            .claims
            .get(&place(table))
            .cloned())
    }

    fn claim(&mut self, claim: &Claim) -> Result<()> {
        self.world
            .call()?
            .database
            .claims
            .insert(place(&claim.table), claim.clone());
        Ok(())
    }

    fn release(
        &mut self,
        table: &Table,
        claim: &Claim,
        _: Scn,
        groups: &[(ReadOrder, &[LogHandle])],
    ) -> Result<Vec<u64>> {
        let (mut world, place) = (self.world.call()?, place(&table.name));
        if world.plan.tables[place].shared {
            world.violate("P6: a release on a shared log".into());
        }
        if world.database.subscribers[place].foreign.is_some() {
            return Err(Fault::new(FaultKind::SharedLog, "simulated subscriber", ""));
        }
        if self.is_zombie.load(Ordering::Relaxed) {
            world.count("zombie release");
        }
        if !world.kafka.numbers.contains(&claim.number) {
            world.violate(format!(
                "P4: watermark {} is in the source before Kafka",
                claim.number
            ));
        }
        let stored = &mut world.database.claims.get_mut(&place).unwrap().number;
        *stored = claim.number.max(*stored);
        let mut counts = Vec::new();
        for (order, handles) in groups {
            let place_of = |l: &Logged, order| {
                [l.sequence, key_hash(l.key)][usize::from(order == ReadOrder::KeyHash)]
            };
            let named = |l: &mut Logged| {
                handles.iter().any(|h| {
                    h.row_id == l.row_id.to_string()
                        && (h.xid, h.place) == (l.xid, place_of(l, *order))
                })
            };
            let deleted: Vec<_> = world
                .database
                .table(place)
                .log
                .extract_if(.., named)
                .collect();
            for logged in &deleted {
                let mut receipts = world
                    .kafka
                    .receipts
                    .iter()
                    .filter(|(name, _)| *name == table.name);
                if !receipts.any(|(_, r)| {
                    r.transactions.contains(&logged.xid)
                        && (r.first..=r.last).contains(&place_of(logged, r.order))
                }) {
                    world.violate(format!("P4: {logged:?} left the log before Kafka had it"));
                }
            }
            counts.push(deleted.len() as u64);
        }
        let rarity = world.plan.fault_rarity / 4;
        if world.once_in(rarity) {
            Err(outage())
        } else {
            Ok(counts)
        }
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

struct LogCursor {
    rows: Cursor<(String, [Cell; 1], Vec<Cell>, Logged)>,
    has_sequence: bool,
    with_hash: bool,
    shared: bool,
}

impl LogRows for LogCursor {
    fn next(&mut self) -> Result<Option<LogRow<'_>>> {
        Ok(self
            .rows
            .fetch()?
            .map(|(row_id, key, values, logged)| LogRow {
                row_id,
                xid: logged.xid,
                sequence: self.has_sequence.then_some(logged.sequence),
                key_hash: self.with_hash.then(|| key_hash(logged.key)),
                stamp: self.shared.then_some(logged.stamp),
                dml: logged.dml,
                vector: std::slice::from_ref(&logged.vector),
                key,
                watched: &[],
                values,
            }))
    }
}
