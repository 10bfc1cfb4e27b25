//! Capture from a database's own record of changes: materialized view logs, and feeds.
//!
//! `SEQUENCE$$` is drawn when a statement runs, not when it commits, so no cursor into a log is
//! safe. Each poll instead reads every visible row that no receipt covers, for all tables in one
//! read-only transaction.
//!
//! * Nothing is lost: a row leaves the log only after the Kafka transaction that holds its event
//!   and its receipt has committed.
//! * Nothing is repeated: a receipt is kept until all its rows are known to be gone, and a poll
//!   filters by the receipts that existed when it began.
//! * Polls follow one another and the committer is a queue, so one table's events are published in
//!   the order in which their states were read.

mod audit;
mod chunks;
mod every_change;
mod feed_poll;
mod gathering;
mod log_poll;
mod net_change;
mod outbox;
mod poll;
mod poller;
mod receipts;
mod reconcile;
mod section;
mod subscription;
mod watch;

pub use poller::LogPoller;

use super::{Fingerprint, LeftOut, Tracked};
use receipts::Receipts;
use reconcile::Reconcile;

struct LogTable {
    tracked: Tracked,
    receipts: Receipts,
    gathering: gathering::Gathering,
    /// A first load, repair or verification under way.
    reconcile: Option<Reconcile>,
    /// The last poll such that all that was committed before it began is published.
    polled: u64,
    feed: feed_poll::Progress,
    /// The published rows in the log that are not left out, as of that poll: only a shared log's.
    /// `None` if that is not known.
    window: Option<Window>,
    subscription: subscription::Subscription,
    /// Whether its rows were counted since the lane started.
    audited: bool,
}

#[derive(Clone, Copy, Default)]
struct Window {
    seen: Fingerprint,
    /// Inserts less deletes.
    balance: i64,
}

impl LogTable {
    fn is_shared(&self) -> bool {
        self.tracked.mark.stamps.is_some()
    }

    fn left_out(&self) -> LeftOut {
        LeftOut {
            stamped: self.tracked.mark.stamps.map(|stamps| stamps.published),
            transactions: self.receipts.left_out().collect(),
        }
    }

    /// Open and polled, with nothing to release but what is left out.
    fn is_current(&self) -> bool {
        let released = self.is_shared() || self.receipts.are_all_left_out();
        self.tracked.encoder().is_some() && self.polled > 0 && released
    }
}
