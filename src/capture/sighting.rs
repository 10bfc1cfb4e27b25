//! One look at the catalog for open tables. It needs nothing of their poller, so any thread can
//! take it, and the poller then acts on it.

use std::sync::Arc;
use std::time::Duration;

use super::opening::describe;
use super::{Context, Inspection, Source, Tracked};
use crate::config::TableConfig;
use crate::event::Encoder;
use crate::model::{Clock, Result, TableMark};

/// How often the catalog is asked about TRUNCATE, DDL and new subscribers.
pub(super) const WATCH_INTERVAL: Duration = Duration::from_secs(3);

/// A table as its poller knew it when the look was asked for.
pub(super) struct Subject {
    config: TableConfig,
    mark: TableMark,
    encoder: Arc<Encoder>,
    ddl: Option<i64>,
}

pub(super) struct Sighting {
    inspection: Inspection,
    /// Its description differed from its encoder's, or could not be had.
    is_in_doubt: bool,
}

pub(super) struct Look {
    /// One for each subject.
    pub sightings: Vec<Sighting>,
    /// The time of the routine questions alone: describing after one DDL must not hide the next.
    pub took: Duration,
}

pub(super) fn look(
    clock: &dyn Clock,
    source: &mut dyn Source,
    subjects: &[Subject],
) -> Result<Look> {
    let tables: Vec<_> = subjects.iter().map(|s| &s.encoder.table).collect();
    let began = clock.now();
    let inspections = source.inspect(&tables)?;
    let (took, mut sightings) = (clock.now() - began, Vec::new());
    for (was, now) in subjects.iter().zip(inspections) {
        let is_in_doubt = (now.ddl.is_none() || now.ddl != was.ddl || now.subscribers > 0)
            && match describe(&was.config, &was.mark, source) {
                Err(fault) if fault.is_local() => true,
                table => table? != was.encoder.table,
            };
        sightings.push(Sighting {
            inspection: now,
            is_in_doubt,
        });
    }
    Ok(Look { sightings, took })
}

impl Tracked {
    /// `None` unless it is open.
    pub(super) fn subject(&self) -> Option<Subject> {
        Some(Subject {
            encoder: self.encoder.clone()?,
            config: self.config.clone(),
            mark: self.mark.clone(),
            ddl: self.ddl,
        })
    }

    /// Acts on a look that was asked for in this generation.
    pub(super) fn observe(
        &mut self,
        cx: &Context,
        source: &mut dyn Source,
        sighting: &Sighting,
    ) -> Result<()> {
        // Described anew, since the look may be old and opening takes the present for settled.
        if sighting.is_in_doubt {
            let table = self.describe(source)?;
            if self.encoder.as_ref().is_none_or(|e| e.table != table) {
                self.generation += 1;
                return self.open(cx, source, table);
            }
        }
        self.ddl = sighting.inspection.ddl;
        self.note_storage(cx, &sighting.inspection);
        Ok(())
    }
}
