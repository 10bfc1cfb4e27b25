//! The lane's database sessions, never more than `max_sessions`.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Connect, Source};
use crate::model::Result;

/// How long a task waits before it asks again for a session.
pub(super) const RETRY: Duration = Duration::from_millis(20);
/// A login over TLS can cost as much as 25,000 rows, so only long loads open every session.
const LOGIN_PAUSE: Duration = Duration::from_secs(1);

pub struct Pool {
    database: Arc<dyn Connect>,
    slots: Mutex<Slots>,
}

struct Slots {
    idle: Vec<Box<dyn Source>>,
    unopened: usize,
    /// When a paced lease may next log in.
    next_login: Duration,
    is_closed: bool,
}

/// A session on loan. It goes back with no transaction open.
pub struct Lease {
    pool: Arc<Pool>,
    source: Option<Box<dyn Source>>,
}

impl Pool {
    pub fn new(database: Arc<dyn Connect>, size: usize) -> Arc<Self> {
        let slots = Mutex::new(Slots {
            idle: Vec::new(),
            unopened: size,
            next_login: Duration::ZERO,
            is_closed: false,
        });
        Arc::new(Self { database, slots })
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if every session is in use.
    pub fn lease(self: &Arc<Self>, action: &'static str) -> Result<Option<Lease>> {
        self.lend(&mut self.slots(), action, true)
    }

    /// For work that can wait: `None` also if it would take a login too soon after the last.
    pub(super) fn lease_paced(
        self: &Arc<Self>,
        action: &'static str,
        now: Duration,
    ) -> Result<Option<Lease>> {
        let mut slots = self.slots();
        let may_log_in = now >= slots.next_login;
        let lease = self.lend(&mut slots, action, may_log_in)?;
        if may_log_in && lease.is_some() {
            slots.next_login = now + LOGIN_PAUSE;
        }
        Ok(lease)
    }

    /// Ends the idle sessions now and each other as it comes back, so that a call that outlasts its
    /// lane keeps only its own open.
    pub fn close(&self) {
        let mut slots = self.slots();
        (slots.unopened, slots.is_closed) = (0, true);
        let idle = std::mem::take(&mut slots.idle);
        // Logging off can block.
        drop(slots);
        drop(idle);
    }

    fn lend(
        self: &Arc<Self>,
        slots: &mut Slots,
        action: &'static str,
        may_log_in: bool,
    ) -> Result<Option<Lease>> {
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
            pool: self.clone(),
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
            let mut slots = self.pool.slots();
            if !slots.is_closed {
                slots.idle.push(source);
            }
        }
    }
}
