//! How often a poller polls: about twice for each time that it finds something.

use std::time::Duration;

/// What an idle poller slows down to.
const IDLE_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Pace {
    interval: Duration,
    is_quiet: bool,
}

impl Pace {
    /// Notes a poll, and gives the least time from it to the next.
    pub fn after(&mut self, found_changes: bool, poll_interval: Duration) -> Duration {
        let next = match found_changes {
            true => self.interval / 2,
            false => self.interval * 2,
        };
        // Halving goes on below what is allowed, so that a gap in a steady flow slows nothing.
        let busy = poll_interval.min(IDLE_INTERVAL);
        self.interval = next.clamp(busy / 4, IDLE_INTERVAL);
        self.is_quiet = !found_changes && self.interval >= busy;
        self.interval.max(poll_interval)
    }

    /// Whether the next poll will likely find nothing.
    pub fn is_quiet(&self) -> bool {
        self.is_quiet
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intervals(poll_interval: u64, finds: &[bool]) -> Vec<u128> {
        let (mut pace, least) = (Pace::default(), Duration::from_millis(poll_interval));
        let after = |&found: &bool| pace.after(found, least).as_millis();
        finds.iter().map(after).collect()
    }

    #[test]
    fn a_lull_slows_polls_to_a_limit_and_changes_speed_them_up_again() {
        let finds = [&[false; 9][..], &[true; 5]].concat();
        assert_eq!(
            intervals(10, &finds),
            [10, 10, 10, 20, 40, 80, 160, 300, 300, 150, 75, 37, 18, 10]
        );
        assert_eq!(intervals(5000, &finds), [5000; 14]);
    }

    #[test]
    fn two_empty_polls_in_a_steady_flow_slow_nothing() {
        let finds = [true, false, false, true, true].repeat(3);
        assert_eq!(intervals(10, &finds), [10; 15]);
    }
}
