//! The log poller's mail: batches on their way out, and what comes back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::LogTable;
use super::chunks::Chunk;
use super::section::Section;
use crate::capture::sighting::Look;
use crate::capture::{
    Batch, Comparison, Context, Lease, LogHandle, Mailbox, Outcome, ReceiptId, Release, Source,
};
use crate::event::{Encoder, Events};
use crate::model::{Bound, ReadOrder, Result, Scn};

/// One being committed, one being released, and one waiting.
const BATCHES_MAX: usize = 3;

pub enum Mail {
    Committed {
        outcome: Outcome,
        released: bool,
    },
    Counted {
        table: usize,
        generation: u64,
        took: Duration,
        baseline: Result<i64>,
    },
    Looked(Result<Look>),
    /// A job's result, which counts only while its table is of the same generation.
    Job {
        table: usize,
        generation: u64,
        result: Result<Done>,
    },
}

pub enum Done {
    Topic(Box<Comparison>),
    Split(Option<Bound>),
    Chunk(u64, Chunk),
}

/// Rows that a poll met under receipts that it began with.
pub type Covered = BTreeMap<ReceiptId, (ReadOrder, Vec<LogHandle>)>;

pub struct Outbox {
    pub cx: Arc<Context>,
    pub mail: Mailbox<Mail>,
    /// Batches not yet heard of.
    pub batches: usize,
    /// Those of them that release log rows.
    pub releasing: usize,
}

impl Outbox {
    pub fn is_full(&self) -> bool {
        self.batches >= BATCHES_MAX
    }

    /// Sends what a poll has read. Watermarks change only here, as their events leave, so a poll
    /// can be abandoned at any point.
    pub fn send_sections(&mut self, tables: &mut [LogTable], sections: Vec<Section>) -> Result<()> {
        let (mut events, mut releases) = (Vec::new(), Vec::<Release>::new());
        let mut scn = Scn(0);
        for mut section in sections
            .into_iter()
            .filter(|s| s.tally.rows > 0 || s.position.is_some())
        {
            let table = &mut tables[section.table];
            let stamps = &mut table.tracked.mark.stamps;
            let deletes = Some(section.tally.rows as u64).filter(|_| stamps.is_none());
            let id = section
                .take_receipt()
                .map(|r| table.receipts.issue(r, deletes));
            stamps.iter_mut().for_each(|stamps| section.advance(stamps));
            table.tracked.mark.position = section.position.take();
            table.tracked.mark.balance += section.tally.balance;
            table.tracked.mark.published |= !section.events.is_empty();
            table.tracked.dirty = true;
            if let Some(Err(fault)) = table.reconcile.as_mut().map(|r| r.note(&section)) {
                table.reconcile = None;
                table.tracked.fail(&self.cx, fault)?;
            }
            releases.extend(id.filter(|_| deletes.is_some()).map(|id| Release {
                table: section.table,
                encoder: section.events.encoder.clone(),
                groups: vec![(id, section.order, section.handles)],
            }));
            scn = section.events.reading.scn;
            events.push(section.events);
        }
        self.send(tables, events, scn, releases);
        Ok(())
    }

    /// These go through the committer as well, so that a fenced instance releases nothing more.
    pub fn send_covered(&mut self, table: usize, encoder: &Arc<Encoder>, covered: Covered) {
        if covered.is_empty() {
            return;
        }
        let groups = covered.into_iter();
        let release = Release {
            table,
            encoder: encoder.clone(),
            groups: groups
                .map(|(id, (order, rows))| (id, order, rows))
                .collect(),
        };
        self.send(&mut [], Vec::new(), Scn(0), vec![release]);
    }

    /// Sends the events with every watermark record that is out of date, if there is anything.
    pub fn send(
        &mut self,
        tables: &mut [LogTable],
        events: Vec<Events>,
        scn: Scn,
        releases: Vec<Release>,
    ) {
        let mut marks = Vec::new();
        for table in tables {
            table.tracked.flush(&mut marks);
            table.receipts.flush(&table.tracked.config.name, &mut marks);
        }
        let released = !releases.is_empty();
        if marks.is_empty() && !released && events.iter().all(Events::is_empty) {
            return;
        }
        self.batches += 1;
        self.releasing += usize::from(released);
        let mail = self.mail.clone();
        self.cx.batches.send(Batch {
            events,
            marks,
            scn,
            releases,
            done: Box::new(move |outcome| mail.send(Mail::Committed { outcome, released })),
        });
    }

    /// Has a worker call `work` until it gives a result.
    pub fn spawn(
        &self,
        table: usize,
        generation: u64,
        mut work: impl FnMut() -> Result<Option<Done>> + Send + 'static,
    ) {
        let mail = self.mail.clone();
        self.cx.jobs.send(Box::new(move || {
            let Some(result) = work().transpose() else {
                return true;
            };
            mail.send(Mail::Job {
                table,
                generation,
                result,
            });
            false
        }));
    }

    /// Has a worker call `work` once. The session is free again before the result arrives.
    pub fn spawn_on(
        &self,
        (table, generation): (usize, u64),
        session: Lease,
        mut work: impl FnMut(&mut dyn Source) -> Result<Done> + Send + 'static,
    ) {
        let mut session = Some(session);
        self.spawn(table, generation, move || {
            session.take().map(|mut s| work(&mut *s)).transpose()
        });
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.cx.jobs.clear();
    }
}
