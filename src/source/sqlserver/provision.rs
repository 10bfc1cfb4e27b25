//! What `init`, `setup` and `check` ask of SQL Server.

use super::catalog::is_set;
use super::session::Statement;
use super::{SqlServerSource, sql};
use crate::capture::Source;
use crate::config::TableConfig;
use crate::model::{Capture, Cell, Fault, Result, Table, TableName};
use crate::source::provision::{LogShape, survey_bare};
use crate::source::{Advice, Provision, SetupOptions, Step, StepState, Survey};

const TRACKING_COST: &str = "Change Tracking adds a small row to each of the application's writes, in \
                             its transaction, and gives net changes.";
const CDC_COST: &str = "CDC gives every change with its old row. It needs SQL Server Agent, and while \
                        its job is stopped the transaction log cannot be truncated.";

struct Script<'a> {
    source: &'a mut SqlServerSource,
    options: &'a SetupOptions,
    report: &'a mut dyn FnMut(Step),
    /// Each statement is told once, however many tables need it.
    told: Vec<String>,
}

impl Script<'_> {
    fn tell(&mut self, why: &str, text: &str, state: StepState) {
        let sql = if text.is_empty() {
            String::new()
        } else {
            format!("{text};")
        };
        (self.report)(Step {
            why: why.to_owned(),
            sql,
            state,
        });
    }

    fn step(&mut self, why: &str, text: String) -> Result<()> {
        if self.told.contains(&text) {
            return Ok(());
        }
        let state = match self.options.apply.then(|| self.source.session.batch(&text)) {
            None => StepState::Left(None),
            Some(Ok(())) => StepState::Done,
            Some(Err(fault)) if fault.is_local() => StepState::Left(Some(fault.cause)),
            Some(Err(fault)) => return Err(fault),
        };
        self.tell(why, &text, state);
        self.told.push(text);
        Ok(())
    }

    /// No rows if the user may not ask.
    fn ask(&mut self, query: Statement) -> Result<Vec<Vec<Cell>>> {
        match self.source.session.all(query) {
            Err(fault) if super::errors::is_out_of_reach(&fault) => Ok(Vec::new()),
            rows => rows,
        }
    }

    fn grant(&mut self, why: &str, permission: &str, on: sql::Securable) -> Result<()> {
        let held = self.ask(sql::has_permission(permission, &on))?;
        match held.first().is_some_and(|row| is_set(&row[0])) {
            true => Ok(()),
            false => self.step(why, sql::grant(permission, &on, &self.source.user.clone())),
        }
    }

    fn set_up(&mut self, config: &TableConfig) -> Result<()> {
        let name = &config.name;
        self.grant(
            "highwater reads the table.",
            "SELECT",
            sql::Securable::Table(name),
        )?;
        let tracking = self.ask(sql::tracking(name))?.pop();
        let instances = self.ask(sql::capture_instances(name))?;
        let every_change = !instances.is_empty()
            || self.options.log == Some(LogShape::EveryChange) && tracking.is_none();
        if config
            .capture
            .map_or(every_change, |capture| capture == Capture::Cdc)
        {
            return self.capture(name, &instances);
        }
        if self.ask(sql::tracks_changes())?.is_empty() {
            let why = "A publisher that is away for longer than this has to repair its topics.";
            self.step(why, sql::ENABLE_TRACKING.into())?;
        }
        if tracking.is_none() {
            self.step(TRACKING_COST, sql::track(name))?;
        }
        self.grant(
            "highwater reads its changes.",
            "VIEW CHANGE TRACKING",
            sql::Securable::Table(name),
        )
    }

    fn capture(&mut self, name: &TableName, instances: &[Vec<Cell>]) -> Result<()> {
        if !self
            .ask(sql::database())?
            .first()
            .is_some_and(|row| is_set(&row[2]))
        {
            self.step(
                "CDC is enabled for the database first.",
                sql::ENABLE_CDC.into(),
            )?;
        }
        let free = sql::instance_names(name)
            .into_iter()
            .find(|own| instances.iter().all(|row| row[0].text() != Some(own)));
        let enable = sql::capture(name, &free.unwrap_or_default());
        match instances {
            [] => self.step(CDC_COST, enable)?,
            [.., newest] if self.lacks_columns(name, &newest[0].to_string())? => match instances.len() {
                1 => self.step("A second instance captures the columns that were added. Drop the first once highwater has switched.", enable)?,
                _ => self.tell(&format!("{name} has columns that neither of its two capture instances holds. Drop the older one."), "", StepState::Obstacle),
            },
            _ => {}
        }
        self.grant(
            "highwater reads the change tables.",
            "SELECT",
            sql::Securable::CdcSchema,
        )?;
        self.grant(
            "It shows how far the capture job has come, which loads wait for.",
            "VIEW DATABASE STATE",
            sql::Securable::Database,
        )
    }

    fn lacks_columns(&mut self, name: &TableName, instance: &str) -> Result<bool> {
        let captured = self.ask(sql::captured_columns(instance))?;
        let (found, computed) = self.source.columns(name, &Cell::Null)?;
        let mut names = found
            .iter()
            .map(|found| &found.column.name)
            .filter(|name| !computed.contains(name));
        Ok(names.any(|name| captured.iter().all(|row| row[0].text() != Some(name))))
    }

    /// A capture instance's name shows who made it. Nothing shows that of tracking.
    fn remove(&mut self, name: &TableName) -> Result<()> {
        let instances = self.ask(sql::capture_instances(name))?;
        for own in sql::instance_names(name) {
            if instances.iter().any(|row| row[0].text() == Some(&own)) {
                self.step(
                    "setup made this capture instance.",
                    sql::stop_capture(name, &own),
                )?;
            }
        }
        if !self.ask(sql::tracking(name))?.is_empty() {
            let why = format!("Others may read the tracked changes of {name}. If nobody does:");
            self.tell(&why, &sql::stop_tracking(name), StepState::Remark);
        }
        Ok(())
    }
}

impl Provision for SqlServerSource {
    fn survey(&mut self, config: &TableConfig) -> Result<Survey> {
        let (found, _) = self.columns(&config.name, &Cell::Null)?;
        let (mut survey, config) = survey_bare(self, &found, config);
        if let Ok(bare) = &mut survey.table {
            match self.describe(&config, None) {
                Ok(table) => *bare = table,
                Err(fault) if fault.is_local() => {
                    bare.feed = Some(crate::model::Feed {
                        capture: Capture::ChangeTracking,
                        name: String::new(),
                        names_columns: true,
                    });
                    survey.fallback = Some((Capture::ChangeTracking, fault));
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(survey)
    }

    fn set_up(
        &mut self,
        tables: &[TableConfig],
        options: &SetupOptions,
        report: &mut dyn FnMut(Step),
    ) -> Result<()> {
        if options.share || options.tablespace.is_some() {
            return Err(Fault::config(
                "--share and --tablespace are for Oracle",
                "leave them out",
            ));
        }
        let mut script = Script {
            source: self,
            options,
            report,
            told: Vec::new(),
        };
        if options.remove {
            return tables
                .iter()
                .try_for_each(|table| script.remove(&table.name));
        }
        if !script
            .ask(sql::database())?
            .first()
            .is_some_and(|row| is_set(&row[1]))
        {
            let why = "highwater's reads then lock no rows. Each update keeps its old row in tempdb for a while.";
            script.step(why, sql::ALLOW_SNAPSHOTS.into())?;
        }
        tables.iter().try_for_each(|table| script.set_up(table))
    }

    fn advise(&mut self, table: Option<&Table>) -> Result<Vec<Advice>> {
        let mut advice = Vec::new();
        match table.and_then(|table| table.feed.as_ref()) {
            None if self.database()?.incarnation.is_none() => advice.push(Advice::warning(
                "the user cannot see sys.database_recovery_status, so a restore may go unnoticed",
                format!(
                    "have a DBA run, in master: GRANT VIEW ANY DATABASE TO {}",
                    sql::QUOTED.name(&self.user)
                ),
            )),
            Some(feed)
                if feed.capture == Capture::Cdc
                    && self.session.all(sql::last_empty_scan()).is_err() =>
            {
                advice.push(Advice::warning(super::UNWATCHED, self.watch_remedy()));
            }
            Some(feed) if !feed.names_columns => advice.push(Advice::ok(
                "its columns are not tracked, so changed_columns is null",
            )),
            _ => {}
        }
        Ok(advice)
    }

    /// A count is the only query of a trial that reads more than a few rows.
    fn into_hollow(mut self: Box<Self>) -> Box<dyn Source> {
        self.is_hollow = true;
        self
    }
}
