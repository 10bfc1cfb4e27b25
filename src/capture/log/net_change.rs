//! Publishes each logged key once per poll, with the row that the table holds in the poll's view.
//!
//! The key existed before if (exists now) - inserts + deletes is 1. That needs no order among its
//! log rows, so it is right for any log that holds the key, and for keys that one statement shifts.

use super::section::Section;
use crate::capture::{Dml, LogRow};
use crate::event::{Change, Encoder, Image, Key, Op, Transaction};
use crate::model::{Backlog, Cell, Result, Table, Xid};

pub struct NetChange {
    backlog: Backlog,
    /// Under `only_when_changed`.
    filters: bool,
    /// The key being read, and its current row if the table has one.
    key: Key,
    key_hash: Option<i64>,
    image: Option<Image>,
    spare: Image,
    next_key: Key,
    /// What its uncovered rows add up to, once there is one.
    sum: Option<Sum>,
    vector: Vec<u8>,
}

struct Sum {
    balance: i64,
    only_updates: bool,
    /// Under `only_when_changed`: the watched values, while all its rows have the same.
    unchanged: Option<Vec<Cell>>,
    has_new_image: bool,
    /// `None` if several transactions changed the key.
    xid: Option<Xid>,
}

impl NetChange {
    pub fn new(backlog: Backlog, table: &Table) -> Self {
        Self {
            backlog,
            filters: table.watched_columns().is_some(),
            key: Key::default(),
            key_hash: None,
            image: None,
            spare: Image::default(),
            next_key: Key::default(),
            sum: None,
            vector: Vec::new(),
        }
    }

    /// Moves on to the row's key, covered or not, since only a key's first row has its values.
    /// True if a batch may be cut before this row: a receipt cannot part keys of equal hash.
    pub fn reach(
        &mut self,
        row: &LogRow,
        encoder: &Encoder,
        section: &mut Section,
    ) -> Result<bool> {
        let new_hash = std::mem::replace(&mut self.key_hash, row.key_hash) != row.key_hash;
        if self.backlog == Backlog::Superseded {
            return Ok(new_hash);
        }
        encoder.key(row.key.iter(), &mut self.next_key)?;
        if self.next_key.bytes != self.key.bytes {
            self.close(section)?;
            std::mem::swap(&mut self.key, &mut self.next_key);
            if encoder.table.key_of(row.values).any(|c| *c != Cell::Null) {
                encoder.image(row.values, &mut self.spare)?;
                self.image = Some(std::mem::take(&mut self.spare));
            }
        }
        Ok(new_hash)
    }

    pub fn take(&mut self, row: &LogRow, section: &mut Section) {
        section.cover(row, row.key_hash.unwrap_or_default());
        let sum = self.sum.get_or_insert_with(|| {
            row.vector.clone_into(&mut self.vector);
            Sum {
                balance: 0,
                only_updates: true,
                unchanged: self.filters.then(|| row.watched.to_vec()),
                // With only the key watched, there are no values to compare.
                has_new_image: row.watched.is_empty(),
                xid: Some(row.xid),
            }
        });
        sum.balance += row.balance();
        sum.unchanged.take_if(|cells| cells != row.watched);
        sum.has_new_image |= row.dml == Dml::UpdateNew;
        sum.only_updates &= matches!(row.dml, Dml::UpdateOld | Dml::UpdateNew);
        sum.xid = sum.xid.filter(|&xid| xid == row.xid);
        self.vector.truncate(row.vector.len());
        for (all, one) in self.vector.iter_mut().zip(row.vector) {
            *all |= one;
        }
    }

    /// Publishes the key being read.
    pub fn close(&mut self, section: &mut Section) -> Result<()> {
        let image = self.image.take();
        if let Some(sum) = self.sum.take()
            && self.backlog != Backlog::Superseded
        {
            // Anything but 0 or 1 follows a bypass of the log, and an event is then the safe side.
            let existed = i64::from(image.is_some()) - sum.balance != 0;
            let op = match (existed, &image) {
                (false, Some(_)) => Some(Op::Create),
                (true, Some(_)) => Some(Op::Update),
                (true, None) => Some(Op::Delete),
                (false, None) => None,
            };
            let known = op == Some(Op::Update) && sum.only_updates;
            let known = known && self.backlog == Backlog::Trusted;
            match op {
                // Not a silent key: a first load must still publish the row.
                Some(_) if known && sum.has_new_image && sum.unchanged.is_some() => {}
                Some(op) => section.events.push(Change {
                    transaction: sum.xid.map(Transaction::Xid),
                    vector: if known { &self.vector } else { &[] },
                    ..Change::bare(op, &self.key, image.as_ref().map(|image| &*image.row))
                })?,
                None => section.silent_keys.push(self.key.bytes.clone()),
            }
        }
        if let Some(image) = image {
            self.spare = image;
        }
        Ok(())
    }
}
