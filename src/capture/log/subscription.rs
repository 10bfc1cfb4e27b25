//! Shares a log with materialized views, by being two of them.
//!
//! A refresh stamps the log's new rows with its time, and the database purges what is stamped up to
//! the oldest subscriber's time. One view would therefore purge rows that committed after the last
//! poll. With two, one is refreshed only while the other's time is at or below `published`, which
//! Kafka has committed, so a purge can take nothing unpublished. Both rules are read from the
//! database each time, so a crash leaves no state to get wrong.
//!
//! Stamps are whole seconds, and another view may still stamp rows with the second of our refresh.
//! So a stamp is closed only once the database's clock has passed it, and it is published only by a
//! complete poll that began after that.

use std::time::Duration;

use super::LogTable;
use crate::capture::sighting::WATCH_INTERVAL;
use crate::capture::{Context, Fingerprint, LeftOut, Probe, Source};
use crate::model::{Backlog, Fault, Phase, Result, Stamp, Stamps, Table};

const NEXT_SECOND: Duration = Duration::from_millis(250);
/// Every poll reads the rows since the last refresh again, so many of them bring the next forward.
const WINDOW_ROWS_MAX: u64 = 50_000;
const EARLY_REFRESH_SECONDS: i64 = 10;

#[derive(Default)]
pub struct Subscription {
    pub next_look: Duration,
    /// No poll may begin before the next look.
    pub holds_polls: bool,
}

fn refresh_times(
    source: &mut dyn Source,
    table: &Table,
    views: &[String; 2],
) -> Result<Option<[Stamp; 2]>> {
    let subscribers = source.logs()?.subscribers(&table.name)?;
    let time = |view: &String| {
        let own = subscribers
            .iter()
            .find(|s| s.name.rsplit('.').next() == Some(view));
        own.map(|subscriber| subscriber.refreshed)
    };
    Ok(time(&views[0]).zip(time(&views[1])).map(Into::into))
}

/// To be called between polls. `committed` says that Kafka holds the table's watermark as it is.
pub fn tend(
    cx: &Context,
    source: &mut dyn Source,
    log: &mut LogTable,
    committed: bool,
) -> Result<()> {
    let encoder = log.tracked.encoder().cloned();
    let table = encoder.as_ref().map(|encoder| &encoder.table);
    let Some((table, views)) = table.and_then(|t| Some((t, t.log.as_ref()?.views.as_ref()?)))
    else {
        log.subscription = Subscription::default();
        return Ok(());
    };
    if cx.now() < log.subscription.next_look && log.is_shared() {
        return Ok(());
    }
    let (times, now) = (
        refresh_times(source, table, views)?,
        source.logs()?.local_time()?,
    );
    let sound = |(stamps, [a, b]): &(Stamps, [Stamp; 2])| {
        (a.min(b)..=a.max(b)).contains(&&stamps.published) && now >= stamps.closed.max(*a.max(b))
    };
    log.subscription = Subscription {
        next_look: cx.now() + NEXT_SECOND,
        holds_polls: true,
    };
    let Some((mut stamps, [a, b])) = log.tracked.mark.stamps.zip(times).filter(sound) else {
        return subscribe(cx, source, log, table, views);
    };
    let (older, newer) = (a.min(b), a.max(b));
    if stamps.closed == stamps.published && (stamps.closed.0 + 1..now.0).contains(&newer.0) {
        stamps.closed = newer;
        log.tracked.mark.stamps = Some(stamps);
    }
    let many = log
        .window
        .is_some_and(|window| window.seen.rows > WINDOW_ROWS_MAX);
    let interval = cx.config.refresh_interval().as_secs() as i64;
    let interval = if many {
        interval.min(EARLY_REFRESH_SECONDS)
    } else {
        interval
    };
    let held_back = Probe {
        table,
        left_out: &LeftOut::stamped(Some(older)),
        known: Fingerprint::default(),
    };
    let due = now.0 - newer.0 >= interval.max(1) && stamps.closed == stamps.published;
    let refreshes = due && !source.logs()?.busy_logs(&[held_back])?.is_empty();
    if refreshes && committed {
        source
            .logs()?
            .refresh(&table.name, &views[usize::from(b < a)])?;
    }
    // A first poll waits for the stamp, so that a large backlog needs no transaction ids.
    let unfinished = refreshes || now <= newer;
    log.subscription.holds_polls = now <= stamps.closed || unfinished && log.polled == 0;
    if !unfinished && !log.subscription.holds_polls {
        log.subscription.next_look = cx.now() + WATCH_INTERVAL.min(cx.config.refresh_interval());
    }
    Ok(())
}

/// Starts from the present. Rows may have been purged or stamped out of sight, so unless a first
/// load is still to come, the topic is repaired.
fn subscribe(
    cx: &Context,
    source: &mut dyn Source,
    log: &mut LogTable,
    table: &Table,
    views: &[String; 2],
) -> Result<()> {
    let tracked = &mut log.tracked;
    if tracked.mark.phase != Phase::Load || tracked.mark.backlog != Backlog::Superseded {
        let reason = "its log is newly shared, its views were refreshed by another, or the \
                      database's clock went back";
        tracked.demand_repair(cx, reason);
    }
    (tracked.mark.backlog, tracked.mark.stamps) = (Backlog::Superseded, None);
    (log.polled, log.window) = (0, None);
    log.receipts.forget_counts();
    views
        .iter()
        .try_for_each(|view| source.logs()?.refresh(&table.name, view))?;
    let [a, b] = refresh_times(source, table, views)?.ok_or_else(|| {
        Fault::table(
            format!(
                "the views {} do not subscribe to its log",
                views.join(" and ")
            ),
            "drop both, and run `highwater setup --share --apply` again",
        )
    })?;
    let start = a.min(b);
    tracked.mark.stamps = Some(Stamps {
        published: start,
        closed: start,
        ..Stamps::default()
    });
    tracked.touch();
    Ok(())
}
