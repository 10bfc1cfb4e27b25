//! One table as every poller keeps it: its watermark, its encoder, its faults and its requests.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Context;
use crate::config::TableConfig;
use crate::event::Encoder;
use crate::kafka::Mark;
use crate::model::{
    Action, Fault, FaultKind, Number, Phase, Replay, Report, Request, Result, TableMark, Wish,
};

const STOPPED_RETRY: Duration = Duration::from_secs(15);
/// Rereads back off from 0.1 s, so these outlast the seconds of ORA-01466 that follow DDL.
const REREADS_MAX: u32 = 7;
const REQUESTS_MAX: usize = 64;

pub struct Tracked {
    pub config: TableConfig,
    pub(super) mark: TableMark,
    /// `None` after a fault, until the table is opened again.
    pub(super) encoder: Option<Arc<Encoder>>,
    /// Rises whenever work begun earlier must be thrown away.
    pub(super) generation: u64,
    /// The watermark differs from Kafka's, and may wait for the next batch.
    pub(super) dirty: bool,
    /// It may not wait.
    urgent: bool,
    pub(super) ddl: Option<i64>,
    rereads: u32,
    pub(super) retry_at: Duration,
    stopped: Option<Fault>,
    requests: VecDeque<Request>,
    known_requests: VecDeque<i64>,
    /// The answer to the first request, held back until its repair is done.
    report: Option<Report>,
}

impl Tracked {
    /// A table that is yet to be opened.
    pub fn new(config: &TableConfig, mark: Option<TableMark>) -> Self {
        Self {
            config: config.clone(),
            mark: mark.unwrap_or_default(),
            encoder: None,
            generation: 0,
            dirty: false,
            urgent: false,
            ddl: None,
            rereads: 0,
            retry_at: Duration::ZERO,
            stopped: None,
            requests: VecDeque::new(),
            known_requests: VecDeque::new(),
            report: None,
        }
    }

    pub fn is_new(&self) -> bool {
        self.mark.is_new()
    }

    pub fn encoder(&self) -> Option<&Arc<Encoder>> {
        self.encoder.as_ref()
    }

    pub fn stopped(&self) -> Option<&Fault> {
        self.stopped.as_ref()
    }

    pub fn mark(&self) -> &TableMark {
        &self.mark
    }

    pub(super) fn demand_repair(&mut self, cx: &Context, reason: &str) {
        let name = &self.config.name;
        tracing::warn!("{name}: comparing the topic with the table, because {reason}");
        cx.board.update(name, |status| status.repairs += 1);
        self.mark.baseline = None;
        self.begin_repair();
        self.post(cx);
    }

    fn begin_repair(&mut self) {
        self.mark.phase = Phase::Repair;
        self.mark.remaining.clear();
        self.generation += 1;
        self.touch();
    }

    /// Ends a first load or a repair, which has published so many events.
    pub(super) fn end_phase(&mut self, cx: &Context, events: i64) {
        let name = &self.config.name;
        match std::mem::replace(&mut self.mark.phase, Phase::Stream) {
            Phase::Stream => return,
            Phase::Load => tracing::info!("{name}: first load done"),
            Phase::Repair => tracing::info!("{name}: repair done, with {events} events"),
        }
        if let (Some(_), Some(report)) = (self.mark.replay.take(), &mut self.report) {
            report.rows = events;
        }
        cx.board.update(name, |status| status.loading = None);
        self.post(cx);
        self.mark.remaining.clear();
        self.touch();
    }

    /// Has it opened again at once, because its columns are no longer those of its encoder.
    pub(super) fn invalidate(&mut self) {
        self.encoder = None;
        self.generation += 1;
    }

    /// Has the watermark written soon, even if no event comes.
    pub(super) fn touch(&mut self) {
        (self.dirty, self.urgent) = (true, true);
    }

    /// Applies the failure policy. An error that comes back is the whole lane's.
    pub fn fail(&mut self, cx: &Context, fault: Fault) -> Result<()> {
        let name = self.config.name.clone();
        let delay = match fault.kind.action() {
            Action::RestartLane | Action::StandBy | Action::StopProcess => return Err(fault),
            Action::Reread if self.stopped.is_none() && self.rereads < REREADS_MAX => {
                tracing::warn!("{name}: reading again after: {fault}");
                self.rereads += 1;
                Duration::from_millis(50 << self.rereads)
            }
            Action::Reread | Action::StopTable => {
                if fault.kind == FaultKind::SharedLog
                    && self.mark.phase != Phase::Repair
                    && !self.is_new()
                {
                    self.demand_repair(cx, "another subscriber may purge its log");
                }
                self.stop(cx, fault);
                STOPPED_RETRY
            }
        };
        self.invalidate();
        self.retry_at = cx.now() + delay;
        Ok(())
    }

    pub fn stop(&mut self, cx: &Context, fault: Fault) {
        let fault = fault.about(&self.config.name);
        cx.board.update(&self.config.name, |status| {
            if status
                .stopped
                .replace(fault.clone())
                .is_none_or(|f| f.cause != fault.cause)
            {
                tracing::error!("stopped {}", fault.in_full());
            }
        });
        if self.mark.error.replace(fault.in_full()) != self.mark.error {
            self.touch();
        }
        self.stopped = Some(fault);
        self.post(cx);
    }

    /// Notes a complete poll that began at this time.
    pub(super) fn polled(&self, cx: &Context, wall_ms: i64) {
        cx.board
            .update(&self.config.name, |s| s.polled_ms = wall_ms);
        self.post(cx);
    }

    /// Copies to the board what it shows of the watermark.
    pub(super) fn post(&self, cx: &Context) {
        cx.board.update(&self.config.name, |status| {
            status.capture = (!self.is_new()).then_some(self.mark.capture);
            status.phase = self.mark.phase;
            status.published = self.mark.stamps.map(|stamps| stamps.published);
        });
    }

    /// Ends a run of faults, once the work that failed has gone well.
    pub(super) fn succeed(&mut self, cx: &Context) {
        (self.rereads, self.stopped) = (0, None);
        if self.mark.error.take().is_some() {
            tracing::info!("{}: publishing again", self.config.name);
            cx.board.update(&self.config.name, |s| s.stopped = None);
            self.touch();
        }
    }

    /// Stopped, with no new try under way.
    pub(super) fn is_halted(&self) -> bool {
        self.stopped.is_some() && self.encoder.is_none()
    }

    pub(super) fn enqueue(&mut self, request: Request) {
        if !self.known_requests.contains(&request.id) && self.requests.len() < REQUESTS_MAX {
            self.known_requests.truncate(2 * REQUESTS_MAX);
            self.known_requests.push_front(request.id);
            self.requests.push_back(request);
        }
    }

    pub(super) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    /// What the first request asks, if it can be begun now.
    fn wish(&self) -> Option<Wish> {
        let free = self.report.is_none() && self.mark.phase == Phase::Stream;
        self.requests
            .front()
            .filter(|_| free)
            .map(|request| request.wish)
    }

    /// Whether a comparison that publishes nothing should run now.
    pub(super) fn must_verify(&self) -> bool {
        matches!(self.wish(), Some(Wish::Verify | Wish::Repair))
    }

    pub(super) fn verified(&mut self, cx: &Context, report: Report) {
        if report.differences() > 0 && self.wish() == Some(Wish::Repair) {
            self.demand_repair(cx, "`verify --repair` found differences");
        }
        self.report = Some(report);
    }

    /// A replay is a repair in which the rows to be replayed count as different. It stops at the
    /// present watermark, so that a restart does not replay its own events.
    pub(super) fn begin_replay(&mut self, through: Number) {
        if let (Some(Wish::Replay(after)), Some(_)) = (self.wish(), &self.encoder) {
            self.mark.replay = Some(Replay { after, through });
            self.report = Some(Report::default());
            self.begin_repair();
            // Opening it again makes its topic, if that has been deleted.
            self.invalidate();
        }
    }

    fn can_answer(&self) -> bool {
        let done = self.report.is_some() && self.mark.phase == Phase::Stream;
        self.has_requests() && (done || self.is_halted())
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.urgent || self.can_answer()
    }

    /// Adds the records that Kafka lacks to a batch.
    pub fn flush(&mut self, marks: &mut Vec<Mark>) {
        let name = &self.config.name;
        if self.dirty {
            marks.push(Mark::Table(name.clone(), self.mark.clone()));
        }
        (self.dirty, self.urgent) = (false, false);
        if self.can_answer()
            && let Some(request) = self.requests.pop_front()
        {
            let mut report = self.report.take().unwrap_or_default();
            report.request = request.id;
            let stopped = self.stopped.as_ref().filter(|_| self.encoder.is_none());
            report.error = stopped.map(Fault::in_full);
            marks.push(Mark::Report(name.clone(), report));
        }
    }
}
