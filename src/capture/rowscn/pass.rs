//! One reading of a table against its key index.

use std::sync::Arc;

use super::deletes::Deletes;
use crate::capture::batch::is_full;
use crate::capture::key_index::{Entry, KeyIndex, REPLAYED};
use crate::capture::{Context, Lease, Rows, Scan, Source};
use crate::event::{Change, Encoder, Events, Image, Op};
use crate::model::{Bound, Capture, Cell, Fault, Number, Phase, Result, Scn, Table, TableMark};

const ROWS_PER_STEP: usize = 20_000;

pub struct Pass {
    // Before `session`, so that a cursor is closed before its session is given back.
    stage: Stage,
    pub session: Lease,
    pub findings: Findings,
    /// It finds deletes, and moves the table's SCN.
    pub is_sweep: bool,
    /// It fetches every row.
    is_whole: bool,
    /// The index may lack rows that are not meant to be published.
    pub learns: bool,
    /// The table has rows that the index lacks and this pass did not fetch.
    pub missed_rows: bool,
    /// The highest value of `changed_column` that it has accounted for.
    pub cursor: Option<String>,
}

enum Stage {
    Rows(Box<dyn Rows>),
    /// With the table's row count.
    Deletes(Deletes, i64),
    Done,
}

/// The events that fetched rows have given, of which the index already knows.
pub struct Findings {
    pub events: Events,
    pub rows: u64,
    /// `None` while rows are only being learnt, under `snapshot = false`.
    new_key: Option<Op>,
    /// The events that it has given in all.
    pub published: i64,
    image: Image,
}

/// Refuses a key that no index enforces and two rows share.
pub fn ensure_unique(source: &mut dyn Source, table: &Table) -> Result<()> {
    if !table.key_enforced
        && table.capture() == Capture::Rowscn
        && let Some(key) = source.scans()?.duplicate_key(table)?
    {
        return Err(Fault::table(
            format!("several rows have the key {}", table.show_key(key.iter())),
            "remove the duplicates, add a primary key or a unique index on NOT NULL columns, or \
             choose other columns with key = [...]",
        ));
    }
    Ok(())
}

impl Findings {
    fn new(
        cx: &Context,
        session: &mut Lease,
        encoder: &Arc<Encoder>,
        mark: &TableMark,
    ) -> Result<Self> {
        Ok(Self {
            events: Events::new(encoder, cx.reading(&mut **session)?),
            rows: 0,
            new_key: match mark.replay {
                Some(replay) if replay.after == Number(0) => Some(Op::Read),
                _ if mark.phase != Phase::Stream && !encoder.config.snapshot => None,
                None if mark.phase != Phase::Load => Some(Op::Create),
                _ => Some(Op::Read),
            },
            published: 0,
            image: Image::default(),
        })
    }

    pub fn take_events(&mut self) -> Events {
        self.published += self.events.len() as i64;
        let empty = Events::new(&self.events.encoder, self.events.reading);
        std::mem::replace(&mut self.events, empty)
    }

    fn check(&mut self, row: &[Cell], index: &mut KeyIndex) -> Result<()> {
        self.rows += 1;
        let image = &mut self.image;
        self.events.encoder.hashed_image(row, image)?;
        let key_hash = row.last().and_then(Cell::parse);
        let op = match index.get(&image.key.bytes)? {
            None => self.new_key,
            Some(known) if known.hash == REPLAYED => Some(Op::Read),
            Some(known) if known.hash != image.hash => Some(Op::Update),
            Some(known) if known.key_hash != key_hash => None,
            Some(_) => return Ok(()),
        };
        let entry = Entry {
            hash: image.hash,
            key_hash,
            pass: 0,
            key_columns: image.key.columns.clone(),
        };
        index.put(&image.key.bytes, &entry)?;
        op.map_or(Ok(()), |op| {
            let change = Change::bare(op, &image.key, Some(&image.row));
            self.events.push(change)
        })
    }

    /// Reads the first rows of a range, for the first load. Also returns the last key read, if the
    /// range holds more.
    pub fn of_page(
        cx: &Context,
        session: &mut Lease,
        encoder: &Arc<Encoder>,
        mark: &TableMark,
        index: &mut KeyIndex,
    ) -> Result<(Self, Option<Bound>)> {
        let mut findings = Self::new(cx, session, encoder, mark)?;
        let range = &mark.remaining[0];
        let (rows_max, mut last) = (cx.config.batch_rows, None);
        let whole = session.read_range(&encoder.table, range, None, rows_max + 1, &mut |row| {
            if last.is_some() {
                return Ok(false);
            }
            findings.check(row, index)?;
            if findings.rows >= rows_max as u64 || is_full(cx, &findings.events) {
                last = Some(encoder.table.bound_of(row));
            }
            Ok(true)
        })?;
        session.ensure_up_to_date(&encoder.table)?;
        Ok((findings, last.filter(|_| !whole)))
    }
}

impl Pass {
    pub fn sweep(
        cx: &Context,
        mut session: Lease,
        encoder: &Arc<Encoder>,
        mark: &TableMark,
    ) -> Result<Self> {
        let table = &encoder.table;
        // The SCN is taken before the view opens, so that no commit falls between the two.
        let findings = Findings::new(cx, &mut session, encoder, mark)?;
        session.open_view()?;
        ensure_unique(&mut *session, table)?;
        let cursor = match table.changed_column {
            Some(_) => session.scans()?.highest_changed(table)?,
            None => None,
        };
        let is_whole = !table.has_row_scn || mark.phase != Phase::Stream || mark.scn == Scn(0);
        let scan = [Scan::ChangedSince(mark.scn), Scan::All][usize::from(is_whole)];
        Ok(Self {
            stage: Stage::Rows(session.scan(table, scan)?),
            session,
            findings,
            is_sweep: true,
            is_whole,
            learns: false,
            missed_rows: false,
            cursor,
        })
    }

    /// An indexed look at `changed_column`. What it misses, the next sweep finds.
    pub fn peek(
        cx: &Context,
        mut session: Lease,
        encoder: &Arc<Encoder>,
        mark: &TableMark,
        cursor: Option<&str>,
        inclusive: bool,
    ) -> Result<Self> {
        let findings = Findings::new(cx, &mut session, encoder, mark)?;
        let rows = session.scan(&encoder.table, Scan::Beyond { cursor, inclusive })?;
        Ok(Self {
            stage: Stage::Rows(rows),
            session,
            findings,
            is_sweep: false,
            is_whole: false,
            learns: false,
            missed_rows: false,
            cursor: cursor.map(str::to_owned),
        })
    }

    /// Works until its events fill a batch, or for a bounded time. False once it is complete.
    pub fn advance(&mut self, cx: &Context, index: &mut KeyIndex) -> Result<bool> {
        let encoder = self.findings.events.encoder.clone();
        match &mut self.stage {
            Stage::Rows(rows) => {
                let followed = encoder.table.changed_column.filter(|_| !self.is_sweep);
                let mut budget = ROWS_PER_STEP;
                while let Some(row) = rows.next()? {
                    self.findings.check(row, index)?;
                    if let Some(column) = followed {
                        self.cursor = Some(row[column].to_string());
                    }
                    budget -= 1;
                    if budget == 0 || is_full(cx, &self.findings.events) {
                        return Ok(true);
                    }
                }
                self.stage = Stage::Done;
                if self.is_sweep {
                    self.count(index)?;
                }
            }
            Stage::Deletes(deletes, count) => {
                if !deletes.advance(cx, index, &mut self.findings.events)? {
                    self.missed_rows = !self.is_whole && index.count()? < *count;
                    self.stage = Stage::Done;
                }
            }
            Stage::Done => {}
        }
        Ok(!matches!(self.stage, Stage::Done))
    }

    fn count(&mut self, index: &mut KeyIndex) -> Result<()> {
        let events = &self.findings.events;
        let count = match self.is_whole {
            true => self.findings.rows as i64,
            false => self
                .session
                .count(&events.encoder.table, &Default::default())?,
        };
        // Rows that were never published are not in a rebuilt index. Those that changed have just
        // been fetched, so the rest can be learnt in this view without an event.
        if std::mem::take(&mut self.learns) && !self.is_whole {
            self.stage = Stage::Rows(self.session.scan(&events.encoder.table, Scan::All)?);
            (self.is_whole, self.findings.rows, self.findings.new_key) = (true, 0, None);
        } else if count != index.count()? {
            let deletes = Deletes::begin(&mut *self.session, index, events)?;
            self.stage = Stage::Deletes(deletes, count);
        }
        Ok(())
    }
}
