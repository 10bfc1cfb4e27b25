//! How often a poller polls: every `poll_interval` while changes come, and less as they stay away.

use std::time::Duration;

/// What an idle poller slows down to.
const IDLE_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Pace {
    /// When the polls began to find nothing.
    quiet_since: Option<Duration>,
}

impl Pace {
    pub fn note(&mut self, now: Duration, found_changes: bool) {
        self.quiet_since = self.quiet_since.or(Some(now)).filter(|_| !found_changes);
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet_since.is_some()
    }

    /// A change waits for at most half as long as the lull before it.
    pub fn interval(&self, now: Duration, poll_interval: Duration) -> Duration {
        let lull = now.saturating_sub(self.quiet_since.unwrap_or(now));
        (lull / 2).min(IDLE_INTERVAL).max(poll_interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lull_slows_polls_to_a_limit_and_one_change_ends_it() {
        let (ms, mut pace) = (Duration::from_millis, Pace::default());
        let mut poll = |at, found_changes, poll_interval| {
            pace.note(ms(at), found_changes);
            pace.interval(ms(at), ms(poll_interval))
        };
        assert_eq!(poll(1000, false, 10), ms(10));
        assert_eq!(poll(1200, false, 10), ms(100));
        assert_eq!(poll(9000, false, 10), IDLE_INTERVAL);
        assert_eq!(poll(9300, false, 5000), ms(5000));
        assert_eq!(poll(9600, true, 10), ms(10));
    }
}
