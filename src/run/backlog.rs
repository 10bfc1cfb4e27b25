//! Counts the logs of tables that have fallen behind.
//!
//! It has a thread and a session of its own, since the count matters most when the lane is blocked
//! or down. While every table keeps up it holds no session and asks nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Pipeline;
use super::threads::spawn;
use crate::capture::{Board, Source, TableStatus};
use crate::config::Config;
use crate::model::{Action, Capture, Result};

/// A count stops here, so that a huge log costs no more than a large one.
pub const ROWS_MAX: u64 = 1_000_000;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const COUNT_INTERVAL: Duration = Duration::from_secs(5);
/// The pause after counting is at least this many times as long as the counting.
const REST: u32 = 20;

/// A table that keeps up is polled well within this time, even after an idle lane has backed off.
pub fn overdue(config: &Config) -> Duration {
    config.poll_interval + Duration::from_secs(5)
}

fn has_log(table: &TableStatus) -> bool {
    matches!(table.capture, None | Some(Capture::Mlog))
}

fn is_behind(pipeline: &Pipeline, table: &TableStatus) -> bool {
    let lag = table.lag(pipeline.services.clock.wall_ms());
    table.stopped.is_some() || lag > overdue(&pipeline.config)
}

/// `None` for a table without a log, and for one that is behind and could not be counted.
pub fn known(pipeline: &Pipeline, table: &TableStatus) -> Option<u64> {
    match is_behind(pipeline, table) {
        true => table.backlog,
        false => has_log(table).then_some(0),
    }
}

pub fn watch(pipeline: &Pipeline, board: &Arc<Board>) -> Result<()> {
    let (pipeline, board) = (pipeline.clone(), board.clone());
    spawn("backlog", move || {
        let (mut session, mut pause) = (None, LOOK_INTERVAL);
        loop {
            std::thread::sleep(pause);
            let began = Instant::now();
            let counted = count(&pipeline, &board, &mut session);
            pause = match session.is_some() || counted.is_err() {
                true => COUNT_INTERVAL.max(began.elapsed() * REST),
                false => LOOK_INTERVAL,
            };
            let Err(fault) = counted else { continue };
            (session, pause) = (None, pause.min(COUNT_INTERVAL * REST));
            for name in board.tables().keys() {
                board.update(name, |table| table.backlog = None);
            }
            // Repeating a refused login would lock the account.
            if fault.kind.action() == Action::StopProcess {
                return tracing::warn!("backlogs are no longer counted: {}", fault.in_full());
            }
            tracing::debug!("backlogs were not counted: {fault}");
        }
    })
}

fn count(pipeline: &Pipeline, board: &Board, session: &mut Option<Box<dyn Source>>) -> Result<()> {
    let mut idle = session.take();
    for (name, table) in board.owned_tables() {
        let mut rows = None;
        if has_log(&table) && is_behind(pipeline, &table) {
            let source = match session.take().or_else(|| idle.take()) {
                Some(source) => session.insert(source),
                None => session.insert(pipeline.services.database.connect()?),
            };
            source.set_action("backlog");
            rows = match source.backlog(&name, table.published, ROWS_MAX) {
                Err(fault) if fault.is_local() => None,
                rows => rows?,
            };
        }
        board.update(&name, |table| table.backlog = rows);
    }
    Ok(())
}
