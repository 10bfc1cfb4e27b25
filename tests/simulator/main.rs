//! A seeded simulator that runs the product's own pollers, committer, releaser and recovery.
//!
//! A seed decides the tables, the application's transactions, the order in which tasks step, and
//! every fault. `HIGHWATER_SIM_SEED=n` replays one seed with its log; `HIGHWATER_SIM_SEEDS=n` sets
//! how many are run.

mod broker;
mod checker;
mod database;
mod feeds;
mod logs;
mod machine;
mod plan;
mod run;
mod session;
mod world;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use plan::{Defect, Plan};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

#[test]
fn every_seed_keeps_the_promises() {
    if let Some(seed) = variable("HIGHWATER_SIM_SEED") {
        tracing_subscriber::fmt()
            .with_env_filter("highwater=debug,simulator=debug")
            .without_time()
            .init();
        run::simulate(Plan::new(seed)).unwrap();
        return;
    }
    let seeds = variable("HIGHWATER_SIM_SEEDS").unwrap_or(2000);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let outcomes = Mutex::new((world::Counts::new(), Vec::new()));
    let next = AtomicU64::new(0);
    let work = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in claims.take_while(|&seed| seed < seeds) {
            let outcome = std::panic::catch_unwind(|| run::simulate(Plan::new(seed)));
            let (totals, failed) = &mut *outcomes.lock().unwrap();
            match outcome.unwrap_or_else(|_| Err("a panic".into())) {
                Ok(counts) => counts
                    .into_iter()
                    .for_each(|(what, n)| *totals.entry(what).or_default() += n),
                Err(why) => {
                    let summary = why.lines().next().unwrap_or_default();
                    println!("HIGHWATER_SIM_SEED={seed}: {summary}");
                    failed.push(seed);
                }
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let (totals, failed) = outcomes.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("{seeds} seeds: {totals:#?}");
    for hazard in world::HAZARDS {
        assert!(totals.contains_key(hazard), "no seed met: {hazard}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(
            run::simulate(Plan::new(seed)),
            run::simulate(Plan::new(seed))
        );
    }
}

/// Some seed must break the promise once the defect is planted.
fn assert_caught(defect: Defect, promise: &str) {
    let broken = |seed| {
        run::simulate(Plan {
            defect: Some(defect),
            ..Plan::new(seed)
        })
        .err()
    };
    let caught = (0..500)
        .filter_map(broken)
        .any(|why| why.starts_with(promise));
    assert!(caught, "{defect:?} never broke {promise}");
}

#[test]
fn a_release_before_the_commit_is_caught() {
    assert_caught(Defect::ReleaseBeforeCommit, "P4");
}

#[test]
fn a_sequence_cursor_is_caught() {
    assert_caught(Defect::SequenceCursor, "P1");
}

#[test]
fn a_missing_fence_is_caught() {
    assert_caught(Defect::NoFence, "P2");
}

#[test]
fn a_snapshot_that_ignores_the_stream_is_caught() {
    assert_caught(Defect::SnapshotIgnoresStream, "P3");
}
