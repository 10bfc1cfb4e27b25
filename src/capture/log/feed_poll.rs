//! One poll of feeds: each table's changes past its position, in one view, cut into batches.
//!
//! A feed is in commit order, so a position in it is safe, and is committed with its events. The
//! position is checked against what the database has cleaned up in the same view as the read, so a
//! gap is never jumped: it leads to a repair.
//!
//! A feed that a background job fills trails the table. There a poll counts as complete only once
//! the job has passed the time at which the poll began, or a chunk could overtake older changes.

use std::collections::VecDeque;
use std::time::Duration;

use super::LogTable;
use super::outbox::Outbox;
use super::poll::{Member, Poll, Roll, Yield};
use super::section::Section;
use crate::capture::batch::BATCH_BYTES;
use crate::capture::{Context, FeedRow, FeedRows, Lag, Source, Window};
use crate::event::{Change, Encoder, Events, Image, Key, Op, Reading, Transaction};
use crate::model::{Backlog, Capture, Fault, ReadOrder, Result};

/// An idle table's position is stored this often, which keeps it ahead of the clean-up.
const IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(30);
/// An idle job that cannot be watched gives a sign of life every five minutes.
const JOB_SILENCE_MAX_MS: i64 = 15 * 60_000;
const POLLS_AWAITED_MAX: usize = 1000;

#[derive(Default)]
pub struct Progress {
    /// Polls that the job has yet to pass: each one's number, and its start by both clocks.
    awaited: VecDeque<(u64, i64, i64)>,
    /// The job's last known time, and when it was first seen.
    captured: Option<Lag>,
    stored_at: Duration,
}

impl Progress {
    /// Whether polling again at once would be in vain.
    pub fn is_behind(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Notes a poll that read all there was. Returns the newest that is now complete, with its
    /// start by this machine's clock.
    fn note(&mut self, poll: u64, wall_ms: i64, lag: Option<Lag>) -> Option<(u64, i64)> {
        let Some(lag) = lag else {
            self.awaited.clear();
            return Some((poll, wall_ms));
        };
        if self.awaited.len() == POLLS_AWAITED_MAX {
            self.awaited.pop_back();
        }
        self.awaited.push_back((poll, lag.now, wall_ms));
        // A time ahead of the clock is from before the clock was set back.
        let passed =
            |&(_, began, _): &(u64, i64, i64)| (began + 1..=lag.now).contains(&lag.captured);
        let newest = self.awaited.iter().rposition(passed)?;
        self.awaited
            .drain(..=newest)
            .next_back()
            .map(|(poll, _, wall_ms)| (poll, wall_ms))
    }

    fn ensure_job_runs(&mut self, lag: Lag) -> Result<()> {
        self.captured
            .take_if(|known| known.captured != lag.captured);
        if lag.now_utc - self.captured.get_or_insert(lag).now_utc <= JOB_SILENCE_MAX_MS {
            return Ok(());
        }
        Err(Fault::table(
            "the capture job has not been seen to run for 15 minutes",
            "start SQL Server Agent and the database's capture job, and look at sys.dm_cdc_errors",
        ))
    }
}

pub struct FeedPoll {
    number: u64,
    reading: Reading,
    lag: Option<Lag>,
    roll: Roll,
    /// One for each member.
    feeds: Vec<Feed>,
    cursor: Option<(Box<dyn FeedRows>, Section)>,
    scratch: Scratch,
}

struct Feed {
    window: Window,
    /// It has been read to its window's end.
    is_whole: bool,
}

#[derive(Default)]
struct Scratch {
    key: Key,
    before: Image,
    after: Image,
}

impl FeedPoll {
    pub fn begin(
        number: u64,
        cx: &Context,
        source: &mut dyn Source,
        tables: &mut [LogTable],
    ) -> Result<Self> {
        let mut roll = Roll::call(tables);
        let members = &roll.members;
        let wall_ms = cx.services.clock.wall_ms();
        let lag = source
            .feeds()?
            .lag(&members.iter().map(|m| &m.encoder.table).collect::<Vec<_>>())?;
        source.open_view()?;
        let mut feeds = Vec::new();
        for (member, found) in members.iter().zip(windows(source, members, tables)?) {
            let (table, mut window) = (&mut tables[member.table], Window::Unready);
            let lag = lag_of(member, lag);
            let alive = lag.map_or(Ok(()), |lag| table.feed.ensure_job_runs(lag));
            match alive.and(found) {
                Err(fault) => table.tracked.fail(cx, fault)?,
                Ok(Window::Replaced) => table.tracked.invalidate(),
                Ok(Window::Lost(reason)) => {
                    table.tracked.demand_repair(cx, &reason);
                    let mark = &mut table.tracked.mark;
                    (mark.position, mark.backlog, table.polled) = (None, Backlog::Superseded, 0);
                    table.feed.awaited.clear();
                    table.tracked.invalidate();
                }
                // The load or repair that follows will publish their outcome.
                Ok(Window::Changes(end))
                    if table.tracked.mark.backlog == Backlog::Superseded
                        && table.tracked.config.snapshot =>
                {
                    window = Window::Empty(end);
                }
                Ok(found) => window = found,
            }
            let is_whole = matches!(window, Window::Empty(_));
            feeds.push(Feed { window, is_whole });
        }
        let busy = (0..feeds.len()).filter(|&m| matches!(feeds[m].window, Window::Changes(_)));
        let busy: Vec<_> = busy.collect();
        let mut reading = Reading {
            wall_ms,
            ..Reading::default()
        };
        if !busy.is_empty() {
            reading.scn = roll.choose(busy, source, tables)?;
        }
        Ok(Self {
            number,
            reading,
            lag,
            roll,
            feeds,
            cursor: None,
            scratch: Scratch::default(),
        })
    }

    fn section(&self, member: usize) -> Section {
        let Member { table, encoder, .. } = &self.roll.members[member];
        Section::new(
            *table,
            Events::new(encoder, self.reading),
            ReadOrder::Sequence,
            None,
        )
    }
}

/// One question for all feeds, and if that fails one for each, to learn whose fault it is.
fn windows(
    source: &mut dyn Source,
    members: &[Member],
    tables: &[LogTable],
) -> Result<Vec<Result<Window>>> {
    let feeds = members.iter().map(|m| {
        (
            &m.encoder.table,
            tables[m.table].tracked.mark.position.as_ref(),
        )
    });
    let (feeds, source): (Vec<_>, _) = (feeds.collect(), source.feeds()?);
    match source.windows(&feeds) {
        Ok(windows) => Ok(windows.into_iter().map(Ok).collect()),
        Err(fault) if fault.is_local() => {
            source.open_view()?;
            let one = |feed| Ok(source.windows(&[feed])?.pop().unwrap_or(Window::Unready));
            Ok(feeds.into_iter().map(one).collect())
        }
        Err(fault) => Err(fault),
    }
}

fn lag_of(member: &Member, lag: Option<Lag>) -> Option<Lag> {
    lag.filter(|_| member.encoder.table.capture() == Capture::Cdc)
}

impl Poll for FeedPoll {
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
        let Member { table, encoder, .. } = &self.roll.members[member];
        let window = &self.feeds[member].window;
        let (Window::Changes(end), Some(from)) = (window, &tables[*table].tracked.mark.position)
        else {
            return Err(Fault::internal("a feed has changes and no position"));
        };
        let (mut rows, mut section) = match self.cursor.take() {
            Some(cursor) => cursor,
            None => (
                source.feeds()?.read_feed(&encoder.table, from, end)?,
                self.section(member),
            ),
        };
        let (rows_before, bytes_before) = self.roll.filled();
        let mut full = false;
        while !full && let Some(row) = rows.next()? {
            self.scratch.publish(&row, encoder, &mut section.events)?;
            section.tally.rows += 1;
            // Only past the limit, so that a poll within it stays whole.
            full = rows_before + section.tally.rows > outbox.cx.config.batch_rows
                || bytes_before + section.events.size() > BATCH_BYTES;
        }
        let position = rows.position();
        let is_whole = position == *end;
        section.position = Some(position);
        self.roll.met.found_rows = true;
        if full {
            self.roll.cut(section, tables, outbox)?;
            self.cursor = Some((rows, self.section(member)));
        } else {
            self.roll.sections.push(section);
            self.feeds[member].is_whole = is_whole;
            self.roll.move_on();
        }
        Ok(self.roll.current().is_some())
    }

    fn finish(self: Box<Self>, tables: &mut [LogTable], outbox: &mut Outbox) -> Result<Yield> {
        let (cx, now) = (outbox.cx.clone(), outbox.cx.now());
        for (member, read) in self.roll.members.iter().zip(&self.feeds) {
            let LogTable {
                tracked,
                feed,
                polled,
                window,
                ..
            } = &mut tables[member.table];
            if let Window::Empty(end) = &read.window {
                let moved = tracked.mark.position.replace(end.clone()).as_ref() != Some(end);
                tracked.dirty |= moved && cx.once;
                if moved && now >= feed.stored_at + IDLE_COMMIT_INTERVAL {
                    feed.stored_at = now;
                    tracked.touch();
                }
            }
            // A feed that was not read to its end is as if its job had passed nothing.
            let stalled = Lag {
                captured: i64::MIN,
                ..self.lag.unwrap_or_default()
            };
            let lag = if read.is_whole {
                lag_of(member, self.lag)
            } else {
                Some(stalled)
            };
            if let Some((poll, wall_ms)) = feed.note(self.number, self.reading.wall_ms, lag) {
                (*polled, *window) = (poll, Some(super::Window::default()));
                tracked.polled(&cx, wall_ms);
                if std::mem::replace(&mut tracked.mark.backlog, Backlog::Trusted)
                    != Backlog::Trusted
                {
                    tracked.touch();
                }
            }
        }
        if self.roll.met.found_rows {
            outbox.send_sections(tables, self.roll.sections)?;
        }
        Ok(self.roll.met)
    }
}

impl Scratch {
    fn publish(&mut self, row: &FeedRow, encoder: &Encoder, events: &mut Events) -> Result<()> {
        let ignored = encoder.config.ignore_context.as_ref();
        if ignored.is_some_and(|ignored| row.context == Some(&ignored.0)) {
            return Ok(());
        }
        let filters = encoder.table.watched_columns().is_some();
        for (cells, image) in [(row.before, &mut self.before), (row.after, &mut self.after)] {
            match cells {
                Some(cells) if filters => encoder.hashed_image(cells, image)?,
                Some(cells) => encoder.image(cells, image)?,
                None => {}
            }
        }
        encoder.key(row.key.iter(), &mut self.key)?;
        let after = row.after.map(|_| &self.after);
        // The old image is the one thing that an event can do without.
        let size = self.key.bytes.len() + self.before.row.len() + after.map_or(0, |a| a.row.len());
        let before = row
            .before
            .filter(|_| encoder.fits(size))
            .map(|_| &*self.before.row);
        let change = |op, key, before, after| Change {
            before,
            transaction: Some(Transaction::Named(row.transaction)),
            context: row.context,
            vector: if op == Op::Update { row.vector } else { &[] },
            ..Change::bare(op, key, after)
        };
        match after {
            None => events.push(change(Op::Delete, &self.key, before, None)),
            // To the database 'a' and 'A' can be one key. To Kafka they are two.
            Some(after) if after.key.bytes != self.key.bytes => {
                events.push(change(Op::Delete, &self.key, before, None))?;
                events.push(change(Op::Create, &after.key, None, Some(&after.row)))
            }
            Some(after) if !row.existed => {
                events.push(change(Op::Create, &after.key, None, Some(&after.row)))
            }
            Some(_) if filters && !self.is_watched(row, encoder) => Ok(()),
            Some(after) => events.push(change(Op::Update, &after.key, before, Some(&after.row))),
        }
    }

    /// Whether an update may have changed a column of `only_when_changed`.
    fn is_watched(&self, row: &FeedRow, encoder: &Encoder) -> bool {
        if row.before.is_some() {
            return self.before.hash != self.after.hash;
        }
        let mut watched = encoder.table.watched_columns().into_iter().flatten();
        watched.any(|column| column.is_in(row.vector) != Some(false))
    }
}
