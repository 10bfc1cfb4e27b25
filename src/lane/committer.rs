//! Commits batches in the order in which they come, each as one Kafka transaction.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::releaser::Committed;
use crate::capture::{Context, Mailbox, Step, Task};
use crate::event::{Events, Origin};
use crate::kafka::{Mark, Producer, Record, history_topic, watermark_topic};
use crate::model::{Fault, LaneMark, Number, Result};

pub struct Committer {
    pub cx: Arc<Context>,
    pub producer: Box<dyn Producer>,
    pub lane: LaneMark,
    pub origin: Origin,
    pub committed: Mailbox<Committed>,
}

impl Committer {
    pub fn commit(&mut self, events: &[Events], marks: Vec<Mark>) -> Result<Number> {
        let count: usize = events.iter().map(Events::len).sum();
        if count > Number::PLACES {
            return Err(Fault::internal(
                "a batch has more events than `lsn` can number",
            ));
        }
        let number = self.lane.number.next(self.cx.services.clock.wall_ms());
        self.lane.number = number;
        self.cx.number.store(number.0, Ordering::SeqCst);
        let producer = &mut *self.producer;
        producer.begin()?;
        let mut place = 0;
        for events in events {
            if let Some(count) = events.encoder.partitions {
                producer.pin_partitions(&events.encoder.topic, count);
            }
            events.write(&self.origin, number, place, |key, value| {
                producer.send(&events.encoder.topic, Record::new(key, value, number))
            })?;
            place += events.len();
        }
        let (pipeline, lane) = (&self.cx.config.name, Mark::Lane(self.lane.clone()));
        let topic = watermark_topic(pipeline, &self.cx.lane);
        for mut mark in marks {
            if let Mark::Table(_, table) = &mut mark {
                table.number = number;
            }
            mark.send(producer, &topic, number)?;
        }
        lane.send(producer, &topic, number)?;
        if count > 0 {
            lane.send(producer, &history_topic(pipeline, &self.cx.lane), number)?;
        }
        producer.flush()?;
        fail::fail_point!("before-commit", count > 0, |_| Ok(number));
        producer.commit()?;
        fail::fail_point!("after-commit", count > 0, |_| Ok(number));
        for events in events {
            let name = &events.encoder.table.name;
            self.cx
                .board
                .update(name, |status| status.events += events.len() as u64);
        }
        tracing::debug!(%number, events = count, "committed");
        Ok(number)
    }
}

/// A lane has one committer for as long as it runs.
impl Drop for Committer {
    fn drop(&mut self) {
        self.cx.sessions.close();
    }
}

impl Task for Committer {
    fn stage(&self) -> &'static str {
        "commit"
    }

    fn step(&mut self) -> Result<Step> {
        let Some(batch) = self.cx.batches.take() else {
            return Ok(Step::Idle(None));
        };
        self.lane.scn = self.lane.scn.max(batch.scn);
        let number = self.commit(&batch.events, batch.marks)?;
        (batch.done)(number);
        if let Some(releases) = batch.releases {
            self.committed.send(Committed {
                number,
                scn: self.lane.scn,
                releases,
            });
        }
        Ok(Step::Busy)
    }

    fn has_mail(&self) -> bool {
        self.cx.batches.has_mail()
    }
}
