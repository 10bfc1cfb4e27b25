//! The schedule: which task steps next, and when processes crash, pause and wake.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use highwater::capture::{Services, Step, Task};
use highwater::lane::{Instance, Requests};
use highwater::model::{Action, Number, Request, Wish};

use crate::checker;
use crate::machine::Machine;
use crate::plan::Plan;
use crate::session::Listener;
use crate::world::{Counts, Shared, World};

/// Longer than a stopped table's retry, then a row count of each table, then a repair.
const CALM: Duration = Duration::from_secs(45);
const CALM_PER_LOG_ROW: Duration = Duration::from_millis(10);
const CALM_STEPS_MAX: usize = 200_000;

struct Running {
    instance: Instance,
    /// Empty until the lane is started, and after each failure.
    tasks: Vec<(Box<dyn Task>, Option<Step>)>,
    requests: Option<Requests>,
}

struct Process {
    lanes: Vec<Running>,
    is_zombie: Arc<AtomicBool>,
    machine: Arc<Machine>,
}

struct Run {
    world: Shared,
    plan: Plan,
    active: Process,
    /// With the step at which each wakes.
    zombies: Vec<(Process, usize)>,
    lane: &'static str,
}

impl Process {
    fn new(world: &Shared, plan: &Plan, lane: &str, machine: Arc<Machine>) -> Self {
        let (config, is_zombie) = (Arc::new(plan.config(lane)), Arc::<AtomicBool>::default());
        let services = Services {
            database: Arc::new(Listener {
                world: world.clone(),
                is_zombie: is_zombie.clone(),
            }),
            broker: Arc::new(world.clone()),
            registry: Arc::new(world.clone()),
            disk: machine.clone(),
            clock: Arc::new(world.clone()),
        };
        let (id, max_sessions) = {
            let rng = &mut world.lock().rng;
            (rng.i64(..), rng.usize(3..7))
        };
        let lanes = config.lanes().into_iter().map(|lane| Running {
            instance: Instance {
                config: config.clone(),
                services: services.clone(),
                board: Arc::default(),
                lane: lane.to_owned(),
                id,
                max_sessions,
                once: false,
                has_committed: false,
            },
            tasks: Vec::new(),
            requests: None,
        });
        Self {
            lanes: lanes.collect(),
            is_zombie,
            machine,
        }
    }

    /// Steps one task, or starts a lane. An error is one that ends the process.
    fn step(&mut self, world: &Shared) -> Result<(), highwater::model::Fault> {
        let choice = world.lock().rng.usize(..self.lanes.len());
        let lane = &mut self.lanes[choice];
        let outcome = if lane.tasks.is_empty() {
            lane.instance.start().map(|started| {
                lane.tasks = started
                    .pollers
                    .into_iter()
                    .chain(started.helpers)
                    .map(|t| (t, None))
                    .collect();
                lane.requests = Some(started.requests);
            })
        } else {
            let now = world.lock().now;
            let ready: Vec<_> = (0..lane.tasks.len())
                .filter(|&t| is_ready(&lane.tasks[t], now))
                .collect();
            let Some(task) = world.lock().rng.choice(ready) else {
                return Ok(());
            };
            let (task, last) = &mut lane.tasks[task];
            task.step().map(|step| *last = Some(step))
        };
        outcome.or_else(|fault| {
            tracing::debug!("lane ends: {fault}");
            lane.tasks.clear();
            match fault.kind.action() {
                Action::StopProcess | Action::StandBy => Err(fault),
                _ => Ok(()),
            }
        })
    }

    /// When the next task wakes, if all are asleep.
    fn asleep_until(&self, now: Duration) -> Option<Duration> {
        let tasks = || self.lanes.iter().flat_map(|lane| &lane.tasks);
        let awake = self.lanes.iter().any(|lane| lane.tasks.is_empty())
            || tasks().any(|t| is_ready(t, now));
        let wakes = tasks().filter_map(|(_, last)| match last {
            Some(Step::Idle(until)) => *until,
            _ => None,
        });
        (!awake).then(|| wakes.min().unwrap_or(now + CALM))
    }
}

/// As a thread would be: a task that asked to sleep is stepped only once its time or mail has come.
fn is_ready((task, last): &(Box<dyn Task>, Option<Step>), now: Duration) -> bool {
    let Some(Step::Idle(until)) = last else {
        return true;
    };
    until.is_some_and(|until| until <= now) || task.has_mail()
}

impl Run {
    fn replace_active(&mut self, machine: Arc<Machine>) -> Process {
        let next = Process::new(&self.world, &self.plan, self.lane, machine);
        std::mem::replace(&mut self.active, next)
    }

    fn step_active(&mut self) -> Result<(), String> {
        let now = self.world.lock().now;
        if let Some(until) = self.active.asleep_until(now) {
            let mut world = self.world.lock();
            world.now = until.min(
                now + if world.stormy {
                    Duration::from_millis(150)
                } else {
                    CALM
                },
            );
            world.pass_time();
        }
        match self.active.step(&self.world) {
            Ok(()) => {}
            // A zombie can start its lane again before its successor has committed.
            Err(fault) if fault.kind.action() == Action::StandBy => {
                drop(self.replace_active(self.active.machine.clone()))
            }
            Err(fault) if self.plan.defect.is_some() => {
                drop((fault, self.replace_active(Arc::default())))
            }
            Err(fault) => return Err(format!("the publisher stopped: {fault}")),
        }
        Ok(())
    }

    fn chance(&self, enabled: bool, rarity: u32, what: &'static str) -> bool {
        let mut world = self.world.lock();
        let happens = enabled && world.once_in(rarity);
        if happens {
            world.count(what);
        }
        happens
    }

    fn meddle(&mut self, step: usize) {
        if self.chance(true, self.plan.fault_rarity.min(500), "crash") {
            let lost = self.chance(true, 3, "lost index");
            self.replace_active(if lost {
                Arc::default()
            } else {
                self.active.machine.clone()
            });
        }
        let moves = self.chance(self.plan.moves, 150, "moved table");
        if moves {
            self.lane = if self.lane == "default" {
                "other"
            } else {
                "default"
            };
        }
        if moves || self.chance(self.plan.zombies, 120, "pause") {
            let zombie = self.replace_active(Arc::default());
            zombie.is_zombie.store(true, Ordering::Relaxed);
            self.zombies
                .push((zombie, step + self.world.lock().rng.usize(..100)));
        }
        // It changes no row, so the tables still owe every change.
        self.chance(self.plan.ddl, 200, "altered table");
        if self.chance(true, 400, "wall clock set back") {
            self.world.lock().set_back_ms += 3_600_000;
        }
        if self.chance(self.plan.requests, 80, "verify") {
            self.request(None, Wish::Verify);
        }
        if self.chance(self.plan.requests, 400, "replay") {
            let mut world = self.world.lock();
            let numbers: Vec<_> = world
                .kafka
                .numbers
                .iter()
                .copied()
                .chain([Number(0)])
                .collect();
            let after = world.rng.choice(numbers).unwrap();
            drop(world);
            self.request(None, Wish::Replay(after));
        }
    }

    fn request(&mut self, table: Option<usize>, wish: Wish) -> i64 {
        let mut world = self.world.lock();
        let table = table.unwrap_or_else(|| world.rng.usize(..self.plan.tables.len()));
        let lane = if table == 0 { self.lane } else { "default" };
        let (id, table) = (world.rng.i64(..), format!("APP.T{table}").parse().unwrap());
        let owner = self
            .active
            .lanes
            .iter()
            .find(|running| running.instance.lane == lane);
        if let Some(requests) = owner.and_then(|owner| owner.requests.as_ref()) {
            requests.deliver(Request {
                id,
                table,
                lane: lane.into(),
                wish,
            });
        }
        id
    }

    fn storm(&mut self) -> Result<(), String> {
        for step in 0..self.plan.steps {
            self.meddle(step);
            self.step_active()?;
            let world = &self.world;
            self.zombies
                .retain_mut(|(zombie, wakes)| step < *wakes || zombie.step(world).is_ok());
        }
        Ok(())
    }

    fn calm(&mut self, time: Duration) -> Result<(), String> {
        let until = self.world.lock().now + time;
        for _ in 0..CALM_STEPS_MAX {
            if self.world.lock().now >= until {
                return Ok(());
            }
            self.step_active()?;
        }
        Err("the publisher spins".into())
    }

    /// A record that the publisher did not write must be found, and mended.
    fn forge_and_repair(&mut self) -> Result<(), String> {
        let mut world = self.world.lock();
        let number = *world.kafka.numbers.last().unwrap();
        let topic = world.kafka.topics.get_mut("sim.APP.T0").unwrap();
        let Some(last) = topic.iter().rfind(|stored| stored.value.is_some()).cloned() else {
            return Ok(());
        };
        topic.push(crate::broker::Stored {
            value: Some(b"junk".into()),
            forged: true,
            number,
            ..last
        });
        world.count("forged record");
        drop(world);
        let id = self.request(Some(0), Wish::Repair);
        self.calm(CALM / 3)?;
        match self.world.lock().kafka.reports.pop() {
            Some((_, report)) if (report.request, report.differences()) == (id, 1) => Ok(()),
            report => Err(format!("verify missed a forged record: {report:?}")),
        }
    }
}

pub fn simulate(plan: Plan) -> Result<Counts, String> {
    tracing::debug!("{plan:#?}");
    let world = Shared::new(plan.clone());
    let mut run = Run {
        active: Process::new(&world, &plan, "default", Arc::default()),
        zombies: Vec::new(),
        lane: "default",
        world: world.clone(),
        plan,
    };
    run.storm()?;
    world.lock().end_transactions();
    world.lock().stormy = false;
    tracing::debug!("world: calm");
    // A zombie may have fenced an idle publisher, which learns of it only at its next commit.
    if !std::mem::take(&mut run.zombies).is_empty() && run.plan.moves {
        run.replace_active(Arc::default());
    }
    // Writers can outrun the publisher for the whole storm, and each fetch takes time.
    let logs = |world: &World| world.database.tables.iter().map(|t| t.log.len()).sum();
    let backlog: usize = logs(&world.lock());
    run.calm(CALM + CALM_PER_LOG_ROW * backlog as u32)?;
    checker::check(&world)?;
    if run.plan.requests {
        run.forge_and_repair()?;
        checker::check(&world)?;
    }
    Ok(std::mem::take(&mut world.lock().counts))
}
