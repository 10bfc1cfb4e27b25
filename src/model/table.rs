//! A table as the catalog describes it, once found fit to publish.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Bound, Cell, TableName};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Capture {
    #[default]
    Mlog,
    Rowscn,
    ChangeTracking,
    Cdc,
}

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mlog => "mlog",
            Self::Rowscn => "rowscn",
            Self::ChangeTracking => "change-tracking",
            Self::Cdc => "cdc",
        })
    }
}

impl TryFrom<String> for Capture {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut all = [Self::Mlog, Self::Rowscn, Self::ChangeTracking, Self::Cdc].into_iter();
        all.find(|capture| capture.to_string().eq_ignore_ascii_case(&text))
            .ok_or_else(|| {
                format!(
                    "unknown method `{text}`, expected `mlog`, `rowscn`, `change-tracking` or `cdc`"
                )
            })
    }
}

impl From<Capture> for String {
    fn from(capture: Capture) -> Self {
        capture.to_string()
    }
}

/// How a column's values appear in events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Kind {
    Long,
    Decimal { precision: u32, scale: u32 },
    Float,
    Double,
    Boolean,
    Text,
    Bytes,
    TimestampMillis,
    TimestampMicros,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::Text => "string",
            Self::Bytes => "bytes",
            Self::TimestampMillis => "timestamp-millis",
            Self::TimestampMicros => "timestamp-micros",
        })
    }
}

/// The kinds that a config can give a column.
impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.replace(' ', "").to_lowercase();
        let decimal = || {
            let (precision, scale) = name
                .strip_prefix("decimal(")?
                .strip_suffix(')')?
                .split_once(',')?;
            let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal { precision, scale })
        };
        let simple = [
            Self::Long,
            Self::Double,
            Self::Text,
            Self::TimestampMillis,
            Self::TimestampMicros,
        ];
        let simple = simple.into_iter().find(|kind| kind.to_string() == name);
        simple.or_else(decimal).ok_or_else(|| {
            format!(
                "\"{text}\" is not long, double, string, timestamp-millis, timestamp-micros, or \
                 decimal(p,s) with s <= p <= 38"
            )
        })
    }
}

impl Column {
    /// Whether a change vector names this column. `None` if it ends before the column's bit.
    pub fn is_in(&self, vector: &[u8]) -> Option<bool> {
        vector
            .get(self.bit as usize / 8)
            .map(|byte| byte >> (self.bit % 8) & 1 == 1)
    }
}

impl Family {
    pub fn allows(self, kind: Kind) -> bool {
        match kind {
            Kind::Text => self != Self::Lob,
            Kind::Long | Kind::Decimal { .. } => self == Self::Number,
            Kind::Double => matches!(self, Self::Number | Self::Float),
            Kind::TimestampMillis | Kind::TimestampMicros => self == Self::Time,
            Kind::Float | Kind::Boolean | Kind::Bytes => false,
        }
    }
}

/// What a column's cells are, which decides the kinds that it can be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Number,
    Float,
    Time,
    /// Text of a time with its zone.
    Zoned,
    /// Text that the source pads to the column's width.
    Padded,
    Lob,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub family: Family,
    /// The source's own name for the type.
    pub declared: String,
    /// The most bytes that a value takes in the source, large objects aside.
    pub width: u32,
    /// This column's bit in a change vector.
    pub bit: u32,
    /// The config, not the type, decided `kind`.
    pub overridden: bool,
    /// Events hold a keyed hash of its values.
    pub masked: bool,
    /// A change to it is worth an event. False only under `only_when_changed`.
    pub watched: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    /// The log's own table, which is in the master's schema.
    pub name: String,
    pub has_sequence: bool,
    /// Whether its rows hold all that is needed to publish every change, not only the net one.
    pub replayable: bool,
    /// If the log is shared: the two materialized views by which this pipeline subscribes to it.
    pub views: Option<[String; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    pub capture: Capture,
    /// The source's own name for it, if it has one.
    pub name: String,
    /// Whether it says which columns an update changed.
    pub names_columns: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Places in `columns`, in key order.
    pub key: Vec<usize>,
    /// Whether an index keeps the key unique and serves ranges of it.
    pub key_enforced: bool,
    /// Present exactly when the table is captured from its log.
    pub log: Option<Log>,
    /// Present exactly when it is captured from changes that the database keeps in commit order.
    pub feed: Option<Feed>,
    /// False for views and index-organized tables, which are compared whole.
    pub has_row_scn: bool,
    /// A place in `columns`.
    pub changed_column: Option<usize>,
    /// The source's digest of all its columns, published or not.
    pub columns_digest: i64,
    /// The columns that the config masks or excludes.
    pub hidden: Vec<String>,
}

impl Table {
    pub fn capture(&self) -> Capture {
        match (&self.log, &self.feed) {
            (Some(_), _) => Capture::Mlog,
            (_, Some(feed)) => feed.capture,
            _ => Capture::Rowscn,
        }
    }

    /// How it is captured and what that costs, in words.
    pub fn method(&self, scan_budget: f64) -> String {
        let shared = if self.has_shared_log() { "shared " } else { "" };
        match &self.log {
            Some(log) if log.replayable => format!("every change, from its {shared}log"),
            Some(_) => format!("net changes, from its {shared}log joined to the table"),
            None if self.capture() == Capture::Cdc => "every change, from its change table".into(),
            None if self.feed.is_some() => {
                "net changes, from CHANGETABLE joined to the table".into()
            }
            None => format!(
                "net changes, by {}: full scans, in at most {}% of the time",
                ["comparing all rows", "ORA_ROWSCN"][usize::from(self.has_row_scn)],
                scan_budget * 100.0
            ),
        }
    }

    pub fn has_shared_log(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.views.is_some())
    }

    /// The columns beside the key that `only_when_changed` names, if it leaves any out.
    pub fn watched_columns(&self) -> Option<impl Iterator<Item = &Column>> {
        let columns = self.columns.iter().enumerate();
        let watched = columns.filter(|(place, column)| column.watched && !self.key.contains(place));
        let filters = self.columns.iter().any(|column| !column.watched);
        filters.then_some(watched.map(|(_, column)| column))
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|&place| &self.columns[place])
    }

    /// The key's cells among those of a whole row.
    pub fn key_of<'a>(&'a self, row: &'a [Cell]) -> impl Iterator<Item = &'a Cell> + Clone {
        self.key.iter().map(move |&place| &row[place])
    }

    pub fn bound_of(&self, row: &[Cell]) -> Bound {
        self.key_of(row).map(Cell::to_string).collect()
    }

    /// A key for a message, such as `(ID=7)`.
    pub fn show_key<'a>(&self, key: impl Iterator<Item = &'a Cell>) -> String {
        let parts = self.key_columns().zip(key);
        let parts: Vec<_> = parts.map(|(c, v)| format!("{}={v}", c.name)).collect();
        format!("({})", parts.join(", "))
    }

    /// Changes whenever rows read or logged before may differ from rows read or logged now.
    pub fn shape(&self, seed: u64) -> i64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::with_seed(seed);
        for column in &self.columns {
            let Column {
                name,
                declared,
                kind,
                bit,
                masked,
                watched,
                ..
            } = column;
            let padding = column.width * u32::from(column.family == Family::Padded);
            let text = format!("{name}\0{declared}\0{kind} {padding} {bit} {masked} {watched}\0");
            hasher.update(text.as_bytes());
        }
        hasher.update(&[u8::from(self.log.as_ref().is_some_and(|l| l.replayable))]);
        hasher.digest() as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_vector_names_the_columns_of_its_bits_and_none_past_its_end() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let (bits, length) = (rng.u128(..), rng.usize(..=16));
            for bit in (0..140).chain([u32::MAX]) {
                let column = Column {
                    name: String::new(),
                    kind: Kind::Text,
                    family: Family::Other,
                    declared: String::new(),
                    width: 0,
                    bit,
                    overridden: false,
                    masked: false,
                    watched: true,
                };
                let expected = (bit < 8 * length as u32).then(|| bits & 1 << bit != 0);
                assert_eq!(column.is_in(&bits.to_le_bytes()[..length]), expected);
            }
        }
    }

    #[test]
    fn a_kind_reads_as_people_type_it() {
        let decimal = Kind::Decimal {
            precision: 12,
            scale: 2,
        };
        assert_eq!(Kind::try_from("DECIMAL (12, 2)".to_owned()), Ok(decimal));
        assert_eq!(Kind::try_from(decimal.to_string()), Ok(decimal));
        for text in ["decimal(39,0)", "decimal(2,3)", "decimal(0,0)", "int"] {
            assert!(Kind::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
