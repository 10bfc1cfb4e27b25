//! Reading Change Tracking, and the change tables of CDC.

use super::{Bind, Builder, QUOTED, Statement, fixed};
use crate::model::{Column, Table};
use crate::source::ranges::pieces;
use crate::source::sqlserver::positions::{Captured, Lsn, Tracked, TrackedCursor};

pub(super) fn change_table(instance: &str) -> String {
    format!("cdc.{}", QUOTED.name(&format!("{instance}_CT")))
}

fn instance_of(table: &Table) -> &str {
    table.feed.as_ref().map_or("", |feed| &feed.name)
}

impl Builder {
    pub(super) fn changes(&mut self, table: &Table, baseline: i64) -> String {
        format!(
            "CHANGETABLE(CHANGES {}, {})",
            QUOTED.table(&table.name),
            self.bind(Bind::Integer(baseline))
        )
    }

    /// Whether one of a change's versions, and then its key, come after the cursor.
    fn past(&mut self, table: &Table, version: &str, cursor: &TrackedCursor) -> String {
        let reached = self.bind(Bind::Integer(cursor.version));
        let later = pieces(table.key.len(), Some(&cursor.key), None).into_iter();
        let later: Vec<_> = later
            .map(|terms| self.condition("c", table, &terms).join(" AND "))
            .collect();
        format!(
            "c.SYS_CHANGE_{version} > {reached} OR (c.SYS_CHANGE_{version} = {reached} AND (({})))",
            later.join(") OR (")
        )
    }

    fn lsn(&mut self, lsn: Lsn) -> String {
        format!(
            "CAST({} AS binary(10))",
            self.bind(Bind::Bytes(lsn.bytes()))
        )
    }
}

fn flag(condition: &str) -> String {
    format!("CASE WHEN {condition} THEN 1 ELSE 0 END")
}

/// For each table by its place: the lowest valid version, the current one, whether anything changed
/// after the baseline, the next [`Tracked::had_rows`], and whether such rows are accounted for.
pub fn tracked_windows(tables: &[(&Table, Option<Tracked>)]) -> Statement {
    const CURRENT: &str = "CHANGE_TRACKING_CURRENT_VERSION()";
    let mut query = Builder::default();
    let asks = tables.iter().enumerate().map(|(place, (table, from))| {
        let name = QUOTED.table(&table.name);
        let lowest = query.bind(Bind::Text(name.clone()));
        let lowest = format!("CHANGE_TRACKING_MIN_VALID_VERSION(OBJECT_ID({lowest}))");
        let has_rows = flag(&format!(
            "{lowest} = {CURRENT} AND EXISTS (SELECT 1 FROM {name} AS t)"
        ));
        let (mut changed, mut accounted) = ("0".to_owned(), "1".to_owned());
        if let Some(from) = from {
            let changes = format!("SELECT 1 FROM {} AS c", query.changes(table, from.baseline));
            changed = flag(&format!("EXISTS ({changes})"));
            if from.had_rows {
                accounted = flag(&format!(
                    "EXISTS ({changes} WHERE c.SYS_CHANGE_OPERATION <> 'I') OR EXISTS \
                     (SELECT 1 FROM {name} AS t WHERE NOT EXISTS ({changes} WHERE {}))",
                    QUOTED.keys_equal("c", "t", table)
                ));
            }
        }
        format!("SELECT {place}, {lowest}, {CURRENT}, {changed}, {has_rows}, {accounted}")
    });
    let text = asks.collect::<Vec<_>>().join(" UNION ALL ");
    query.finish(text)
}

/// Version, whether its insert is past the cursor, operation, context, changed columns as `0` and
/// `1`, the key, the row.
pub fn tracked_changes(table: &Table, from: &Tracked) -> Statement {
    let mut query = Builder::default();
    let cursor = from.cursor.as_ref();
    let [changed, created] = ["VERSION", "CREATION_VERSION"]
        .map(|version| cursor.map(|cursor| query.past(table, version, cursor)));
    query.select("c.SYS_CHANGE_VERSION");
    query.select(created.map_or("1".into(), |past| flag(&past)));
    query.select("c.SYS_CHANGE_OPERATION");
    query.select("c.SYS_CHANGE_CONTEXT");
    // Through the function, since Microsoft says not to parse the mask.
    let flags = table.columns.iter().map(|column| {
        format!(
            "CAST(CHANGE_TRACKING_IS_COLUMN_IN_MASK({}, c.SYS_CHANGE_COLUMNS) AS char(1))",
            column.bit
        )
    });
    let flags = flags.collect::<Vec<_>>().join(" + ");
    query.select(format!(
        "CASE WHEN c.SYS_CHANGE_COLUMNS IS NOT NULL THEN CAST({flags} AS nvarchar(4000)) END"
    ));
    query.select_columns("c", table.key_columns());
    query.select_columns("t", &table.columns);
    let mut changes = query.changes(table, from.baseline);
    if let Some(cursor) = cursor {
        changes = with_vanished(&mut query, table, &changes, &cursor.ends);
    }
    let filter = changed.map_or(String::new(), |past| format!(" WHERE {past}"));
    let text = format!(
        "SELECT {} FROM {changes} AS c LEFT JOIN {} AS t ON {}{filter} ORDER BY c.SYS_CHANGE_VERSION, {}",
        query.list(),
        QUOTED.table(&table.name),
        QUOTED.keys_equal("t", "c", table),
        QUOTED.key_list("c", table)
    );
    query.finish(text)
}

/// A key that an earlier attempt published as inserted, and that has been deleted since, may net
/// to nothing against the baseline. Against that attempt's own end it is a delete.
fn with_vanished(query: &mut Builder, table: &Table, changes: &str, ends: &[i64]) -> String {
    let list = |alias: &str| {
        let own = [
            "VERSION",
            "CREATION_VERSION",
            "OPERATION",
            "CONTEXT",
            "COLUMNS",
        ];
        let own = own.map(|column| format!("{alias}.SYS_CHANGE_{column}"));
        format!("{}, {}", own.join(", "), QUOTED.key_list(alias, table))
    };
    let mut parts = vec![format!("SELECT {} FROM {changes} AS b", list("b"))];
    parts.extend(ends.iter().map(|&end| {
        format!(
            "SELECT {} FROM {} AS e WHERE e.SYS_CHANGE_OPERATION = 'D' \
             AND NOT EXISTS (SELECT 1 FROM {changes} AS b WHERE {})",
            list("e"),
            query.changes(table, end),
            QUOTED.keys_equal("b", "e", table)
        )
    }));
    format!("({})", parts.join(" UNION "))
}

pub fn capture_clock() -> Statement {
    let text = "SELECT GETDATE(), (SELECT TOP (1) tran_end_time FROM cdc.lsn_time_mapping \
                ORDER BY start_lsn DESC), GETUTCDATE()";
    fixed(text, &[])
}

/// The last scan of the log that found nothing left to capture.
pub fn last_empty_scan() -> Statement {
    let text = "SELECT TOP (1) start_time, end_time FROM sys.dm_cdc_log_scan_sessions \
                WHERE session_id <> 0 AND tran_count = 0 AND error_count = 0 \
                AND end_time IS NOT NULL ORDER BY session_id DESC";
    fixed(text, &[])
}

/// For each table by its place: its instance's lowest LSN, the highest captured, where a newer
/// instance starts, and whether there are changes from an LSN on. `sys.fn_cdc_get_min_lsn` would
/// give zeros, and no error, to a user outside the instance's gating role.
pub fn captured_windows(tables: &[(&Table, Option<Lsn>)]) -> Statement {
    let mut query = Builder::default();
    let asks = tables.iter().enumerate().map(|(place, &(table, next))| {
        let instance = query.bind(Bind::Text(instance_of(table).into()));
        let changed = next.map_or("0".into(), |next| {
            format!(
                "CASE WHEN EXISTS (SELECT 1 FROM {} AS c WHERE c.[__$start_lsn] >= {}) THEN 1 ELSE 0 END",
                change_table(instance_of(table)),
                query.lsn(next)
            )
        });
        format!(
            "SELECT {place}, (SELECT m.start_lsn FROM cdc.change_tables AS m \
             WHERE m.capture_instance = {instance}), sys.fn_cdc_get_max_lsn(), \
             (SELECT TOP (1) n.start_lsn FROM cdc.change_tables AS n JOIN cdc.change_tables AS o \
             ON o.source_object_id = n.source_object_id AND o.create_date < n.create_date \
             WHERE o.capture_instance = {instance} ORDER BY n.create_date), {changed}"
        )
    });
    let text = asks.collect::<Vec<_>>().join(" UNION ALL ");
    query.finish(text)
}

/// The `(max)` columns, which an update's rows may lack where it left them alone.
pub fn max_columns(table: &Table) -> impl Iterator<Item = (usize, &Column)> {
    let columns = table.columns.iter().enumerate();
    columns.filter(|(_, column)| column.declared.contains("(max)"))
}

/// LSN, command id, sequence value, operation, mask, the row, and then for each `(max)` column the
/// table's value where that contradicts a null in the key's last change.
///
/// The table is read directly, since the functions lack `__$command_id`, without which a delete and
/// an insert of one key can come in the wrong order.
pub fn captured_changes(table: &Table, from: &Captured, end: Lsn) -> Statement {
    const ORDER: &str = "c.[__$start_lsn], c.[__$command_id], c.[__$seqval], c.[__$operation]";
    let mut query = Builder::default();
    ORDER
        .split(", ")
        .chain(["c.[__$update_mask]"])
        .for_each(|column| query.select(column));
    query.select_columns("c", &table.columns);
    let changes = change_table(instance_of(table));
    for (_, column) in max_columns(table) {
        let current = format!(
            "CASE WHEN c.[__$operation] = 4 AND {} IS NULL AND {current} IS NOT NULL \
             AND NOT EXISTS (SELECT 1 FROM {changes} AS n WHERE {} AND (n.[__$start_lsn] > c.[__$start_lsn] \
             OR (n.[__$start_lsn] = c.[__$start_lsn] AND n.[__$command_id] > c.[__$command_id]))) \
             THEN {current} END",
            QUOTED.column("c", column),
            QUOTED.keys_equal("n", "c", table),
            current = QUOTED.column("t", column),
        );
        query.select_as(&current, column);
    }
    let join = max_columns(table).next().map_or(String::new(), |_| {
        format!(
            " LEFT JOIN {} AS t ON {}",
            QUOTED.table(&table.name),
            QUOTED.keys_equal("t", "c", table)
        )
    });
    let (next, end) = (query.lsn(from.next), query.lsn(end));
    let mut filter = format!("c.[__$start_lsn] >= {next} AND c.[__$start_lsn] < {end}");
    if let Some((command, sequence, operation)) = from.after {
        let (command, sequence) = (query.bind(Bind::Integer(command)), query.lsn(sequence));
        filter += &format!(
            " AND (c.[__$start_lsn] > {next} OR c.[__$command_id] > {command} \
             OR (c.[__$command_id] = {command} AND (c.[__$seqval] > {sequence} \
             OR (c.[__$seqval] = {sequence} AND c.[__$operation] > {}))))",
            query.bind(Bind::Integer(operation))
        );
    }
    let text = format!(
        "SELECT {} FROM {changes} AS c{join} WHERE {filter} ORDER BY {ORDER}",
        query.list()
    );
    query.finish(text)
}
