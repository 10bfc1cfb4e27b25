//! Starts the lane, for the first time or after any failure.
//!
//! The fence comes before the watermark is read: it settles the last holder's open transaction, so
//! what is then read is final. The source is checked before anything is released, since a release
//! would overwrite the sign of a restore.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::committer::Committer;
use super::lookout::Lookout;
use super::releaser::Releaser;
use super::roster::{Roster, resolve};
use super::{Instance, Lane, Requests};
use crate::capture::{
    Context, Lease, LogPoller, Mailbox, Pool, ScanPoller, Source, Task, Tracked, Worker,
};
use crate::config::TableConfig;
use crate::event::Origin;
use crate::kafka::{End, TopicRole, Watermarks, history_topic, is_replaced, watermark_topic};
use crate::model::{Capture, Database, Fault, FaultKind, LaneMark, Number, Result, Scn};

fn lease(cx: &Context, action: &'static str) -> Result<Lease> {
    let session = cx.sessions.lease(action)?;
    session.ok_or_else(|| Fault::internal("no session is free at start"))
}

impl Instance {
    pub fn start(&mut self) -> Result<Lane> {
        let cx = Arc::new(Context {
            config: self.config.clone(),
            services: self.services.clone(),
            lane: self.lane.clone(),
            number: 0.into(),
            sessions: Pool::new(self.services.database.clone(), self.max_sessions),
            batches: Mailbox::default(),
            jobs: Mailbox::default(),
            board: self.board.clone(),
            once: self.once,
        });
        // First, so that an instance which cannot log in fences nobody.
        let mut session = lease(&cx, "poll")?;
        let mut configs = resolve(&cx.config, &mut *session)?;
        configs.retain(|table| table.lane == self.lane);
        let (broker, pipeline) = (&*cx.services.broker, &cx.config.name);
        let topic = watermark_topic(pipeline, &self.lane);
        broker.ensure_topic(&topic, TopicRole::Watermarks)?;
        broker.ensure_topic(&history_topic(pipeline, &self.lane), TopicRole::History)?;
        if self.has_committed {
            self.ensure_no_successor(&topic)?;
        }
        self.take_in(&configs)?;
        let producer = broker.fence(&topic)?;
        let topic_id = broker.topic_id(&topic)?.unwrap_or(0);
        let mut stored = Watermarks::read(broker, &topic, End::Committed)?;
        // A topic that was replaced under a running lane holds only what has changed since.
        let replaced = |lane: &LaneMark| is_replaced(lane.topic_id, topic_id);
        if stored.lane.as_ref().map_or(self.has_committed, replaced) {
            return Err(Fault::diverged(format!(
                "Kafka has lost data: the watermark topic {topic} was deleted or replaced"
            )));
        }
        let mut lane = checked_lane(stored.lane.as_ref(), session.database()?, session.scn()?)?;
        (lane.instance, lane.topic_id) = (self.id, topic_id);
        lane.number = stored.number();
        cx.number.store(lane.number.0, Ordering::SeqCst);
        cx.board
            .enrol(&self.lane, configs.iter().map(|table| &table.name));
        let mut tables = open_tables(&cx, &mut *session, &configs, &mut stored)?;
        let mut committer = Committer {
            origin: Origin {
                connector: cx.services.database.connector(),
                pipeline: cx.config.name.clone(),
                database: lane.database.name.rsplit('/').take(1).collect(),
            },
            cx: cx.clone(),
            producer,
            lane,
            committed: Mailbox::default(),
        };
        // This also tells an instance that was just fenced that it has a successor.
        let mut marks = Vec::new();
        tables.iter_mut().for_each(|table| table.flush(&mut marks));
        committer.commit(&[], marks)?;
        self.has_committed = true;
        self.assemble(cx, session, committer, tables, stored)
    }

    /// Being fenced and letting a transaction time out look alike. Only a rival's commit tells
    /// them apart, and then this instance must not fence back.
    fn ensure_no_successor(&self, topic: &str) -> Result<()> {
        match Watermarks::read(&*self.services.broker, topic, End::Stable)?.lane {
            Some(lane) if lane.instance != self.id => Err(Fault::new(
                FaultKind::Superseded,
                format!("another instance has taken over lane {}", self.lane),
                "none is needed; nothing was lost or repeated",
            )),
            _ => Ok(()),
        }
    }

    fn assemble(
        &self,
        cx: Arc<Context>,
        session: Lease,
        committer: Committer,
        tables: Vec<Tracked>,
        mut stored: Watermarks,
    ) -> Result<Lane> {
        let mut helpers = Vec::<Box<dyn Task>>::new();
        let topic_id = committer.lane.topic_id;
        if !cx.once && topic_id != 0 {
            helpers.push(Box::new(Lookout::new(cx.clone(), topic_id, &tables)?));
        }
        let (logged, scanned): (Vec<_>, Vec<_>) = tables
            .into_iter()
            .map(|table| (table.config.name.clone(), table))
            .partition(|(_, table)| table.mark().capture != Capture::Rowscn);
        let mut pollers = Vec::<Box<dyn Task>>::new();
        let mut routes = BTreeMap::new();
        let peers = scanned.len();
        for (name, table) in scanned {
            let requests: &mut Mailbox<_> = routes.entry(name).or_default();
            let poller = ScanPoller::new(cx.clone(), table, requests.clone(), peers);
            pollers.push(Box::new(poller));
        }
        if !logged.is_empty() {
            if logged
                .iter()
                .any(|(_, t)| t.mark().capture == Capture::Mlog)
            {
                helpers.push(Box::new(Releaser {
                    cx: cx.clone(),
                    session: lease(&cx, "release")?,
                    committed: committer.committed.clone(),
                }));
            }
            let requests = Mailbox::default();
            let tables = logged.into_iter().map(|(name, table)| {
                let receipts = stored.receipts.remove(&name).unwrap_or_default();
                routes.insert(name, requests.clone());
                (table, receipts)
            });
            let (tables, number) = (tables.collect(), committer.lane.number);
            pollers.push(Box::new(LogPoller::new(
                cx.clone(),
                session,
                tables,
                requests,
                number,
            )));
            // One for each other session. Folding a topic needs a worker but no session.
            for _ in 1..self.max_sessions {
                helpers.push(Box::new(Worker::new(cx.jobs.clone())));
            }
        }
        helpers.push(Box::new(committer));
        if !cx.once
            && cx
                .config
                .tables
                .iter()
                .any(|t| t.name.is_pattern() && t.lane == cx.lane)
        {
            helpers.push(Box::new(Roster::new(
                cx.clone(),
                routes.keys().cloned().collect(),
            )));
        }
        let batches = cx.batches.clone();
        Ok(Lane {
            pollers,
            helpers,
            requests: Requests { routes, batches },
        })
    }
}

/// The lane's record, if it was written for this database in this life of it.
pub fn checked_lane(
    stored: Option<&LaneMark>,
    mut database: Database,
    scn: Scn,
) -> Result<LaneMark> {
    let mut number = Number(0);
    if let Some(stored) = stored {
        let (was, is) = (&stored.database, &database);
        let lives = was.incarnation.as_ref().zip(is.incarnation.as_ref());
        if was.name != is.name {
            let (was, is) = (&was.name, &is.name);
            return Err(Fault::diverged(format!(
                "the watermark is of database {was}, and this is {is}"
            )));
        }
        if let Some((was, is)) = lives.filter(|(was, is)| was != is) {
            return Err(Fault::diverged(format!(
                "the database was restored or replaced: it had {was}, and has {is}"
            )));
        }
        // Zero is from a database that keeps no such number, as once Change Tracking is turned off.
        if scn < stored.scn && scn != Scn(0) {
            return Err(Fault::diverged(format!(
                "the database was restored: its SCN {scn} is below the published {}",
                stored.scn
            )));
        }
        database.incarnation = database.incarnation.or_else(|| was.incarnation.clone());
        number = stored.number;
    }
    Ok(LaneMark {
        number,
        instance: 0,
        topic_id: 0,
        database,
        scn,
    })
}

/// A fault in a table that the config names and the lane has never published is a mistake, and ends
/// the start. A fault in any other stops that table alone.
fn open_tables(
    cx: &Context,
    source: &mut dyn Source,
    configs: &[TableConfig],
    stored: &mut Watermarks,
) -> Result<Vec<Tracked>> {
    let is_mistake = |table: &Tracked| table.is_new() && !table.config.from_pattern;
    // All are described before any is opened, so that most mistakes leave nothing behind.
    let mut described = Vec::new();
    for config in configs {
        let table = Tracked::new(config, stored.tables.remove(&config.name));
        match table.describe(source) {
            Err(fault) if is_mistake(&table) => return Err(fault.about(&config.name)),
            description => described.push((table, description)),
        }
    }
    let mut tables = Vec::new();
    for (mut table, description) in described {
        match description.and_then(|description| table.open(cx, source, description)) {
            Ok(()) => {}
            Err(fault) if is_mistake(&table) => return Err(fault.about(&table.config.name)),
            Err(fault) if table.is_new() && fault.is_local() => table.stop(cx, fault),
            Err(fault) => table.fail(cx, fault)?,
        }
        tables.extend(Some(table).filter(|table| !table.is_new()));
    }
    Ok(tables)
}
