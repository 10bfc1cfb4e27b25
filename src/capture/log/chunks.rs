//! Reads a table in key ranges, side by side and beside the stream.
//!
//! A chunk shows each key at some moment during its read. It is held until a poll that began after
//! the read is complete, so no older change can follow it. Its keys that a poll has read since
//! before the read began are left out, whether or not they gave an event: for those the stream is
//! at least as new.

use std::collections::HashSet;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::outbox::{Done, Outbox};
use crate::capture::batch::BATCH_BYTES;
use crate::capture::{Context, Source};
use crate::event::{Change, Encoder, Events, Image, Op};
use crate::model::{Bound, KeyRange, Position, Result};

/// A chunk beside which the stream read more keys than this is read again.
const STREAMED_KEYS_MAX: usize = 200_000;

pub struct Chunk {
    /// For a first load, its rows as events. Otherwise empty.
    pub events: Events,
    /// For a comparison, its rows.
    pub images: Vec<Image>,
    /// The last key read, if the range holds more.
    last: Option<Bound>,
}

pub struct Chunks {
    /// What is not yet published, in key order.
    slots: Vec<Slot>,
    /// The last range is short enough to need no splitting.
    tail_is_short: bool,
    reads: u64,
}

struct Slot {
    range: KeyRange,
    state: State,
    streamed: HashSet<u128>,
}

enum State {
    Free,
    Splitting,
    Reading(u64),
    /// With the number of the last poll begun when it arrived.
    Held(Box<Chunk>, u64),
}

impl Slot {
    fn new(range: KeyRange) -> Self {
        Self {
            range,
            state: State::Free,
            streamed: HashSet::new(),
        }
    }
}

impl Chunks {
    pub fn new(ranges: &[KeyRange]) -> Self {
        Self {
            slots: ranges.iter().cloned().map(Slot::new).collect(),
            tail_is_short: false,
            reads: 0,
        }
    }

    pub fn remaining(&self) -> Vec<KeyRange> {
        self.slots.iter().map(|slot| slot.range.clone()).collect()
    }

    pub fn is_done(&self) -> bool {
        self.slots.is_empty()
    }

    /// Jobs under way and chunks held.
    pub fn active(&self) -> usize {
        let active = |slot: &&Slot| !matches!(slot.state, State::Free);
        self.slots.iter().filter(active).count()
    }

    pub fn has_free_range(&self) -> bool {
        self.active() < self.slots.len()
    }

    pub fn awaits_poll(&self, polled: u64) -> bool {
        let waits = |slot: &Slot| matches!(slot.state, State::Held(_, begun) if begun >= polled);
        self.slots.iter().any(waits)
    }

    pub fn note_streamed(&mut self, key: &[u8]) {
        let key = xxh3_128(key);
        for slot in &mut self.slots {
            if matches!(slot.state, State::Reading(_) | State::Held(..))
                && slot.streamed.len() <= STREAMED_KEYS_MAX
            {
                slot.streamed.insert(key);
            }
        }
    }

    /// Starts one job if a range and a session are free. Must be called between polls.
    pub fn start(
        &mut self,
        outbox: &Outbox,
        owner: (usize, u64),
        encoder: &Arc<Encoder>,
        compare: bool,
        position: Option<Position>,
    ) -> Result<bool> {
        let free = |slot: &&mut Slot| matches!(slot.state, State::Free);
        let Some(slot) = self.slots.iter_mut().find(free) else {
            return Ok(false);
        };
        let Some(session) = outbox.cx.sessions.lease_paced("load", outbox.cx.now())? else {
            return Ok(false);
        };
        let (cx, encoder, range) = (outbox.cx.clone(), encoder.clone(), slot.range.clone());
        if range.through.is_none() && !self.tail_is_short {
            slot.state = State::Splitting;
            outbox.spawn_on(owner, session, move |source| {
                let rows = cx.config.batch_rows;
                let bound = source.split(&encoder.table, range.after.as_ref(), rows)?;
                Ok(Done::Split(bound))
            });
        } else {
            self.reads += 1;
            let id = self.reads;
            slot.state = State::Reading(id);
            outbox.spawn_on(owner, session, move |source| {
                let chunk = read(&cx, source, &encoder, &range, position.as_ref(), compare)?;
                Ok(Done::Chunk(id, chunk))
            });
        }
        Ok(true)
    }

    pub fn split(&mut self, bound: Option<Bound>) {
        let Some(tail) = self.slots.last_mut() else {
            return;
        };
        tail.state = State::Free;
        self.tail_is_short = bound.is_none();
        if bound.is_some() {
            tail.range.through.clone_from(&bound);
            self.slots.push(Slot::new(KeyRange {
                after: bound,
                through: None,
            }));
        }
    }

    pub fn hold(&mut self, id: u64, chunk: Chunk, polls_begun: u64) {
        let reading = |slot: &&mut Slot| matches!(slot.state, State::Reading(own) if own == id);
        if let Some(slot) = self.slots.iter_mut().find(reading) {
            slot.state = State::Held(Box::new(chunk), polls_begun);
        }
    }

    /// Takes a chunk that may now be published, less the keys that the stream answers for.
    pub fn take_ripe(&mut self, polled: u64) -> Option<Chunk> {
        let ripe = |slot: &Slot| matches!(slot.state, State::Held(_, begun) if begun < polled);
        let place = self.slots.iter().position(ripe)?;
        let slot = &mut self.slots[place];
        let streamed = std::mem::take(&mut slot.streamed);
        let State::Held(mut chunk, _) = std::mem::replace(&mut slot.state, State::Free) else {
            return None;
        };
        if streamed.len() > STREAMED_KEYS_MAX {
            return None;
        }
        if !streamed.is_empty() {
            let keep = |key: &[u8]| !streamed.contains(&xxh3_128(key));
            chunk.events.retain(keep);
            chunk.images.retain(|image| keep(&image.key.bytes));
        }
        match chunk.last.take() {
            Some(last) => slot.range.after = Some(last),
            None => drop(self.slots.remove(place)),
        }
        Some(*chunk)
    }
}

fn read(
    cx: &Context,
    source: &mut dyn Source,
    encoder: &Arc<Encoder>,
    range: &KeyRange,
    position: Option<&Position>,
    compare: bool,
) -> Result<Chunk> {
    let mut events = Events::new(encoder, cx.reading(source)?);
    let (mut images, mut image) = (Vec::new(), Image::default());
    let (rows_max, mut rows, mut bytes, mut last) = (cx.config.batch_rows, 0, 0, None);
    let whole = source.read_range(&encoder.table, range, position, rows_max + 1, &mut |row| {
        if last.is_some() {
            return Ok(false);
        }
        if compare {
            encoder.hashed_image(row, &mut image)?;
            images.push(image.clone());
        } else {
            encoder.image(row, &mut image)?;
            events.push(Change::bare(Op::Read, &image.key, Some(&image.row)))?;
        }
        rows += 1;
        bytes += image.row.len();
        if rows >= rows_max || bytes >= BATCH_BYTES / 2 {
            last = Some(encoder.table.bound_of(row));
        }
        Ok(true)
    })?;
    source.ensure_up_to_date(&encoder.table)?;
    Ok(Chunk {
        events,
        images,
        last: last.filter(|_| !whole),
    })
}
