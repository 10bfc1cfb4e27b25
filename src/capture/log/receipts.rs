//! The receipts that one table holds, from their batch until their rows are known to be gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::capture::{LogHandle, LogRow, ReceiptId};
use crate::kafka::Mark;
use crate::model::{ReadOrder, Receipt, Stamps, TableName, Xid};

/// Keeps each stored record near 1 MB.
const TRANSACTIONS_PER_SLOT: usize = 100_000;

#[derive(Default)]
pub struct Receipts {
    held: BTreeMap<ReceiptId, Held>,
    issued: u64,
    /// Slots whose record in Kafka is out of date, with what should stand there.
    unwritten: BTreeMap<u32, Option<Receipt>>,
}

struct Held {
    receipt: Arc<Receipt>,
    slots: Vec<u32>,
    /// Its rows still in the log. Unknown after a restart, as the last owner may release some yet.
    remaining: Option<u64>,
    /// Queries leave out its transactions, until its release is heard of.
    is_left_out: bool,
}

/// The receipts as a poll found them when it began. One that is dropped meanwhile still covers
/// rows in the poll's view.
pub struct Filter {
    known: Vec<Known>,
    /// Sorted: each transaction, with the place in `known` of each receipt that holds it.
    transactions: Vec<(Xid, usize)>,
    stamps: Option<Stamps>,
}

pub enum Cover {
    /// Not yet published.
    None,
    /// Published, and in a shared log.
    Kept,
    Release(ReceiptId, ReadOrder, LogHandle),
}

struct Known {
    id: ReceiptId,
    receipt: Arc<Receipt>,
    expected: Option<u64>,
    is_left_out: bool,
    met: u64,
}

impl Receipts {
    pub fn recover(stored: BTreeMap<u32, Receipt>) -> Self {
        let mut receipts = Self::default();
        for (slot, receipt) in stored {
            receipts.hold(receipt, vec![slot], None);
        }
        receipts
    }

    fn hold(&mut self, receipt: Receipt, slots: Vec<u32>, remaining: Option<u64>) -> ReceiptId {
        self.issued += 1;
        let held = Held {
            receipt: Arc::new(receipt),
            slots,
            remaining,
            is_left_out: false,
        };
        self.held.insert(ReceiptId(self.issued), held);
        ReceiptId(self.issued)
    }

    pub fn are_all_left_out(&self) -> bool {
        self.held.values().all(|held| held.is_left_out)
    }

    pub fn left_out(&self) -> impl Iterator<Item = Xid> {
        let held = self.held.values().filter(|held| held.is_left_out);
        held.flat_map(|held| held.receipt.transactions.iter().copied())
    }

    pub fn is_dirty(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// `rows` is how many its release will delete.
    pub fn issue(&mut self, receipt: Receipt, rows: Option<u64>) -> ReceiptId {
        let used: BTreeSet<_> = self.held.values().flat_map(|held| &held.slots).collect();
        let free = (0..).filter(|slot| !used.contains(slot));
        let mut slots = Vec::new();
        for (part, slot) in receipt.transactions.chunks(TRANSACTIONS_PER_SLOT).zip(free) {
            let part = Receipt {
                transactions: part.to_vec(),
                ..receipt
            };
            self.unwritten.insert(slot, Some(part));
            slots.push(slot);
        }
        // A key's hash does not tell apart its rows in one transaction, and row ids move. So this
        // release may delete rows that were read by sequence, and its count then proves nothing.
        let by_sequence = |held: &Held| held.receipt.order == ReadOrder::Sequence;
        let overlaps = receipt.order == ReadOrder::KeyHash && self.held.values().any(by_sequence);
        self.hold(receipt, slots, rows.filter(|_| !overlaps))
    }

    /// Issues a receipt that is left out, in place of an earlier one in the same order. Each has
    /// all rows of its transactions, so the wider span covers no others. `rows` counts both's.
    pub fn gather(
        &mut self,
        earlier: Option<ReceiptId>,
        mut both: Receipt,
        rows: u64,
    ) -> (ReceiptId, Arc<Receipt>) {
        if let Some(earlier) = earlier.and_then(|id| self.discard(id)) {
            (both.first, both.last) = (both.first.min(earlier.first), both.last.max(earlier.last));
            both.transactions.extend(&earlier.transactions);
            both.transactions.sort_unstable();
        }
        let id = self.issue(both, Some(rows));
        self.held.entry(id).and_modify(|h| h.is_left_out = true);
        (id, self.held[&id].receipt.clone())
    }

    /// Has polls look for its rows.
    pub fn bring_in(&mut self, id: ReceiptId) {
        self.held.entry(id).and_modify(|h| h.is_left_out = false);
    }

    /// For when rows go out of sight on purpose, which a poll must not take for a purge.
    pub fn forget_counts(&mut self) {
        self.held.values_mut().for_each(|h| h.remaining = None);
    }

    fn discard(&mut self, id: ReceiptId) -> Option<Arc<Receipt>> {
        let Held { receipt, slots, .. } = self.held.remove(&id)?;
        self.unwritten
            .extend(slots.iter().map(|&slot| (slot, None)));
        Some(receipt)
    }

    pub fn note_deleted(&mut self, id: ReceiptId, rows: u64) {
        if let Some(remaining) = self.held.get_mut(&id).and_then(|h| h.remaining.as_mut()) {
            *remaining = remaining.saturating_sub(rows);
            if *remaining == 0 {
                self.discard(id);
            }
        }
    }

    pub fn filter(&self, stamps: Option<Stamps>) -> Filter {
        let known = self.held.iter().map(|(&id, held)| Known {
            id,
            receipt: held.receipt.clone(),
            expected: held.remaining,
            is_left_out: held.is_left_out,
            met: 0,
        });
        Filter {
            known: known.collect(),
            transactions: Vec::new(),
            stamps,
        }
    }

    /// Learns from a complete poll. True if rows have gone that nobody here deleted.
    pub fn settle(&mut self, filter: Filter) -> bool {
        let mut vanished = false;
        for known in filter.known.iter().filter(|known| !known.is_left_out) {
            if known.expected.is_some_and(|expected| known.met < expected) {
                vanished = true;
                self.held.entry(known.id).and_modify(|h| h.remaining = None);
            }
            if known.met == 0 {
                self.discard(known.id);
            }
        }
        vanished
    }

    pub fn flush(&mut self, name: &TableName, marks: &mut Vec<Mark>) {
        let unwritten = std::mem::take(&mut self.unwritten).into_iter();
        marks.extend(unwritten.map(|(slot, receipt)| Mark::Receipt(name.clone(), slot, receipt)));
    }
}

impl Filter {
    pub fn needs_key_hash(&self) -> bool {
        self.known
            .iter()
            .any(|k| k.receipt.order == ReadOrder::KeyHash)
            || self
                .stamps
                .is_some_and(|stamps| stamps.last_key_hash.is_some())
    }

    pub fn cover(&mut self, row: &LogRow) -> Cover {
        if let Some((known, place)) = self.find(row) {
            let known = &mut self.known[known];
            known.met += 1;
            return match self.stamps {
                Some(_) => Cover::Kept,
                None => Cover::Release(
                    known.id,
                    known.receipt.order,
                    super::section::handle(row, place),
                ),
            };
        }
        let passed = |place: Option<i64>, last| place.is_some() && place <= last;
        match self
            .stamps
            .filter(|stamps| row.stamp <= Some(stamps.closed))
        {
            Some(s) if passed(row.sequence, s.last_sequence) => Cover::Kept,
            Some(s) if passed(row.key_hash, s.last_key_hash) => Cover::Kept,
            _ => Cover::None,
        }
    }

    /// The oldest receipt that covers the row, and the row's place in that receipt's order.
    fn find(&mut self, row: &LogRow) -> Option<(usize, i64)> {
        if self.transactions.is_empty() {
            for (place, known) in self.known.iter().enumerate() {
                let transactions = known.receipt.transactions.iter();
                self.transactions
                    .extend(transactions.map(|&xid| (xid, place)));
            }
            self.transactions.sort_unstable();
        }
        let start = self.transactions.partition_point(|&(xid, _)| xid < row.xid);
        let mut holders = self.transactions[start..]
            .iter()
            .take_while(|(xid, _)| *xid == row.xid);
        holders.find_map(|&(_, known)| {
            let receipt = &self.known[known].receipt;
            let place = row.place(receipt.order)?;
            (receipt.first..=receipt.last)
                .contains(&place)
                .then_some((known, place))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_of_deletes_drops_a_receipt_unless_they_may_have_been_anothers() {
        let mut receipts = Receipts::default();
        let issued = [ReadOrder::Sequence, ReadOrder::KeyHash].map(|order| {
            let receipt = Receipt {
                order,
                first: 1,
                last: 9,
                transactions: vec![Xid(7)],
            };
            receipts.issue(receipt, Some(2))
        });
        issued.iter().for_each(|&id| receipts.note_deleted(id, 2));
        assert_eq!(receipts.held.keys().collect::<Vec<_>>(), [&issued[1]]);

        assert!(!receipts.settle(receipts.filter(None)));
        assert!(receipts.held.is_empty());
    }
}
