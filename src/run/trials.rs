//! Sends each query that `run` will send about a table, so that the server can object now.

use crate::capture::{Fingerprint, LeftOut, LogRead, Probe, Scan, Source, Window};
use crate::event::{Encoder, Image};
use crate::model::{Bound, Family, Fault, KeyRange, Result, Scn, Stamp, Table, Xid};

/// Reads one row, encodes it if there is an encoder, and gives its key.
pub fn sample(
    source: &mut dyn Source,
    table: &Table,
    encoder: Option<&Encoder>,
) -> Result<Option<Bound>> {
    let mut key = None;
    // Without an index, the first row in key order costs a sort of them all.
    if table.key_enforced {
        source.read_range(table, &KeyRange::default(), None, 1, &mut |row| {
            key = Some(table.bound_of(row));
            let row = &row[..table.columns.len()];
            encoder.map_or(Ok(()), |e| e.image(row, &mut Image::default()))?;
            Ok(true)
        })?;
    }
    Ok(key)
}

/// `source` must be hollow, or this reads the whole table several times.
pub fn try_queries(source: &mut dyn Source, table: &Table, key: Option<Bound>) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut note = |what: &str, outcome: Result<()>| {
        faults.extend(outcome.err().map(|f| f.about(format!("cannot {what}"))));
    };
    let is_shared = table.has_shared_log();
    let left_out = &LeftOut {
        stamped: is_shared.then(Stamp::default),
        // As many and as long as they can be.
        transactions: vec![Xid(-1); LeftOut::TRANSACTIONS_MAX * usize::from(!is_shared)],
    };
    // A LONG may not stand in a subquery, which is what makes a query hollow.
    let mut columns = table.columns.iter();
    let whole_rows = !columns.any(|c| c.family == Family::Lob && c.declared.starts_with("LONG"));
    note("begin a read-only transaction", source.open_view());
    let split = source.split(table, key.as_ref(), 2);
    note("split it by key", split.map(drop));
    note("count it", source.count(table, left_out).map(drop));
    if whole_rows {
        let range = KeyRange {
            after: key.clone(),
            through: key,
        };
        let read = source.read_range(table, &range, None, 1, &mut |_| Ok(true));
        note("read a range of keys", read.map(drop));
    }
    if let Some(log) = &table.log {
        let probe = Probe {
            table,
            left_out,
            known: Fingerprint {
                rows: u64::from(is_shared),
                xid_sum: u64::MAX,
            },
        };
        note(
            "poll its log",
            source
                .logs()
                .and_then(|logs| logs.busy_logs(&[probe]))
                .map(drop),
        );
        let from = log.has_sequence.then_some(0);
        let reads = [
            whole_rows.then_some(LogRead::ByKey { from }),
            log.replayable.then_some(LogRead::BySequence {
                with_key_hash: true,
            }),
        ];
        for read in reads.into_iter().flatten() {
            let rows = source
                .logs()
                .and_then(|logs| logs.read_log(table, left_out, read));
            note("read its log", rows.and_then(|mut r| r.next().map(drop)));
        }
        if log.replayable {
            let tangle = source.logs().and_then(|logs| logs.first_tangle(table, 0));
            note("look for shifted keys", tangle.map(drop));
        }
    } else if table.feed.is_some() {
        note("read its changes", try_feed(source, table));
    } else {
        let beyond = Scan::Beyond {
            cursor: None,
            inclusive: false,
        };
        let scans = [
            (Scan::Keys(Some((2, &[0]))), true),
            (Scan::All, whole_rows),
            (Scan::ChangedSince(Scn(0)), whole_rows && table.has_row_scn),
            (beyond, whole_rows && table.changed_column.is_some()),
        ];
        for (scan, _) in scans.into_iter().filter(|(_, used)| *used) {
            let rows = source.scan(table, scan);
            note("scan it", rows.and_then(|mut r| r.next().map(drop)));
        }
        note(
            "count it by bucket",
            source
                .scans()
                .and_then(|scans| scans.count_buckets(table, 2))
                .map(drop),
        );
        note(
            "look for repeated keys",
            source
                .scans()
                .and_then(|scans| scans.duplicate_key(table))
                .map(drop),
        );
        note(
            "follow changed_column",
            source
                .scans()
                .and_then(|scans| scans.highest_changed(table))
                .map(drop),
        );
    }
    note("end a read-only transaction", source.close_view());
    faults
}

/// From the feed's end, where there is nothing to read.
fn try_feed(source: &mut dyn Source, table: &Table) -> Result<()> {
    let feeds = source.feeds()?;
    feeds.lag(&[table])?;
    if let Some(Window::Empty(end)) = feeds.windows(&[(table, None)])?.pop() {
        feeds.windows(&[(table, Some(&end))])?;
        feeds.read_feed(table, &end, &end)?.next()?;
    }
    Ok(())
}
