//! Opens a table: reads its catalog entry, readies its topic and schemas, and works out from its
//! watermark whether anything has happened that the stream alone will not mend.

use std::sync::Arc;

use super::{Claim, Context, Inspection, Services, Source, Tracked};
use crate::config::{Config, TableConfig};
use crate::event::{Encoder, Schemas, table_topic};
use crate::kafka::{End, Start, TopicInfo, TopicRole, Watermarks, is_replaced};
use crate::model::{
    Backlog, Column, Fault, FaultKind, KeyRange, Number, Phase, Result, Scn, Storage, Table,
    TableMark, TableName, fits_loosely,
};

/// Makes the table's topic and schemas ready.
pub fn open_encoder(
    config: &Config,
    services: &Services,
    table_config: &TableConfig,
    table: Table,
) -> Result<(Arc<Encoder>, TopicInfo)> {
    let topic = table_topic(&config.name, table_config);
    let info = services.broker.ensure_topic(&topic, TopicRole::Events)?;
    let (bytes_max, registry) = (info.message_bytes_max, &*services.registry);
    let mut encoder = Encoder::register(config, table_config, table, bytes_max, registry)?;
    encoder.partitions = Some(info.partitions);
    Ok((Arc::new(encoder), info))
}

fn segments_digest(inspection: &Inspection, newest: i64) -> i64 {
    let known = inspection.segments.iter().filter(|(id, _)| *id <= newest);
    known.fold(inspection.bypasses, |sum, (object, segment)| {
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&segment.to_le_bytes(), *object as u64);
        sum.wrapping_add(hash)
    }) as i64
}

fn storage(inspection: &Inspection) -> Storage {
    let newest = inspection.segments.iter().map(|(id, _)| *id).max();
    let newest = newest.unwrap_or_default();
    Storage {
        newest,
        digest: segments_digest(inspection, newest),
        definition: inspection.definition,
    }
}

pub struct Vetted {
    pub encoder: Arc<Encoder>,
    topic: TopicInfo,
    inspection: Inspection,
    /// The claim on its log that is still to be made.
    claim: Option<Claim>,
}

/// The table as it is now. Its capture method changes only if the config says so.
pub(super) fn describe(
    config: &TableConfig,
    mark: &TableMark,
    source: &mut dyn Source,
) -> Result<Table> {
    let stored = Some(mark.capture).filter(|_| !mark.is_new());
    let capture = config.wanted_capture().or(stored);
    let position = mark.position.as_ref().filter(|_| capture == stored);
    source.describe_at(config, capture, position)
}

impl Tracked {
    pub fn describe(&self, source: &mut dyn Source) -> Result<Table> {
        describe(&self.config, &self.mark, source)
    }

    pub(super) fn reopen(&mut self, cx: &Context, source: &mut dyn Source) -> Result<()> {
        let table = self.describe(source)?;
        if table.capture() != self.mark.capture {
            let cause = format!("{} can now change its capture method", table.name);
            return Err(Fault::new(
                FaultKind::TablesChanged,
                cause,
                "none is needed",
            ));
        }
        self.open(cx, source, table)
    }

    /// Every reason not to open the table. It writes nothing to the source or the watermark.
    pub fn vet(&self, cx: &Context, source: &mut dyn Source, table: Table) -> Result<Vetted> {
        let owns_log = table.log.is_some() && !table.has_shared_log();
        let claim = if owns_log {
            self.missing_claim(cx, source)?
        } else {
            None
        };
        let inspection = source.inspect(&[&table])?.pop().unwrap_or_default();
        let same_topic = table_topic(&cx.config.name, &self.config) == self.mark.topic;
        let (encoder, topic) = match same_topic {
            true => self.next_encoder(cx, table)?,
            false => open_encoder(&cx.config, &cx.services, &self.config, table)?,
        };
        match same_topic {
            true => self.ensure_same_placement(&encoder, topic)?,
            false if !topic.empty => ensure_own_topic(cx, &encoder)?,
            false => {}
        }
        Ok(Vetted {
            encoder,
            topic,
            inspection,
            claim,
        })
    }

    /// The watermark changes only if all goes well.
    pub fn open(&mut self, cx: &Context, source: &mut dyn Source, table: Table) -> Result<()> {
        let owns_log = table.log.is_some() && !table.has_shared_log();
        let Vetted {
            encoder,
            topic,
            inspection,
            claim,
        } = self.vet(cx, source, table)?;
        let same_topic = encoder.topic == self.mark.topic;
        let topic_id = cx.services.broker.topic_id(&encoder.topic)?.unwrap_or(0);
        claim.map_or(Ok(()), |claim| source.logs()?.claim(&claim))?;
        let before = self.mark.clone();
        if self.is_new() {
            cx.board
                .update(&self.config.name, |status| status.stopped = None);
        }
        let replaced = same_topic && is_replaced(self.mark.topic_id, topic_id);
        if same_topic && encoder.table.capture() == self.mark.capture {
            self.resume(cx, &encoder, topic, &inspection);
            self.note_storage(cx, &inspection);
        } else {
            self.begin_anew(cx, &encoder, topic, &inspection);
        }
        if replaced && !topic.empty {
            self.mark.lost_through = cx.number();
            self.demand_repair(cx, "its topic was deleted and made again");
        }
        if topic_id != 0 {
            self.mark.topic_id = topic_id;
        }
        if !owns_log {
            self.mark.released = Number(0);
        }
        self.mark.value_schema_id = encoder.value_schema_id;
        self.mark.hidden.clone_from(&encoder.table.hidden);
        (self.mark.key_schema_id, self.mark.partitions) = (encoder.key_schema_id, topic.partitions);
        if self.mark != before {
            self.touch();
        }
        if self.generation == 0 || self.mark.shape != before.shape {
            announce(cx, &encoder);
        }
        self.ddl = inspection.ddl;
        self.encoder = Some(encoder);
        self.post(cx);
        Ok(())
    }

    /// Holds the table against the schemas that its topic has, before any new one is registered.
    fn next_encoder(&self, cx: &Context, table: Table) -> Result<(Arc<Encoder>, TopicInfo)> {
        let Services {
            registry, broker, ..
        } = &cx.services;
        let key = Schemas::of(&cx.config.name, &table, &self.config)?.key;
        let earlier_key = registry.fetch(self.mark.key_schema_id)?;
        if earlier_key.is_some_and(|earlier| Schemas::differ_in_fields(&earlier, &key))
            && !broker
                .ensure_topic(&self.mark.topic, TopicRole::Events)?
                .empty
        {
            return Err(moves_keys("its key's columns or their types have changed"));
        }
        let earlier = registry
            .fetch(self.mark.value_schema_id)?
            .unwrap_or_default();
        self.ensure_still_hidden(&earlier, &table)?;
        let retyped = Schemas::ensure_readable(&earlier, &table)?;
        open_encoder(&cx.config, &cx.services, &self.config, table).map_err(|fault| {
            match fault.kind == FaultKind::Table && !retyped.is_empty() {
                true => fault.about(retyped.join(", ")),
                false => fault,
            }
        })
    }

    /// A rename looks like a drop and an add, and the new name may be on no list.
    fn ensure_still_hidden(&self, earlier: &str, table: &Table) -> Result<()> {
        let lists = || {
            self.config
                .mask_columns
                .iter()
                .chain(&self.config.exclude_columns)
        };
        let gone = self.mark.hidden.iter().find(|&name| {
            !table.hidden.contains(name) && lists().any(|listed| fits_loosely(&listed.0, name))
        });
        let added = Schemas::added_columns(earlier, table).find(|column| !column.masked);
        let Some((gone, Column { name, .. })) = gone.zip(added) else {
            return Ok(());
        };
        Err(Fault::table(
            format!("the hidden column {gone} is gone, and {name} may be its new name"),
            format!(
                "add {name} to mask_columns or exclude_columns; or, to publish it, give the table \
                 a [[table]] of its own that does not list {gone}"
            ),
        ))
    }

    fn begin_anew(&mut self, cx: &Context, encoder: &Encoder, topic: TopicInfo, now: &Inspection) {
        // A topic that has records may hold keys that the table no longer does.
        let phase = if topic.empty {
            Phase::Load
        } else {
            let name = &self.config.name;
            tracing::warn!(
                "{name}: comparing the topic with the table, because no watermark accounts for \
                 the topic's records"
            );
            Phase::Repair
        };
        let is_lost = self.mark.published && (topic.empty || encoder.topic != self.mark.topic);
        self.mark = TableMark {
            number: self.mark.number,
            lost_through: if is_lost {
                cx.number()
            } else {
                self.mark.lost_through
            },
            joined: cx.number().next(cx.services.clock.wall_ms()),
            capture: encoder.table.capture(),
            topic: encoder.topic.clone(),
            published: !topic.empty,
            shape: encoder.shape(),
            storage: storage(now),
            phase,
            remaining: vec![KeyRange::default(); usize::from(topic.empty)],
            scn: Scn(0),
            released: self.mark.released,
            error: self.mark.error.take(),
            ..TableMark::default()
        };
    }

    fn resume(&mut self, cx: &Context, encoder: &Encoder, topic: TopicInfo, now: &Inspection) {
        if encoder.shape() != self.mark.shape {
            self.mark.shape = encoder.shape();
            self.mark.storage.definition = now.definition;
            if self.mark.backlog == Backlog::Trusted {
                self.mark.backlog = Backlog::KeysOnly;
            }
            self.demand_repair(cx, "its columns or its log have changed");
        }
        if topic.empty && std::mem::take(&mut self.mark.published) {
            self.mark.lost_through = cx.number();
            self.demand_repair(cx, "its topic has lost all its records");
        }
        if !encoder.table.has_shared_log() && self.mark.stamps.take().is_some() {
            // The log still holds rows that were published, and no receipt says which.
            self.mark.backlog = Backlog::Superseded;
            self.demand_repair(cx, "its log is no longer shared");
        }
    }

    /// The source's number must lie between the last release that Kafka knows of and Kafka's own
    /// number. A crash before a release leaves it anywhere in that span.
    fn missing_claim(&self, cx: &Context, source: &mut dyn Source) -> Result<Option<Claim>> {
        let (name, pipeline) = (&self.config.name, &cx.config.name);
        let claim = source.logs()?.claim_of(name)?;
        if let Some(other) = claim
            .as_ref()
            .map(|c| &c.pipeline)
            .filter(|other| *other != pipeline)
        {
            return Err(Fault::table(
                format!(
                    "its log belongs to pipeline {other}, which deletes the rows that it reads"
                ),
                format!(
                    "read {other}'s topic, or use capture = \"rowscn\", or share the log with \
                     `highwater setup --share --apply` for both pipelines; if {other} is retired, \
                     delete its rows from HIGHWATER_WATERMARKS"
                ),
            ));
        }
        let (number, released) = (
            claim.as_ref().map_or(Number(0), |c| c.number),
            self.mark.released,
        );
        if number > cx.number() {
            ensure_not_overtaken(cx, name, number)?;
            return Err(Fault::diverged(format!(
                "Kafka has lost data: for {name}, HIGHWATER_WATERMARKS holds watermark {number}, \
                 and Kafka only {}",
                cx.number()
            )));
        }
        if number < released {
            return Err(Fault::diverged(format!(
                "the database was restored, or HIGHWATER_WATERMARKS was changed: for {name} it \
                 holds watermark {number}, and held {released}"
            )));
        }
        Ok(claim.is_none().then(|| cx.claim(name, Number(0))))
    }

    fn ensure_same_placement(&self, encoder: &Encoder, topic: TopicInfo) -> Result<()> {
        let cause = if topic.empty {
            return Ok(());
        } else if encoder.key_schema_id != self.mark.key_schema_id {
            "its key's schema has a new id".into()
        } else if topic.partitions != self.mark.partitions {
            let (was, is) = (self.mark.partitions, topic.partitions);
            format!("its topic had {was} partitions and now has {is}")
        } else {
            return Ok(());
        };
        Err(moves_keys(&cause))
    }

    pub(super) fn note_storage(&mut self, cx: &Context, inspection: &Inspection) {
        let is = storage(inspection);
        let was = std::mem::replace(&mut self.mark.storage, is);
        // A new partition may count as a change of definition too.
        let was_altered = was.definition != is.definition && was.newest == is.newest;
        if segments_digest(inspection, was.newest) != was.digest {
            let reason = "it or its record of changes was truncated, bypassed, purged or made anew";
            self.demand_repair(cx, reason);
        } else if was_altered {
            let reason = "it was altered, and a column may have been dropped and added again";
            self.demand_repair(cx, reason);
        }
        if was != is {
            self.touch();
        }
    }
}

/// An idle instance does not learn that it was fenced, so the source may be ahead of it alone.
fn ensure_not_overtaken(cx: &Context, table: &TableName, number: Number) -> Result<()> {
    for (lane, stored) in Watermarks::of_pipeline(&*cx.services.broker, &cx.config.name)? {
        if stored.tables.contains_key(table) && stored.number() >= number {
            let cause = format!("another instance has published {table}, in lane {lane}");
            return Err(Fault::new(FaultKind::Fenced, cause, "none is needed"));
        }
    }
    Ok(())
}

fn moves_keys(cause: &str) -> Fault {
    Fault::table(
        format!("{cause}, which would move keys to other partitions"),
        "undo the change, or give the table a new `topic`, which is then loaded in full",
    )
}

/// A repair deletes the keys that the table lacks, so it must not be let loose on another's topic.
fn ensure_own_topic(cx: &Context, encoder: &Encoder) -> Result<()> {
    let mut records = cx
        .services
        .broker
        .read(&encoder.topic, Start::Beginning, End::Stable)?;
    let mut own = None;
    while own.is_none()
        && records.advance(&mut |record| {
            own.get_or_insert(encoder.wrote(record.key));
            Ok(())
        })?
    {}
    match own {
        Some(false) => Err(Fault::table(
            format!(
                "topic {} holds records that do not have this table's key",
                encoder.topic
            ),
            "give the table another `topic`, or delete that one",
        )),
        _ => Ok(()),
    }
}

fn announce(cx: &Context, encoder: &Encoder) {
    let Encoder { table, topic, .. } = encoder;
    let method = table.method(cx.config.scan_budget);
    tracing::info!(
        "{}: publishing to {topic} ({}): {method}",
        table.name,
        table.capture()
    );
}
