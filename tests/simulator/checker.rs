//! Holds the topics against everything that the database ever committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use highwater::event::Decoder;

use crate::database::{Row, UNSTAMPED};
use crate::plan::Method;
use crate::world::{Shared, World};

#[derive(Debug)]
struct Event {
    op: String,
    row: Option<Row>,
    lsn: i64,
    number: i64,
    xid: Option<String>,
    /// It follows a forged record, and so restates what came before that.
    mends: bool,
}

type ByKey = BTreeMap<i64, Vec<Event>>;

fn events(world: &Shared, table: usize) -> ByKey {
    let records = world
        .lock()
        .kafka
        .topics
        .get(&format!("sim.APP.T{table}"))
        .cloned();
    let (mut decoder, mut by_key) = (Decoder::new(Arc::new(world.clone())), ByKey::new());
    let mut mends = false;
    for record in records.unwrap_or_default() {
        mends |= record.forged;
        let Some(value) = record.value.filter(|_| !record.forged) else {
            continue;
        };
        let mut read = |bytes| decoder.json(bytes).unwrap().unwrap();
        let (key, event) = (read(&record.key), read(&value));
        let (after, source) = (&event["after"], &event["source"]);
        by_key
            .entry(key["ID"].as_i64().unwrap())
            .or_default()
            .push(Event {
                op: event["op"].as_str().unwrap().into(),
                row: after["V"].as_i64().map(|value| Row {
                    value,
                    added: after["X"].as_i64(),
                }),
                lsn: source["lsn"].as_i64().unwrap(),
                number: record.number.0,
                xid: source["txId"].as_str().map(Into::into),
                mends,
            });
    }
    by_key
}

pub fn check(world: &Shared) -> Result<(), String> {
    let tables = world.lock().plan.tables.len();
    let topics: Vec<_> = (0..tables).map(|table| events(world, table)).collect();
    let mut world = world.lock();
    world.violation.take().map_or(Ok(()), Err)?;
    for (table, by_key) in topics.iter().enumerate() {
        for (key, events) in by_key {
            check_key(&world, table, *key, events).map_err(|why| {
                let history = &world.database.history[table][key];
                format!("{why}: T{table} key {key}\nhistory {history:?}\nevents {events:#?}")
            })?;
        }
        check_fold(&world, table, by_key)?;
    }
    check_transactions(&world, &topics)?;
    let mut reports = world
        .kafka
        .reports
        .iter()
        .filter(|(table, _)| !world.database.disturbed.contains(table));
    let replayed = world.counts.contains_key("replay");
    match reports.find(|(_, report)| report.differences() > 0 && !replayed) {
        Some(report) => Err(format!("verify gave a false alarm: {report:?}")),
        None => Ok(()),
    }
}

/// Each event must show a state that the key has had, later than the event before it did.
fn check_key(world: &World, table: usize, key: i64, events: &[Event]) -> Result<(), String> {
    let history = &world.database.history[table][&key];
    let replayed = world.counts.contains_key("replay");
    let is_quiet = !world.database.disturbed.contains(&table) && !replayed;
    let (mut next, mut shown) = (0, BTreeSet::new());
    for (event, previous) in events
        .iter()
        .zip([None].into_iter().chain(events.iter().map(Some)))
    {
        let state = event.row.map(|row| row.value);
        let restates = event.op == "r" || event.op == "d" && replayed || event.mends;
        let from = if restates { next.max(1) - 1 } else { next };
        let Some(place) = (from..history.len()).find(|&place| history[place] == state) else {
            let repeated = shown.iter().any(|&place: &usize| history[place] == state);
            return Err(if repeated && event.op != "r" {
                "P2: a change was repeated"
            } else {
                "P3: an older state"
            }
            .into());
        };
        shown.insert(place);
        next = place + 1;
        let Some(previous) = previous else {
            continue;
        };
        if event.lsn <= previous.lsn {
            return Err("P3: lsn did not rise".into());
        }
        let fits = match (&*previous.op, &*event.op) {
            ("r", "r") => false,
            // A resumed first scan meets a row that came back. A log would have shown the insert.
            ("d", "r") => matches!(
                world.plan.tables[table].method,
                Method::RowScn | Method::WholeRows
            ),
            (previous, op) => (op == "c") == (previous == "d"),
        };
        // Change Tracking may call an insert an update, and delete a key that it never showed.
        let is_exact = world.plan.tables[table].method != Method::Tracking;
        if is_quiet && is_exact && !fits && !event.mends {
            return Err("P2: an operation does not fit the one before it".into());
        }
    }
    let replays_log = matches!(
        world.plan.tables[table].method,
        Method::EveryChange | Method::Cdc
    );
    if is_quiet && replays_log && !world.database.shifted.contains(&table) {
        let since = world.kafka.trusted_since.get(&table);
        let since = since.map_or(history.len(), |lengths| {
            lengths.get(&key).copied().unwrap_or(0)
        });
        let changes = events
            .iter()
            .filter(|event| event.op != "r" && !event.mends);
        let changes: Vec<_> = changes
            .map(|event| event.row.map(|row| row.value))
            .collect();
        if !changes.ends_with(&history[since..]) {
            return Err("P1: a change is missing".into());
        }
    }
    Ok(())
}

fn check_fold(world: &World, table: usize, by_key: &ByKey) -> Result<(), String> {
    let committed = &world.database.tables[table];
    let last = by_key
        .iter()
        .filter_map(|(key, events)| Some((*key, events.last()?.row?)));
    let folded: BTreeMap<_, _> = last.collect();
    if folded != committed.rows {
        return Err(format!(
            "P1: T{table} is {:?}\nand its topic {folded:?}",
            committed.rows
        ));
    }
    // What the foreign view holds back is not the publisher's to drain.
    let own = world.database.subscribers[table]
        .own
        .into_iter()
        .flatten()
        .min();
    let held = committed
        .log
        .iter()
        .filter(|l| Some(l.stamp) > own && (l.stamp == UNSTAMPED || l.stamp <= world.local_time()));
    match held.count() {
        0 => Ok(()),
        rows => Err(format!("P6: {rows} rows stay in the log of T{table}")),
    }
}

fn check_transactions(world: &World, topics: &[ByKey]) -> Result<(), String> {
    if world.plan.batch_rows < 1000 || world.plan.moves || world.kafka.has_stopped_a_table {
        return Ok(());
    }
    let mut numbers = BTreeMap::new();
    for event in topics.iter().flat_map(BTreeMap::values).flatten() {
        if let Some(xid) = &event.xid
            && *numbers.entry(xid).or_insert(event.number) != event.number
        {
            return Err(format!(
                "P5: transaction {xid} is in two Kafka transactions, {} and {}",
                numbers[xid], event.number
            ));
        }
    }
    Ok(())
}
