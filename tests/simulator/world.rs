//! Everything outside the product: the clock, the database, Kafka, and the dice.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use highwater::event::Registry;
use highwater::model::{Clock, Fault, FaultKind, Result};

use crate::broker::Kafka;
use crate::database::Database;
use crate::plan::Plan;

pub type Counts = BTreeMap<&'static str, u64>;

/// A run of many seeds must meet each of these, or it has stopped testing something.
pub const HAZARDS: [&str; 23] = [
    "added column",
    "altered table",
    "clean-up of a feed",
    "commit lost",
    "commit reply lost",
    "crash",
    "database clock set back",
    "direct load",
    "foreign refresh",
    "forged record",
    "key shift",
    "large transaction",
    "late commit",
    "log rows moved",
    "lost index",
    "moved table",
    "poll beside gathered rows",
    "replay",
    "subscriber on an own log",
    "truncate",
    "verify",
    "zombie fenced",
    "zombie release",
];

pub struct World {
    pub plan: Plan,
    pub rng: fastrand::Rng,
    pub now: Duration,
    /// How far the publisher's wall clock has been set back.
    pub set_back_ms: i64,
    /// While true, the application writes and calls fail.
    pub stormy: bool,
    pub database: Database,
    pub kafka: Kafka,
    schemas: Vec<String>,
    pub counts: Counts,
    /// The first broken promise.
    pub violation: Option<String>,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(plan: Plan) -> Self {
        Self(Arc::new(Mutex::new(World {
            rng: fastrand::Rng::with_seed(!plan.seed),
            now: Duration::from_secs(1),
            set_back_ms: 0,
            stormy: true,
            database: Database::new(&plan),
            kafka: Kafka::default(),
            schemas: Vec::new(),
            counts: Counts::new(),
            violation: None,
            plan,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// The start of any call from the product: time passes, the application goes on, and the call
    /// may fail. So a crash and a commit can fall between any two calls.
    pub fn call(&self) -> Result<MutexGuard<'_, World>> {
        let mut world = self.lock();
        world.pass_time();
        let rarity = world.plan.fault_rarity;
        match world.once_in(rarity) {
            true => Err(outage()),
            false => Ok(world),
        }
    }
}

pub fn outage() -> Fault {
    Fault::new(FaultKind::Unavailable, "simulated outage", "")
}

impl World {
    /// Never true once the storm is over.
    pub fn once_in(&mut self, rarity: u32) -> bool {
        self.stormy && self.rng.u32(..rarity) == 0
    }

    pub fn count(&mut self, what: &'static str) {
        tracing::debug!("world: {what}");
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn violate(&mut self, why: String) {
        self.violation.get_or_insert(why);
    }

    pub fn pass_time(&mut self) {
        self.now += Duration::from_millis(self.rng.u64(..12));
        if self.rng.u8(..if self.stormy { 20 } else { 3 }) == 0 {
            self.capture();
        }
        if self.once_in(4) {
            self.application_step();
        }
    }
}

impl Clock for Shared {
    fn wall_ms(&self) -> i64 {
        let world = self.lock();
        1_800_000_000_000 + world.now.as_millis() as i64 - world.set_back_ms
    }

    fn now(&self) -> Duration {
        self.lock().now
    }
}

impl Registry for Shared {
    fn register(&self, subject: &str, schema: &str) -> Result<i32> {
        if self.look_up(subject, schema)?.is_none() {
            self.lock().schemas.push(schema.to_owned());
        }
        self.look_up(subject, schema).map(Option::unwrap)
    }

    fn look_up(&self, _: &str, schema: &str) -> Result<Option<i32>> {
        let place = self.lock().schemas.iter().position(|known| known == schema);
        Ok(place.map(|place| place as i32 + 1))
    }

    fn fetch(&self, id: i32) -> Result<Option<String>> {
        Ok(self
            .lock()
            .schemas
            .get((id as usize).wrapping_sub(1))
            .cloned())
    }
}
