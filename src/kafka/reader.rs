//! The one reader of topics, for recovery, key indexes, `tail`, `replay` and `apply`.
//!
//! A `read_committed` consumer reports the end of a partition at the first open transaction, which
//! can lie before records that are committed. So the reader takes the true end from an uncommitted
//! client, and waits until the stable offset has passed it before it reads. A time-out is an
//! error, never a short result.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{CALL_LIMIT, Context, create, fault};
use super::{Cluster, End, Record, Records, Start};
use crate::model::{Fault, FaultKind, Number, Result};

/// The default transaction timeout, the broker's sweep for expired ones, and some slack.
const OPEN_TRANSACTION_LIMIT: Duration = Duration::from_secs(90);
const RECORDS_PER_ADVANCE: usize = 10_000;

pub(super) struct Reader {
    consumer: BaseConsumer<Context>,
    topic: String,
    /// The offset at which each unfinished partition ends, unless the reader follows.
    ends: HashMap<i32, i64>,
    follows: bool,
    progress: Instant,
}

/// Where a partition's committed records after some watermark begin.
pub struct First {
    pub offset: i64,
    /// That record's watermark. `None` if there is none yet, and the offset is the end.
    pub number: Option<Number>,
}

/// For each partition, the first offset at or after a timestamp or a logical offset.
fn offsets_at(
    consumer: &BaseConsumer<Context>,
    topic: &str,
    partitions: i32,
    at: Offset,
) -> Result<Vec<Offset>> {
    let failed = |error| fault(&format!("list the offsets of {topic}"), &error);
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions - 1);
    list.set_all_offsets(at).map_err(failed)?;
    let list = consumer.offsets_for_times(list, CALL_LIMIT);
    let list = list.map_err(failed)?;
    let elements = list.elements();
    let offsets = elements.iter().map(|e| e.error().map(|()| e.offset()));
    offsets
        .collect::<std::result::Result<_, _>>()
        .map_err(failed)
}

pub(super) fn start_offsets(
    consumer: &BaseConsumer<Context>,
    topic: &str,
    partitions: i32,
) -> Result<Vec<i64>> {
    let starts = offsets_at(consumer, topic, partitions, Offset::Beginning)?;
    Ok(starts
        .iter()
        .map(|s| s.to_raw().unwrap_or(0).max(0))
        .collect())
}

pub(super) fn end_offsets(
    consumer: &BaseConsumer<Context>,
    topic: &str,
    partitions: i32,
) -> Result<Vec<i64>> {
    let ends = offsets_at(consumer, topic, partitions, Offset::End)?;
    let ends = ends.into_iter().map(|offset| match offset {
        Offset::Offset(end) => Ok(end),
        _ => Err(stalled(topic, "has no known end")),
    });
    ends.collect()
}

pub(super) fn partition_list(topics: &[(&str, &[i64])]) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, offsets) in topics {
        for (partition, &offset) in (0..).zip(*offsets) {
            list.add_partition_offset(topic, partition, Offset::Offset(offset))?;
        }
    }
    Ok(list)
}

fn stalled(topic: &str, how: &str) -> Fault {
    Fault::new(
        FaultKind::Unavailable,
        format!("Kafka topic {topic} {how}"),
        "check that the brokers are running; if they are, see \"A hanging transaction\" in \
         docs/runbook.md",
    )
}

impl Cluster {
    pub(super) fn existing_partitions(&self, topic: &str) -> Result<i32> {
        self.partitions(topic)?.ok_or_else(|| {
            Fault::table(
                format!("Kafka has no topic {topic}"),
                "check `name` and kafka.brokers; `highwater run` creates the topic",
            )
        })
    }

    /// Reads from an offset in each partition to the committed end.
    pub fn resume(&self, topic: &str, offsets: &[i64]) -> Result<Box<dyn Records>> {
        let mut reader = Reader::new(self, topic, End::Committed)?;
        let ends = reader.find_ends(self, offsets.len() as i32, End::Committed)?;
        let starts: Vec<_> = offsets.iter().copied().map(Offset::Offset).collect();
        reader.assign(&starts, &ends)?;
        Ok(Box::new(reader))
    }

    /// Reads between two offsets in each partition, but not past an open transaction.
    pub fn span(&self, topic: &str, starts: &[i64], ends: &[i64]) -> Result<Box<dyn Records>> {
        let mut reader = Reader::new(self, topic, End::Stable)?;
        let stable = reader.find_ends(self, ends.len() as i32, End::Stable)?;
        let ends: Vec<_> = ends
            .iter()
            .zip(stable)
            .map(|(&end, stable)| stable.min(end))
            .collect();
        let starts: Vec<_> = starts.iter().copied().map(Offset::Offset).collect();
        reader.assign(&starts, &ends)?;
        Ok(Box::new(reader))
    }

    /// A look-up by timestamp can land early, on a commit marker or on an aborted record from a
    /// fast clock. So each partition is read on from there, to its first record that counts.
    pub fn first_after(&self, topic: &str, number: Number) -> Result<Vec<First>> {
        let (mut reader, ends) = Reader::open(self, topic, Start::After(number), End::Committed)?;
        let at_end = |offset| First {
            offset,
            number: None,
        };
        let mut firsts: Vec<_> = ends.into_iter().map(at_end).collect();
        while !reader.is_done() {
            let mut found = TopicPartitionList::new();
            reader.advance(&mut |record| {
                if let Some(first @ First { number: None, .. }) =
                    firsts.get_mut(record.partition as usize)
                    && record.number > number
                {
                    (first.offset, first.number) = (record.offset, Some(record.number));
                    found.add_partition(topic, record.partition);
                }
                Ok(())
            })?;
            for place in found.elements() {
                reader.ends.remove(&place.partition());
            }
            let paused = reader.consumer.pause(&found);
            paused.map_err(|error| fault(&format!("read {topic}"), &error))?;
        }
        Ok(firsts)
    }

    /// Follows any number of topics with one client, from an offset in each partition.
    pub fn follow(&self, topics: &[(&str, &[i64])]) -> Result<Box<dyn Records>> {
        let first = topics.first().map_or("highwater", |(topic, _)| topic);
        let reader = Reader::new(self, first, End::Never)?;
        let failed = |error| fault("follow the topics", &error);
        let assignment = partition_list(topics).map_err(failed)?;
        reader.consumer.assign(&assignment).map_err(failed)?;
        Ok(Box::new(reader))
    }
}

impl Reader {
    fn new(cluster: &Cluster, topic: &str, end: End) -> Result<Self> {
        let follows = end == End::Never;
        let defaults = [
            // librdkafka assigns partitions only to a consumer with a group, which it never joins.
            // It does ask for that group's coordinator, so it names one that the ACLs allow.
            ("group.id", &*super::group::group(&cluster.config.pipeline)),
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", if follows { "100" } else { "10" }),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "4096"),
            ("queued.min.messages", "20000"),
        ];
        Ok(Self {
            consumer: create(&cluster.config, &defaults, Context::default())?,
            topic: topic.to_owned(),
            ends: HashMap::new(),
            follows,
            progress: Instant::now(),
        })
    }

    /// Also gives the offset at which each partition ends.
    pub fn open(
        cluster: &Cluster,
        topic: &str,
        start: Start,
        end: End,
    ) -> Result<(Self, Vec<i64>)> {
        let partitions = cluster.existing_partitions(topic)?;
        let mut reader = Self::new(cluster, topic, end)?;
        let ends = reader.find_ends(cluster, partitions, end)?;
        let starts = match start {
            Start::Beginning => vec![Offset::Beginning; ends.len()],
            Start::After(number) => {
                let after = Offset::Offset(number.0.saturating_add(1));
                offsets_at(&reader.consumer, topic, partitions, after)?
            }
            Start::Now => vec![Offset::End; ends.len()],
        };
        reader.assign(&starts, &ends)?;
        Ok((reader, ends))
    }

    fn find_ends(&self, cluster: &Cluster, partitions: i32, end: End) -> Result<Vec<i64>> {
        if end != End::Committed {
            return end_offsets(&self.consumer, &self.topic, partitions);
        }
        let ends = end_offsets(&cluster.offsets, &self.topic, partitions)?;
        await_stable(&self.consumer, &self.topic, &ends)?;
        Ok(ends)
    }

    fn assign(&mut self, starts: &[Offset], ends: &[i64]) -> Result<()> {
        let failed = |error| fault(&format!("read {}", self.topic), &error);
        let mut assignment = TopicPartitionList::new();
        for (partition, (&start, &end)) in (0..).zip(starts.iter().zip(ends)) {
            let (start, nothing) = match start {
                Offset::End => (Offset::Offset(end), true),
                Offset::Offset(offset) => (start, offset >= end),
                start => (start, end == 0),
            };
            if self.follows || !nothing {
                let added = assignment.add_partition_offset(&self.topic, partition, start);
                added.map_err(failed)?;
                self.ends.insert(partition, end);
            }
        }
        self.consumer.assign(&assignment).map_err(failed)
    }

    fn is_done(&self) -> bool {
        !self.follows && self.ends.is_empty()
    }
}

/// rdkafka would close the consumer in steps of 100 ms, which is most of a short command's time.
impl Drop for Reader {
    fn drop(&mut self) {
        if self.consumer.close_queue().is_ok() {
            while !self.consumer.closed() {
                self.consumer.poll(Duration::from_millis(1));
            }
        }
    }
}

fn await_stable(consumer: &BaseConsumer<Context>, topic: &str, ends: &[i64]) -> Result<()> {
    let began = Instant::now();
    loop {
        let stable = end_offsets(consumer, topic, ends.len() as i32)?;
        if stable.iter().zip(ends).all(|(stable, end)| stable >= end) {
            return Ok(());
        }
        if began.elapsed() > OPEN_TRANSACTION_LIMIT {
            return Err(stalled(topic, "holds a transaction that stays open"));
        }
        std::thread::sleep(Duration::from_millis(10).max(began.elapsed() / 10));
    }
}

impl Records for Reader {
    fn advance(&mut self, each: &mut dyn FnMut(Record) -> Result<()>) -> Result<bool> {
        let mut wait = Duration::from_millis(100);
        for _ in 0..RECORDS_PER_ADVANCE {
            if self.is_done() {
                break;
            }
            match self.consumer.poll(wait) {
                Some(Ok(message)) => {
                    wait = Duration::ZERO;
                    let (partition, offset) = (message.partition(), message.offset());
                    let end = match self.follows {
                        true => i64::MAX,
                        false => self.ends.get(&partition).copied().unwrap_or(0),
                    };
                    if offset + 1 >= end {
                        self.ends.remove(&partition);
                    }
                    if offset < end {
                        each(Record {
                            key: message.key().unwrap_or_default(),
                            value: message.payload(),
                            number: Number(message.timestamp().to_millis().unwrap_or_default()),
                            topic: message.topic(),
                            partition,
                            offset,
                        })?;
                    }
                }
                // This does not name its topic, which is why only a follower can have several.
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    self.ends.remove(&partition);
                }
                // A principal that may only read topics has no group, and needs none.
                Some(Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed))) => {}
                // librdkafka reconnects by itself.
                None
                | Some(Err(KafkaError::MessageConsumption(
                    Code::AllBrokersDown | Code::BrokerTransportFailure | Code::Resolve,
                ))) => break,
                Some(Err(error)) => return Err(fault(&format!("read {}", self.topic), &error)),
            }
        }
        if wait.is_zero() || self.follows || self.ends.is_empty() {
            self.progress = Instant::now();
        } else if self.progress.elapsed() > OPEN_TRANSACTION_LIMIT {
            return Err(stalled(&self.topic, "could not be read to its end"));
        }
        Ok(!self.is_done())
    }
}
