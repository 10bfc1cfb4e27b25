//! What all of librdkafka's clients share: their settings, and what their errors mean.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use super::{Broker, End, Producer, Records, Start, TopicInfo, TopicRole};
use crate::config::KafkaConfig;
use crate::model::{Fault, FaultKind, Result};

pub(super) const CALL_LIMIT: Duration = Duration::from_secs(30);
const CONNECT_LIMIT: Duration = Duration::from_secs(8);

pub struct Cluster {
    pub(super) config: KafkaConfig,
    pub(super) admin: AdminClient<Context>,
    /// Asks for offsets as `read_uncommitted`, the only way to learn where a partition truly ends.
    pub(super) offsets: BaseConsumer<Context>,
}

/// Keeps librdkafka's last complaint, which says more than the time-out that follows it.
#[derive(Default)]
pub(super) struct Context {
    complaint: Mutex<Option<(Option<Code>, String)>>,
    pub rebalanced: AtomicBool,
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "librdkafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, "librdkafka: {reason}");
        let code = error.rdkafka_error_code();
        if !matches!(code, Some(Code::AllBrokersDown | Code::PartitionEOF)) {
            *self.lock() = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Context {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        self.rebalanced.store(true, Ordering::Relaxed);
    }
}

impl Context {
    fn lock(&self) -> std::sync::MutexGuard<'_, Option<(Option<Code>, String)>> {
        self.complaint
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Builds a client from highwater's `defaults`, then the user's properties.
pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &KafkaConfig,
    defaults: &[(&str, &str)],
    context: C,
) -> Result<T> {
    let mut client = ClientConfig::new();
    client.set("bootstrap.servers", &config.brokers);
    client.set("client.id", "highwater");
    client.set("allow.auto.create.topics", "false");
    client.set("reconnect.backoff.max.ms", "2000");
    for (name, value) in defaults {
        client.set(*name, *value);
    }
    for (name, value) in &config.properties {
        client.set(name, value.expose());
    }
    client.create_with_context(context).map_err(|error| {
        // The error's own text would quote the value, which may be a secret.
        let cause = match error {
            KafkaError::ClientConfig(_, reason, name, _) => format!("{name}: {reason}"),
            other => other.to_string(),
        };
        Fault::config(
            format!("kafka.properties: {cause}"),
            "mend or remove it; the names and values are librdkafka's",
        )
    })
}

/// Classifies the error of a call that was meant to do `what`.
pub(super) fn fault(what: &str, error: &KafkaError) -> Fault {
    let code = match error {
        KafkaError::Transaction(error) => Some(error.code()),
        KafkaError::AdminOp(code) => Some(*code),
        other => other.rdkafka_error_code(),
    };
    fault_of(code, format!("Kafka could not {what}: {error}"))
}

fn fault_of(code: Option<Code>, cause: String) -> Fault {
    let (kind, remedy) = match code {
        Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) => (
            FaultKind::Fenced,
            "none is needed if another instance has taken over",
        ),
        // librdkafka reports a token server that is down as a refused login.
        Some(Code::Authentication) if cause.contains("Failed to acquire") => (
            FaultKind::Unavailable,
            "check the sasl.oauthbearer.* settings in kafka.properties, and the token server",
        ),
        Some(Code::Authentication | Code::SaslAuthenticationFailed) => (
            FaultKind::Denied,
            "check the sasl.* and ssl.* settings in kafka.properties",
        ),
        Some(
            Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed,
        ) => (
            FaultKind::Denied,
            "have Kafka's admin run what `highwater setup --kafka` prints: the topics and the ACLs",
        ),
        // Under TLS 1.3 a broker refuses a client after the handshake, as an error of transport.
        _ if code == Some(Code::SSL) || cause.contains("SSL alert") => (
            FaultKind::Unavailable,
            "check ssl.ca.location in kafka.properties, that the brokers' certificates hold their \
             host names, and ssl.certificate.location if they ask for one",
        ),
        Some(Code::InvalidTransactionTimeout) => (
            FaultKind::Config,
            "set transaction.timeout.ms in kafka.properties to no more than the broker's \
             transaction.max.timeout.ms",
        ),
        Some(Code::InvalidReplicationFactor | Code::InvalidPartitions | Code::PolicyViolation) => (
            FaultKind::Config,
            "set kafka.partitions and kafka.replication_factor to what the cluster allows, or \
             create the topics that `highwater setup --kafka` prints, with settings that it allows",
        ),
        Some(Code::InvalidTopic) => (
            FaultKind::Table,
            "give the pipeline another name; Kafka counts `.` and `_` as the same in topic names",
        ),
        _ => (
            FaultKind::Unavailable,
            "check kafka.brokers and kafka.properties, and that the brokers are running",
        ),
    };
    Fault::new(kind, cause, remedy)
}

impl Cluster {
    /// Fails unless a broker answers.
    pub fn connect(config: &KafkaConfig) -> Result<Self> {
        use rdkafka::consumer::Consumer;
        let uncommitted = [("isolation.level", "read_uncommitted")];
        let offsets: BaseConsumer<Context> = create(config, &uncommitted, Context::default())?;
        if offsets.client().fetch_cluster_id(CONNECT_LIMIT).is_none() {
            let queued = std::iter::from_fn(|| offsets.poll(Duration::from_millis(20)));
            queued.take(100).for_each(drop);
            let complaint = offsets.context().lock().take();
            let (code, reason) = complaint.unwrap_or((None, "no broker answered".into()));
            let cause = format!("Kafka at {} cannot be reached: {reason}", config.brokers);
            return Err(fault_of(code, cause));
        }
        Ok(Self {
            admin: create(config, &[], Context::default())?,
            config: config.clone(),
            offsets,
        })
    }
}

impl Broker for Cluster {
    fn ensure_topic(&self, topic: &str, role: TopicRole) -> Result<TopicInfo> {
        self.ensure(topic, role)
    }

    fn topics(&self) -> Result<Vec<String>> {
        use rdkafka::consumer::Consumer;
        let metadata = self.offsets.fetch_metadata(None, CALL_LIMIT);
        let metadata = metadata.map_err(|error| fault("list its topics", &error))?;
        Ok(metadata
            .topics()
            .iter()
            .map(|topic| topic.name().to_owned())
            .collect())
    }

    fn topic_id(&self, topic: &str) -> Result<Option<i64>> {
        // Half of a random id is enough to tell two topics of one name apart.
        Ok(self.full_topic_id(topic)?.map(|id| id as i64))
    }

    fn fence(&self, transactional_id: &str) -> Result<Box<dyn Producer>> {
        let producer = super::producer::Transactional::fence(&self.config, transactional_id)?;
        Ok(Box::new(producer))
    }

    fn read(&self, topic: &str, start: Start, end: End) -> Result<Box<dyn Records>> {
        let (reader, _) = super::reader::Reader::open(self, topic, start, end)?;
        Ok(Box::new(reader))
    }
}
