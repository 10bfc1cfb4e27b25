//! One table's part of a batch, read in one order: its events, and the log rows behind them.

use crate::capture::{LogHandle, LogRow};
use crate::event::Events;
use crate::model::{Position, ReadOrder, Receipt, Stamp, Stamps, Xid};

/// A key is never split between batches, so one hot key can bring any number of rows. Those past
/// this many are covered all the same, and the next poll releases them.
const HANDLES_MAX: usize = 250_000;

pub struct Section {
    pub table: usize,
    pub events: Events,
    /// Keys that were read and gave no event, since no row has them.
    pub silent_keys: Vec<Vec<u8>>,
    pub order: ReadOrder,
    /// Empty for a shared log, from which nothing is deleted.
    pub handles: Vec<LogHandle>,
    pub tally: Tally,
    /// It covers every row that the poll met in its log.
    pub is_whole: bool,
    /// For a feed: how far this takes it.
    pub position: Option<Position>,
    transactions: Vec<Xid>,
    /// For a shared log: rows stamped up to this need no receipt.
    closed: Option<Stamp>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub rows: usize,
    /// Inserts less deletes.
    pub balance: i64,
    span: Option<(i64, i64)>,
}

/// A point to which a section can be taken back.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    events: usize,
    handles: usize,
    transactions: usize,
    tally: Tally,
}

pub fn handle(row: &LogRow, place: i64) -> LogHandle {
    LogHandle {
        row_id: row.row_id.to_owned(),
        xid: row.xid,
        place,
    }
}

impl Section {
    pub fn new(table: usize, events: Events, order: ReadOrder, closed: Option<Stamp>) -> Self {
        Self {
            table,
            events,
            silent_keys: Vec::new(),
            order,
            handles: Vec::new(),
            tally: Tally::default(),
            is_whole: false,
            position: None,
            transactions: Vec::new(),
            closed,
        }
    }

    pub fn cover(&mut self, row: &LogRow, place: i64) {
        let tally = &mut self.tally;
        tally.rows += 1;
        tally.balance += row.balance();
        tally.span = Some((tally.span.map_or(place, |(first, _)| first), place));
        if self.closed.is_none() && self.handles.len() < HANDLES_MAX {
            self.handles.push(handle(row, place));
        }
        let is_closed = self.closed.is_some() && row.stamp <= self.closed;
        if !is_closed && self.transactions.last() != Some(&row.xid) {
            self.transactions.push(row.xid);
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            events: self.events.len(),
            handles: self.handles.len(),
            transactions: self.transactions.len(),
            tally: self.tally,
        }
    }

    pub fn rewind(&mut self, checkpoint: Checkpoint) {
        self.events.truncate(checkpoint.events);
        self.handles.truncate(checkpoint.handles);
        self.transactions.truncate(checkpoint.transactions);
        self.tally = checkpoint.tally;
    }

    /// `None` if no row needs one.
    pub fn take_receipt(&mut self) -> Option<Receipt> {
        let mut transactions = std::mem::take(&mut self.transactions);
        transactions.sort_unstable();
        transactions.dedup();
        let (first, last) = self.tally.span.filter(|_| !transactions.is_empty())?;
        Some(Receipt {
            order: self.order,
            first,
            last,
            transactions,
        })
    }

    /// Records that a shared log's closed rows are published up to this section's end.
    pub fn advance(&self, stamps: &mut Stamps) {
        let cursor = match self.order {
            ReadOrder::Sequence => &mut stamps.last_sequence,
            ReadOrder::KeyHash => &mut stamps.last_key_hash,
        };
        if stamps.closed > stamps.published {
            *cursor = (*cursor).max(self.tally.span.map(|(_, last)| last));
        }
    }
}
