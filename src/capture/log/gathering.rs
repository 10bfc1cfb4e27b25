//! Gathers the rows of small polls into one receipt and one release, which runs beside later
//! polls for as long as they find room.
//!
//! A transaction's log rows become visible together. So once a section holds every row that a read
//! met, no row of its transactions is unpublished or under another receipt, and later queries can
//! leave those transactions out. They then give the same answer before, during and after the
//! release. When its outcome is known the receipt is an ordinary one again, so rows that the
//! release missed are met by the next poll, and rows that someone else took are missed by it.

use std::sync::Arc;
use std::time::Duration;

use super::receipts::Receipts;
use crate::capture::{LeftOut, Published, ReceiptId, Release, Tracked};
use crate::model::Receipt;

/// The least time between two releases of one log, unless its gathering is large.
const RELEASE_INTERVAL: Duration = Duration::from_millis(200);
/// The database passes over gathered rows in every poll.
const ROWS_MAX: usize = 2000;

#[derive(Default)]
pub struct Gathering {
    heap: Option<Heap>,
    next_release: Duration,
}

struct Heap {
    id: ReceiptId,
    receipt: Arc<Receipt>,
    rows: usize,
    generation: u64,
}

impl Gathering {
    pub fn has_room(&self, receipts: &Receipts, receipt: &Receipt, rows: usize) -> bool {
        let transactions = receipts.left_out().count() + receipt.transactions.len();
        let heap = self.heap.as_ref();
        transactions <= LeftOut::TRANSACTIONS_MAX
            && rows + heap.map_or(0, |heap| heap.rows) <= ROWS_MAX
            && heap.is_none_or(|heap| heap.receipt.order == receipt.order)
    }

    /// Takes the receipt of a whole section.
    pub fn add(
        &mut self,
        receipts: &mut Receipts,
        tracked: &Tracked,
        receipt: Receipt,
        rows: usize,
    ) {
        let (earlier, rows, generation) = match self.heap.take() {
            Some(heap) => (Some(heap.id), heap.rows + rows, heap.generation),
            None => (None, rows, tracked.generation),
        };
        let (id, receipt) = receipts.gather(earlier, receipt, rows as u64);
        self.heap = Some(Heap {
            id,
            receipt,
            rows,
            generation,
        });
    }

    /// It is due at half of either limit, so that polls can go on gathering while it runs.
    pub fn release(
        &mut self,
        receipts: &mut Receipts,
        (table, tracked): (usize, &Tracked),
        now: Duration,
        releaser_is_free: bool,
    ) -> Option<Release> {
        let heap = self.heap.take_if(|heap| {
            releaser_is_free && now >= self.next_release
                || heap.rows >= ROWS_MAX / 2
                || heap.receipt.transactions.len() >= LeftOut::TRANSACTIONS_MAX / 2
        })?;
        let same = heap.generation == tracked.generation;
        let Some(encoder) = tracked.encoder().filter(|_| same) else {
            // The log may have been replaced or shared since, so a poll must look at it first.
            receipts.bring_in(heap.id);
            return None;
        };
        self.next_release = now + RELEASE_INTERVAL;
        Some(Release {
            table,
            generation: heap.generation,
            encoder: encoder.clone(),
            groups: vec![(heap.id, Published::All(heap.receipt))],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ReadOrder, Xid};

    fn receipt(order: ReadOrder, transactions: usize) -> Receipt {
        Receipt {
            order,
            first: 1,
            last: 9,
            transactions: (1..=transactions as i64).map(Xid).collect(),
        }
    }

    #[test]
    fn a_gathering_keeps_to_one_order_and_to_what_a_query_can_leave_out() {
        let mut receipts = Receipts::default();
        let (id, gathered) = receipts.gather(None, receipt(ReadOrder::Sequence, 90), 90);
        let heap = Heap {
            id,
            receipt: gathered,
            rows: 90,
            generation: 0,
        };
        let gathering = Gathering {
            heap: Some(heap),
            ..Gathering::default()
        };
        let takes = |order, count| gathering.has_room(&receipts, &receipt(order, count), count);

        assert!(takes(ReadOrder::Sequence, 90));
        assert!(!takes(ReadOrder::Sequence, 91));
        assert!(!takes(ReadOrder::KeyHash, 1));
    }
}
