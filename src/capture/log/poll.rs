//! What polls of logs and of feeds have in common.

use std::sync::Arc;

use super::LogTable;
use super::outbox::Outbox;
use super::section::Section;
use crate::capture::Source;
use crate::event::Encoder;
use crate::model::{Result, Scn};

/// A poll under way.
pub trait Poll: Send {
    fn roll(&self) -> &Roll;
    /// Reads until one batch is sent or one table is finished. False once all are.
    fn advance(
        &mut self,
        source: &mut dyn Source,
        tables: &mut [LogTable],
        outbox: &mut Outbox,
    ) -> Result<bool>;
    /// Sends the last batch, with all that a complete poll proves.
    fn finish(self: Box<Self>, tables: &mut [LogTable], outbox: &mut Outbox) -> Result<Yield>;
}

/// What a poll met, which sets the pace of the next.
#[derive(Clone, Copy, Default)]
pub struct Yield {
    pub found_rows: bool,
    /// It filled more than one batch.
    pub was_cut: bool,
    /// Published rows that it read again.
    pub rereads: u64,
}

/// The tables that a poll answers for, whether or not they have changes, and how far it has come.
pub struct Roll {
    pub members: Vec<Member>,
    /// Places in `members` of the tables still to be read, last first.
    unread: Vec<usize>,
    /// The batch being filled, but for the section of the table being read.
    pub sections: Vec<Section>,
    pub met: Yield,
}

pub struct Member {
    /// Its place among the poller's tables.
    pub table: usize,
    pub generation: u64,
    pub encoder: Arc<Encoder>,
}

impl Roll {
    /// Of every open table.
    pub fn call(tables: &[LogTable]) -> Self {
        let members = tables.iter().enumerate().filter_map(|(place, table)| {
            Some(Member {
                table: place,
                generation: table.tracked.generation,
                encoder: table.tracked.encoder()?.clone(),
            })
        });
        Self {
            members: members.collect(),
            unread: Vec::new(),
            sections: Vec::new(),
            met: Yield::default(),
        }
    }

    /// Sets the members to be read. One whose columns are no longer those of its encoder is opened
    /// again. Asked in the poll's view, so that no row is published without a column that it has.
    /// Gives an SCN from after the view opened, so that nothing in it was committed at a higher one.
    pub fn choose(
        &mut self,
        busy: Vec<usize>,
        source: &mut dyn Source,
        tables: &mut [LogTable],
    ) -> Result<Scn> {
        let members = busy.iter().map(|&member| &self.members[member]);
        let names: Vec<_> = members.clone().map(|m| &m.encoder.table.name).collect();
        let (scn, digests) = source.scn_and_digests(&names)?;
        for (member, digest) in members.zip(digests) {
            if digest != member.encoder.table.columns_digest {
                tables[member.table].tracked.invalidate();
            }
        }
        self.unread = busy.into_iter().rev().collect();
        Ok(scn)
    }

    /// The place in `members` of the table to read.
    pub fn current(&self) -> Option<usize> {
        self.unread.last().copied()
    }

    pub fn current_table(&self) -> Option<usize> {
        Some(self.members[self.current()?].table)
    }

    pub fn move_on(&mut self) {
        self.unread.pop();
    }

    /// Whether a table was stopped, reopened or sent to repair since the poll began.
    pub fn is_outdated(&self, tables: &[LogTable]) -> bool {
        let changed = |m: &Member| tables[m.table].tracked.generation != m.generation;
        self.members.iter().any(changed)
    }

    /// The rows and the bytes in `sections`.
    pub fn filled(&self) -> (usize, usize) {
        let sizes = self
            .sections
            .iter()
            .map(|s| (s.tally.rows, s.events.size()));
        sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }

    /// Sends a full batch, which this section ends.
    pub fn cut(&mut self, last: Section, tables: &mut [LogTable], out: &mut Outbox) -> Result<()> {
        self.met.was_cut = true;
        self.sections.push(last);
        out.send_sections(tables, std::mem::take(&mut self.sections))
    }
}
