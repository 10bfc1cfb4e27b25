//! Questions to the data dictionary. Only `ALL_` views, which need no role.

use super::{NUMBER, QUOTED, Statement, TEXT, TIME, fixed};
use crate::model::TableName;

fn about(name: &TableName, text: &str, cells: &[super::Fetch]) -> Statement {
    fixed(text, &[&name.schema, &name.table], cells)
}

/// A user's invisible columns are among them, and the system's hidden ones are not.
pub fn columns(schema: &str, table: &str) -> Statement {
    let text = "SELECT COLUMN_NAME, DATA_TYPE, DATA_LENGTH, DATA_PRECISION, DATA_SCALE, NULLABLE, \
                INTERNAL_COLUMN_ID, HIDDEN_COLUMN FROM ALL_TAB_COLS \
                WHERE OWNER = :1 AND TABLE_NAME = :2 \
                AND (HIDDEN_COLUMN = 'NO' OR USER_GENERATED = 'YES') ORDER BY INTERNAL_COLUMN_ID";
    let cells = [TEXT, TEXT, NUMBER, NUMBER, NUMBER, TEXT, NUMBER, TEXT];
    fixed(text, &[schema, table], &cells)
}

pub fn near_name(name: &TableName) -> Statement {
    let text = "SELECT OWNER, OBJECT_NAME FROM ALL_OBJECTS WHERE UPPER(OWNER) = UPPER(:1) \
                AND UPPER(OBJECT_NAME) = UPPER(:2) AND OBJECT_TYPE IN ('TABLE', 'VIEW')";
    about(name, text, &[TEXT, TEXT])
}

/// No row for a view, and a null for a heap table.
pub fn organization(name: &TableName) -> Statement {
    let text = "SELECT IOT_TYPE FROM ALL_TABLES WHERE OWNER = :1 AND TABLE_NAME = :2";
    about(name, text, &[TEXT])
}

pub fn primary_key(name: &TableName) -> Statement {
    let text = "SELECT k.COLUMN_NAME, c.DEFERRABLE, c.VALIDATED FROM ALL_CONSTRAINTS c \
                JOIN ALL_CONS_COLUMNS k ON k.OWNER = c.OWNER AND k.TABLE_NAME = c.TABLE_NAME \
                AND k.CONSTRAINT_NAME = c.CONSTRAINT_NAME \
                WHERE c.OWNER = :1 AND c.TABLE_NAME = :2 AND c.CONSTRAINT_TYPE = 'P' \
                AND c.STATUS = 'ENABLED' ORDER BY k.POSITION";
    about(name, text, &[TEXT, TEXT, TEXT])
}

pub fn unique_indexes(name: &TableName) -> Statement {
    let text = "SELECT i.OWNER, i.INDEX_NAME, k.COLUMN_NAME FROM ALL_INDEXES i \
                JOIN ALL_IND_COLUMNS k ON k.INDEX_OWNER = i.OWNER AND k.INDEX_NAME = i.INDEX_NAME \
                WHERE i.TABLE_OWNER = :1 AND i.TABLE_NAME = :2 AND i.UNIQUENESS = 'UNIQUE' \
                AND i.STATUS <> 'UNUSABLE' ORDER BY k.COLUMN_POSITION";
    about(name, text, &[TEXT, TEXT, TEXT])
}

pub fn log_options(name: &TableName) -> Statement {
    let text = "SELECT l.LOG_TABLE, l.PRIMARY_KEY, l.SEQUENCE, l.INCLUDE_NEW_VALUES, \
                l.STAGING_LOG, l.COMMIT_SCN_BASED FROM ALL_MVIEW_LOGS l \
                WHERE l.LOG_OWNER = :1 AND l.MASTER = :2";
    about(name, text, &[TEXT; 6])
}

pub fn subscribers(name: &TableName) -> Statement {
    let text = "SELECT COUNT(*) FROM ALL_BASE_TABLE_MVIEWS WHERE OWNER = :1 AND MASTER = :2";
    about(name, text, &[NUMBER])
}

/// Each log's subscribers, and the time of its last purge if that removed anything.
pub fn log_readers(schema: &str, names: &[&str]) -> Statement {
    let text = format!(
        "SELECT l.MASTER, (SELECT COUNT(*) FROM ALL_BASE_TABLE_MVIEWS v \
         WHERE v.OWNER = l.LOG_OWNER AND v.MASTER = l.MASTER), \
         CASE WHEN l.NUM_ROWS_PURGED > 0 THEN l.LAST_PURGE_DATE END \
         FROM ALL_MVIEW_LOGS l WHERE l.LOG_OWNER = :1 AND l.MASTER IN ({})",
        placeholders(names)
    );
    fixed(text, &[&[schema], names].concat(), &[TEXT, NUMBER, TIME])
}

/// `:2, :3, ...`, one for each name.
fn placeholders(names: &[&str]) -> String {
    let placeholders: Vec<_> = (2..names.len() + 2).map(|n| format!(":{n}")).collect();
    placeholders.join(", ")
}

pub fn column_digests(schema: &str, names: &[&str]) -> Statement {
    let text = format!(
        "SELECT TABLE_NAME, SUM(ORA_HASH(COLUMN_NAME || ' ' || DATA_TYPE || ' ' || \
         TO_CHAR(INTERNAL_COLUMN_ID) || ' ' || TO_CHAR(DATA_LENGTH) || ' ' || \
         TO_CHAR(NVL(DATA_PRECISION, 0)) || ' ' || TO_CHAR(NVL(DATA_SCALE, 999)))) \
         FROM ALL_TAB_COLS WHERE OWNER = :1 AND TABLE_NAME IN ({}) GROUP BY TABLE_NAME",
        placeholders(names)
    );
    fixed(text, &[&[schema], names].concat(), &[TEXT, NUMBER])
}

/// A schema's ordinary tables.
pub fn tables(schema: &str) -> Statement {
    let text = "SELECT TABLE_NAME FROM ALL_TABLES WHERE OWNER = :1 AND TEMPORARY = 'N' \
                AND SECONDARY = 'N' AND NESTED = 'NO' AND DROPPED = 'NO' \
                AND NVL(IOT_TYPE, 'IOT') = 'IOT'";
    fixed(text, &[schema], &[TEXT])
}

/// A row for each table and partition, with its segment, its last DDL and its direct-path loads.
/// `TIMESTAMP` is the time of the last change to a table's definition.
pub fn objects(schema: &str, names: &[&str]) -> Statement {
    let text = format!(
        "SELECT o.OBJECT_NAME, o.OBJECT_ID, o.DATA_OBJECT_ID, o.LAST_DDL_TIME, SYSDATE, \
         (SELECT COUNT(*) FROM ALL_SUMDELTA d WHERE d.TABLEOBJ# = o.OBJECT_ID), \
         CASE WHEN o.OBJECT_TYPE = 'TABLE' THEN o.\"TIMESTAMP\" END \
         FROM ALL_OBJECTS o WHERE o.OWNER = :1 AND o.OBJECT_NAME IN ({}) \
         AND o.OBJECT_TYPE IN ('TABLE', 'TABLE PARTITION', 'TABLE SUBPARTITION', 'VIEW')",
        placeholders(names)
    );
    let binds = [&[schema], names].concat();
    fixed(
        text,
        &binds,
        &[TEXT, NUMBER, NUMBER, TIME, TIME, NUMBER, TEXT],
    )
}

pub fn probe_select(schema: &str, table: &str) -> Statement {
    let text = format!("SELECT 1 FROM {} WHERE 1 = 0", QUOTED.object(schema, table));
    fixed(text, &[], &[NUMBER])
}

pub fn probe_delete(schema: &str, log: &str) -> Statement {
    let text = format!("DELETE FROM {} WHERE 1 = 0", QUOTED.object(schema, log));
    fixed(text, &[], &[])
}
