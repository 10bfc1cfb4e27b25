//! A lane: a set of tables with one transactional id, one committer and one watermark topic.
//!
//! Events and the watermarks that account for them are committed in one Kafka transaction, so the
//! watermark in Kafka is always the truth. Only after that commit are log rows released and the
//! source's own watermark raised. Whatever goes wrong, the lane is dropped whole and started
//! again, so there is one way to recover: fence, read the watermark, check it against the source.

mod committer;
mod lookout;
mod moves;
mod recovery;
mod releaser;
mod roster;

pub use recovery::checked_lane;
pub use roster::resolve;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::capture::{Batch, Board, Mailbox, Services, Task};
use crate::config::Config;
use crate::kafka::Mark;
use crate::model::{Report, Request, Scn, TableName};

/// One process's hold on the lane, which outlasts each start of it.
pub struct Instance {
    pub config: Arc<Config>,
    pub services: Services,
    pub board: Arc<Board>,
    pub lane: String,
    /// Random, and written with every commit.
    pub id: i64,
    pub max_sessions: usize,
    pub once: bool,
    /// Whether a commit of this instance is known to have succeeded.
    pub has_committed: bool,
}

/// The tasks of one start.
pub struct Lane {
    /// Under `--once`, the lane is finished when each of these is done.
    pub pollers: Vec<Box<dyn Task>>,
    /// The committer, the releaser, the workers, the roster and the lookout.
    pub helpers: Vec<Box<dyn Task>>,
    pub requests: Requests,
}

/// Takes each request to the poller of its table.
pub struct Requests {
    routes: BTreeMap<TableName, Mailbox<Request>>,
    batches: Mailbox<Batch>,
}

impl Requests {
    pub fn deliver(&self, request: Request) {
        if let Some(route) = self.routes.get(&request.table) {
            return route.send(request);
        }
        let report = Report {
            request: request.id,
            error: Some("the running publisher's config does not list it".into()),
            ..Report::default()
        };
        self.batches.send(Batch {
            events: Vec::new(),
            marks: vec![Mark::Report(request.table, report)],
            scn: Scn(0),
            done: Box::new(drop),
            releases: None,
        });
    }
}
