//! The log poller's mail: batches on their way out, and what comes back.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::LogTable;
use super::chunks::Chunk;
use super::poll::Member;
use super::section::Section;
use crate::capture::sighting::Look;
use crate::capture::{
    Batch, Comparison, Context, Lease, LogHandle, Mailbox, Published, ReceiptId, Release, Released,
    Releases, Source,
};
use crate::event::Events;
use crate::model::{Bound, Number, ReadOrder, Result, Scn};

/// One being committed, one being released, and one waiting.
const BATCHES_MAX: usize = 3;

pub enum Mail {
    Committed(Number),
    Released(Number, Vec<Released>),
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
    /// Oldest first, which is the order of commits, and of releases.
    under_way: VecDeque<Sent>,
}

struct Sent {
    is_committed: bool,
    releases: bool,
    wait: Wait,
}

/// What of a batch the next poll waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Nothing,
    /// Polling sooner would only queue older states, in more transactions.
    Commit,
    /// The poll would read its rows again.
    Release,
}

impl Outbox {
    pub fn new(cx: Arc<Context>) -> Self {
        Self {
            cx,
            mail: Mailbox::default(),
            under_way: VecDeque::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.under_way.len() >= BATCHES_MAX
    }

    pub fn is_empty(&self) -> bool {
        self.under_way.is_empty()
    }

    pub fn is_committed(&self) -> bool {
        self.under_way.iter().all(|sent| sent.is_committed)
    }

    pub fn holds_polls(&self) -> bool {
        self.under_way.iter().any(|sent| match sent.wait {
            Wait::Nothing => false,
            Wait::Commit => !sent.is_committed,
            Wait::Release => true,
        })
    }

    pub fn receive(&mut self) -> Option<Mail> {
        let mail = self.mail.take()?;
        for sent in &mut self.under_way {
            match mail {
                Mail::Committed(_) if !sent.is_committed => sent.is_committed = true,
                Mail::Released(..) if sent.releases => sent.releases = false,
                _ => continue,
            }
            break;
        }
        self.under_way
            .retain(|sent| !sent.is_committed || sent.releases);
        Some(mail)
    }

    /// Sends what a poll has read. Watermarks change only here, as their events leave, so a poll
    /// can be abandoned at any point.
    pub fn send_sections(&mut self, tables: &mut [LogTable], sections: Vec<Section>) -> Result<()> {
        let (mut events, mut releases) = (Vec::new(), Vec::new());
        let mut scn = Scn(0);
        for mut section in sections
            .into_iter()
            .filter(|s| s.tally.rows > 0 || s.position.is_some())
        {
            let table = &mut tables[section.table];
            releases.extend(self.issue_receipt(table, &mut section));
            let stamps = &mut table.tracked.mark.stamps;
            stamps.iter_mut().for_each(|stamps| section.advance(stamps));
            table.tracked.mark.position = section.position.take();
            table.tracked.mark.balance += section.tally.balance;
            table.tracked.mark.published |= !section.events.is_empty();
            table.tracked.dirty = true;
            if let Some(Err(fault)) = table.reconcile.as_mut().map(|r| r.note(&section)) {
                table.reconcile = None;
                table.tracked.fail(&self.cx, fault)?;
            }
            scn = section.events.reading.scn;
            events.push(section.events);
        }
        let wait = match releases.is_empty() {
            true => Wait::Commit,
            false => Wait::Release,
        };
        // Releases that queued behind a slow one would fill the outbox, and that stops polls.
        let is_free = !self.under_way.iter().any(|sent| sent.releases);
        let now = self.cx.now();
        releases.extend(tables.iter_mut().enumerate().filter_map(|(place, t)| {
            t.gathering
                .release(&mut t.receipts, (place, &t.tracked), now, is_free)
        }));
        self.post(tables, events, scn, releases, wait);
        Ok(())
    }

    /// Gives the section's release, unless its rows are gathered or stay in a shared log.
    fn issue_receipt(&self, table: &mut LogTable, section: &mut Section) -> Option<Release> {
        let (receipt, rows) = (section.take_receipt()?, section.tally.rows);
        if table.is_shared() {
            table.receipts.issue(receipt, None);
            return None;
        }
        let (receipts, gathering) = (&mut table.receipts, &mut table.gathering);
        if section.is_whole && !self.cx.once && gathering.has_room(receipts, &receipt, rows) {
            gathering.add(receipts, &table.tracked, receipt, rows);
            return None;
        }
        let id = receipts.issue(receipt, Some(rows as u64));
        let handles = std::mem::take(&mut section.handles);
        Some(Release {
            table: section.table,
            generation: table.tracked.generation,
            encoder: section.events.encoder.clone(),
            groups: vec![(id, Published::Rows(section.order, handles))],
        })
    }

    /// These go through the committer as well, so that a fenced instance releases nothing more.
    pub fn send_covered(&mut self, member: &Member, covered: Covered) {
        if covered.is_empty() {
            return;
        }
        let groups = covered.into_iter();
        let release = Release {
            table: member.table,
            generation: member.generation,
            encoder: member.encoder.clone(),
            groups: groups
                .map(|(id, (order, rows))| (id, Published::Rows(order, rows)))
                .collect(),
        };
        self.post(&mut [], Vec::new(), Scn(0), vec![release], Wait::Release);
    }

    /// Sends what does not come from a poll.
    pub fn send(&mut self, tables: &mut [LogTable], events: Option<Events>) {
        let scn = events.as_ref().map_or(Scn(0), |events| events.reading.scn);
        let events = events.into_iter().collect();
        self.post(tables, events, scn, Vec::new(), Wait::Nothing);
    }

    /// Sends the events with every watermark record that is out of date, if there is anything.
    fn post(
        &mut self,
        tables: &mut [LogTable],
        events: Vec<Events>,
        scn: Scn,
        logs: Vec<Release>,
        wait: Wait,
    ) {
        let mut marks = Vec::new();
        for table in tables {
            table.tracked.flush(&mut marks);
            table.receipts.flush(&table.tracked.config.name, &mut marks);
        }
        let releases = !logs.is_empty();
        if marks.is_empty() && !releases && events.iter().all(Events::is_empty) {
            return;
        }
        self.under_way.push_back(Sent {
            is_committed: false,
            releases,
            wait,
        });
        let (committed, released) = (self.mail.clone(), self.mail.clone());
        self.cx.batches.send(Batch {
            events,
            marks,
            scn,
            done: Box::new(move |number| committed.send(Mail::Committed(number))),
            releases: releases.then(|| Releases {
                logs,
                done: Box::new(move |number, logs| released.send(Mail::Released(number, logs))),
            }),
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
