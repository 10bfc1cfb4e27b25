//! SQL Server's column types: what each becomes in an event, how it is selected, and how it is bound.

use std::fmt::Write;

use tiberius::ColumnData;
use tiberius::time::{DateTime2, Time};

use crate::model::{Cell, Column, Family, Kind, WallTime};

/// From 0001-01-01, where `date` starts, to 1900-01-01, where `datetime` does.
const DAYS_TO_1900: i64 = 693_595;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// A column's type as DDL spells it, and what it becomes. `None` if it is not carried.
pub fn describe(
    name: &str,
    bytes: i64,
    precision: u32,
    scale: u32,
) -> (String, Option<(Kind, Family)>) {
    let length = |per_char: i64| match bytes {
        -1 => format!("{name}(max)"),
        _ => format!("{name}({})", bytes / per_char),
    };
    let declared = match name {
        "decimal" | "numeric" => format!("{name}({precision},{scale})"),
        "time" | "datetime2" | "datetimeoffset" => format!("{name}({scale})"),
        "char" | "varchar" | "binary" | "varbinary" => length(1),
        "nchar" | "nvarchar" => length(2),
        _ => name.to_owned(),
    };
    let sized = if bytes == -1 {
        Family::Lob
    } else {
        Family::Other
    };
    let typed = match name {
        "bit" => (Kind::Boolean, Family::Other),
        "tinyint" | "smallint" | "int" | "bigint" => (Kind::Long, Family::Number),
        "decimal" | "numeric" if scale == 0 && precision <= 18 => (Kind::Long, Family::Number),
        "decimal" | "numeric" | "money" | "smallmoney" => {
            (Kind::Decimal { precision, scale }, Family::Number)
        }
        "real" => (Kind::Float, Family::Float),
        "float" => (Kind::Double, Family::Float),
        "date" | "datetime" | "smalldatetime" => (Kind::TimestampMillis, Family::Time),
        "datetime2" => match scale {
            0..=3 => (Kind::TimestampMillis, Family::Time),
            4..=6 => (Kind::TimestampMicros, Family::Time),
            _ => (Kind::Text, Family::Time),
        },
        "datetimeoffset" => (Kind::Text, Family::Zoned),
        "time" | "uniqueidentifier" | "hierarchyid" => (Kind::Text, Family::Other),
        "char" | "nchar" => (Kind::Text, Family::Padded),
        "varchar" | "nvarchar" => (Kind::Text, sized),
        "text" | "ntext" | "xml" | "json" | "vector" => (Kind::Text, Family::Lob),
        "binary" | "varbinary" | "timestamp" => (Kind::Bytes, sized),
        "image" | "geography" | "geometry" => (Kind::Bytes, Family::Lob),
        _ => return (declared, None),
    };
    (declared, Some(typed))
}

/// A declared type less its length, and less the collation that may follow it.
pub fn base(column: &Column) -> &str {
    column.declared.split(['(', ' ']).next().unwrap_or_default()
}

/// The expression that delivers a value exactly.
pub fn select(value: &str, column: &Column) -> String {
    let target = match (base(column), column.family) {
        // The driver reads money as a float, and knows only some code pages.
        ("money" | "smallmoney", _) => "decimal(19,4)".into(),
        ("char" | "varchar", _) if (1..=4000).contains(&column.width) => {
            format!("nvarchar({})", column.width)
        }
        ("char" | "varchar" | "hierarchyid", _) => "nvarchar(max)".into(),
        ("nvarchar" | "varbinary", _) => return value.into(),
        (_, Family::Lob) if column.kind == Kind::Bytes => "varbinary(max)".into(),
        (_, Family::Lob) => "nvarchar(max)".to_owned(),
        _ => return value.into(),
    };
    format!("CAST({value} AS {target})")
}

/// From a value's canonical text: the text to bind, and the SQL around its placeholder. The cast to
/// the column's own type lets an index serve, and makes a `datetime` equal itself.
pub fn bind(column: &Column, text: &str, placeholder: impl FnOnce(String) -> String) -> String {
    let (declared, collation) = column
        .declared
        .split_once(' ')
        .unwrap_or((&column.declared, ""));
    let start = |length: usize| text.get(..length).unwrap_or(text).to_owned();
    let text = match base(column) {
        "date" => start("2000-01-01".len()),
        "datetime" | "smalldatetime" => start("2000-01-01T00:00:00.000".len()),
        "datetime2" => start("2000-01-01T00:00:00.0000000".len()),
        "binary" | "varbinary" => {
            return format!("CONVERT({declared}, {}, 2)", placeholder(text.into()));
        }
        "timestamp" => return format!("CONVERT(binary(8), {}, 2)", placeholder(text.into())),
        _ => text.to_owned(),
    };
    match collation {
        "" => format!("CAST({} AS {declared})", placeholder(text)),
        _ => format!("CAST({} {collation} AS {declared})", placeholder(text)),
    }
}

/// `spare` is the cell's last value, whose buffer may be reused.
pub fn cell(data: ColumnData<'static>, spare: Cell) -> Cell {
    let cell = match data {
        ColumnData::U8(n) => n.map(|n| number(n.into(), 0, spare)),
        ColumnData::I16(n) => n.map(|n| number(n.into(), 0, spare)),
        ColumnData::I32(n) => n.map(|n| number(n.into(), 0, spare)),
        ColumnData::I64(n) => n.map(|n| number(n.into(), 0, spare)),
        ColumnData::Numeric(n) => n.map(|n| number(n.value(), n.scale().into(), spare)),
        ColumnData::F32(value) => value.map(Cell::Float),
        ColumnData::F64(value) => value.map(Cell::Double),
        ColumnData::Bit(value) => value.map(Cell::Boolean),
        ColumnData::String(text) => text.map(|text| Cell::Text(text.into_owned())),
        ColumnData::Xml(xml) => xml.map(|xml| Cell::Text(xml.to_string())),
        ColumnData::Guid(guid) => guid.map(|guid| Cell::Text(format!("{guid:X}"))),
        ColumnData::Binary(bytes) => bytes.map(|bytes| Cell::Bytes(bytes.into_owned())),
        ColumnData::Date(date) => date.map(|date| Cell::Time(wall(date.days().into(), 0))),
        ColumnData::DateTime2(time) => time.map(|time| Cell::Time(wall_of(time, 0))),
        // Its ticks are 1/300 s, which the server shows rounded to the millisecond.
        ColumnData::DateTime(time) => time.map(|time| {
            let millis = (i64::from(time.seconds_fragments()) * 10 + 1) / 3;
            Cell::Time(wall(
                DAYS_TO_1900 + i64::from(time.days()),
                millis * 1_000_000,
            ))
        }),
        // The driver's name for the field misleads: it holds minutes.
        ColumnData::SmallDateTime(time) => time.map(|time| {
            let nanos = i64::from(time.seconds_fragments()) * 60_000_000_000;
            Cell::Time(wall(DAYS_TO_1900 + i64::from(time.days()), nanos))
        }),
        ColumnData::Time(time) => {
            time.map(|time| Cell::Text(to_100_ns(wall(0, nanos(time)))[11..].into()))
        }
        // The wire holds UTC, and the offset only says how to show it.
        ColumnData::DateTimeOffset(time) => time.map(|time| {
            let (local, offset) = (
                wall_of(time.datetime2(), time.offset()),
                time.offset().unsigned_abs(),
            );
            let sign = if time.offset() < 0 { '-' } else { '+' };
            Cell::Text(format!(
                "{}{sign}{:02}:{:02}",
                to_100_ns(local),
                offset / 60,
                offset % 60
            ))
        }),
    };
    cell.unwrap_or_default()
}

fn number(unscaled: i128, scale: usize, mut spare: Cell) -> Cell {
    let text = spare.clear_number();
    if scale == 0 {
        text.push_str(itoa::Buffer::new().format(unscaled));
    } else {
        let sign = if unscaled < 0 { "-" } else { "" };
        let _ = write!(text, "{sign}{:01$}", unscaled.unsigned_abs(), scale + 1);
        text.insert(text.len() - scale, '.');
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    }
    spare
}

fn nanos(time: Time) -> i64 {
    (time.increments() as i64).saturating_mul(10_i64.pow(9_u32.saturating_sub(time.scale().into())))
}

fn wall_of(time: DateTime2, offset_minutes: i16) -> WallTime {
    let shifted = nanos(time.time()).saturating_add(i64::from(offset_minutes) * 60_000_000_000);
    wall(time.date().days().into(), shifted)
}

/// So many days and nanoseconds after the start of year 1.
fn wall(days: i64, nanos: i64) -> WallTime {
    let days = days + nanos.div_euclid(NANOS_PER_DAY);
    let date =
        jiff::civil::date(1, 1, 1).saturating_add(jiff::SignedDuration::from_hours(days * 24));
    let nanos = nanos.rem_euclid(NANOS_PER_DAY);
    let seconds = nanos / 1_000_000_000;
    WallTime {
        year: date.year(),
        month: date.month() as u8,
        day: date.day() as u8,
        hour: (seconds / 3600) as u8,
        minute: (seconds / 60 % 60) as u8,
        second: (seconds % 60) as u8,
        nanosecond: (nanos % 1_000_000_000) as u32,
    }
}

fn to_100_ns(time: WallTime) -> String {
    let mut text = time.to_string();
    text.truncate(text.len() - 2);
    text
}

#[cfg(test)]
mod tests {
    use tiberius::time::{Date, DateTime, DateTimeOffset};

    use super::*;

    fn text(data: ColumnData<'static>) -> String {
        cell(data, Cell::Null).to_string()
    }

    #[test]
    fn an_offset_is_applied_once() {
        let utc = DateTime2::new(Date::new(719_162 + 13_641), Time::new(12_291_234_567, 7));
        let data = ColumnData::DateTimeOffset(Some(DateTimeOffset::new(utc, 735)));
        assert_eq!(text(data), "2007-05-08T12:35:29.1234567+12:15");
    }

    #[test]
    fn datetime_ticks_round_as_the_server_shows_them() {
        let at = |ticks| text(ColumnData::DateTime(Some(DateTime::new(0, ticks))));
        assert_eq!(at(299), "1900-01-01T00:00:00.997000000");
        assert_eq!(at(298), "1900-01-01T00:00:00.993000000");
    }

    #[test]
    fn decimals_have_no_needless_zero() {
        let show = |unscaled, scale| number(unscaled, scale, Cell::Null).to_string();
        assert_eq!(
            [show(-50, 2), show(0, 4), show(1000, 1), show(100, 0)],
            ["-0.5", "0", "100", "100"]
        );
    }
}
