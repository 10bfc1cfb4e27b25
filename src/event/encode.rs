//! Turns one table's cells into the Avro bytes of keys and rows.

use hmac::{Hmac, KeyInit, Mac};
use sha1::{Digest, Sha1};

use super::names::{avro_name, table_topic};
use super::scalar::{Scalar, hash_share, put};
use super::{EVENT_BYTES_MAX, Registry, Schemas, frame};
use crate::config::{Config, Oversize, TableConfig};
use crate::model::{Cell, Column, Fault, FaultKind, Result, Table};

/// The branches of a `["null", T]` union, as Avro writes them.
pub(super) const NULL: u8 = 0;
pub(super) const PRESENT: u8 = 2;

pub type RowHash = u128;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key {
    /// The Kafka record's key.
    pub bytes: Vec<u8>,
    /// Each key column's Avro bytes, after their length. A hashed key does not hold them, and the
    /// `before` of a delete needs them.
    pub columns: Vec<u8>,
}

/// A row, ready to stand as `before` or `after`. Its buffers are meant to be reused.
#[derive(Clone, Debug, Default)]
pub struct Image {
    pub key: Key,
    pub row: Vec<u8>,
    /// Set only by [`Encoder::hashed_image`].
    pub hash: RowHash,
}

pub struct Encoder {
    pub table: Table,
    pub topic: String,
    /// The topic's count when the table was opened.
    pub partitions: Option<i32>,
    pub key_schema_id: i32,
    pub value_schema_id: i32,
    pub config: TableConfig,
    pub(super) fields: Vec<Field>,
    pub(super) event_bytes_max: usize,
    watched: std::collections::HashSet<String>,
    mask: Option<Hmac<sha2::Sha256>>,
}

pub(super) struct Field {
    pub name: String,
    /// Whether it counts in the row's hash.
    watched: bool,
    key_place: Option<usize>,
}

impl Key {
    pub(super) fn push_column(&mut self, value: &Scalar) -> Result<()> {
        let start = self.columns.len() + 4;
        self.columns.resize(start, 0);
        value.write(&mut self.columns)?;
        let length = (self.columns.len() - start) as u32;
        self.columns[start - 4..start].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.columns[..];
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            let (part, tail) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            rest = tail;
            Some(part)
        })
    }
}

impl Encoder {
    /// Registers the table's schemas. `topic_bytes_max` is the topic's `max.message.bytes`.
    pub fn register(
        pipeline: &Config,
        config: &TableConfig,
        table: Table,
        topic_bytes_max: usize,
        registry: &dyn Registry,
    ) -> Result<Self> {
        /// For the envelope's fixed fields, changed columns, and Kafka's own framing.
        const OVERHEAD: usize = 128 << 10;
        let topic = table_topic(&pipeline.name, config);
        let schemas = Schemas::of(&pipeline.name, &table, config)?;
        let [key, value] = schemas.by_subject(&topic);
        let mask = pipeline
            .mask_key
            .as_ref()
            .filter(|_| table.columns.iter().any(|c| c.masked));
        let mask = mask.map(|key| Hmac::new_from_slice(key.expose().as_bytes()));
        let field = |(place, column): (usize, &Column)| Field {
            name: avro_name(&column.name),
            watched: column.watched,
            key_place: table.key.iter().position(|&keyed| keyed == place),
        };
        Ok(Self {
            key_schema_id: registry.register(&key.0, key.1)?,
            value_schema_id: registry.register(&value.0, value.1)?,
            fields: table.columns.iter().enumerate().map(field).collect(),
            event_bytes_max: EVENT_BYTES_MAX
                .min(topic_bytes_max)
                .saturating_sub(OVERHEAD),
            watched: table
                .columns
                .iter()
                .filter(|c| c.watched)
                .map(|c| avro_name(&c.name))
                .collect(),
            mask: mask.transpose().map_err(Fault::internal)?,
            config: config.clone(),
            topic,
            partitions: None,
            table,
        })
    }

    /// Changes whenever rows encoded before may differ from rows encoded now.
    pub fn shape(&self) -> i64 {
        let masked = self.masked(&Cell::Null).unwrap_or_default();
        self.table
            .shape(xxhash_rust::xxh3::xxh3_64(masked.as_bytes()))
    }

    /// HMAC-SHA256 of the canonical text, in lower-case hex.
    fn masked(&self, cell: &Cell) -> Option<String> {
        let mac = self.mask.clone()?.chain_update(cell.to_string());
        Some(hex::encode(mac.finalize().into_bytes()))
    }

    /// Encodes a key from its cells, in key order.
    pub fn key<'a>(
        &self,
        cells: impl Iterator<Item = &'a Cell> + Clone,
        key: &mut Key,
    ) -> Result<()> {
        key.columns.clear();
        for (column, cell) in self.table.key_columns().zip(cells.clone()) {
            let value = Scalar::from_cell(cell, column.kind)
                .ok_or_else(|| self.misfit(column, cell, cells.clone()))?;
            key.push_column(&value)?;
        }
        let mut bytes = std::mem::take(&mut key.bytes);
        bytes.clear();
        bytes.extend(frame(self.key_schema_id));
        if self.config.key_hash.is_some() {
            put(&mut bytes, &apache_avro::Schema::String, sha1_of(cells))?;
        } else {
            key.parts().for_each(|part| bytes.extend_from_slice(part));
        }
        key.bytes = bytes;
        Ok(())
    }

    pub fn image(&self, row: &[Cell], image: &mut Image) -> Result<()> {
        self.encode(row, image, false)
    }

    pub fn hashed_image(&self, row: &[Cell], image: &mut Image) -> Result<()> {
        self.encode(row, image, true)
    }

    fn encode(&self, row: &[Cell], image: &mut Image, hashed: bool) -> Result<()> {
        self.key(self.table.key_of(row), &mut image.key)?;
        let mut omitted = Vec::new();
        while let Some((place, size)) = self.encode_without(&omitted, row, image, hashed)? {
            let (table, column) = (&self.table, &self.table.columns[place].name);
            let key = table.show_key(table.key_of(row));
            if self.config.oversize == Oversize::Stop || table.key.contains(&place) {
                return Err(self.too_large(&key, column, size));
            }
            tracing::warn!(
                "{}: {column} of row {key} is too large, and reads as null",
                table.name
            );
            omitted.push(place);
        }
        Ok(())
    }

    /// If the row is too large, returns the place of its largest value, and the row's size.
    fn encode_without(
        &self,
        omitted: &[usize],
        row: &[Cell],
        image: &mut Image,
        hashed: bool,
    ) -> Result<Option<(usize, u64)>> {
        image.row.clear();
        image.hash = 0;
        let mut largest = (0, 0);
        let cells = self.table.columns.iter().zip(&self.fields).zip(row);
        for (place, ((column, field), cell)) in cells.enumerate() {
            if matches!(cell, Cell::Null) || omitted.contains(&place) {
                image.row.push(NULL);
                continue;
            }
            let value = match cell {
                Cell::Oversize(size) => return Ok(Some((place, *size))),
                _ if column.masked => self.masked(cell).map(|text| Scalar::Text(text.into())),
                _ => Scalar::from_cell(cell, column.kind),
            };
            if field.key_place.is_none() {
                image.row.push(PRESENT);
            }
            let start = image.row.len();
            value
                .ok_or_else(|| self.misfit(column, cell, self.table.key_of(row)))?
                .write(&mut image.row)?;
            let written = &image.row[start..];
            largest = largest.max((written.len(), place));
            if hashed && field.watched {
                image.hash = image.hash.wrapping_add(hash_share(&field.name, written));
            }
        }
        // The key stands in the record's key, and in a `before` that holds nothing else.
        let size = image.row.len() + image.key.bytes.len() + image.key.columns.len();
        Ok((!self.fits(size)).then_some((largest.1, size as u64)))
    }

    /// Whether a field of a published row counts in its hash. One that has been dropped does not.
    pub(super) fn watches(&self, field: &str) -> bool {
        self.watched.contains(field)
    }

    /// Whether these are the bytes of a key of this table's.
    pub fn wrote(&self, key: &[u8]) -> bool {
        key.starts_with(&frame(self.key_schema_id))
    }

    /// Whether the topic takes an event with this many bytes of key and rows.
    pub fn fits(&self, size: usize) -> bool {
        size <= self.event_bytes_max
    }

    /// Writes the row that holds this key and nothing else. False if the key's columns are unknown.
    pub(super) fn key_only(&self, key: &Key, out: &mut Vec<u8>) -> bool {
        self.fields.iter().all(|field| match field.key_place {
            Some(place) => key.parts().nth(place).map(|p| out.extend(p)).is_some(),
            None => {
                out.push(NULL);
                true
            }
        })
    }

    fn too_large(&self, key: &str, column: &str, size: u64) -> Fault {
        Fault::table(
            format!(
                "row {key} has a size of {size}, most of it in {column}, and an event holds at \
                 most {} bytes",
                self.event_bytes_max
            ),
            "shorten the value, list the column in exclude_columns, or set oversize = \"null\" to \
             publish such values as null",
        )
    }

    fn misfit<'a>(
        &self,
        column: &Column,
        cell: &Cell,
        key: impl Iterator<Item = &'a Cell>,
    ) -> Fault {
        let (key, name) = (self.table.show_key(key), &column.name);
        match cell {
            Cell::Null => Fault::table(
                format!("row {key} has a null in its key column {name}"),
                "fill the column, add a primary key or a unique index on NOT NULL columns, or \
                 choose other columns with key = [...]",
            ),
            Cell::Time(time) if time.micros().is_none() => Fault::table(
                format!("row {key} has a day in {name} that the Gregorian calendar lacks"),
                format!("correct the value, or set types = {{ {name} = \"string\" }}"),
            ),
            // Without an override, the column was most likely widened after it was described.
            _ => Fault::new(
                [FaultKind::StaleCatalog, FaultKind::Table][usize::from(column.overridden)],
                format!(
                    "row {key} has a value in {name} that {} cannot hold",
                    column.kind
                ),
                format!("correct the value, or give {name} a wider type under `types`"),
            ),
        }
    }
}

/// SHA-1, in lower-case hex, of each column's canonical text as a netstring: `2:DE,4:1234,`.
fn sha1_of<'a>(cells: impl Iterator<Item = &'a Cell>) -> String {
    let mut sha1 = Sha1::new();
    for cell in cells {
        let text = cell.to_string();
        sha1.update(format!("{}:{text},", text.len()));
    }
    hex::encode(sha1.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hashed_key_keeps_its_columns_apart() {
        let hash = |a: &str, b: &str| sha1_of([Cell::Text(a.into()), Cell::Text(b.into())].iter());
        assert_ne!(hash("AB", "C"), hash("A", "BC"));
        assert_ne!(hash("A,1:B", "C"), hash("A", "B,1:C"));
    }
}
