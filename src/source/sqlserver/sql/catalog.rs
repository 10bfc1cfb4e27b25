//! Questions to the catalog views.

use super::{QUOTED, Statement, change_table, fixed};
use crate::model::TableName;

fn about(name: &TableName, text: &str) -> Statement {
    fixed(text, &[&QUOTED.table(name)])
}

pub fn database() -> Statement {
    let text = "SELECT DB_NAME(), d.snapshot_isolation_state, d.is_cdc_enabled, d.collation_name \
                FROM sys.databases AS d WHERE d.database_id = DB_ID()";
    fixed(text, &[])
}

/// It changes with a restore that loses data, which Change Tracking cannot itself detect.
pub fn recovery_fork() -> Statement {
    let text = "SELECT r.recovery_fork_guid FROM sys.database_recovery_status AS r \
                WHERE r.database_id = DB_ID()";
    fixed(text, &[])
}

pub fn current_version() -> Statement {
    fixed("SELECT CHANGE_TRACKING_CURRENT_VERSION()", &[])
}

pub fn tables() -> Statement {
    let text = "SELECT s.name, t.name FROM sys.tables AS t JOIN sys.schemas AS s \
                ON s.schema_id = t.schema_id WHERE t.is_ms_shipped = 0 ORDER BY s.name, t.name";
    fixed(text, &[])
}

/// An alias type reads as the type under it. Built-in types, whose ids are below 256, and CLR
/// types keep their own names.
pub fn columns(name: &TableName) -> Statement {
    let text = "SELECT c.name, TYPE_NAME(CASE WHEN c.user_type_id < 256 OR c.system_type_id = 240 \
                THEN c.user_type_id ELSE c.system_type_id END), \
                c.max_length, c.precision, c.scale, c.is_nullable, \
                c.column_id, c.is_computed, c.collation_name FROM sys.columns AS c \
                WHERE c.object_id = OBJECT_ID(@P1) ORDER BY c.column_id";
    about(name, text)
}

pub fn unique_indexes(name: &TableName) -> Statement {
    let text = "SELECT i.index_id, i.is_primary_key, c.name FROM sys.indexes AS i \
                JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id \
                JOIN sys.columns AS c ON c.object_id = k.object_id AND c.column_id = k.column_id \
                WHERE i.object_id = OBJECT_ID(@P1) AND i.is_unique = 1 AND i.is_disabled = 0 \
                AND i.has_filter = 0 AND k.key_ordinal > 0 ORDER BY i.index_id, k.key_ordinal";
    about(name, text)
}

pub fn tracking(name: &TableName) -> Statement {
    let text = "SELECT is_track_columns_updated_on FROM sys.change_tracking_tables \
                WHERE object_id = OBJECT_ID(@P1)";
    about(name, text)
}

/// A table has at most two. The older comes first.
pub fn capture_instances(name: &TableName) -> Statement {
    let text = "SELECT capture_instance, start_lsn FROM cdc.change_tables \
                WHERE source_object_id = OBJECT_ID(@P1) ORDER BY create_date, object_id";
    about(name, text)
}

pub fn captured_columns(instance: &str) -> Statement {
    let text = "SELECT c.column_name, c.column_ordinal, c.column_id FROM cdc.captured_columns AS c \
                JOIN cdc.change_tables AS t ON t.object_id = c.object_id WHERE t.capture_instance = @P1";
    fixed(text, &[instance])
}

/// For each table by its place: its id, its last DDL, the time now, and the version at which its
/// tracking began, which TRUNCATE resets.
pub fn objects(names: &[&TableName]) -> Statement {
    for_each(names, |place| {
        format!(
            "SELECT {place}, o.object_id, o.modify_date, GETDATE(), (SELECT t.begin_version \
             FROM sys.change_tracking_tables AS t WHERE t.object_id = o.object_id) \
             FROM sys.objects AS o WHERE o.object_id = OBJECT_ID(@P{})",
            place + 1
        )
    })
}

/// For each table by its place, a row per column with all that decides how it is read.
pub fn column_shapes(names: &[&TableName]) -> Statement {
    for_each(names, |place| {
        format!(
            "SELECT {place}, c.column_id, c.name, c.user_type_id, c.max_length, c.precision, c.scale \
             FROM sys.columns AS c WHERE c.object_id = OBJECT_ID(@P{})",
            place + 1
        )
    })
}

fn for_each(names: &[&TableName], ask: impl Fn(usize) -> String) -> Statement {
    let asks: Vec<_> = (0..names.len()).map(ask).collect();
    let names: Vec<_> = names.iter().map(|name| QUOTED.table(name)).collect();
    fixed(
        asks.join(" UNION ALL "),
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
    )
}

pub fn probe_table(name: &TableName) -> Statement {
    fixed(
        format!("SELECT 1 FROM {} WHERE 1 = 0", QUOTED.table(name)),
        &[],
    )
}

pub fn probe_tracking(name: &TableName) -> Statement {
    fixed(
        format!(
            "SELECT 1 FROM CHANGETABLE(CHANGES {}, 0) AS c WHERE 1 = 0",
            QUOTED.table(name)
        ),
        &[],
    )
}

pub fn probe_capture(instance: &str) -> Statement {
    fixed(
        format!("SELECT 1 FROM {} WHERE 1 = 0", change_table(instance)),
        &[],
    )
}
