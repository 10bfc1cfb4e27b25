//! What capture asks of a database, in its own terms.

use std::sync::Arc;

use super::Feeds;
use crate::config::TableConfig;
use crate::model::{
    Bound, Capture, Cell, Database, Fault, FaultKind, KeyRange, Number, Position, ReadOrder,
    Receipt, Result, Scn, Stamp, Table, TableName, Xid,
};

pub trait Connect: Send + Sync {
    /// What `source.connector` says in events.
    fn connector(&self) -> &'static str;
    fn connect(&self) -> Result<Box<dyn Source>>;
}

/// One session. A query sees what was committed when it began, or when the open view did.
pub trait Source: Send {
    /// Tells the database's operators what the session is doing.
    fn set_action(&mut self, action: &'static str);
    fn database(&mut self) -> Result<Database>;
    /// The current SCN or a lower one. Whatever commits later has at least this SCN.
    fn scn(&mut self) -> Result<Scn>;

    /// At least the tables that a name or pattern matches, as the catalog spells them.
    fn tables(&mut self, pattern: &TableName) -> Result<Vec<TableName>>;
    /// The present [`Table::columns_digest`] of each table.
    fn column_digests(&mut self, names: &[&TableName]) -> Result<Vec<i64>>;
    /// Every poll that has rows to read asks both, so a database may answer in one call.
    fn scn_and_digests(&mut self, names: &[&TableName]) -> Result<(Scn, Vec<i64>)> {
        Ok((self.scn()?, self.column_digests(names)?))
    }
    /// Whether the table's columns are still those described. Asked once a read has begun, so
    /// that no row is published without a column that it has.
    fn is_up_to_date(&mut self, table: &Table) -> Result<bool> {
        Ok(self.column_digests(&[&table.name])? == [table.columns_digest])
    }
    fn ensure_up_to_date(&mut self, table: &Table) -> Result<()> {
        match self.is_up_to_date(table)? {
            true => Ok(()),
            false => Err(Fault::new(
                FaultKind::StaleCatalog,
                "its columns changed while it was being read",
                "none is needed once the DDL has ended",
            )),
        }
    }
    /// Refuses a table that cannot be published. Without `capture` it picks the best that
    /// the table has. `Rowscn` asks for the table alone, which any database can describe.
    fn describe(&mut self, config: &TableConfig, capture: Option<Capture>) -> Result<Table>;
    /// As `describe`, for a table whose feed has been read to `position`.
    fn describe_at(
        &mut self,
        config: &TableConfig,
        capture: Option<Capture>,
        _position: Option<&Position>,
    ) -> Result<Table> {
        self.describe(config, capture)
    }
    /// One answer for each table, in order.
    fn inspect(&mut self, tables: &[&Table]) -> Result<Vec<Inspection>>;

    /// Begins a read-only transaction.
    fn open_view(&mut self) -> Result<()>;
    /// Ends any open transaction.
    fn close_view(&mut self) -> Result<()>;

    /// A key about `rows` keys above `after`, or `None` if there are not that many.
    fn split(&mut self, table: &Table, after: Option<&Bound>, rows: usize)
    -> Result<Option<Bound>>;
    /// Gives `take` the range's first rows in key order, at most `limit`, until it declines one.
    /// Rows are as in [`Source::scan`]. True if it took the whole range. Rows inserted after a
    /// feed's `position` may be left to the feed.
    fn read_range(
        &mut self,
        table: &Table,
        range: &KeyRange,
        position: Option<&Position>,
        limit: usize,
        take: &mut dyn FnMut(&[Cell]) -> Result<bool>,
    ) -> Result<bool>;
    /// Rows hold the table's columns, and, if it is captured by scans, the database's hash of the key.
    fn scan(&mut self, table: &Table, scan: Scan) -> Result<Box<dyn Rows>>;
    /// The table's rows. For a table with a log, as they were before the changes now in the log
    /// that are not left out.
    fn count(&mut self, table: &Table, left_out: &LeftOut) -> Result<i64>;
    /// The rows in the table's log, counted up to `cap`, or `None` if it has no log. It goes by
    /// name, since a stopped table may be one that cannot be described.
    fn backlog(
        &mut self,
        _table: &TableName,
        _after: Option<Stamp>,
        _cap: u64,
    ) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Each is asked for only on behalf of a table that this source described as captured so.
    fn logs(&mut self) -> Result<&mut dyn Logs> {
        Err(Fault::internal(
            "this database has no materialized view logs",
        ))
    }

    fn scans(&mut self) -> Result<&mut dyn Scans> {
        Err(Fault::internal("this database has no row SCNs"))
    }

    fn feeds(&mut self) -> Result<&mut dyn Feeds> {
        Err(Fault::internal("this database has no feeds"))
    }
}

/// Materialized view logs.
pub trait Logs {
    /// The places of those logs whose rows are not the known ones.
    fn busy_logs(&mut self, probes: &[Probe]) -> Result<Vec<usize>>;
    fn read_log(
        &mut self,
        table: &Table,
        left_out: &LeftOut,
        read: LogRead,
    ) -> Result<Box<dyn LogRows>>;
    /// The lowest sequence, from `from` on, of a key change onto a key that the same transaction
    /// later deletes. One statement that shifts keys logs these, and they cannot be replayed.
    fn first_tangle(&mut self, table: &Table, from: i64) -> Result<Option<i64>>;

    /// Who subscribes to the table's log, the least recently refreshed first.
    fn subscribers(&mut self, table: &TableName) -> Result<Vec<Subscriber>>;
    /// The clock that stamps come from.
    fn local_time(&mut self) -> Result<Stamp>;
    /// Stamps the log's new rows, and lets the database purge what every subscriber has seen.
    fn refresh(&mut self, table: &TableName, view: &str) -> Result<()>;

    /// The source's own watermark for the table, whichever pipeline wrote it.
    fn claim_of(&mut self, table: &TableName) -> Result<Option<Claim>>;
    /// Records that a pipeline owns a table's log. Fails if a claim exists.
    fn claim(&mut self, claim: &Claim) -> Result<()>;
    /// In one transaction: raises the claim to `number`, deletes the rows, and makes sure that
    /// nobody else subscribes to the log. Returns how many rows of each group were deleted.
    fn release(
        &mut self,
        table: &Table,
        claim: &Claim,
        scn: Scn,
        groups: &[&Published],
    ) -> Result<Vec<u64>>;
}

/// What a sweep needs beside [`Source::scan`].
pub trait Scans {
    /// The rows in each bucket, a bucket being the key's hash modulo `buckets`.
    fn count_buckets(&mut self, table: &Table, buckets: usize) -> Result<Vec<i64>>;
    fn duplicate_key(&mut self, table: &Table) -> Result<Option<Vec<Cell>>>;
    /// The canonical text of the highest value of the table's `changed_column`.
    fn highest_changed(&mut self, table: &Table) -> Result<Option<String>>;
}

/// The cheap facts that show whether a table needs describing again, or repairing.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// The object id and the segment id of the table, its partitions and its log.
    pub segments: Vec<(i64, i64)>,
    /// Changes with every direct-path load and purge that the database admits to.
    pub bypasses: u64,
    /// Changes with DDL on the table's columns, even if that leaves them as they were.
    pub definition: i64,
    /// Changes with every DDL. `None` while the last is too recent to tell from the next.
    pub ddl: Option<i64>,
    pub subscribers: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub table: TableName,
    pub pipeline: String,
    pub lane: String,
    pub number: Number,
}

#[derive(Clone, Debug)]
pub struct Subscriber {
    /// `OWNER.NAME`.
    pub name: String,
    pub refreshed: Stamp,
}

/// Published rows, which a query takes to be no longer in their log.
#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    /// In a shared log, those stamped up to this.
    pub stamped: Option<Stamp>,
    /// In an own log, all rows of these.
    pub transactions: Vec<Xid>,
}

impl LeftOut {
    /// Every query carries them, for each log that it names.
    pub const TRANSACTIONS_MAX: usize = 180;

    pub fn stamped(stamped: Option<Stamp>) -> Self {
        let transactions = Vec::new();
        Self {
            stamped,
            transactions,
        }
    }
}

pub struct Probe<'a> {
    pub table: &'a Table,
    pub left_out: &'a LeftOut,
    /// The rows that the log is known to hold.
    pub known: Fingerprint,
}

/// Tells one set of log rows from another. Their count alone would not: under a clock set back,
/// a refresh can take rows out of sight as others arrive.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprint {
    pub rows: u64,
    /// Of each row's transaction id, modulo 2^64.
    pub xid_sum: u64,
}

impl Fingerprint {
    pub fn add(&mut self, xid: Xid) {
        self.rows += 1;
        self.xid_sum = self.xid_sum.wrapping_add(xid.0.cast_unsigned());
    }
}

#[derive(Clone, Copy, Debug)]
pub enum LogRead {
    /// All rows by sequence, those without one first, each with its logged values.
    BySequence { with_key_hash: bool },
    /// Rows by key hash and key, from a sequence on if one is given. The first row of each key
    /// has the table's current values.
    ByKey { from: Option<i64> },
}

/// `DMLTYPE$$` and `OLD_NEW$$` together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dml {
    Insert,
    Delete,
    /// An update's old image, or its only row in a log without new values.
    UpdateOld,
    UpdateNew,
    /// Says only that the key changed somehow.
    Other,
}

impl Dml {
    pub fn of(dml_type: &str, old_new: &str) -> Self {
        match (dml_type, old_new) {
            ("I", _) => Self::Insert,
            ("D", _) => Self::Delete,
            ("U", "O" | "U") => Self::UpdateOld,
            ("U", "N") => Self::UpdateNew,
            _ => Self::Other,
        }
    }
}

pub struct LogRow<'a> {
    pub row_id: &'a str,
    pub xid: Xid,
    pub sequence: Option<i64>,
    pub key_hash: Option<i64>,
    /// Only in a shared log.
    pub stamp: Option<Stamp>,
    pub dml: Dml,
    pub vector: &'a [u8],
    /// The logged key. Only in reads by key.
    pub key: &'a [Cell],
    /// The logged values of [`Table::watched_columns`]. Only in reads by key.
    pub watched: &'a [Cell],
    /// A whole row. In reads by key, all null if the table lacks the key.
    pub values: &'a [Cell],
}

impl LogRow<'_> {
    /// What the row adds to its table's count.
    pub fn balance(&self) -> i64 {
        i64::from(self.dml == Dml::Insert) - i64::from(self.dml == Dml::Delete)
    }

    pub fn place(&self, order: ReadOrder) -> Option<i64> {
        match order {
            ReadOrder::Sequence => self.sequence,
            ReadOrder::KeyHash => self.key_hash,
        }
    }
}

/// Log rows that one committed receipt covers.
pub enum Published {
    /// Some of them, one by one, which spares a long log a search.
    Rows(ReadOrder, Vec<LogHandle>),
    /// All of them. It has at most [`LeftOut::TRANSACTIONS_MAX`] transactions.
    All(Arc<Receipt>),
}

/// Finds one covered log row. Row ids move and are reused, so the id only speeds the search: the
/// transaction and the place in the receipt's order decide.
#[derive(Clone, Debug)]
pub struct LogHandle {
    pub row_id: String,
    pub xid: Xid,
    pub place: i64,
}

pub trait LogRows: Send {
    fn next(&mut self) -> Result<Option<LogRow<'_>>>;
}

#[derive(Clone, Copy, Debug)]
pub enum Scan<'a> {
    All,
    /// Rows whose SCN is at least this, or unknown.
    ChangedSince(Scn),
    /// Rows above a value of `changed_column`, or also at it, in that column's order.
    Beyond {
        cursor: Option<&'a str>,
        inclusive: bool,
    },
    /// Only the key columns and hash of each row: in these buckets of so many, or in all.
    Keys(Option<(usize, &'a [usize])>),
}

pub trait Rows: Send {
    fn next(&mut self) -> Result<Option<&[Cell]>>;
}
