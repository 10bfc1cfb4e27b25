//! Finds what changed, and hands it to the committer in batches.

mod batch;
mod board;
mod comparison;
mod feed;
mod key_index;
mod log;
mod opening;
mod pace;
mod pool;
mod rowscn;
mod sighting;
mod source;
mod task;
mod tracked;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

pub use batch::{Batch, ReceiptId, Release, Released, Releases};
pub use board::{Board, LaneStatus, TableStatus};
pub use comparison::Comparison;
pub use feed::{FeedRow, FeedRows, Feeds, Lag, Window};
pub use key_index::{Disk, Folder};
pub use log::LogPoller;
pub use opening::open_encoder;
pub use pool::{Lease, Pool};
pub use rowscn::{ScanPoller, ensure_unique};
pub use source::{
    Claim, Connect, Dml, Fingerprint, Inspection, LeftOut, LogHandle, LogRead, LogRow, LogRows,
    Logs, Probe, Published, Rows, Scan, Scans, Source, Subscriber,
};
pub use task::{Job, Mailbox, Step, Task, Worker};
pub use tracked::Tracked;

use crate::config::Config;
use crate::event::{Reading, Registry};
use crate::kafka::Broker;
use crate::model::{Clock, Number, Result};

/// Everything outside the process. The simulator supplies its own of each.
#[derive(Clone)]
pub struct Services {
    pub database: Arc<dyn Connect>,
    pub broker: Arc<dyn Broker>,
    pub registry: Arc<dyn Registry>,
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
}

/// What the tasks of one start of a lane share.
pub struct Context {
    pub config: Arc<Config>,
    pub services: Services,
    pub lane: String,
    /// The number of the lane's latest commit, from before it is attempted.
    pub number: AtomicI64,
    pub sessions: Arc<Pool>,
    pub batches: Mailbox<Batch>,
    pub jobs: Mailbox<Job>,
    pub board: Arc<Board>,
    /// Pollers finish once they have caught up.
    pub once: bool,
}

impl Context {
    fn now(&self) -> std::time::Duration {
        self.services.clock.now()
    }

    pub fn claim(&self, table: &crate::model::TableName, number: Number) -> Claim {
        Claim {
            table: table.clone(),
            pipeline: self.config.name.clone(),
            lane: self.lane.clone(),
            number,
        }
    }

    fn number(&self) -> Number {
        Number(self.number.load(Ordering::SeqCst))
    }

    fn reading(&self, source: &mut dyn Source) -> Result<Reading> {
        Ok(Reading {
            scn: source.scn()?,
            wall_ms: self.services.clock.wall_ms(),
        })
    }
}
