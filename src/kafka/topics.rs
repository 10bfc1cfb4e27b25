//! Creates topics, and checks that existing ones keep the promises.

use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::client::{CALL_LIMIT, fault};
use super::reader::end_offsets;
use super::{Cluster, TopicInfo, TopicRole};
use crate::config::KafkaConfig;
use crate::event::EVENT_BYTES_MAX;
use crate::model::{Fault, FaultKind, Result};

const HOUR_MS: u128 = 3_600_000;

pub(super) fn partitions_of(config: &KafkaConfig, role: TopicRole) -> i32 {
    match role {
        TopicRole::Events => config.partitions,
        _ => 1,
    }
}

/// Within the bounds that hosted clusters put on messages and segments.
pub(super) fn settings(role: TopicRole, history: Duration) -> Vec<(&'static str, String)> {
    let mut settings = vec![
        ("max.message.bytes", EVENT_BYTES_MAX.to_string()),
        ("message.timestamp.type", "CreateTime".into()),
    ];
    settings.extend(match role {
        TopicRole::Events => [
            ("cleanup.policy", "compact".into()),
            ("min.compaction.lag.ms", history.as_millis().to_string()),
            ("delete.retention.ms", history.as_millis().to_string()),
        ],
        // Only closed segments are compacted, and recovery reads the whole topic.
        TopicRole::Watermarks => [
            ("cleanup.policy", "compact".into()),
            ("segment.bytes", (50 << 20).to_string()),
            ("segment.ms", (4 * HOUR_MS).to_string()),
        ],
        TopicRole::History => [
            ("cleanup.policy", "delete".into()),
            ("retention.ms", history.as_millis().to_string()),
            ("segment.ms", (24 * HOUR_MS).to_string()),
        ],
        TopicRole::Requests => [
            ("cleanup.policy", "delete".into()),
            ("retention.ms", (24 * HOUR_MS).to_string()),
            ("segment.ms", (24 * HOUR_MS).to_string()),
        ],
    });
    settings
}

/// Each setting that breaks a promise, with what it would break.
fn breaches(
    role: TopicRole,
    history: Duration,
    get: &dyn Fn(&str) -> Option<String>,
) -> Vec<(&'static str, &'static str)> {
    let number = |name| get(name).and_then(|value| value.parse::<i128>().ok());
    let below = |name, floor: u128| number(name).is_some_and(|value| value < floor as i128);
    let policy = get("cleanup.policy").unwrap_or_default();
    let expires = policy.contains("delete")
        && (number("retention.ms") != Some(-1) || number("retention.bytes") != Some(-1));
    let compacts_events = role == TopicRole::Events && policy.contains("compact");
    let rules = [
        ("cleanup.policy", expires, "old records would be deleted"),
        (
            "message.timestamp.type",
            get("message.timestamp.type").is_some_and(|kind| kind != "CreateTime"),
            "records would lose their watermark's number",
        ),
        (
            "max.message.bytes",
            below("max.message.bytes", EVENT_BYTES_MAX as u128),
            "large records would be refused",
        ),
        (
            "min.compaction.lag.ms",
            compacts_events && below("min.compaction.lag.ms", history.as_millis()),
            "changes would be compacted away within kafka.history",
        ),
        (
            "delete.retention.ms",
            compacts_events && below("delete.retention.ms", history.as_millis()),
            "deletes would be forgotten within kafka.history",
        ),
    ];
    let broken = rules.into_iter().filter(|rule| rule.1);
    broken.map(|(name, _, harm)| (name, harm)).collect()
}

fn options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(CALL_LIMIT))
        .operation_timeout(Some(CALL_LIMIT / 2))
}

impl Cluster {
    /// `None` if there is no such topic.
    pub(super) fn partitions(&self, topic: &str) -> Result<Option<i32>> {
        let failed = |error| fault(&format!("describe topic {topic}"), &error);
        // Nothing else takes the errors that an outage queues on this client.
        while self.offsets.poll(Duration::ZERO).is_some() {}
        let metadata = self.offsets.fetch_metadata(Some(topic), CALL_LIMIT);
        let metadata = metadata.map_err(failed)?;
        let Some(found) = metadata.topics().first() else {
            return Ok(None);
        };
        match found.error().map(Code::from) {
            None => Ok(Some(found.partitions().len() as i32).filter(|&count| count > 0)),
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => Ok(None),
            Some(code) => Err(failed(KafkaError::MetadataFetch(code))),
        }
    }

    pub(super) fn ensure(&self, topic: &str, role: TopicRole) -> Result<TopicInfo> {
        if self.partitions(topic)?.is_some() {
            return self.inspect(topic, role);
        }
        self.create(topic, role, &options())?;
        // Brokers learn of a new topic a moment after the controller does.
        let began = Instant::now();
        loop {
            match self.inspect(topic, role) {
                Err(f) if f.kind == FaultKind::Unavailable && began.elapsed() < CALL_LIMIT => {
                    std::thread::sleep(Duration::from_millis(20).max(began.elapsed() / 4));
                }
                outcome => return outcome,
            }
        }
    }

    /// What `ensure` would give. A missing topic is only put to the broker for approval.
    pub fn rehearse_topic(&self, topic: &str, role: TopicRole) -> Result<TopicInfo> {
        if self.partitions(topic)?.is_some() {
            return self.inspect(topic, role);
        }
        self.create(topic, role, &options().validate_only(true))?;
        Ok(TopicInfo {
            partitions: partitions_of(&self.config, role),
            message_bytes_max: EVENT_BYTES_MAX,
            empty: true,
        })
    }

    fn create(&self, topic: &str, role: TopicRole, options: &AdminOptions) -> Result<()> {
        let partitions = partitions_of(&self.config, role);
        let copies = self.config.replication_factor.map_or(-1, i32::from);
        let settings = settings(role, self.config.history);
        let mut new = NewTopic::new(topic, partitions, TopicReplication::Fixed(copies));
        for (name, value) in &settings {
            new = new.set(name, value);
        }
        let failed = |error| fault(&format!("create topic {topic}"), &error);
        let results = block_on(self.admin.create_topics([&new], options)).map_err(failed)?;
        match results.into_iter().find_map(std::result::Result::err) {
            None | Some((_, Code::TopicAlreadyExists)) => Ok(()),
            Some((_, code)) => Err(failed(KafkaError::AdminOp(code))),
        }
    }

    pub(super) fn configs(&self, topic: &str) -> Result<ConfigResource> {
        let failed = |error| fault(&format!("read the settings of topic {topic}"), &error);
        let resource = [ResourceSpecifier::Topic(topic)];
        let results = block_on(self.admin.describe_configs(&resource, &options()));
        // rdkafka gives a refusal, or an unknown topic, as an empty list of settings.
        match results.map_err(failed)?.pop() {
            Some(Ok(configs)) if !configs.entries.is_empty() => Ok(configs),
            Some(Err(code)) => Err(failed(KafkaError::AdminOp(code))),
            _ => Err(failed(KafkaError::AdminOp(Code::UnknownTopicOrPartition))
                .with_remedy("allow this principal DescribeConfigs on the topic")),
        }
    }

    fn inspect(&self, topic: &str, role: TopicRole) -> Result<TopicInfo> {
        let configs = self.configs(topic)?;
        let unknown = KafkaError::MetadataFetch(Code::UnknownTopicOrPartition);
        let partitions = self.partitions(topic)?;
        let partitions = partitions.ok_or_else(|| fault(&format!("find {topic}"), &unknown))?;
        let get = |name: &str| configs.get(name).and_then(|entry| entry.value.clone());
        if matches!(role, TopicRole::Events | TopicRole::Watermarks) {
            self.ensure_settings(topic, role, &get)?;
        }
        if role == TopicRole::Watermarks && partitions != 1 {
            return Err(Fault::config(
                format!("topic {topic} has {partitions} partitions, and must have one"),
                "if it is empty, delete it and let highwater create it",
            ));
        }
        let ends = end_offsets(&self.offsets, topic, partitions)?;
        let bytes_max = get("max.message.bytes").and_then(|value| value.parse().ok());
        Ok(TopicInfo {
            partitions,
            message_bytes_max: bytes_max.unwrap_or(EVENT_BYTES_MAX),
            empty: ends.iter().all(|&end| end == 0),
        })
    }

    fn ensure_settings(
        &self,
        topic: &str,
        role: TopicRole,
        get: &dyn Fn(&str) -> Option<String>,
    ) -> Result<()> {
        let breaches = breaches(role, self.config.history, get);
        if breaches.is_empty() {
            return Ok(());
        }
        let causes = breaches
            .iter()
            .map(|(name, harm)| format!("{name}={}, so {harm}", get(name).unwrap_or_default()));
        let wanted = settings(role, self.config.history).into_iter();
        let wanted = wanted.map(|(name, value)| format!("{name}={value}"));
        Err(Fault::table(
            format!(
                "topic {topic} has {}",
                causes.collect::<Vec<_>>().join("; ")
            ),
            format!(
                "kafka-configs.sh --bootstrap-server {} --alter --topic {topic} --add-config {}",
                self.config.brokers,
                wanted.collect::<Vec<_>>().join(",")
            ),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn broken(role: TopicRole, changes: &[(&str, &str)]) -> Vec<&'static str> {
        let get = |name: &str| {
            let changed = changes.iter().find(|(changed, _)| *changed == name);
            let own = settings(role, DAY)
                .into_iter()
                .find(|(own, _)| *own == name);
            changed.map(|c| c.1.to_owned()).or(own.map(|o| o.1))
        };
        let breaches = breaches(role, DAY, &get);
        breaches.into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn the_topics_that_we_create_pass_our_own_check() {
        assert!(broken(TopicRole::Events, &[]).is_empty());
        assert!(broken(TopicRole::Watermarks, &[]).is_empty());
    }

    #[test]
    fn a_delete_policy_passes_only_if_it_never_deletes() {
        let mut changes = vec![("cleanup.policy", "compact,delete"), ("retention.ms", "-1")];
        assert_eq!(broken(TopicRole::Events, &changes), ["cleanup.policy"]);
        changes.push(("retention.bytes", "-1"));
        assert!(broken(TopicRole::Events, &changes).is_empty());
    }
}
