//! What a poller gives the committer, and what it hears back.

use std::sync::Arc;

use super::Published;
use crate::event::{Encoder, Events};
use crate::kafka::Mark;
use crate::model::{Number, Result, Scn};

/// A batch is cut at this size even if it has fewer than `batch_rows` rows.
pub(super) const BATCH_BYTES: usize = 6 << 20;

/// The content of one Kafka transaction, and what to do once it is committed.
pub struct Batch {
    pub events: Vec<Events>,
    pub marks: Vec<Mark>,
    /// The SCN of the read that it comes from.
    pub scn: Scn,
    /// Never called if the commit's outcome is unknown.
    pub done: Box<dyn FnOnce(Number) + Send>,
    pub releases: Option<Releases>,
}

pub struct Releases {
    pub logs: Vec<Release>,
    /// Called after the batch's own `done`, with the same number.
    pub done: Box<dyn FnOnce(Number, Vec<Released>) + Send>,
}

/// Names a receipt within one start of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReceiptId(pub(super) u64);

/// Rows of one log that receipts of this batch, or of earlier ones, cover.
pub struct Release {
    /// The table's place among its poller's.
    pub table: usize,
    pub generation: u64,
    pub encoder: Arc<Encoder>,
    pub groups: Vec<(ReceiptId, Published)>,
}

pub struct Released {
    pub table: usize,
    pub generation: u64,
    pub receipts: Vec<ReceiptId>,
    /// How many rows of each were deleted.
    pub deleted: Result<Vec<u64>>,
}

pub(super) fn is_full(cx: &super::Context, events: &Events) -> bool {
    events.len() >= cx.config.batch_rows || events.size() >= BATCH_BYTES
}
