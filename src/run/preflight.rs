//! `check`: the start of `run`, against services that change nothing, going on past each fault.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::folder;
use super::provision::provision;
use super::rehearsal::{Rehearsal, UNREGISTERED};
use super::trials::{sample, try_queries};
use crate::capture::{Context, Mailbox, Pool, Services, Tracked};
use crate::config::{Config, TableConfig};
use crate::event::{Encoder, HttpRegistry, Registry, Schemas, table_topic};
use crate::kafka::{Broker, Cluster, End, TopicRole, Watermarks, own_topics, watermark_topic};
use crate::lane::{checked_lane, resolve};
use crate::model::{Bound, Capture, FaultKind, Number, Result, SystemClock, Table};
use crate::source::{Advice, Provision, database};

const DATABASE: &str = "database";
const KAFKA: &str = "kafka";
const REGISTRY: &str = "schema registry";

#[derive(PartialEq, serde::Serialize)]
pub struct Finding {
    /// A service or a table.
    pub subject: String,
    #[serde(flatten)]
    pub advice: Advice,
}

/// A service that has failed is `None`, and is asked no more.
struct Preflight {
    config: Arc<Config>,
    broker: Option<Arc<Rehearsal<Cluster>>>,
    registry: Option<Arc<Rehearsal<HttpRegistry>>>,
    stored: BTreeMap<String, Watermarks>,
    findings: Vec<Finding>,
}

pub fn check(config: Config) -> Vec<Finding> {
    let mut preflight = Preflight {
        config: Arc::new(config),
        broker: None,
        registry: None,
        stored: BTreeMap::new(),
        findings: Vec::new(),
    };
    preflight.passes("state_dir", folder(&preflight.config).rehearse());
    preflight.check_kafka();
    preflight.check_registry();
    let checked = preflight.check_database();
    preflight.passes(DATABASE, checked);
    preflight.findings
}

impl Preflight {
    fn add(&mut self, subject: &str, advice: Advice) {
        let subject = subject.to_owned();
        let finding = Finding { subject, advice };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    fn passes<T>(&mut self, subject: &str, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|f| self.add(subject, f.into())).ok()
    }

    fn check_kafka(&mut self) {
        let config = self.config.clone();
        let Some(cluster) = self.passes(KAFKA, Cluster::connect(&config.kafka)) else {
            return;
        };
        if let Some(running) = self.passes(KAFKA, cluster.publishers(&config.name)) {
            let (brokers, running) = (&config.kafka.brokers, running.len());
            let message = format!("{brokers} answers; publishers running: {running}");
            self.add(KAFKA, Advice::ok(message));
        }
        let broker = Arc::new(Rehearsal(cluster));
        for (topic, role) in own_topics(&config) {
            self.passes(KAFKA, broker.ensure_topic(&topic, role));
        }
        let stored = Watermarks::of_pipeline(&*broker, &config.name);
        self.stored = self.passes(KAFKA, stored).unwrap_or_default();
        self.broker = Some(broker);
    }

    fn check_registry(&mut self) {
        let registry = HttpRegistry::new(&self.config.schema_registry);
        let subject = format!("{}.check", self.config.name);
        let answer = registry.look_up(&subject, "\"string\"");
        if self.passes(REGISTRY, answer).is_some() {
            self.add(REGISTRY, Advice::ok("it answers"));
            self.registry = Some(Arc::new(Rehearsal(registry)));
        }
    }

    fn check_database(&mut self) -> Result<()> {
        let mut source = provision(&self.config, "check")?;
        let (database, scn) = (source.database()?, source.scn()?);
        self.add(DATABASE, Advice::ok(format!("{} answers", database.name)));
        let lanes = self.config.lanes().into_iter();
        let lanes = lanes.filter_map(|lane| self.stored.get(lane));
        let fits = lanes.map(|stored| checked_lane(stored.lane.as_ref(), database.clone(), scn));
        for fit in fits.collect::<Vec<_>>() {
            self.passes(DATABASE, fit);
        }
        self.advise(DATABASE, source.advise(None));
        let configs = resolve(&self.config, &mut *source)?;
        for pattern in self.config.clone().tables.iter().map(|t| &t.name) {
            let fits = |t: &TableConfig| pattern.fits(&t.name, crate::model::fits_loosely);
            if pattern.is_pattern() && !configs.iter().any(fits) {
                let remedy = "check the pattern, and that the user is granted SELECT on the tables";
                let advice = Advice::warning("it matches no table", remedy);
                self.add(&pattern.to_string(), advice);
            }
        }
        let tables = configs.iter();
        let tables = tables.filter_map(|config| self.check_table(&mut *source, config));
        let tables: Vec<_> = tables.collect();
        let mut hollow = source.into_hollow();
        for (table, key) in tables {
            for fault in try_queries(&mut *hollow, &table, key) {
                self.add(&table.name.to_string(), fault.into());
            }
        }
        Ok(())
    }

    fn advise(&mut self, subject: &str, advice: Result<Vec<Advice>>) {
        for advice in self.passes(subject, advice).unwrap_or_default() {
            self.add(subject, advice);
        }
    }

    /// Gives the table, if it can be described, with one of its keys.
    fn check_table(
        &mut self,
        source: &mut dyn Provision,
        config: &TableConfig,
    ) -> Option<(Table, Option<Bound>)> {
        let (subject, topic) = (
            &config.name.to_string(),
            table_topic(&self.config.name, config),
        );
        let mut lanes = self.stored.iter();
        let held = lanes.find_map(|(lane, stored)| Some((lane, stored.tables.get(&config.name)?)));
        let lane = held.map_or(&config.lane, |(lane, _)| lane).clone();
        let tracked = Tracked::new(config, held.map(|(_, mark)| mark.clone()));
        let table = self.passes(subject, tracked.describe(source));
        if let Some(table) = &table {
            let (capture, method) = (table.capture(), table.method(self.config.scan_budget));
            let message = format!("to {topic} ({capture}): {method}");
            self.add(subject, Advice::ok(message));
        }
        if let Some(broker) = self.broker.clone() {
            self.passes(subject, broker.ensure_topic(&topic, TopicRole::Events));
        }
        let Some(table) = table else {
            // If only its log is at fault, its schemas can still be tried.
            let bare = source.describe(config, Some(Capture::Rowscn)).ok()?;
            self.check_schemas(config, &bare);
            return None;
        };
        self.check_schemas(config, &table);
        self.advise(subject, source.advise(Some(&table)));
        let encoder = self.vet(source, &tracked, &table, &lane).transpose();
        let encoder = self.passes(subject, encoder).flatten();
        let key = self.passes(subject, sample(source, &table, encoder.as_deref()));
        Some((table, key.flatten()))
    }

    fn check_schemas(&mut self, config: &TableConfig, table: &Table) -> Option<()> {
        let (name, registry) = (&config.name.to_string(), self.registry.clone());
        let schemas = self.passes(name, Schemas::of(&self.config.name, table, config))?;
        for (subject, schema) in schemas.by_subject(&table_topic(&self.config.name, config)) {
            let id = registry.as_ref()?.register(&subject, schema);
            if self.passes(name, id) == Some(UNREGISTERED) {
                let message = "`run` will register new schemas, if the registry lets it; \
                               `highwater setup --kafka` prints them for an admin";
                self.add(REGISTRY, Advice::ok(message));
            }
        }
        Some(())
    }

    /// All that `run` asks before it opens a table. `None` if a service is missing for that.
    fn vet(
        &self,
        source: &mut dyn Provision,
        tracked: &Tracked,
        table: &Table,
        lane: &str,
    ) -> Option<Result<Arc<Encoder>>> {
        let (config, broker) = (&self.config, self.broker.clone()?);
        let services = Services {
            database: database(config).ok()?,
            broker: broker.clone(),
            registry: self.registry.clone()?,
            disk: Arc::new(folder(config)),
            clock: Arc::new(SystemClock::default()),
        };
        let mut vet = |number: Number| {
            let cx = Context {
                config: config.clone(),
                services: services.clone(),
                lane: lane.to_owned(),
                number: number.0.into(),
                sessions: Pool::new(services.database.clone(), 0),
                batches: Mailbox::default(),
                jobs: Mailbox::default(),
                board: Arc::default(),
                once: true,
            };
            let vetted = tracked.vet(&cx, source, table.clone());
            vetted.map(|vetted| vetted.encoder)
        };
        let number = self.stored.get(lane).map_or(Number(0), Watermarks::number);
        // A running publisher moves the source's watermark past the one that was read.
        let has_moved = || {
            let topic = watermark_topic(&config.name, lane);
            Watermarks::read(&*broker, &topic, End::Committed).is_ok_and(|w| w.number() > number)
        };
        Some(match vet(number) {
            Err(fault) if fault.kind == FaultKind::Diverged && has_moved() => vet(Number(i64::MAX)),
            outcome => outcome,
        })
    }
}
