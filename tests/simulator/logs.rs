//! Materialized view logs, over the model.

use std::sync::atomic::Ordering;

use highwater::capture::{
    Claim, Dml, Fingerprint, LeftOut, LogRead, LogRow, LogRows, Logs, Probe, Published, Subscriber,
};
use highwater::model::{
    Cell, Fault, FaultKind, ReadOrder, Receipt, Result, Scn, Stamp, Table, TableName,
};

use crate::database::Logged;
use crate::plan::Defect;
use crate::session::{Cursor, Session, VIEWS, cells, key_hash, number, place, visible};
use crate::world::outage;

impl Logs for Session {
    fn busy_logs(&mut self, probes: &[Probe]) -> Result<Vec<usize>> {
        let world = self.world.call()?;
        let tables = self.view.as_ref().unwrap_or(&world.database.tables);
        let rows = |probe: &Probe| {
            let mut seen = Fingerprint::default();
            visible(&tables[place(&probe.table.name)], probe.left_out)
                .for_each(|logged| seen.add(logged.xid));
            seen
        };
        Ok((0..probes.len())
            .filter(|&p| rows(&probes[p]) != probes[p].known)
            .collect())
    }

    fn read_log(
        &mut self,
        table: &Table,
        left_out: &LeftOut,
        read: LogRead,
    ) -> Result<Box<dyn LogRows>> {
        let (mut world, committed) = self.see(&table.name)?;
        let mut rows: Vec<_> = visible(&committed, left_out).cloned().collect();
        if left_out.stamped.is_none() && rows.len() < committed.log.len() {
            world.count("poll beside gathered rows");
        }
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
            shared: left_out.stamped.is_some(),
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
        groups: &[&Published],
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
        for group in groups {
            let place_of = |l: &Logged, order| {
                [l.sequence, key_hash(l.key)][usize::from(order == ReadOrder::KeyHash)]
            };
            let covers = |r: &Receipt, l: &Logged| {
                r.transactions.contains(&l.xid)
                    && (r.first..=r.last).contains(&place_of(l, r.order))
            };
            let named = |l: &mut Logged| match group {
                Published::Rows(order, handles) => handles.iter().any(|h| {
                    h.row_id == l.row_id.to_string()
                        && (h.xid, h.place) == (l.xid, place_of(l, *order))
                }),
                Published::All(receipt) => covers(receipt, l),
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
                if !receipts.any(|(_, r)| covers(r, logged)) {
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
