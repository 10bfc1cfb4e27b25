//! The records of a watermark topic: a text key, and a value of one version byte and Avro.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::{Serialize, de::DeserializeOwned};

use super::{Broker, End, Producer, Record, Start, watermark_topic};
use crate::model::{
    Fault, FaultKind, LaneMark, Number, Receipt, Report, Result, TableMark, TableName,
};

const VERSION: u8 = 1;

pub(super) type Stored = LazyLock<Option<Schema>>;

macro_rules! stored {
    ($file:literal) => {
        std::sync::LazyLock::new(|| {
            apache_avro::Schema::parse_str(include_str!(concat!("../../schemas/", $file))).ok()
        })
    };
}
pub(super) use stored;

static LANE: Stored = stored!("lane-mark.avsc");
static TABLE: Stored = stored!("table-mark.avsc");
static RECEIPT: Stored = stored!("receipt.avsc");
static REPORT: Stored = stored!("report.avsc");

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Lane(LaneMark),
    Table(TableName, TableMark),
    /// The table has moved to another lane.
    Moved(TableName),
    /// A table's receipts live in numbered slots, which are reused so that keys stay few.
    Receipt(TableName, u32, Option<Receipt>),
    Report(TableName, Report),
}

impl Mark {
    pub fn send(&self, producer: &mut dyn Producer, topic: &str, number: Number) -> Result<()> {
        let (key, value) = self.encode()?;
        let (key, value) = (key.as_bytes(), value.as_deref());
        producer.send(topic, Record::new(key, value, number))
    }

    fn encode(&self) -> Result<(String, Option<Vec<u8>>)> {
        Ok(match self {
            Self::Lane(lane) => ("lane".into(), Some(write(&LANE, lane)?)),
            Self::Table(name, mark) => (format!("table:{name}"), Some(write(&TABLE, mark)?)),
            Self::Moved(name) => (format!("table:{name}"), None),
            Self::Receipt(name, slot, receipt) => (
                format!("receipt:{slot}:{name}"),
                receipt.as_ref().map(|r| write(&RECEIPT, r)).transpose()?,
            ),
            Self::Report(name, report) => (format!("report:{name}"), Some(write(&REPORT, report)?)),
        })
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self> {
        let key = String::from_utf8_lossy(key);
        Self::parse(&key, body(&key, value)?).ok_or_else(|| corrupt(&key))
    }

    fn parse(key: &str, body: Option<&[u8]>) -> Option<Self> {
        let (kind, name) = key.split_once(':').unwrap_or((key, ""));
        Some(match kind {
            "lane" => Self::Lane(read(&LANE, body?)?),
            "table" if body.is_none() => Self::Moved(name.parse().ok()?),
            "table" => Self::Table(name.parse().ok()?, read(&TABLE, body?)?),
            "report" => Self::Report(name.parse().ok()?, read(&REPORT, body?)?),
            "receipt" => {
                let (slot, name) = name.split_once(':')?;
                let receipt = match body {
                    Some(body) => Some(read(&RECEIPT, body)?),
                    None => None,
                };
                Self::Receipt(name.parse().ok()?, slot.parse().ok()?, receipt)
            }
            _ => return None,
        })
    }
}

/// What follows the version byte.
pub(super) fn body<'a>(key: &str, value: Option<&'a [u8]>) -> Result<Option<&'a [u8]>> {
    Ok(match value {
        Some([VERSION, body @ ..]) => Some(body),
        Some([version, ..]) if *version > VERSION => {
            return Err(Fault::new(
                FaultKind::Diverged,
                format!(
                    "the watermark record `{key}` has format version {version}, newer than \
                         the {VERSION} that this release reads"
                ),
                "upgrade highwater to the release that wrote it, or a later one",
            ));
        }
        Some(_) => return Err(corrupt(key)),
        None => None,
    })
}

fn corrupt(key: &str) -> Fault {
    Fault::new(
        FaultKind::Diverged,
        format!("the watermark record {key:?} cannot be read"),
        "check that nothing else writes to the watermark topic; then see \"Starting over\" in \
         docs/operations.md",
    )
}

/// A checksum follows the Avro, since most damage to Avro still decodes, as other numbers.
pub(super) fn write<T: Serialize>(schema: &Stored, value: &T) -> Result<Vec<u8>> {
    let schema = schema.as_ref();
    let schema = schema.ok_or_else(|| Fault::internal("a watermark schema is invalid"))?;
    let mut bytes = vec![VERSION];
    GenericDatumWriter::builder(schema)
        .build()
        .and_then(|writer| writer.write_ser(&mut bytes, value))
        .map_err(Fault::internal)?;
    bytes.extend(checksum(&bytes[1..]));
    Ok(bytes)
}

pub(super) fn read<T: DeserializeOwned>(schema: &Stored, body: &[u8]) -> Option<T> {
    let (mut avro, sum) = body.split_last_chunk()?;
    if checksum(avro) != *sum {
        return None;
    }
    let reader = GenericDatumReader::builder(schema.as_ref()?).build().ok()?;
    reader.read_deser(&mut avro).ok()
}

fn checksum(avro: &[u8]) -> [u8; 8] {
    xxhash_rust::xxh3::xxh3_64(avro).to_be_bytes()
}

/// The last record of each key.
#[derive(Debug, Default)]
pub struct Watermarks {
    pub lane: Option<LaneMark>,
    pub tables: BTreeMap<TableName, TableMark>,
    pub receipts: BTreeMap<TableName, BTreeMap<u32, Receipt>>,
}

impl Watermarks {
    /// The highest, since a table that came from another lane brings that lane's number.
    pub fn number(&self) -> Number {
        let tables = self.tables.values().map(|mark| mark.number);
        let lane = self.lane.as_ref().map(|lane| lane.number);
        tables.chain(lane).max().unwrap_or_default()
    }

    /// Every lane that the pipeline has ever had.
    pub fn lanes(broker: &dyn Broker, pipeline: &str) -> Result<Vec<String>> {
        let (prefix, topics) = (watermark_topic(pipeline, ""), broker.topics()?);
        let lanes = topics
            .iter()
            .filter_map(|topic| topic.strip_prefix(&prefix));
        Ok(lanes
            .filter(|lane| !lane.contains('.'))
            .map(str::to_owned)
            .collect())
    }

    /// What each lane has committed, for a reader that fences nobody.
    pub fn of_pipeline(broker: &dyn Broker, pipeline: &str) -> Result<BTreeMap<String, Self>> {
        Self::of_pipeline_to(broker, pipeline, End::Stable)
    }

    pub fn of_pipeline_to(
        broker: &dyn Broker,
        pipeline: &str,
        end: End,
    ) -> Result<BTreeMap<String, Self>> {
        let read = |lane: String| {
            let stored = Self::read(broker, &watermark_topic(pipeline, &lane), end)?;
            Ok((lane, stored))
        };
        Self::lanes(broker, pipeline)?
            .into_iter()
            .map(read)
            .collect()
    }

    /// The tables of all lanes that have a topic, which one that was never opened lacks.
    pub fn opened(lanes: &BTreeMap<String, Self>) -> BTreeMap<&TableName, &TableMark> {
        let all = lanes.values().flat_map(|lane| &lane.tables);
        all.filter(|(_, mark)| !mark.is_new()).collect()
    }

    pub fn read(broker: &dyn Broker, topic: &str, end: End) -> Result<Self> {
        let mut records = broker.read(topic, Start::Beginning, end)?;
        // Only the last value of each key is decoded, which keeps a long history cheap.
        let mut last = BTreeMap::<Vec<u8>, Option<Vec<u8>>>::new();
        while records.advance(&mut |record| {
            last.insert(record.key.to_vec(), record.value.map(<[u8]>::to_vec));
            Ok(())
        })? {}
        let mut all = Self::default();
        for (key, value) in &last {
            match Mark::decode(key, value.as_deref())? {
                Mark::Lane(lane) => all.lane = Some(lane),
                Mark::Table(name, mark) => drop(all.tables.insert(name, mark)),
                Mark::Receipt(name, slot, Some(receipt)) => {
                    all.receipts.entry(name).or_default().insert(slot, receipt);
                }
                Mark::Receipt(_, _, None) | Mark::Moved(_) | Mark::Report(..) => {}
            }
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{KeyRange, Phase, Position, ReadOrder, Xid};

    fn receipt(rng: &mut fastrand::Rng) -> Mark {
        let receipt = Receipt {
            order: [ReadOrder::Sequence, ReadOrder::KeyHash][rng.usize(..2)],
            first: rng.i64(..),
            last: rng.i64(..),
            transactions: (0..rng.u8(..9)).map(|_| Xid(rng.i64(..))).collect(),
        };
        let name = r#"APP."a:b""#.parse().unwrap();
        Mark::Receipt(name, rng.u32(..), Some(receipt))
    }

    fn table(rng: &mut fastrand::Rng) -> Mark {
        let text = |rng: &mut fastrand::Rng| (0..rng.u8(..6)).map(|_| rng.char(..)).collect();
        let mark = TableMark {
            number: Number(rng.i64(..)),
            topic: text(rng),
            partitions: rng.i32(..),
            error: rng.bool().then(|| text(rng)),
            hidden: (0..rng.u8(..3)).map(|_| text(rng)).collect(),
            phase: [Phase::Load, Phase::Repair, Phase::Stream][rng.usize(..3)],
            remaining: vec![KeyRange {
                after: rng.bool().then(|| vec![text(rng), text(rng)]),
                through: None,
            }],
            position: rng.bool().then(|| Position(text(rng))),
            baseline: rng.bool().then(|| rng.i64(..)),
            ..TableMark::default()
        };
        Mark::Table("APP.T".parse().unwrap(), mark)
    }

    fn decode(key: &str, value: &[u8]) -> Result<Mark> {
        Mark::decode(key.as_bytes(), Some(value))
    }

    #[test]
    fn a_record_reads_back_whole_and_any_damage_is_an_error() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let mark = [receipt, table][rng.usize(..2)](&mut rng);
            let (key, Some(mut value)) = mark.encode().unwrap() else {
                panic!("it has a value");
            };
            assert_eq!(decode(&key, &value).unwrap(), mark);
            assert!(decode(&key, &value[..rng.usize(..value.len())]).is_err());
            let place = rng.usize(..value.len());
            value[place] ^= rng.u8(1..);
            assert!(decode(&key, &value).is_err());
        }
    }

    /// If this fails, a schema has changed. Raise `VERSION`, and keep reading the older one.
    #[test]
    fn version_1_has_these_schemas_for_good() {
        static TAG: Stored = stored!("tag.avsc");
        let schemas = [&LANE, &TABLE, &RECEIPT, &REPORT, &TAG];
        let forms = schemas.map(|schema| schema.as_ref().unwrap().canonical_form());
        let digest = hex::encode(checksum(forms.concat().as_bytes()));
        assert_eq!((VERSION, &*digest), (1, "240968b7b8577b5c"));
    }

    #[test]
    fn a_newer_version_is_refused() {
        let fault = decode("lane", &[VERSION + 1, 0]).unwrap_err();
        assert!(fault.cause.contains("newer") && fault.remedy.contains("upgrade"));
    }
}
