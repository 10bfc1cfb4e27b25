//! What capture asks of a database that keeps changes in commit order, and cleans them up itself.

use super::Source;
use crate::model::{Cell, Position, Result, Table};

pub trait Feeds: Source {
    /// To be asked before the view opens. `None` if these feeds hold each change from its commit.
    fn lag(&mut self, tables: &[&Table]) -> Result<Option<Lag>>;
    /// In a view: what each feed holds past its position.
    fn windows(&mut self, feeds: &[(&Table, Option<&Position>)]) -> Result<Vec<Window>>;
    fn read_feed(
        &mut self,
        table: &Table,
        from: &Position,
        to: &Position,
    ) -> Result<Box<dyn FeedRows>>;
}

/// Times of the database's clock, in milliseconds. All but one are local.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lag {
    pub now: i64,
    pub now_utc: i64,
    /// Whatever was committed before this is in the feeds.
    pub captured: i64,
}

#[derive(Clone, Debug)]
pub enum Window {
    /// It holds nothing up to this position. Also the answer for a feed with no position yet.
    Empty(Position),
    /// It holds changes up to this position.
    Changes(Position),
    /// It has no position to give yet.
    Unready,
    /// Changes past the position were cleaned up or never kept, as the text says.
    Lost(String),
    /// Another feed of the table takes over here, so the table must be described again.
    Replaced,
}

pub struct FeedRow<'a> {
    /// The key's cells as the feed has them.
    pub key: &'a [Cell],
    /// Whether the key had a row before, as far as consumers know.
    pub existed: bool,
    pub before: Option<&'a [Cell]>,
    /// `None` for a delete.
    pub after: Option<&'a [Cell]>,
    /// The columns that an update changed, by their bits. Empty if unknown.
    pub vector: &'a [u8],
    pub transaction: &'a str,
    pub context: Option<&'a [u8]>,
}

pub trait FeedRows: Send {
    fn next(&mut self) -> Result<Option<FeedRow<'_>>>;
    /// Just past the last row given. After the last of all it is the window's end, unless the feed
    /// has held rows back.
    fn position(&self) -> Position;
}
