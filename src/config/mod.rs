//! The settings of `highwater.toml`. `docs/configuration.md` describes each.

mod apply;
mod check;
mod load;
mod security;
mod table;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};

use crate::model::{Fault, Result};

pub use apply::{DeleteRule, Destination, MergeRules, PostgresUrl};
pub use load::Role;
pub use security::Authorities;
pub use table::{ColumnName, DEFAULT_LANE, Format, KeyHash, Oversize, TableConfig};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub name: String,
    #[serde(default = "default::poll_interval", with = "humantime_serde")]
    pub poll_interval: Duration,
    #[serde(default = "default::batch_rows")]
    pub batch_rows: usize,
    /// The share of time that full scans may take, over all tables.
    #[serde(default = "default::scan_budget")]
    pub scan_budget: f64,
    #[serde(default = "default::state_dir")]
    pub state_dir: PathBuf,
    pub mask_key: Option<Secret>,
    /// Where `/metrics`, `/healthz` and `/readyz` are served.
    pub listen: Option<std::net::SocketAddr>,
    oracle: Option<OracleConfig>,
    sqlserver: Option<SqlServerConfig>,
    pub kafka: KafkaConfig,
    pub schema_registry: RegistryConfig,
    #[serde(default, rename = "table")]
    pub tables: Vec<TableConfig>,
    /// Whether the source takes a table's name in any letter case.
    #[serde(skip)]
    ignores_case: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OracleConfig {
    pub connect: String,
    pub user: String,
    pub password: Secret,
    #[serde(default)]
    pub driver: Driver,
    /// The folder of the thin driver's `ewallet.pem`.
    pub wallet: Option<PathBuf>,
    pub wallet_password: Option<Secret>,
    #[serde(default = "default::max_sessions")]
    pub max_sessions: usize,
    /// The time between two refreshes of the views that subscribe to a shared log.
    #[serde(default = "default::refresh_interval", with = "humantime_serde")]
    pub refresh_interval: Duration,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqlServerConfig {
    /// `host:port/database`.
    pub connect: String,
    pub user: String,
    pub password: Secret,
    /// Trusted beside the system's certificate authorities.
    pub ca_file: Option<PathBuf>,
    #[serde(default = "default::max_sessions")]
    pub max_sessions: usize,
}

#[derive(Clone, Copy)]
pub enum SourceConfig<'a> {
    Oracle(&'a OracleConfig),
    SqlServer(&'a SqlServerConfig),
}

impl<'a> SourceConfig<'a> {
    /// Its section's name, then `connect`, `user`, `password` and `max_sessions`.
    fn parts(self) -> (&'static str, &'a str, &'a str, &'a Secret, usize) {
        match self {
            Self::Oracle(c) => ("oracle", &c.connect, &c.user, &c.password, c.max_sessions),
            Self::SqlServer(c) => (
                "sqlserver",
                &c.connect,
                &c.user,
                &c.password,
                c.max_sessions,
            ),
        }
    }

    pub fn section(self) -> &'static str {
        self.parts().0
    }

    pub fn address(self) -> &'a str {
        self.parts().1
    }

    pub fn max_sessions(self) -> usize {
        self.parts().4
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    #[default]
    Thin,
    Oci,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    pub brokers: String,
    #[serde(default = "default::partitions")]
    pub partitions: i32,
    pub replication_factor: Option<i16>,
    #[serde(default = "default::history", with = "humantime_serde")]
    pub history: Duration,
    #[serde(default, deserialize_with = "properties")]
    pub properties: BTreeMap<String, Secret>,
    /// A copy of [`Config::name`].
    #[serde(skip)]
    pub pipeline: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistryConfig {
    /// It may hold a user and password.
    pub url: Secret,
    pub user: Option<String>,
    pub password: Option<Secret>,
    ca_file: Option<PathBuf>,
    /// What `ca_file` holds. Without it, the system's CAs are trusted.
    #[serde(skip)]
    pub authorities: Option<Authorities>,
}

impl RegistryConfig {
    pub fn at(url: &str) -> Self {
        Self {
            url: url.into(),
            user: None,
            password: None,
            ca_file: None,
            authorities: None,
        }
    }
}

/// Text that no message or log shows.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(hidden)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        // Serde's own message would quote the value.
        String::deserialize(deserializer)
            .map(Self)
            .map_err(|_| D::Error::custom("must be text in quotes"))
    }
}

/// Takes `linger.ms = 5`, which TOML reads as nested tables, as well as `"linger.ms" = "5"`.
fn properties<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<BTreeMap<String, Secret>, D::Error> {
    let table = toml::Table::deserialize(deserializer)
        .map_err(|_| D::Error::custom("must be a table of names and values"))?;
    let mut pending: Vec<_> = table.into_iter().collect();
    let mut flat = BTreeMap::new();
    while let Some((name, value)) = pending.pop() {
        let text = match value {
            toml::Value::Table(inner) => {
                pending.extend(inner.into_iter().map(|(k, v)| (format!("{name}.{k}"), v)));
                continue;
            }
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        flat.insert(name, Secret(text));
    }
    Ok(flat)
}

impl Config {
    pub fn refresh_interval(&self) -> Duration {
        self.oracle
            .as_ref()
            .map_or_else(default::refresh_interval, |oracle| oracle.refresh_interval)
    }

    pub fn source(&self) -> Result<SourceConfig<'_>> {
        match (&self.oracle, &self.sqlserver) {
            (Some(oracle), None) => Ok(SourceConfig::Oracle(oracle)),
            (None, Some(sqlserver)) => Ok(SourceConfig::SqlServer(sqlserver)),
            _ => Err(Fault::config(
                "the config must have one [oracle] section, or one [sqlserver] section",
                "give it one of the two, with connect, user and password",
            )),
        }
    }
}

mod default {
    use super::{Duration, PathBuf};

    pub fn poll_interval() -> Duration {
        Duration::from_millis(10)
    }

    pub fn refresh_interval() -> Duration {
        Duration::from_secs(120)
    }

    pub fn batch_rows() -> usize {
        10_000
    }

    pub fn scan_budget() -> f64 {
        0.1
    }

    pub fn state_dir() -> PathBuf {
        "highwater-state".into()
    }

    pub fn max_sessions() -> usize {
        6
    }

    pub fn partitions() -> i32 {
        6
    }

    pub fn history() -> Duration {
        Duration::from_secs(14 * 24 * 3600)
    }
}
