//! What `setup` prints or runs. A script has no parameters, so here names are also string literals.

use super::{QUOTED, Statement, fixed};
use crate::model::TableName;

pub const ALLOW_SNAPSHOTS: &str = "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON";
pub const ENABLE_TRACKING: &str = "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 7 DAYS, AUTO_CLEANUP = ON)";
pub const ENABLE_CDC: &str = "EXEC sys.sp_cdc_enable_db";

pub enum Securable<'a> {
    Table(&'a TableName),
    CdcSchema,
    Database,
}

fn literal(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''"))
}

pub fn has_permission(permission: &str, on: &Securable) -> Statement {
    let (text, name) = match on {
        Securable::Table(name) => (
            "SELECT HAS_PERMS_BY_NAME(@P2, 'OBJECT', @P1)",
            QUOTED.table(name),
        ),
        Securable::CdcSchema => ("SELECT HAS_PERMS_BY_NAME(@P2, 'SCHEMA', @P1)", "cdc".into()),
        Securable::Database => (
            "SELECT HAS_PERMS_BY_NAME(DB_NAME(), 'DATABASE', @P1)",
            String::new(),
        ),
    };
    fixed(text, &[permission, &name])
}

pub fn grant(permission: &str, on: &Securable, user: &str) -> String {
    let on = match on {
        Securable::Table(name) => format!(" ON {}", QUOTED.table(name)),
        Securable::CdcSchema => " ON SCHEMA::cdc".into(),
        Securable::Database => String::new(),
    };
    format!("GRANT {permission}{on} TO {}", QUOTED.name(user))
}

pub fn tracks_changes() -> Statement {
    fixed(
        "SELECT 1 FROM sys.change_tracking_databases WHERE database_id = DB_ID()",
        &[],
    )
}

pub fn track(name: &TableName) -> String {
    format!(
        "ALTER TABLE {} ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)",
        QUOTED.table(name)
    )
}

pub fn stop_tracking(name: &TableName) -> String {
    format!("ALTER TABLE {} DISABLE CHANGE_TRACKING", QUOTED.table(name))
}

/// The names that `setup` gives a table's capture instances, of which it can have two.
pub fn instance_names(name: &TableName) -> [String; 2] {
    let digest = xxhash_rust::xxh3::xxh3_64(name.to_string().as_bytes());
    ["a", "b"].map(|which| format!("highwater_{digest:016x}_{which}"))
}

fn arguments(name: &TableName, instance: &str) -> String {
    let [schema, table, instance] = [&*name.schema, &name.table, instance].map(literal);
    format!("@source_schema = {schema}, @source_name = {table}, @capture_instance = {instance}")
}

pub fn capture(name: &TableName, instance: &str) -> String {
    format!(
        "EXEC sys.sp_cdc_enable_table {}, @role_name = NULL, @supports_net_changes = 0",
        arguments(name, instance)
    )
}

pub fn stop_capture(name: &TableName, instance: &str) -> String {
    format!(
        "EXEC sys.sp_cdc_disable_table {}",
        arguments(name, instance)
    )
}
