//! One value as a source delivers it.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell {
    #[default]
    Null,
    /// Plain decimal text with no exponent and no needless zero, such as `-0.5` or `1200`.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    Float(f32),
    Double(f64),
    Boolean(bool),
    Time(WallTime),
    /// A large object of this length, which was left in the database.
    Oversize(u64),
}

/// A date and time with no zone. Years count as in ISO 8601, where 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WallTime {
    pub year: i16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub nanosecond: u32,
}

impl WallTime {
    /// Microseconds since 1970, or `None` for a day that the Gregorian calendar lacks.
    pub fn micros(self) -> Option<i64> {
        const EPOCH: jiff::civil::DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
        let small = |part: u8| i8::try_from(part).ok();
        let time = jiff::civil::DateTime::new(
            self.year,
            small(self.month)?,
            small(self.day)?,
            small(self.hour)?,
            small(self.minute)?,
            small(self.second)?,
            0,
        );
        let seconds = time.ok()?.duration_since(EPOCH).as_secs();
        Some(seconds * 1_000_000 + i64::from(self.nanosecond / 1000))
    }
}

impl fmt::Display for WallTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.year < 0 { "-" } else { "" };
        write!(
            f,
            "{sign}{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}",
            self.year.unsigned_abs(),
            self.month,
            self.day,
            self.hour,
            self.minute,
            self.second,
            self.nanosecond
        )
    }
}

/// The canonical text. Hashed keys and stored key ranges are made of it, so it must not change.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Number(text) | Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => f.write_str(&hex::encode_upper(bytes)),
            Self::Float(value) => value.fmt(f),
            Self::Double(value) => value.fmt(f),
            Self::Boolean(value) => value.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::Oversize(length) => write!(f, "({length} long)"),
        }
    }
}

impl Cell {
    /// Makes this a number with no text yet, in its own buffer if it was a number before.
    #[inline]
    pub fn clear_number(&mut self) -> &mut String {
        match self {
            Self::Number(text) => {
                text.clear();
                text
            }
            _ => {
                *self = Self::Number(String::new());
                self.clear_number()
            }
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Number(text) | Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn parse<T: std::str::FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }
}
