//! The rules that a well-formed config must also keep.

use std::collections::HashSet;
use std::time::Duration;

use super::{Config, Format, Role, TableConfig};
use crate::model::{Capture, Fault, Result};

const TABLES_MAX: usize = 5000;
const HOUR: Duration = Duration::from_secs(3600);

/// Properties on which ordering, fencing, placement or a time limit rests, with their aliases.
const RESERVED_PROPERTIES: [&str; 24] = [
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "bootstrap.servers",
    "delivery.report.only.error",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.protocol.type",
    "heartbeat.interval.ms",
    "isolation.level",
    "message.max.bytes",
    "message.timeout.ms",
    "metadata.broker.list",
    "partition.assignment.strategy",
    "partitioner",
    "request.required.acks",
    "session.timeout.ms",
    "test.mock.num.brokers",
    "transactional.id",
];

fn ensure(holds: bool, setting: &str, rule: &str) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Fault::config(
        format!("{setting} has a value that is not allowed"),
        format!("make {setting} {rule}"),
    ))
}

const PLAIN: &str = "1 to 64 ASCII letters, digits, `_` or `-`";

fn is_plain(name: &str) -> bool {
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    (1..=64).contains(&name.len()) && name.chars().all(legal)
}

impl Config {
    pub(super) fn check(&self, role: Role) -> Result<()> {
        ensure(is_plain(&self.name), "name", PLAIN)?;
        ensure(
            (Duration::from_millis(1)..=24 * HOUR).contains(&self.poll_interval),
            "poll_interval",
            "a time from \"1ms\" to \"24h\"",
        )?;
        ensure(
            (2..=200_000).contains(&self.batch_rows),
            "batch_rows",
            "a number from 2 to 200000",
        )?;
        ensure(
            (0.001..=1.0).contains(&self.scan_budget),
            "scan_budget",
            "a share from 0.001 to 1, such as 0.1 for 10%",
        )?;
        let url = self.schema_registry.url.expose();
        ensure(
            url.starts_with("http://") || url.starts_with("https://"),
            "schema_registry.url",
            "begin with http:// or https://",
        )?;
        if role == Role::Publisher {
            self.check_source()?;
        }
        self.check_kafka()?;
        self.check_security()?;
        self.check_tables(role)
    }

    fn check_source(&self) -> Result<()> {
        let (section, connect, user, password, max_sessions) = self.source()?.parts();
        let setting = |name| format!("{section}.{name}");
        ensure(
            !connect.trim().is_empty() && !connect.contains(['@', ';']),
            &setting("connect"),
            "an address such as host:port/name, with no user, password or JDBC prefix",
        )?;
        ensure(!user.is_empty(), &setting("user"), "a user's name")?;
        ensure(
            !password.expose().is_empty(),
            &setting("password"),
            "the user's password; it is empty",
        )?;
        ensure(
            (3..=64).contains(&max_sessions),
            &setting("max_sessions"),
            "a number from 3 to 64",
        )
    }

    fn check_kafka(&self) -> Result<()> {
        let kafka = &self.kafka;
        ensure(
            !kafka.brokers.trim().is_empty() && !kafka.brokers.contains('@'),
            "kafka.brokers",
            "a list of host:port, separated by commas",
        )?;
        ensure(
            (1..=10_000).contains(&kafka.partitions),
            "kafka.partitions",
            "a number from 1 to 10000",
        )?;
        ensure(
            kafka.replication_factor.is_none_or(|copies| copies >= 1),
            "kafka.replication_factor",
            "1 or more",
        )?;
        ensure(
            (HOUR..=100 * 366 * 24 * HOUR).contains(&kafka.history),
            "kafka.history",
            "a time from \"1h\" to \"100y\"",
        )?;
        let reserved = |name: &&String| {
            RESERVED_PROPERTIES.contains(&name.strip_prefix("topic.").unwrap_or(name))
        };
        match kafka.properties.keys().find(reserved) {
            Some(name) => Err(Fault::config(
                format!("kafka.properties.{name} is one that highwater's promises rest on"),
                "remove it; highwater sets it",
            )),
            None => Ok(()),
        }
    }

    fn check_tables(&self, role: Role) -> Result<()> {
        if !(1..=TABLES_MAX).contains(&self.tables.len()) {
            return Err(Fault::config(
                format!("the config has {} [[table]] sections", self.tables.len()),
                format!("list 1 to {TABLES_MAX}, each with name = \"SCHEMA.TABLE\""),
            ));
        }
        let mut names = HashSet::new();
        for table in &self.tables {
            if !names.insert(&table.name) {
                return Err(Fault::config(
                    format!("[[table]] {} is listed twice", table.name),
                    "remove one of the two",
                ));
            }
            self.check_table(table, role)
                .map_err(|fault| fault.about(&table.name))?;
        }
        Ok(())
    }

    fn check_table(&self, table: &TableConfig, role: Role) -> Result<()> {
        if let Some(key) = &table.key {
            let distinct: HashSet<_> = key.iter().map(|column| &column.0).collect();
            ensure(
                (1..=32).contains(&key.len()) && distinct.len() == key.len(),
                "key",
                "a list of 1 to 32 different columns",
            )?;
        }
        ensure(is_plain(&table.lane), "lane", PLAIN)?;
        ensure(
            !table.name.schema.contains('*'),
            "name",
            "one schema's, with `*` only after the dot",
        )?;
        ensure(
            table.name.is_pattern() || table.exclude.is_empty(),
            "exclude",
            "part of a section whose name has a `*`; columns go in exclude_columns",
        )?;
        if let Some(topic) = &table.topic {
            let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            let own = ["watermarks.", "history.", "requests", "tags"];
            let own = own
                .iter()
                .any(|own| topic.starts_with(&format!("{}.{own}", self.name)));
            ensure(
                (1..=249).contains(&topic.len()) && topic.chars().all(legal) && !own,
                "topic",
                "1 to 249 ASCII letters, digits, `.`, `_` or `-`, and not one of highwater's own topics",
            )?;
            ensure(
                !table.name.is_pattern(),
                "topic",
                "part of a section that names one table",
            )?;
        }
        ensure(
            table.tombstones || table.format != Format::Row,
            "tombstones",
            "true, since with format = \"row\" nothing else shows a delete",
        )?;
        ensure(
            table
                .only_when_changed
                .as_ref()
                .is_none_or(|columns| !columns.is_empty()),
            "only_when_changed",
            "a list of one or more columns",
        )?;
        ensure(
            table.mask_columns.is_empty()
                || role == Role::Consumer
                || self
                    .mask_key
                    .as_ref()
                    .is_some_and(|key| key.expose().len() >= 16),
            "mask_key",
            "a secret of 16 or more characters, at the top of the file, for mask_columns to use",
        )?;
        let is_feed = |capture| matches!(capture, Capture::ChangeTracking | Capture::Cdc);
        ensure(
            table
                .wanted_capture()
                .is_none_or(|capture| is_feed(capture) == self.ignores_case)
                || role == Role::Consumer,
            "capture",
            "\"mlog\" or \"rowscn\" for Oracle, which alone has changed_column, and \"change-tracking\" \
             or \"cdc\" for SQL Server",
        )?;
        ensure(
            table.changed_column.is_none() || table.capture != Some(Capture::Mlog),
            "capture",
            "\"rowscn\", or remove changed_column",
        )
    }
}
