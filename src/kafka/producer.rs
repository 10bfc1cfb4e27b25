//! The transactional producer.
//!
//! It never aborts and never retries a commit. After any error the lane drops it and fences anew,
//! which settles the open transaction either way, and reads from Kafka which way that was.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::client::{CALL_LIMIT, Context, create, fault};
use super::placement::{partition_of, unmark};
use super::{Producer, Record};
use crate::config::KafkaConfig;
use crate::event::EVENT_BYTES_MAX;
use crate::model::{Fault, Result};

/// How long a wait goes on before it looks for records that have failed.
const WAIT_STEP_MS: i32 = 20;

/// With the partition count to which each topic of events is pinned.
pub(super) struct Transactional(BaseProducer<Deliveries>, HashMap<String, i32>);

#[derive(Default)]
struct Deliveries {
    shared: Context,
    first_failure: OnceLock<KafkaError>,
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.shared.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.shared.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first_failure.get_or_init(|| error.clone());
        }
    }
}

impl Transactional {
    pub fn fence(config: &KafkaConfig, transactional_id: &str) -> Result<Self> {
        let message_bytes = EVENT_BYTES_MAX.to_string();
        let defaults = [
            ("transactional.id", transactional_id),
            // Java's hash, so that other producers put equal keys on equal partitions.
            ("partitioner", "murmur2_random"),
            ("message.max.bytes", &message_bytes),
            ("delivery.report.only.error", "true"),
            ("compression.type", "lz4"),
            // Each transaction ends with a flush, which sends at once whatever lingers.
            ("linger.ms", "50"),
            ("queue.buffering.max.kbytes", "32768"),
            ("retry.backoff.ms", "10"),
        ];
        let this = Self(
            create(config, &defaults, Deliveries::default())?,
            HashMap::new(),
        );
        this.0.init_transactions(CALL_LIMIT).map_err(|error| {
            let fault = this.fault("start a transactional producer", &error);
            match fault.kind {
                crate::model::FaultKind::Unavailable => fault.with_remedy(
                    "check that the brokers are running; a cluster of fewer than three needs \
                     transaction.state.log.replication.factor and transaction.state.log.min.isr \
                     lowered to its size",
                ),
                _ => fault,
            }
        })?;
        Ok(this)
    }

    /// A fatal error, such as being fenced, is the cause of whatever a later call reports.
    fn fault(&self, what: &str, error: &KafkaError) -> Fault {
        match self.0.client().fatal_error() {
            Some((code, _)) => fault(what, &KafkaError::Global(code)),
            None => fault(what, error),
        }
    }

    /// Serves the producer's events until `ready`. The wait is bounded: a record that cannot be
    /// delivered fails when the transaction times out.
    fn wait(&self, mut ready: impl FnMut() -> Result<bool>) -> Result<()> {
        loop {
            // rdkafka's own flush lets records linger, and waits in steps of 100 ms.
            // SAFETY: the client outlives the call.
            unsafe {
                rdkafka::bindings::rd_kafka_flush(self.0.client().native_ptr(), WAIT_STEP_MS)
            };
            let is_ready = ready()?;
            self.0.poll(Duration::ZERO);
            if let Some(error) = self.0.context().first_failure.get() {
                return Err(self.fault("store a record", error));
            }
            if is_ready {
                return Ok(());
            }
        }
    }
}

impl Producer for Transactional {
    fn begin(&mut self) -> Result<()> {
        let begun = self.0.begin_transaction();
        begun.map_err(|error| self.fault("begin a transaction", &error))
    }

    fn send(&mut self, topic: &str, record: Record) -> Result<()> {
        let (key, marked) = unmark(record.key);
        let pinned = || self.1.get(topic).map(|&count| partition_of(key, count));
        let partition = marked.or_else(pinned);
        let enqueue = || {
            let mut base = BaseRecord::to(topic).key(key).timestamp(record.number.0);
            (base.payload, base.partition) = (record.value, partition);
            match self.0.send(base) {
                Ok(()) => Ok(true),
                Err((KafkaError::MessageProduction(Code::QueueFull), _)) => Ok(false),
                // The transaction would commit without this record, so it must go no further.
                Err((error, _)) => Err(self.fault(&format!("send to {topic}"), &error)),
            }
        };
        if enqueue()? {
            Ok(())
        } else {
            self.wait(enqueue)
        }
    }

    fn pin_partitions(&mut self, topic: &str, count: i32) {
        self.1.insert(topic.to_owned(), count.max(1));
    }

    fn flush(&mut self) -> Result<()> {
        self.wait(|| Ok(self.0.in_flight_count() == 0))
    }

    fn commit(&mut self) -> Result<()> {
        let committed = self.0.commit_transaction(CALL_LIMIT);
        committed.map_err(|error| self.fault("confirm a commit", &error))
    }
}
