//! Deletes log rows once Kafka has committed them.
//!
//! Kafka's fence does not reach the database, so an instance that was paused may still release.
//! That is harmless: it can name only rows that a committed receipt covers.

use crate::capture::{Context, Lease, Mailbox, Released, Releases, Step, Task};
use crate::model::{Number, Result, Scn};

/// Made only by the committer, after Kafka has confirmed `number`.
pub struct Committed {
    pub number: Number,
    pub scn: Scn,
    pub releases: Releases,
}

pub struct Releaser {
    pub cx: std::sync::Arc<Context>,
    pub session: Lease,
    pub committed: Mailbox<Committed>,
}

impl Task for Releaser {
    fn stage(&self) -> &'static str {
        "release"
    }

    fn step(&mut self) -> Result<Step> {
        let Some(committed) = self.committed.take() else {
            return Ok(Step::Idle(None));
        };
        let (number, mut released) = (committed.number, Vec::new());
        for release in &committed.releases.logs {
            let table = &release.encoder.table;
            let claim = self.cx.claim(&table.name, number);
            let groups = release.groups.iter();
            let rows: Vec<_> = groups.clone().map(|(_, rows)| rows).collect();
            let deleted = match self
                .session
                .logs()?
                .release(table, &claim, committed.scn, &rows)
            {
                Err(fault) if !fault.is_local() => return Err(fault),
                deleted => deleted,
            };
            released.push(Released {
                table: release.table,
                generation: release.generation,
                receipts: groups.map(|group| group.0).collect(),
                deleted,
            });
        }
        (committed.releases.done)(number, released);
        Ok(Step::Busy)
    }

    fn has_mail(&self) -> bool {
        self.committed.has_mail()
    }
}
