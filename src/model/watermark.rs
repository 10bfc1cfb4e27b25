//! What a lane remembers. `schemas/` holds the stored form of each record.

use serde::{Deserialize, Serialize};

use super::{Capture, KeyRange, Number, Position, Scn, Stamp, TableName};

/// Written in every Kafka transaction of a lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneMark {
    pub number: Number,
    /// The random id of the process that wrote it.
    pub instance: i64,
    /// The id of the watermark topic that holds the lane's other records, or 0.
    pub topic_id: i64,
    pub database: Database,
    /// The highest SCN that any published poll has seen.
    pub scn: Scn,
}

/// What tells one database, and one life of it, from another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Database {
    pub name: String,
    /// Known only to a user who may read it.
    pub incarnation: Option<String>,
}

/// Written in every Kafka transaction that touches the table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableMark {
    /// The transaction that wrote this record.
    pub number: Number,
    /// The lane's number when the table joined it, which ties a key index to this history.
    pub joined: Number,
    pub capture: Capture,
    /// Empty until the table is first opened.
    pub topic: String,
    /// Which life of that topic holds the table's events, or 0 if the broker does not say.
    pub topic_id: i64,
    /// Both decide a key's partition, so neither may change.
    pub key_schema_id: i32,
    pub partitions: i32,
    pub value_schema_id: i32,
    /// Events up to this watermark were lost with an earlier topic.
    pub lost_through: Number,
    /// Why the table is stopped.
    pub error: Option<String>,
    /// Whether any event went to the topic, so that an empty one has lost its records.
    pub published: bool,
    pub shape: i64,
    /// The columns that were masked or excluded, so that a rename cannot uncover one.
    pub hidden: Vec<String>,
    pub storage: Storage,
    pub phase: Phase,
    /// What the present repair also publishes again.
    pub replay: Option<Replay>,
    /// The part of the first load that is still to be published.
    pub remaining: Vec<KeyRange>,
    /// For `rowscn`: every change committed below this SCN is published.
    pub scn: Scn,
    pub backlog: Backlog,
    pub position: Option<Position>,
    /// How far a shared log has been read.
    pub stamps: Option<Stamps>,
    /// The last number known to be written in the source.
    pub released: Number,
    /// Inserts less deletes, over all log rows ever covered.
    pub balance: i64,
    /// The table's row count less all inserts, plus all deletes, that its log has ever held. It
    /// stays the same unless something bypasses the log.
    pub baseline: Option<i64>,
    /// When a costly row count may next run, in milliseconds since 1970.
    pub audit_after_ms: i64,
}

impl TableMark {
    /// Whether the lane has never opened the table.
    pub fn is_new(&self) -> bool {
        self.topic.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Existing rows are being published to an empty topic.
    #[default]
    Load,
    /// The topic may differ from the table. A restart begins the comparison again.
    Repair,
    Stream,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Repair => "repair",
            Self::Stream => "stream",
        }
    }
}

/// How to read the rows now in a log. One complete poll sets it to `Trusted`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backlog {
    /// They predate a load or repair, which will publish their outcome.
    #[default]
    Superseded,
    /// They may predate a change to the table or the log, so only their keys can be believed.
    KeysOnly,
    Trusted,
}

/// A digest of the segments that hold a table and its log. TRUNCATE and its like change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Storage {
    /// The highest object id in the digest. Later objects are new partitions, which are harmless.
    pub newest: i64,
    pub digest: i64,
    /// The catalog's mark of the last DDL on the table's columns.
    pub definition: i64,
}

/// The rows whose last event has a watermark above `after`, up to `through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    pub after: Number,
    pub through: Number,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamps {
    /// Every row stamped up to this is published, and is no longer read.
    pub published: Stamp,
    /// No row will be stamped up to this any more. Those rows are a fixed set, so a place in each
    /// read order says which of them are published, and they need no receipts.
    pub closed: Stamp,
    pub last_sequence: Option<i64>,
    pub last_key_hash: Option<i64>,
}

/// One watermark in each lane, which is what a tag stores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    pub lanes: Vec<LanePlace>,
    /// A time at which these were the lanes' last watermarks, if one is known.
    pub latest_at_ms: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LanePlace {
    pub lane: String,
    pub number: Number,
    /// A table keeps this number when it moves to another lane.
    pub tables: Vec<TableName>,
}

impl Cut {
    /// A table that joined later has no event before the cut, so the lowest number is safe.
    pub fn number_of(&self, table: &TableName) -> Number {
        let own = self.lanes.iter().find(|lane| lane.tables.contains(table));
        let lane = own.or_else(|| self.lanes.iter().min_by_key(|lane| lane.number));
        lane.map_or(Number(0), |lane| lane.number)
    }
}
