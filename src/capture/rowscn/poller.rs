//! The task that owns one table without a log: its index, its pace and its batches.

use std::sync::Arc;
use std::time::Duration;

use super::pass::{Findings, Pass};
use crate::capture::batch::is_full;
use crate::capture::key_index::{KeyIndex, Tag};
use crate::capture::pace::Pace;
use crate::capture::sighting::{WATCH_INTERVAL, look};
use crate::capture::{
    Batch, Comparison, Context, Lease, Mailbox, Rows, Scan, Step, Task, Tracked, pool,
};
use crate::event::{Decoder, Encoder, Events};
use crate::kafka::{End, Records, Start};
use crate::model::{Number, Phase, Request, Result, Scn};

/// How often an SCN that moved without an event is worth a commit.
const IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(60);
/// For so long after `changed_column` rose, rows may still arrive with the same value.
const TIE_WINDOW: Duration = Duration::from_secs(3);

pub struct ScanPoller {
    cx: Arc<Context>,
    tracked: Tracked,
    requests: Mailbox<Request>,
    commits: Mailbox<Number>,
    awaits_commit: bool,
    work: Work,
    /// With the table's generation when it was opened.
    index: Option<(KeyIndex, u64)>,
    /// The topic, folded for a verification.
    comparison: Option<(Box<Comparison>, Number)>,
    /// This table's share of the scan budget.
    share: f64,
    /// The time that the present pass has spent reading.
    spent: Duration,
    pace: Pace,
    next_sweep: Duration,
    next_peek: Duration,
    next_watch: Duration,
    last_commit: Duration,
    /// The highest value of `changed_column` read, and when it last rose.
    cursor: (Option<String>, Duration),
    /// No change that it has read was committed above this.
    seen: Scn,
    swept: bool,
    /// The index came from the topic, and no sweep has followed.
    rebuilt: bool,
}

enum Work {
    Rest,
    Restore(Box<dyn Records>, Decoder),
    Pass(Box<Pass>),
    /// In the view of a sweep whose events are committed, where topic and table must be equal.
    Verify(Option<Box<dyn Rows>>, Lease),
}

impl ScanPoller {
    /// `peers` is the number of tables that share the scan budget.
    pub fn new(
        cx: Arc<Context>,
        tracked: Tracked,
        requests: Mailbox<Request>,
        peers: usize,
    ) -> Self {
        Self {
            tracked,
            requests,
            commits: Mailbox::default(),
            awaits_commit: false,
            work: Work::Rest,
            index: None,
            comparison: None,
            share: cx.config.scan_budget / peers.max(1) as f64,
            spent: Duration::ZERO,
            pace: Pace::default(),
            next_sweep: Duration::ZERO,
            next_peek: Duration::ZERO,
            next_watch: cx.now() + WATCH_INTERVAL,
            last_commit: cx.now(),
            cursor: (None, Duration::ZERO),
            seen: Scn(0),
            swept: false,
            rebuilt: false,
            cx,
        }
    }

    fn send(&mut self, events: Option<Events>) {
        let events = events.filter(|events| !events.is_empty());
        self.tracked.mark.published |= events.is_some();
        self.tracked.dirty = true;
        let mut marks = Vec::new();
        self.tracked.flush(&mut marks);
        let commits = self.commits.clone();
        self.cx.batches.send(Batch {
            scn: self.tracked.mark.scn.max(self.seen),
            events: events.into_iter().collect(),
            marks,
            done: Box::new(move |number| commits.send(number)),
            releases: None,
        });
        self.awaits_commit = true;
        self.last_commit = self.cx.now();
    }

    /// A pass's own SCN is from before its read, too low for `replay --from scn:N` to rely on.
    fn take_events(&mut self, pass: &mut Pass) -> Result<Events> {
        if !pass.findings.events.is_empty() {
            self.seen = pass.session.scn()?;
        }
        Ok(pass.findings.take_events())
    }

    /// Only when Kafka holds every event that the index knows of.
    fn commit_index(&mut self) -> Result<()> {
        if let Some((index, generation)) = self.index.take() {
            let tag = Tag {
                joined: self.tracked.mark.joined,
                number: self.tracked.mark.number,
            };
            self.index = Some((index.commit(tag)?, generation));
        }
        Ok(())
    }

    /// Opens the index, and starts bringing it level with the topic.
    fn open_index(&mut self, encoder: &Encoder) -> Result<()> {
        let (services, mark) = (&self.cx.services, &self.tracked.mark);
        self.index = None;
        let open = |fresh| KeyIndex::new(services.disk.open(&encoder.topic, fresh)?);
        // Tombstones older than the topic's history may be gone, and their deletes with them.
        let horizon =
            services.clock.wall_ms() - self.cx.config.kafka.history.as_millis() as i64 / 2;
        let usable = |tag: &Tag| {
            let level = tag.number == mark.number;
            let behind = (horizon..mark.number.0).contains(&tag.number.0);
            tag.joined == mark.joined && mark.phase != Phase::Repair && (level || behind)
        };
        let kept = open(false).ok();
        let kept = kept.and_then(|index| Some((index.tag().filter(usable)?, index)));
        self.rebuilt |= kept
            .as_ref()
            .is_none_or(|(tag, _)| tag.number != mark.number);
        let (start, index) = match kept {
            Some((tag, index)) if tag.number == mark.number => (None, index),
            Some((tag, index)) => (Some(Start::After(tag.number)), index),
            None => (mark.published.then_some(Start::Beginning), open(true)?),
        };
        if let Some(start) = start {
            let records = services
                .broker
                .read(&encoder.topic, start, End::Committed)?;
            self.work = Work::Restore(records, Decoder::new(services.registry.clone()));
        }
        self.index = Some((index, self.tracked.generation));
        Ok(())
    }

    fn work(&mut self) -> Result<Step> {
        let began = self.cx.now();
        let encoder = self.tracked.encoder().cloned();
        let work = std::mem::replace(&mut self.work, Work::Rest);
        match (work, &mut self.index, encoder) {
            (Work::Restore(mut records, mut decoder), Some((index, _)), Some(encoder)) => {
                match index.absorb(
                    &mut *records,
                    &mut decoder,
                    &encoder,
                    self.tracked.mark.replay,
                )? {
                    true => self.work = Work::Restore(records, decoder),
                    false => self.commit_index()?,
                }
            }
            (Work::Pass(mut pass), Some((index, _)), _) => {
                let more = pass.advance(&self.cx, index)?;
                self.spent += self.cx.now() - began;
                if !more {
                    return self.finish(*pass).map(|()| Step::Busy);
                }
                self.show_load(pass.findings.rows, false);
                if is_full(&self.cx, &pass.findings.events) {
                    let events = self.take_events(&mut pass)?;
                    self.send(Some(events));
                }
                self.work = Work::Pass(pass);
            }
            (Work::Verify(rows, session), _, Some(encoder)) => {
                self.verify(rows, session, &encoder)?
            }
            _ => return self.choose(),
        }
        Ok(Step::Busy)
    }

    fn finish(&mut self, mut pass: Pass) -> Result<()> {
        let (cx, now) = (self.cx.clone(), self.cx.now());
        let pause = std::mem::take(&mut self.spent).mul_f64(1.0 / self.share - 1.0);
        let events = self.take_events(&mut pass)?;
        let pause = pause.max(self.pace.after(!events.is_empty(), cx.config.poll_interval));
        if pass.cursor != self.cursor.0 {
            self.cursor = (pass.cursor.take(), now);
        }
        if pass.is_sweep {
            (self.swept, self.rebuilt) = (!pass.missed_rows, false);
            self.next_sweep = if pass.missed_rows { now } else { now + pause };
            self.tracked.mark.scn = [events.reading.scn, Scn(0)][usize::from(pass.missed_rows)];
            self.tracked.succeed(&cx);
            let overdue = cx.once || now >= self.last_commit + IDLE_COMMIT_INTERVAL;
            if pass.missed_rows || overdue && pass.findings.rows > 0 {
                self.tracked.touch();
            }
            self.tracked.polled(&cx, events.reading.wall_ms);
            self.tracked.end_phase(&cx, pass.findings.published);
        } else {
            self.next_peek = now + pause;
        }
        if events.is_empty() && !self.tracked.is_urgent() {
            self.commit_index()?;
        } else {
            self.send(Some(events));
        }
        if pass.is_sweep && self.swept && self.comparison.is_some() {
            self.work = Work::Verify(None, pass.session);
        }
        Ok(())
    }

    fn show_load(&self, rows: u64, add: bool) {
        if self.tracked.mark.phase == Phase::Load {
            self.cx.board.update(&self.tracked.config.name, |status| {
                let before = status.loading.filter(|_| add).map_or(0, |(rows, _)| rows);
                status.loading = Some((before + rows, None));
            });
        }
    }

    fn verify(
        &mut self,
        rows: Option<Box<dyn Rows>>,
        mut session: Lease,
        encoder: &Encoder,
    ) -> Result<()> {
        let Some((mut comparison, folded)) = self.comparison.take() else {
            return Ok(());
        };
        let mut rows = match rows {
            Some(rows) => rows,
            None => {
                comparison.catch_up(&self.cx.services, folded)?;
                session.scan(&encoder.table, Scan::All)?
            }
        };
        if comparison.check_rows(&mut *rows)? {
            self.comparison = Some((comparison, folded));
            self.work = Work::Verify(Some(rows), session);
        } else {
            while comparison.sweep(|_| Ok(true))? {}
            self.tracked.verified(&self.cx, comparison.report);
        }
        Ok(())
    }

    /// When there is next something to read, or `None` if `--once` is finished.
    fn due(&self) -> Option<Duration> {
        let tracked = &self.tracked;
        let Some(encoder) = tracked.encoder() else {
            return Some(tracked.retry_at).filter(|_| !(self.cx.once && tracked.is_halted()));
        };
        if !self.swept || tracked.mark.phase != Phase::Stream || tracked.must_verify() {
            return Some(Duration::ZERO);
        }
        let peek = encoder.table.changed_column.map(|_| self.next_peek);
        Some(self.next_sweep.min(peek.unwrap_or(Duration::MAX))).filter(|_| !self.cx.once)
    }

    /// Picks the next piece of work, with nothing under way.
    fn choose(&mut self) -> Result<Step> {
        let (cx, now) = (self.cx.clone(), self.cx.now());
        self.tracked.begin_replay(self.tracked.mark.number);
        if self.tracked.is_urgent() {
            self.send(None);
            return Ok(Step::Busy);
        }
        match self.due() {
            None => return Ok(Step::Done),
            Some(due) if due > now => return Ok(Step::Idle(Some(due))),
            Some(_) => {}
        }
        if let Some(encoder) = self.tracked.encoder().cloned() {
            if self.index.as_ref().map(|i| i.1) != Some(self.tracked.generation) {
                (self.comparison, self.swept) = (None, false);
                return self.open_index(&encoder).map(|()| Step::Busy);
            }
            if self.tracked.must_verify() && self.fold_topic(&encoder)? {
                return Ok(Step::Busy);
            }
        }
        let Some(session) = cx.sessions.lease("scan")? else {
            return Ok(Step::Idle(Some(now + pool::RETRY)));
        };
        self.begin(session)?;
        self.spent += cx.now() - now;
        Ok(Step::Busy)
    }

    /// Reads the topic ahead of a verification, so that its view need not stay open for that.
    fn fold_topic(&mut self, encoder: &Arc<Encoder>) -> Result<bool> {
        let (comparison, _) = match &mut self.comparison {
            Some(begun) => begun,
            absent => {
                let comparison = Comparison::begin(&self.cx.services, encoder, None)?;
                absent.insert((Box::new(comparison), self.tracked.mark.number))
            }
        };
        comparison.read_topic()
    }

    fn begin(&mut self, mut session: Lease) -> Result<()> {
        let (cx, now) = (self.cx.clone(), self.cx.now());
        let Some(encoder) = self.tracked.encoder().cloned() else {
            return self.tracked.reopen(&cx, &mut *session);
        };
        if now >= self.next_watch {
            self.next_watch = now + WATCH_INTERVAL;
            let subject = self.tracked.subject();
            for sighting in look(&*cx.services.clock, &mut *session, subject.as_slice())?.sightings
            {
                self.tracked.observe(&cx, &mut *session, &sighting)?;
            }
            return Ok(());
        }
        let mark = &self.tracked.mark;
        if !mark.remaining.is_empty() && encoder.table.key_enforced {
            return self.load_page(session, &encoder);
        }
        let mut pass = if !self.swept || now >= self.next_sweep || self.comparison.is_some() {
            Pass::sweep(&cx, session, &encoder, mark)?
        } else {
            let (cursor, rose) = &self.cursor;
            Pass::peek(
                &cx,
                session,
                &encoder,
                mark,
                cursor.as_deref(),
                now < *rose + TIE_WINDOW,
            )?
        };
        pass.learns = self.rebuilt && !encoder.config.snapshot;
        match pass.session.is_up_to_date(&encoder.table)? {
            true => self.work = Work::Pass(Box::new(pass)),
            false => self.tracked.invalidate(),
        }
        Ok(())
    }

    /// The first sweep starts from the SCN of the first page, and so finds all that changed behind
    /// the pages.
    fn load_page(&mut self, mut session: Lease, encoder: &Arc<Encoder>) -> Result<()> {
        let Some((index, _)) = &mut self.index else {
            return Ok(());
        };
        let (mut findings, last) =
            Findings::of_page(&self.cx, &mut session, encoder, &self.tracked.mark, index)?;
        self.seen = session.scn()?;
        self.show_load(findings.rows, true);
        if self.tracked.mark.remaining[0].after.is_none() {
            self.tracked.mark.scn = findings.events.reading.scn;
        }
        match last {
            Some(last) => self.tracked.mark.remaining[0].after = Some(last),
            None => self.tracked.end_phase(&self.cx, 0),
        }
        self.send(Some(findings.take_events()));
        Ok(())
    }

    fn try_step(&mut self) -> Result<Step> {
        while let Some(request) = self.requests.take() {
            self.tracked.enqueue(request);
        }
        if self.awaits_commit {
            let Some(number) = self.commits.take() else {
                return Ok(Step::Idle(None));
            };
            self.awaits_commit = false;
            self.tracked.mark.number = number;
            self.commit_index()?;
        }
        self.work()
    }
}

impl Task for ScanPoller {
    fn stage(&self) -> &'static str {
        "scan"
    }

    fn step(&mut self) -> Result<Step> {
        self.try_step().or_else(|fault| {
            // This discards what the index learnt of events that were never sent.
            (self.work, self.index, self.comparison) = (Work::Rest, None, None);
            self.spent = Duration::ZERO;
            self.tracked.fail(&self.cx, fault).map(|()| Step::Busy)
        })
    }

    fn has_mail(&self) -> bool {
        self.commits.has_mail() || self.requests.has_mail()
    }
}
