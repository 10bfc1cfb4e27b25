//! The feed traits, over the model: Change Tracking, and CDC behind a capture job that lags.

use highwater::capture::{FeedRow, FeedRows, Feeds, Lag, Window};
use highwater::model::{Capture, Cell, Position, Result, Table};

use crate::database::{Committed, Fed};
use crate::session::{Cursor, Session, cells, number};

fn read(position: &Position) -> usize {
    position.0.parse().unwrap()
}

/// How many of the table's changes its feed has by now.
fn end(table: &Table, committed: &Committed) -> usize {
    match table.capture() {
        Capture::Cdc => committed.captured,
        _ => committed.feed.len(),
    }
}

impl Feeds for Session {
    fn lag(&mut self, tables: &[&Table]) -> Result<Option<Lag>> {
        let world = self.world.call()?;
        let lag = Lag {
            now: world.now.as_millis() as i64,
            now_utc: world.now.as_millis() as i64,
            captured: world.database.captured_at,
        };
        Ok(tables
            .iter()
            .any(|table| table.capture() == Capture::Cdc)
            .then_some(lag))
    }

    fn windows(&mut self, feeds: &[(&Table, Option<&Position>)]) -> Result<Vec<Window>> {
        let window = |&(table, from): &(&Table, Option<&Position>)| {
            let committed = self.see(&table.name)?.1;
            let end = end(table, &committed);
            Ok(match from.map(read) {
                Some(from) if from < committed.cleaned => Window::Lost("it was cleaned up".into()),
                Some(from) if from < end => Window::Changes(Position(end.to_string())),
                _ => Window::Empty(Position(end.to_string())),
            })
        };
        feeds.iter().map(window).collect()
    }

    fn read_feed(
        &mut self,
        table: &Table,
        from: &Position,
        to: &Position,
    ) -> Result<Box<dyn FeedRows>> {
        let committed = self.see(&table.name)?.1;
        let (start, is_net) = (read(from), table.capture() == Capture::ChangeTracking);
        let window = &committed.feed[start..read(to)];
        let is_last = |&(nth, fed): &(usize, &Fed)| {
            window[nth + 1..].iter().all(|later| later.key != fed.key)
        };
        let rows = window
            .iter()
            .enumerate()
            .filter(|row| !is_net || is_last(row))
            .map(|(nth, fed)| {
                let first = window
                    .iter()
                    .find(|earlier| !is_net || earlier.key == fed.key)
                    .filter(|_| is_net);
                let after = if is_net {
                    committed.rows.get(&fed.key).copied()
                } else {
                    fed.after
                };
                Change {
                    position: start + nth + 1,
                    key: [number(fed.key)],
                    existed: first.unwrap_or(fed).before.is_some(),
                    before: fed
                        .before
                        .filter(|_| !is_net)
                        .map(|row| cells(table, fed.key, row)),
                    after: after.map(|row| cells(table, fed.key, row)),
                    // A version and an LSN: CDC trails the commit, so P5 holds within a method.
                    transaction: format!("{} {}", table.capture(), fed.scn),
                }
            });
        Ok(Box::new(FeedCursor {
            rows: Cursor::new(&self.world, rows.collect()),
            position: start,
            end: read(to),
        }))
    }
}

struct Change {
    position: usize,
    key: [Cell; 1],
    existed: bool,
    before: Option<Vec<Cell>>,
    after: Option<Vec<Cell>>,
    transaction: String,
}

struct FeedCursor {
    rows: Cursor<Change>,
    position: usize,
    end: usize,
}

impl FeedRows for FeedCursor {
    fn next(&mut self) -> Result<Option<FeedRow<'_>>> {
        let change = self.rows.fetch()?;
        self.position = change.map_or(self.end, |change| change.position);
        Ok(change.map(|change| FeedRow {
            key: &change.key,
            existed: change.existed,
            before: change.before.as_deref(),
            after: change.after.as_deref(),
            vector: &[],
            transaction: &change.transaction,
            context: None,
        }))
    }

    fn position(&self) -> Position {
        Position(self.position.to_string())
    }
}
