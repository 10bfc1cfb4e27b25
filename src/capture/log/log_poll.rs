//! One poll of logs: every visible log row of every open table, in one view, cut into batches.

use super::every_change::EveryChange;
use super::net_change::NetChange;
use super::outbox::{Covered, Outbox};
use super::poll::{Member, Poll, Roll, Yield};
use super::receipts::{Cover, Filter};
use super::section::Section;
use super::{LogTable, Window};
use crate::capture::batch::BATCH_BYTES;
use crate::capture::{Context, LeftOut, LogRead, LogRows, Probe, Source};
use crate::event::{Events, Reading};
use crate::model::{Backlog, ReadOrder, Result, Stamps};

pub struct LogPoll {
    number: u64,
    reading: Reading,
    roll: Roll,
    /// One for each member.
    logs: Vec<Log>,
    cursor: Option<Cursor>,
    began_ms: i64,
}

struct Log {
    filter: Filter,
    left_out: LeftOut,
    stamps: Option<Stamps>,
    /// For a shared log: its rows as last seen, and then as this poll counts them.
    window: Option<Window>,
    was_read: bool,
}

struct Cursor {
    member: usize,
    rows: Box<dyn LogRows>,
    reader: Reader,
    section: Section,
    covered: Covered,
}

enum Reader {
    Every(EveryChange),
    Net(NetChange),
}

impl LogPoll {
    /// `expect_rows` skips the cheap question that an idle lane asks first.
    pub fn begin(
        number: u64,
        cx: &Context,
        source: &mut dyn Source,
        tables: &mut [LogTable],
        expect_rows: bool,
    ) -> Result<Self> {
        let roll = Roll::call(tables);
        let logs = roll.members.iter().map(|m| &tables[m.table]);
        let logs = logs.map(|table| Log {
            filter: table.receipts.filter(table.tracked.mark.stamps),
            left_out: table.left_out(),
            stamps: table.tracked.mark.stamps,
            // Fingerprints can collide, and a chunk that overtook a change would reorder its key.
            window: table.window.filter(|_| table.reconcile.is_none()),
            was_read: false,
        });
        let mut poll = Self {
            number,
            reading: Reading::default(),
            logs: logs.collect(),
            roll,
            cursor: None,
            began_ms: cx.services.clock.wall_ms(),
        };
        // One statement that finds every log empty is a complete poll.
        let expect_rows = expect_rows && poll.logs.iter().all(|log| log.stamps.is_none());
        if poll.logs.is_empty() || !expect_rows && poll.busy(source)?.is_empty() {
            return Ok(poll);
        }
        source.open_view()?;
        poll.reading.wall_ms = cx.services.clock.wall_ms();
        let busy = match poll.logs.len() {
            1 => vec![0],
            _ => poll.busy(source)?,
        };
        if !busy.is_empty() {
            poll.reading.scn = poll.roll.choose(busy, source, tables)?;
        }
        Ok(poll)
    }

    fn busy(&self, source: &mut dyn Source) -> Result<Vec<usize>> {
        let members = self.roll.members.iter().zip(&self.logs);
        let probes = members.map(|(member, log)| Probe {
            table: &member.encoder.table,
            left_out: &log.left_out,
            known: log.stamps.and(log.window).unwrap_or_default().seen,
        });
        match source.logs()?.busy_logs(&probes.collect::<Vec<_>>()) {
            // Reading each log by itself shows whose fault it is.
            Err(fault) if fault.is_local() => Ok((0..self.logs.len()).collect()),
            busy => busy,
        }
    }

    fn section(&self, member: usize, order: ReadOrder) -> Section {
        let Member { table, encoder, .. } = &self.roll.members[member];
        let closed = self.logs[member].stamps.map(|stamps| stamps.closed);
        Section::new(*table, Events::new(encoder, self.reading), order, closed)
    }

    /// Opens a log for replay, or for net change from a sequence on.
    fn open(
        &self,
        source: &mut dyn Source,
        member: usize,
        net: Option<(Backlog, Option<i64>)>,
    ) -> Result<Cursor> {
        let encoder = &self.roll.members[member].encoder;
        let Log {
            filter, left_out, ..
        } = &self.logs[member];
        let (read, reader, order) = match net {
            None => (
                LogRead::BySequence {
                    with_key_hash: filter.needs_key_hash(),
                },
                Reader::Every(EveryChange::new(&encoder.table)),
                ReadOrder::Sequence,
            ),
            Some((backlog, from)) => (
                LogRead::ByKey { from },
                Reader::Net(NetChange::new(backlog, &encoder.table)),
                ReadOrder::KeyHash,
            ),
        };
        Ok(Cursor {
            member,
            rows: source.logs()?.read_log(&encoder.table, left_out, read)?,
            reader,
            section: self.section(member, order),
            covered: Covered::new(),
        })
    }

    /// Returns the cursor to go on with, unless the log is finished.
    fn read(
        &mut self,
        mut cursor: Cursor,
        source: &mut dyn Source,
        tables: &mut [LogTable],
        outbox: &mut Outbox,
    ) -> Result<Option<Cursor>> {
        let encoder = self.roll.members[cursor.member].encoder.clone();
        let rows_max = outbox.cx.config.batch_rows;
        let (rows_before, bytes_before) = self.roll.filled();
        let mut replayed = true;
        while replayed && let Some(row) = cursor.rows.next()? {
            let (log, met) = (&mut self.logs[cursor.member], &mut self.roll.met);
            met.found_rows = true;
            if let Some(window) = &mut log.window {
                window.seen.add(row.xid);
                window.balance += row.balance();
            }
            let section = &mut cursor.section;
            let can_cut = match &mut cursor.reader {
                Reader::Every(reader) => reader.can_cut(),
                Reader::Net(reader) => reader.reach(&row, &encoder, section)?,
            };
            let cover = log.filter.cover(&row);
            if !matches!(cover, Cover::None) {
                if let Cover::Release(id, order, handle) = cover {
                    let group = cursor.covered.entry(id).or_insert((order, Vec::new()));
                    group.1.push(handle);
                }
                met.rereads += 1;
                if met.rereads.is_multiple_of(rows_max as u64) {
                    let covered = std::mem::take(&mut cursor.covered);
                    outbox.send_covered(&self.roll.members[cursor.member], covered);
                    return Ok(Some(cursor));
                }
                continue;
            }
            // Cut only with a further row in hand, so that a poll within the limit stays whole.
            let full = rows_before + section.tally.rows >= rows_max
                || bytes_before + section.events.size() >= BATCH_BYTES;
            let cut = full && can_cut;
            if cut {
                let next = self.section(cursor.member, section.order);
                self.roll
                    .cut(std::mem::replace(section, next), tables, outbox)?;
            }
            match &mut cursor.reader {
                Reader::Every(reader) => replayed = reader.take(&row, section, source)?,
                Reader::Net(reader) => reader.take(&row, section),
            }
            if cut && replayed {
                return Ok(Some(cursor));
            }
        }
        outbox.send_covered(&self.roll.members[cursor.member], cursor.covered);
        drop(cursor.rows);
        let rest = match &mut cursor.reader {
            Reader::Every(reader) if replayed && reader.can_cut() => None,
            Reader::Every(reader) => Some(reader.give_up(&mut cursor.section)),
            Reader::Net(reader) => reader.close(&mut cursor.section).map(|()| None)?,
        };
        // A second read meets rows twice, so it cannot count them.
        let window = &mut self.logs[cursor.member].window;
        window.take_if(|_| rest.is_some());
        let covered = cursor.section.tally.rows as u64;
        cursor.section.is_whole = window.is_some_and(|window| window.seen.rows == covered);
        self.roll.sections.push(cursor.section);
        rest.map(|from| self.open(source, cursor.member, Some((Backlog::Trusted, from))))
            .transpose()
    }
}

impl Poll for LogPoll {
    fn roll(&self) -> &Roll {
        &self.roll
    }

    fn advance(
        &mut self,
        source: &mut dyn Source,
        tables: &mut [LogTable],
        outbox: &mut Outbox,
    ) -> Result<bool> {
        let Some(member) = self.roll.current() else {
            return Ok(false);
        };
        let cursor = match self.cursor.take() {
            Some(cursor) => cursor,
            None => {
                let read = &mut self.logs[member];
                (read.window, read.was_read) = (Some(Window::default()), true);
                let Member { table, encoder, .. } = &self.roll.members[member];
                tables[*table].window = None;
                let backlog = tables[*table].tracked.mark.backlog;
                let replayable = encoder.table.log.as_ref().is_some_and(|l| l.replayable);
                match backlog == Backlog::Trusted && replayable {
                    true => self.open(source, member, None)?,
                    false => self.open(source, member, Some((backlog, None)))?,
                }
            }
        };
        self.cursor = self.read(cursor, source, tables, outbox)?;
        if self.cursor.is_none() {
            self.roll.move_on();
        }
        Ok(self.roll.current().is_some())
    }

    fn finish(self: Box<Self>, tables: &mut [LogTable], outbox: &mut Outbox) -> Result<Yield> {
        for (member, log) in self.roll.members.iter().zip(self.logs) {
            let table = &mut tables[member.table];
            table.polled = self.number;
            table.tracked.polled(&outbox.cx, self.began_ms);
            // A shared log that was not read still holds the rows of its receipts.
            let known =
                log.window.is_some_and(|window| window.seen.rows > 0) && log.stamps.is_some();
            if (log.was_read || !known) && table.receipts.settle(log.filter) {
                let reason = "rows left its log that highwater did not delete";
                table.tracked.demand_repair(&outbox.cx, reason);
            }
            table.window = match log.stamps {
                Some(_) if log.was_read || known => log.window,
                _ => Some(Window::default()),
            };
            if let Some(stamps) = log.stamps.filter(|s| s.closed > s.published) {
                let (published, closed) = (stamps.closed, stamps.closed);
                table.tracked.mark.stamps = Some(Stamps {
                    published,
                    closed,
                    ..Stamps::default()
                });
                table.tracked.touch();
                table.window = None;
            }
            if table.tracked.mark.backlog != Backlog::Trusted {
                table.tracked.mark.backlog = Backlog::Trusted;
                table.tracked.touch();
            }
        }
        // After an empty poll this writes what the last releases changed.
        outbox
            .send_sections(tables, self.roll.sections)
            .map(|()| self.roll.met)
    }
}
