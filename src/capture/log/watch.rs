//! The routine look at the catalog, for TRUNCATE, DDL and new subscribers.
//!
//! The catalog can take longer to answer than a whole poll, so a worker asks while polls go on.
//! Acting late on its answer is safe: a repair begins after whatever called for it, a table that
//! was opened again meanwhile ignores the answer, and one that has changed is described once more.

use std::time::Duration;

use super::LogTable;
use super::outbox::{Mail, Outbox};
use crate::capture::sighting::{Look, WATCH_INTERVAL, look};
use crate::capture::{Context, Source};
use crate::model::Result;

/// Looking takes at most one part in this many of the time, as far as `PAUSE_MAX` allows.
const TIME_SHARE: u32 = 20;
const PAUSE_MAX: Duration = Duration::from_secs(60);
/// Polls go on and show no lag, so only a warning tells that the catalog is silent.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Watch {
    /// `None` from a question until its answer is acted on.
    due: Option<Duration>,
    /// When to warn that no answer has come.
    late: Option<Duration>,
    /// The place and the generation of each table in the question.
    asked: Vec<(usize, u64)>,
    answer: Option<Look>,
}

impl Watch {
    pub fn new(cx: &Context) -> Self {
        Self {
            due: Some(cx.now() + WATCH_INTERVAL),
            late: None,
            asked: Vec::new(),
            answer: None,
        }
    }

    pub fn receive(&mut self, answer: Look) {
        (self.answer, self.late) = (Some(answer), None);
    }

    /// Asks if that is due, and acts on an answer. Must be called between polls.
    pub fn step(
        &mut self,
        source: &mut dyn Source,
        tables: &mut [LogTable],
        outbox: &Outbox,
    ) -> Result<()> {
        let cx = &*outbox.cx;
        if self.due.take_if(|due| cx.now() >= *due).is_some() {
            self.late = Some(cx.now() + PATIENCE);
            self.ask(source, tables, outbox)?;
        }
        if self.late.take_if(|late| cx.now() >= *late).is_some() {
            tracing::warn!(
                "lane {}: the database's catalog is slow to answer, so TRUNCATE and DDL are \
                 noticed late",
                cx.lane
            );
        }
        let Some(Look { sightings, took }) = self.answer.take() else {
            return Ok(());
        };
        for (&(place, generation), sighting) in self.asked.iter().zip(sightings) {
            let tracked = &mut tables[place].tracked;
            if tracked.generation == generation {
                let observed = tracked.observe(cx, source, &sighting);
                observed.or_else(|fault| tracked.fail(cx, fault))?;
            }
        }
        self.due = Some(cx.now() + (took * TIME_SHARE).clamp(WATCH_INTERVAL, PAUSE_MAX));
        Ok(())
    }

    fn ask(&mut self, source: &mut dyn Source, tables: &[LogTable], outbox: &Outbox) -> Result<()> {
        let open = tables.iter().enumerate().filter_map(|(place, table)| {
            Some(((place, table.tracked.generation), table.tracked.subject()?))
        });
        let (asked, subjects): (_, Vec<_>) = open.unzip();
        self.asked = asked;
        let (cx, mail) = (&outbox.cx, outbox.mail.clone());
        let clock = cx.services.clock.clone();
        let spare = match cx.once {
            true => None,
            false => cx.sessions.lease("watch")?,
        };
        match spare {
            Some(mut session) => cx.jobs.send(Box::new(move || {
                mail.send(Mail::Looked(look(&*clock, &mut *session, &subjects)));
                false
            })),
            // Loads that hold every session must not put it off, and `--once` must not end first.
            None => self.receive(look(&*clock, source, &subjects)?),
        }
        Ok(())
    }
}
