//! The lane's database sessions, never more than `max_sessions`.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::{Connect, Source};
use crate::model::Result;

/// How long a task waits before it asks again for a session.
pub(super) const RETRY: Duration = Duration::from_millis(20);

pub struct Pool {
    database: Arc<dyn Connect>,
    slots: Mutex<Slots>,
}

struct Slots {
    idle: Vec<Box<dyn Source>>,
    unopened: usize,
}

/// A session on loan. It goes back with no transaction open.
pub struct Lease {
    /// Weak, so that a call that outlasts its lane keeps no other session open.
    pool: Weak<Pool>,
    source: Option<Box<dyn Source>>,
}

impl Pool {
    pub fn new(database: Arc<dyn Connect>, size: usize) -> Arc<Self> {
        let slots = Mutex::new(Slots {
            idle: Vec::new(),
            unopened: size,
        });
        Arc::new(Self { database, slots })
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if every session is in use.
    pub fn lease(self: &Arc<Self>, action: &'static str) -> Result<Option<Lease>> {
        self.lease_or_log_in(action, true)
    }

    /// Unless it may log in, only a session that is open already.
    pub fn lease_or_log_in(
        self: &Arc<Self>,
        action: &'static str,
        may_log_in: bool,
    ) -> Result<Option<Lease>> {
        let mut slots = self.slots();
        // The lock is held while connecting, so that a refused login is not tried side by side.
        let mut source = match slots.idle.pop() {
            Some(source) => source,
            None if slots.unopened == 0 || !may_log_in => return Ok(None),
            None => {
                let unopened = std::mem::take(&mut slots.unopened);
                let source = self.database.connect()?;
                slots.unopened = unopened - 1;
                source
            }
        };
        source.set_action(action);
        Ok(Some(Lease {
            pool: Arc::downgrade(self),
            source: Some(source),
        }))
    }
}

impl Deref for Lease {
    type Target = dyn Source;

    fn deref(&self) -> &Self::Target {
        self.source.as_deref().expect("held until dropped")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.source.as_deref_mut().expect("held until dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut source) = self.source.take() {
            // A dead session goes back too: its next use restarts the lane, which is what checks
            // that the database is still the same.
            let _ = source.close_view();
            if let Some(pool) = self.pool.upgrade() {
                pool.slots().idle.push(source);
            }
        }
    }
}
