//! Moves a table's watermark from the lane that had it to the lane that the config now gives it.
//!
//! The old lane is fenced, so it publishes the table no further and its watermark is final. Its own
//! producer then deletes the records there and writes them here in one transaction, so at every
//! moment exactly one lane has them.

use super::Instance;
use crate::config::TableConfig;
use crate::kafka::{End, Mark, Watermarks, watermark_topic};
use crate::model::{Result, TableMark};

impl Instance {
    /// To be called before this lane's own fence.
    pub(super) fn take_in(&self, tables: &[TableConfig]) -> Result<()> {
        let (broker, pipeline) = (&*self.services.broker, &self.config.name);
        let here = watermark_topic(pipeline, &self.lane);
        for lane in Watermarks::lanes(broker, pipeline)? {
            let there = watermark_topic(pipeline, &lane);
            let has_ours =
                |stored: Watermarks| tables.iter().any(|t| stored.tables.contains_key(&t.name));
            if lane == self.lane || !has_ours(Watermarks::read(broker, &there, End::Stable)?) {
                continue;
            }
            let mut producer = broker.fence(&there)?;
            let mut stored = Watermarks::read(broker, &there, End::Committed)?;
            // The lane may have been given the table, and never have committed.
            let number = stored.number();
            let stamp = number.next(self.services.clock.wall_ms());
            producer.begin()?;
            for name in tables.iter().map(|table| &table.name) {
                let Some(mark) = stored.tables.remove(name) else {
                    continue;
                };
                tracing::info!("{name}: moving from lane {lane} to lane {}", self.lane);
                // With the old lane's number, above which this lane then continues.
                let mark = TableMark { number, ..mark };
                Mark::Table(name.clone(), mark).send(&mut *producer, &here, stamp)?;
                Mark::Moved(name.clone()).send(&mut *producer, &there, stamp)?;
                for (slot, receipt) in stored.receipts.remove(name).unwrap_or_default() {
                    Mark::Receipt(name.clone(), slot, Some(receipt)).send(
                        &mut *producer,
                        &here,
                        stamp,
                    )?;
                    Mark::Receipt(name.clone(), slot, None).send(&mut *producer, &there, stamp)?;
                }
            }
            producer.flush()?;
            producer.commit()?;
        }
        Ok(())
    }
}
