//! The first load, repair and verification of a log table, which are one pass over its chunks.
//!
//! The pass starts only after a complete poll that began after its cause: TRUNCATE leaves rows in
//! the log, and their events must not count as proof that a key exists. A repair keeps no progress,
//! because its sweep needs the marks of every range, so a restart begins it again.

use std::sync::Arc;

use super::chunks::{Chunk, Chunks};
use super::outbox::{Done, Outbox};
use super::section::Section;
use crate::capture::{Comparison, Tracked};
use crate::event::{Change, Encoder, Events, Op, Reading};
use crate::model::{Difference, KeyRange, Number, Phase, Replay, Result};

pub struct Reconcile {
    /// The table's place and generation.
    pub owner: (usize, u64),
    encoder: Arc<Encoder>,
    /// `Stream` is a verification, which publishes nothing.
    phase: Phase,
    replay: Option<Replay>,
    stage: Stage,
    chunks: Chunks,
    /// Absent in a first load, whose topic holds only what the stream has put there.
    comparison: Option<Box<Comparison>>,
    reading: Reading,
    rows: u64,
}

enum Stage {
    /// Until a poll with a higher number is complete.
    Settle(u64),
    /// A worker is folding the topic, which holds at least this watermark.
    ReadTopic(Number),
    CatchUp(Box<Comparison>, Number),
    Chunks,
    Sweep,
}

/// What one turn gave.
pub enum Turn {
    Waiting,
    Worked,
    Publish(Events),
    Finished(Option<Events>),
}

/// What the poller knows when it gives a turn, which it does between polls.
pub struct Moment {
    pub polled: u64,
    /// The last number that the poller has heard of.
    pub committed: Number,
    pub may_start_job: bool,
}

impl Reconcile {
    pub fn new(table: usize, tracked: &Tracked, encoder: &Arc<Encoder>, polls_begun: u64) -> Self {
        let phase = tracked.mark.phase;
        Self {
            owner: (table, tracked.generation),
            encoder: encoder.clone(),
            phase,
            replay: tracked.mark.replay,
            stage: Stage::Settle(polls_begun),
            chunks: match phase {
                Phase::Load if !tracked.config.snapshot => Chunks::new(&[]),
                Phase::Load => Chunks::new(&tracked.mark.remaining),
                Phase::Repair | Phase::Stream => Chunks::new(&[KeyRange::default()]),
            },
            comparison: None,
            reading: Reading::default(),
            rows: 0,
        }
    }

    pub fn compares(&self) -> bool {
        self.phase != Phase::Load
    }

    pub fn active_chunks(&self) -> usize {
        self.chunks.active()
    }

    pub fn awaits_poll(&self, polled: u64) -> bool {
        match self.stage {
            Stage::Settle(begun) => begun >= polled,
            _ => self.chunks.awaits_poll(polled),
        }
    }

    /// Whether it would go on if only a session were free.
    pub fn awaits_session(&self) -> bool {
        matches!(self.stage, Stage::Chunks) && self.chunks.has_free_range()
    }

    /// Learns of the keys that a poll is about to publish.
    pub fn note(&mut self, section: &Section) -> Result<()> {
        if self.chunks.active() > 0 {
            let silent = section.silent_keys.iter().map(Vec::as_slice);
            for key in section.events.keys().chain(silent) {
                self.chunks.note_streamed(key);
            }
        }
        match &mut self.comparison {
            Some(comparison) => section
                .events
                .keys()
                .try_for_each(|k| comparison.note_event(k)),
            None => Ok(()),
        }
    }

    pub fn receive(&mut self, done: Done, polls_begun: u64) {
        match (done, &self.stage) {
            (Done::Topic(comparison), Stage::ReadTopic(number)) => {
                self.stage = Stage::CatchUp(comparison, *number);
            }
            (Done::Split(bound), _) => self.chunks.split(bound),
            (Done::Chunk(id, chunk), _) => self.chunks.hold(id, chunk, polls_begun),
            (Done::Topic(_), _) => {}
        }
    }

    pub fn turn(&mut self, tracked: &mut Tracked, outbox: &Outbox, now: &Moment) -> Result<Turn> {
        match &self.stage {
            // The row count comes first, so that what bypasses the log behind a chunk shows in it.
            Stage::Settle(begun) if *begun >= now.polled || tracked.mark.baseline.is_none() => {
                return Ok(Turn::Waiting);
            }
            Stage::Settle(_) if self.compares() => self.read_topic(outbox, now.committed),
            Stage::Settle(_) => self.stage = Stage::Chunks,
            Stage::ReadTopic(_) => return Ok(Turn::Waiting),
            // With every batch committed, each event is either in the topic or noted from now on.
            Stage::CatchUp(..) if !outbox.is_committed() => return Ok(Turn::Waiting),
            Stage::CatchUp(..) => {
                if let Stage::CatchUp(mut comparison, number) =
                    std::mem::replace(&mut self.stage, Stage::Chunks)
                {
                    if now.committed > number {
                        comparison.catch_up(&outbox.cx.services, number)?;
                    }
                    self.comparison = Some(comparison);
                }
            }
            Stage::Chunks => return self.work_on_chunks(tracked, outbox, now),
            Stage::Sweep => return self.sweep(tracked, outbox),
        }
        Ok(Turn::Worked)
    }

    fn read_topic(&mut self, outbox: &Outbox, committed: Number) {
        let (services, encoder) = (outbox.cx.services.clone(), self.encoder.clone());
        let (mut begun, replay) = (None, self.replay);
        outbox.spawn(self.owner.0, self.owner.1, move || {
            let mut comparison = match begun.take() {
                Some(comparison) => comparison,
                None => Box::new(Comparison::begin(&services, &encoder, replay)?),
            };
            if comparison.read_topic()? {
                begun = Some(comparison);
                return Ok(None);
            }
            Ok(Some(Done::Topic(comparison)))
        });
        self.stage = Stage::ReadTopic(committed);
    }

    fn work_on_chunks(
        &mut self,
        tracked: &mut Tracked,
        outbox: &Outbox,
        now: &Moment,
    ) -> Result<Turn> {
        let compare = self.compares();
        if self.chunks.is_done() {
            self.stage = Stage::Sweep;
            return Ok(Turn::Worked);
        }
        if now.may_start_job
            && self.chunks.start(
                outbox,
                self.owner,
                &self.encoder,
                compare,
                tracked.mark.position.clone(),
            )?
        {
            return Ok(Turn::Worked);
        }
        let Some(chunk) = self.chunks.take_ripe(now.polled) else {
            return Ok(Turn::Waiting);
        };
        self.reading = chunk.events.reading;
        let events = self.differences(chunk)?;
        if self.phase == Phase::Load {
            self.rows += events.len() as u64;
            let total = tracked.mark.baseline.map(|b| b + tracked.mark.balance);
            let loading = (self.rows, total.and_then(|rows| rows.try_into().ok()));
            let board = &outbox.cx.board;
            board.update(&tracked.config.name, |s| s.loading = Some(loading));
            tracked.mark.remaining = self.chunks.remaining();
            tracked.touch();
        }
        Ok(Turn::Publish(events))
    }

    fn differences(&mut self, chunk: Chunk) -> Result<Events> {
        let mut events = chunk.events;
        let Some(comparison) = &mut self.comparison else {
            return Ok(events);
        };
        for image in &chunk.images {
            let op = match comparison.check(image)? {
                Some(_) if self.replay.is_some() => Op::Read,
                Some(Difference::Missing) => Op::Create,
                Some(_) => Op::Update,
                None => continue,
            };
            if self.phase == Phase::Repair {
                events.push(Change::bare(op, &image.key, Some(&image.row)))?;
            }
        }
        Ok(events)
    }

    fn sweep(&mut self, tracked: &mut Tracked, outbox: &Outbox) -> Result<Turn> {
        let Some(comparison) = &mut self.comparison else {
            tracked.end_phase(&outbox.cx, self.rows as i64);
            return Ok(Turn::Finished(None));
        };
        let mut events = Events::new(&self.encoder, self.reading);
        let more = comparison.sweep(|key| {
            if self.phase == Phase::Repair {
                events.push(Change::bare(Op::Delete, key, None))?;
            }
            Ok(!crate::capture::batch::is_full(&outbox.cx, &events))
        })?;
        if more {
            return Ok(Turn::Publish(events));
        }
        let report = std::mem::take(&mut comparison.report);
        if self.phase == Phase::Repair {
            tracked.end_phase(&outbox.cx, report.differences());
        } else {
            tracked.verified(&outbox.cx, report);
        }
        Ok(Turn::Finished(Some(events)))
    }
}
