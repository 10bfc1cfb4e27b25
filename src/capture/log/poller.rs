//! The task that owns a lane's log tables, and decides what to do next with them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::audit::Auditor;
use super::feed_poll::FeedPoll;
use super::log_poll::LogPoll;
use super::outbox::{Done, Mail, Outbox};
use super::poll::{Poll, Yield};
use super::reconcile::{Moment, Turn};
use super::watch::Watch;
use super::{LogTable, Receipts, Reconcile, subscription};
use crate::capture::pace::Pace;
use crate::capture::{Context, Lease, Mailbox, Released, Step, Task, Tracked, pool};
use crate::model::{Capture, Number, Phase, Receipt, Request, Result};

/// Bounds the memory of all loads and repairs together.
const CHUNKS_MAX: usize = 8;

pub struct LogPoller {
    cx: Arc<Context>,
    // Before `session`, so that a cursor is closed before its session is given back.
    poll: Option<Box<dyn Poll>>,
    session: Lease,
    tables: Vec<LogTable>,
    outbox: Outbox,
    requests: Mailbox<Request>,
    auditor: Auditor,
    committed: Number,
    polls_begun: u64,
    pace: Pace,
    poll_began: Duration,
    /// The length of the last complete poll.
    poll_took: Duration,
    /// When the next poll is due by the clock.
    next_poll: Duration,
    /// Loads and repairs have had a turn since the last poll's wait ended. An earlier turn does not
    /// count, since a comparison can begin only with no batch under way.
    reconciled: bool,
    watch: Watch,
    /// The table whose load or repair has the first turn.
    favourite: usize,
}

impl LogPoller {
    pub fn new(
        cx: Arc<Context>,
        session: Lease,
        tables: Vec<(Tracked, BTreeMap<u32, Receipt>)>,
        requests: Mailbox<Request>,
        committed: Number,
    ) -> Self {
        let tables = tables.into_iter().map(|(tracked, receipts)| LogTable {
            tracked,
            receipts: Receipts::recover(receipts),
            gathering: Default::default(),
            reconcile: None,
            polled: 0,
            feed: Default::default(),
            window: None,
            subscription: subscription::Subscription::default(),
            audited: false,
        });
        Self {
            poll: None,
            session,
            tables: tables.collect(),
            outbox: Outbox::new(cx.clone()),
            requests,
            auditor: Auditor::default(),
            committed,
            polls_begun: 0,
            pace: Pace::default(),
            poll_began: Duration::ZERO,
            poll_took: Duration::MAX,
            next_poll: Duration::ZERO,
            reconciled: false,
            watch: Watch::new(&cx),
            favourite: 0,
            cx,
        }
    }

    fn read_mail(&mut self) -> Result<()> {
        while let Some(request) = self.requests.take() {
            let named = |table: &&mut LogTable| table.tracked.config.name == request.table;
            if let Some(table) = self.tables.iter_mut().find(named) {
                table.tracked.enqueue(request);
            }
        }
        while let Some(mail) = self.outbox.receive() {
            match mail {
                Mail::Committed(number) => self.committed = number,
                Mail::Released(number, logs) => self.note_releases(number, logs)?,
                Mail::Counted {
                    table,
                    generation,
                    took,
                    baseline,
                } => {
                    self.auditor.end(&self.cx, took);
                    let table = &mut self.tables[table];
                    match baseline {
                        _ if table.tracked.generation != generation => {}
                        Ok(baseline) => Auditor::judge(&self.cx, table, baseline, took),
                        Err(fault) => table.tracked.fail(&self.cx, fault)?,
                    }
                }
                Mail::Looked(look) => self.watch.receive(look?),
                Mail::Job {
                    table,
                    generation,
                    result,
                } => self.note_job(table, generation, result)?,
            }
        }
        Ok(())
    }

    fn note_releases(&mut self, number: Number, logs: Vec<Released>) -> Result<()> {
        for released in logs {
            let table = &mut self.tables[released.table];
            for &id in &released.receipts {
                table.receipts.bring_in(id);
            }
            match released.deleted {
                Ok(deleted) => {
                    for (&id, rows) in released.receipts.iter().zip(deleted) {
                        table.receipts.note_deleted(id, rows);
                    }
                    table.tracked.mark.released = number;
                    table.tracked.dirty = true;
                }
                // The next poll meets the rows, and so the fault if that still holds.
                Err(_) if released.generation != table.tracked.generation => {}
                Err(fault) => table.tracked.fail(&self.cx, fault)?,
            }
        }
        Ok(())
    }

    fn note_job(&mut self, table: usize, generation: u64, result: Result<Done>) -> Result<()> {
        let table = &mut self.tables[table];
        match (result, &mut table.reconcile) {
            _ if table.tracked.generation != generation => {}
            (Ok(done), Some(reconcile)) => reconcile.receive(done, self.polls_begun),
            (Ok(_), None) => {}
            (Err(fault), _) => table.tracked.fail(&self.cx, fault)?,
        }
        Ok(())
    }

    /// A fault abandons the whole poll, so that no source transaction is published in part.
    fn advance_poll(&mut self, mut poll: Box<dyn Poll>) -> Result<()> {
        let (session, tables) = (&mut *self.session, &mut self.tables);
        if !poll.roll().is_outdated(tables) {
            match (
                poll.advance(session, tables, &mut self.outbox),
                poll.roll().current_table(),
            ) {
                (Ok(true), _) => {
                    self.poll = Some(poll);
                    return Ok(());
                }
                (Ok(false), _) if poll.roll().is_outdated(tables) => {}
                (Ok(false), _) => {
                    let met = poll.finish(tables, &mut self.outbox)?;
                    self.plan_poll(met);
                    return self.session.close_view();
                }
                (Err(fault), Some(table)) => tables[table].tracked.fail(&self.cx, fault)?,
                (Err(fault), None) => return Err(fault),
            }
        }
        drop(poll);
        session.close_view()
    }

    /// Gives each table the load, repair or verification that it needs. Only one compares at a
    /// time, since each holds a scratch index.
    fn plan_reconciles(&mut self) {
        for table in &mut self.tables {
            if self.outbox.is_committed() {
                table.tracked.begin_replay(self.committed);
            }
            let generation = table.tracked.generation;
            table.reconcile.take_if(|r| r.owner.1 != generation);
        }
        let mut reconciles = self.tables.iter().filter_map(|t| t.reconcile.as_ref());
        let mut comparing = reconciles.any(Reconcile::compares);
        for (place, table) in self.tables.iter_mut().enumerate() {
            let tracked = &table.tracked;
            let compares = tracked.mark.phase == Phase::Repair || tracked.must_verify();
            let may_start = tracked.mark.phase == Phase::Load || compares && !comparing;
            if let (None, Some(encoder), true) = (&table.reconcile, tracked.encoder(), may_start) {
                table.reconcile = Some(Reconcile::new(place, tracked, encoder, self.polls_begun));
                comparing |= compares;
            }
        }
    }

    /// Gives turns until one does something.
    fn reconcile(&mut self) -> Result<bool> {
        let reconciles = self.tables.iter().filter_map(|t| t.reconcile.as_ref());
        let active: usize = reconciles.map(Reconcile::active_chunks).sum();
        for step in 0..self.tables.len() {
            let place = (self.favourite + step) % self.tables.len();
            let table = &mut self.tables[place];
            let Some(reconcile) = &mut table.reconcile else {
                continue;
            };
            let moment = Moment {
                polled: table.polled,
                committed: self.committed,
                may_start_job: active < CHUNKS_MAX,
            };
            let events = match reconcile.turn(&mut table.tracked, &self.outbox, &moment) {
                Ok(Turn::Waiting) => continue,
                Ok(Turn::Worked) => None,
                Ok(Turn::Publish(events)) => Some(events),
                Ok(Turn::Finished(events)) => {
                    table.reconcile = None;
                    events
                }
                Err(fault) => table.tracked.fail(&self.cx, fault).map(|()| None)?,
            };
            if let Some(events) = events.filter(|events| !events.is_empty()) {
                table.tracked.mark.published = true;
                table.tracked.dirty = true;
                self.outbox.send(&mut self.tables, Some(events));
            }
            self.favourite = place + 1;
            return Ok(true);
        }
        Ok(false)
    }

    /// Opens the tables whose back-off has ended, and looks at the catalog when that is due.
    fn tend(&mut self) -> Result<()> {
        let (cx, session, began) = (&*self.cx, &mut *self.session, self.cx.now());
        for table in &mut self.tables {
            let tracked = &mut table.tracked;
            let given_up = cx.once && tracked.is_halted();
            if tracked.encoder().is_none() && began >= tracked.retry_at && !given_up {
                (table.polled, table.window) = (0, None);
                tracked
                    .reopen(cx, session)
                    .or_else(|f| tracked.fail(cx, f))?;
            }
        }
        self.watch.step(session, &mut self.tables, &self.outbox)?;
        for table in &mut self.tables {
            let committed = self.outbox.is_committed() && !table.tracked.dirty;
            let tended = subscription::tend(&self.cx, &mut *self.session, table, committed);
            tended.or_else(|fault| table.tracked.fail(&self.cx, fault))?;
        }
        Ok(())
    }

    /// Unless it met a backlog, a poll is followed by a rest of its own length, which spares the
    /// database and gives loads their turn. Reading published rows again earns twice that.
    fn plan_poll(&mut self, met: Yield) {
        let (now, config) = (self.cx.now(), &self.cx.config);
        let took = now - self.poll_began;
        // One stalled poll has made events late already, and a rest as long would double that.
        let usual = took.min(std::mem::replace(&mut self.poll_took, took));
        let rested = match met.rereads {
            0 if met.was_cut => now,
            0 => now + usual,
            _ => now + took * 2,
        };
        let paced = self.poll_began + self.pace.after(met.found_rows, config.poll_interval);
        self.next_poll = rested.max(paced);
    }

    fn poll_due(&self) -> Duration {
        let hurried = self.tables.iter().any(|table| {
            let unfinished = table.polled == 0
                || self.cx.once && !(table.is_current() && table.window.is_some());
            table.tracked.encoder().is_some() && unfinished && !table.feed.is_behind()
        });
        match hurried {
            true => Duration::ZERO,
            false => self.next_poll,
        }
    }

    /// A table that will be ready in a moment holds the poll back until then, so that its part of
    /// a transaction stays with the rest.
    fn held_until(&self) -> Option<Duration> {
        let holds =
            self.tables
                .iter()
                .filter_map(|table| match table.tracked.encoder() {
                    None => Some(table.tracked.retry_at).filter(|_| !table.tracked.is_halted()),
                    Some(_) => Some(table.subscription.next_look)
                        .filter(|_| table.subscription.holds_polls),
                });
        holds.min()
    }

    fn begin_poll(&mut self) -> Result<()> {
        self.polls_begun += 1;
        self.poll_began = self.cx.now();
        self.reconciled = false;
        let (session, expect_rows) = (&mut *self.session, !self.pace.is_quiet());
        let (number, cx, tables) = (self.polls_begun, &self.cx, &mut self.tables);
        // A lane's tables are in one database, which has logs or feeds but not both.
        self.poll = Some(
            match tables
                .iter()
                .all(|t| t.tracked.mark.capture == Capture::Mlog)
            {
                true => Box::new(LogPoll::begin(number, cx, session, tables, expect_rows)?),
                false => Box::new(FeedPoll::begin(number, cx, session, tables)?),
            },
        );
        Ok(())
    }

    /// Ends the faults of each table that has been polled and released, and has nothing under way.
    fn note_successes(&mut self) {
        for table in &mut self.tables {
            if table.is_current() && table.reconcile.is_none() {
                table.tracked.succeed(&self.cx);
            }
        }
    }

    fn is_caught_up(&self) -> bool {
        let caught_up = |table: &LogTable| {
            let tracked = &table.tracked;
            let counted = table.window.is_some();
            let current = table.is_current() && counted && tracked.mark.phase == Phase::Stream;
            (current || tracked.is_halted()) && !tracked.has_requests()
        };
        self.tables.iter().all(caught_up)
            && !self.auditor.is_running()
            && self.auditor.due(&self.cx, &self.tables).is_none()
    }

    /// With no poll under way, and nothing that the next must wait for.
    fn between_polls(&mut self) -> Result<Step> {
        self.tend()?;
        self.plan_reconciles();
        self.note_successes();
        let mut awaits_session = false;
        if let Some(place) = self.auditor.due(&self.cx, &self.tables) {
            awaits_session = !self
                .auditor
                .start(&self.outbox, place, &self.tables[place])?;
        }
        let finishing = self.cx.once && self.is_caught_up();
        let unwritten = |t: &LogTable| {
            t.tracked.is_urgent() || finishing && (t.tracked.dirty || t.receipts.is_dirty())
        };
        if self.tables.iter().any(unwritten) {
            self.outbox.send(&mut self.tables, None);
            return Ok(Step::Busy);
        }
        if finishing {
            return Ok([Step::Idle(None), Step::Done][usize::from(self.outbox.is_empty())]);
        }
        let (now, due) = (self.cx.now(), self.poll_due());
        // Neither a long backlog nor a long load may keep the other from its turn.
        let had_turn = std::mem::replace(&mut self.reconciled, true);
        if !(now >= due && had_turn) && self.reconcile()? {
            return Ok(Step::Busy);
        }
        let mut awaits_poll = false;
        for table in &self.tables {
            if let Some(reconcile) = &table.reconcile {
                awaits_poll |= reconcile.awaits_poll(table.polled) && !table.feed.is_behind();
                awaits_session |= reconcile.awaits_session();
            }
        }
        let held = self.held_until();
        if held.is_none() && (now >= due || awaits_poll) {
            self.begin_poll()?;
            return Ok(Step::Busy);
        }
        let wake = held.unwrap_or(due);
        Ok(Step::Idle(Some(if awaits_session {
            wake.min(now + pool::RETRY)
        } else {
            wake
        })))
    }
}

impl Task for LogPoller {
    fn stage(&self) -> &'static str {
        "poll"
    }

    fn step(&mut self) -> Result<Step> {
        self.read_mail()?;
        if self.outbox.is_full() {
            return Ok(Step::Idle(None));
        }
        if let Some(poll) = self.poll.take() {
            self.advance_poll(poll)?;
            return Ok(Step::Busy);
        }
        if !self.outbox.holds_polls() {
            return self.between_polls();
        }
        self.plan_reconciles();
        Ok([Step::Idle(None), Step::Busy][usize::from(self.reconcile()?)])
    }

    fn has_mail(&self) -> bool {
        self.outbox.mail.has_mail() || self.requests.has_mail()
    }
}
