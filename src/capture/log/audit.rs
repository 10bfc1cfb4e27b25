//! Counts rows to notice what bypassed a log and left no trace in the catalog.
//!
//! A table's rows, less the inserts and plus the deletes that its log has ever held, are constant
//! while all its changes are logged. The count's view is opened while the published rows in the
//! log are known or left out, so each log row counts once: in the view, or in the watermark's
//! balance.

use std::time::Duration;

use super::LogTable;
use super::outbox::{Mail, Outbox};
use crate::capture::Context;
use crate::model::{Capture, Phase, Result};

/// Counting takes at most one part in this many of the time.
const TIME_SHARE: u32 = 100;
const PAUSE_MIN: Duration = Duration::from_secs(5);
/// A quicker count leaves nothing in the watermark, and every `--once` repeats it.
const COSTLY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Auditor {
    running: bool,
    last: usize,
    next_at: Duration,
}

impl Auditor {
    pub fn is_running(&self) -> bool {
        self.running
    }

    /// The table to count next. A load or repair waits for its count, and so does `--once`.
    pub fn due(&self, cx: &Context, tables: &[LogTable]) -> Option<usize> {
        let wall_ms = cx.services.clock.wall_ms();
        let routine = |table: &LogTable| {
            let mark = &table.tracked.mark;
            let turn = match cx.once {
                true => !table.audited,
                false => cx.now() >= self.next_at,
            };
            // Nothing bypasses a feed unannounced. Its tables are counted only to show progress.
            let counted = mark.capture == Capture::Mlog;
            counted && turn && mark.phase == Phase::Stream && wall_ms >= mark.audit_after_ms
        };
        let open = (1..=tables.len())
            .map(|step| (self.last + step) % tables.len())
            .filter(|&place| tables[place].is_current() && tables[place].window.is_some());
        let mut needed = open.clone();
        let needed = needed.find(|&place| tables[place].tracked.mark.baseline.is_none());
        let due = needed.or_else(|| open.into_iter().find(|&place| routine(&tables[place])));
        due.filter(|_| !self.running)
    }

    /// Must be called between polls. False if no session is free.
    pub fn start(&mut self, outbox: &Outbox, place: usize, table: &LogTable) -> Result<bool> {
        let Some(encoder) = table.tracked.encoder().cloned() else {
            return Ok(false);
        };
        let Some(mut session) = outbox.cx.sessions.lease_paced("audit", outbox.cx.now())? else {
            return Ok(false);
        };
        session.open_view()?;
        let (clock, left_out) = (outbox.cx.services.clock.clone(), table.left_out());
        let balance = table.tracked.mark.balance - table.window.unwrap_or_default().balance;
        let (mail, generation) = (outbox.mail.clone(), table.tracked.generation);
        outbox.cx.jobs.send(Box::new(move || {
            let began = clock.now();
            let count = session.count(&encoder.table, &left_out);
            mail.send(Mail::Counted {
                table: place,
                generation,
                took: clock.now() - began,
                baseline: count.map(|count| count - balance),
            });
            false
        }));
        (self.running, self.last) = (true, place);
        Ok(true)
    }

    /// To be told when the count ends, however it does.
    pub fn end(&mut self, cx: &Context, took: Duration) {
        self.running = false;
        self.next_at = cx.now() + PAUSE_MIN.max(took * TIME_SHARE);
    }

    pub fn judge(cx: &Context, table: &mut LogTable, baseline: i64, took: Duration) {
        let tracked = &mut table.tracked;
        table.audited = true;
        if tracked.mark.baseline.is_some_and(|known| known != baseline) {
            tracked.demand_repair(cx, "its row count does not fit its log");
        }
        if tracked.mark.baseline.replace(baseline) != Some(baseline) {
            tracked.touch();
        }
        if took >= COSTLY {
            let pause = (took * TIME_SHARE).as_millis() as i64;
            tracked.mark.audit_after_ms = cx.services.clock.wall_ms() + pause;
            tracked.touch();
        }
    }
}
