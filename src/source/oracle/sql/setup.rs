//! What `setup` runs or prints, and what `check` asks beyond `run`'s own statements.
//!
//! DDL names its schema, so that it does the same when a DBA runs it.

use super::{CLAIMS_COLUMNS, NUMBER, QUOTED, Statement, TEXT, fixed, log_of, master};
use crate::model::{Column, Table, TableName};

pub const CLAIMS: &str = "HIGHWATER_WATERMARKS";
pub const LEDGER: &str = "HIGHWATER_SETUP";

pub fn ddl(text: &str) -> Statement {
    fixed(text, &[], &[])
}

/// With what ends it in SQL*Plus.
pub fn in_script(text: &str) -> String {
    match text.ends_with("END;") {
        true => format!("{text}\n/"),
        false => format!("{text};"),
    }
}

/// Only for scripts, which have no binds.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let names: Vec<_> = columns.into_iter().map(|c| QUOTED.name(&c.name)).collect();
    names.join(", ")
}

pub fn account() -> Statement {
    let text = "SELECT USERNAME, DEFAULT_TABLESPACE FROM USER_USERS";
    fixed(text, &[], &[TEXT, TEXT])
}

pub fn privileges() -> Statement {
    fixed("SELECT PRIVILEGE FROM SESSION_PRIVS", &[], &[TEXT])
}

pub fn object_id(schema: &str, table: &str) -> Statement {
    let text = "SELECT OBJECT_ID FROM ALL_OBJECTS \
                WHERE OWNER = :1 AND OBJECT_NAME = :2 AND OBJECT_TYPE = 'TABLE'";
    fixed(text, &[schema, table], &[NUMBER])
}

/// No row for a view.
pub fn storage(schema: &str, table: &str) -> Statement {
    let text = "SELECT DEPENDENCIES, BLOCKS FROM ALL_TABLES WHERE OWNER = :1 AND TABLE_NAME = :2";
    fixed(text, &[schema, table], &[TEXT, NUMBER])
}

pub fn virtual_columns(name: &TableName) -> Statement {
    let text = "SELECT COLUMN_NAME FROM ALL_TAB_COLS \
                WHERE OWNER = :1 AND TABLE_NAME = :2 AND VIRTUAL_COLUMN = 'YES'";
    fixed(text, &[&name.schema, &name.table], &[TEXT])
}

/// Counts no further than `most`.
pub fn log_size(table: &Table, most: i64) -> Statement {
    let log = log_of(table);
    let text = format!("SELECT COUNT(*) FROM (SELECT 1 FROM {log} FETCH FIRST {most} ROWS ONLY)");
    fixed(text, &[], &[NUMBER])
}

/// The optimizer sees that the condition is false, and reads nothing.
pub fn hollow(query: Statement) -> Statement {
    Statement {
        text: format!("SELECT * FROM ({}) WHERE 1 = 0", query.text),
        ..query
    }
}

pub fn grant(privilege: &str, user: &str) -> String {
    format!("GRANT {privilege} TO {}", QUOTED.name(user))
}

pub fn grant_on(rights: &str, schema: &str, object: &str, user: &str) -> String {
    grant(
        &format!("{rights} ON {}", QUOTED.object(schema, object)),
        user,
    )
}

/// For a log that cannot be seen yet. Oracle shortens and numbers the name of one whose table's
/// name has 20 bytes or more, so the script must then look it up.
pub fn grant_on_log_of(rights: &str, name: &TableName, user: &str) -> String {
    if name.table.len() < 20 {
        return grant_on(rights, &name.schema, &format!("MLOG$_{}", name.table), user);
    }
    format!(
        "DECLARE\n  log_name VARCHAR2(128);\nBEGIN\n  \
         SELECT LOG_TABLE INTO log_name FROM ALL_MVIEW_LOGS\n  \
         WHERE LOG_OWNER = {} AND MASTER = {};\n  \
         EXECUTE IMMEDIATE {} || log_name || {};\nEND;",
        literal(&name.schema),
        literal(&name.table),
        literal(&format!(
            "GRANT {rights} ON {}.\"",
            QUOTED.name(&name.schema)
        )),
        literal(&format!("\" TO {}", QUOTED.name(user))),
    )
}

pub fn quota(user: &str, tablespace: &str) -> String {
    let (user, tablespace) = (QUOTED.name(user), QUOTED.name(tablespace));
    format!("ALTER USER {user} QUOTA 100M ON {tablespace}")
}

pub fn create_claims_of(user: &str) -> String {
    format!(
        "CREATE TABLE {} {CLAIMS_COLUMNS}",
        QUOTED.object(user, CLAIMS)
    )
}

pub fn drop_table(user: &str, table: &str) -> String {
    format!("DROP TABLE {} PURGE", QUOTED.object(user, table))
}

pub fn count_rows(user: &str, table: &str) -> Statement {
    let text = format!("SELECT COUNT(*) FROM {}", QUOTED.object(user, table));
    fixed(text, &[], &[NUMBER])
}

pub fn delete_claim(table: &TableName, pipeline: &str) -> Statement {
    let text = "DELETE FROM HIGHWATER_WATERMARKS WHERE TABLE_NAME = :1 AND PIPELINE = :2";
    fixed(text, &[&table.to_string(), pipeline], &[])
}

/// What a log holds, or is to gain.
#[derive(Default)]
pub struct LogContent<'a> {
    pub key: bool,
    pub sequence: bool,
    pub columns: Vec<&'a Column>,
    pub new_values: bool,
}

impl<'a> LogContent<'a> {
    /// All published columns if `whole`, and otherwise the least with which the table can be read.
    pub fn of(table: &'a Table, whole: bool) -> Self {
        let watched = table.watched_columns();
        let places = (0..table.columns.len()).filter(|place| !table.key.contains(place));
        Self {
            key: true,
            sequence: whole,
            new_values: whole || watched.is_some(),
            columns: match whole {
                true => places.map(|place| &table.columns[place]).collect(),
                false => watched.into_iter().flatten().collect(),
            },
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.key && !self.sequence && !self.new_values && self.columns.is_empty()
    }

    fn clause(&self) -> String {
        let words = [(self.key, "PRIMARY KEY"), (self.sequence, "SEQUENCE")];
        let words: Vec<_> = words.iter().filter(|w| w.0).map(|w| w.1).collect();
        let mut clause = words.join(", ");
        if !self.columns.is_empty() {
            clause += &format!(" ({})", names(self.columns.iter().copied()));
        }
        if self.new_values {
            clause += " INCLUDING NEW VALUES";
        }
        clause.trim_start().to_owned()
    }
}

pub fn create_log(table: &Table, content: &LogContent, tablespace: Option<&str>) -> String {
    let place = tablespace.map_or(String::new(), |t| format!(" TABLESPACE {}", QUOTED.name(t)));
    let (master, clause) = (master(table), content.clause());
    format!("CREATE MATERIALIZED VIEW LOG ON {master}{place} WITH {clause}")
}

/// New values can be switched on only beside an ADD, so `FORCE` lets the key be named again.
pub fn alter_log(table: &Table, mut gain: LogContent) -> String {
    gain.key |= !gain.sequence && gain.columns.is_empty();
    let (master, clause) = (master(table), gain.clause());
    format!("ALTER MATERIALIZED VIEW LOG FORCE ON {master} ADD {clause}")
}

pub fn drop_log(name: &TableName) -> String {
    let master = QUOTED.table(name);
    format!("DROP MATERIALIZED VIEW LOG ON {master}")
}

pub fn shrink_log(table: &Table) -> String {
    format!(
        "ALTER TABLE {} ENABLE ROW MOVEMENT; ALTER MATERIALIZED VIEW LOG ON {} SHRINK SPACE",
        log_of(table),
        master(table)
    )
}

pub fn create_view(user: &str, view: &str, table: &Table) -> String {
    format!(
        "CREATE MATERIALIZED VIEW {} REFRESH FAST ON DEMAND AS SELECT {} FROM {} WHERE 1 = 0",
        QUOTED.object(user, view),
        names(table.key_columns()),
        master(table)
    )
}

pub fn drop_view(user: &str, view: &str) -> String {
    format!("DROP MATERIALIZED VIEW {}", QUOTED.object(user, view))
}

/// Only shown: the interim table's definition is the owner's to write.
pub fn redefinition(name: &TableName, has_primary_key: bool) -> String {
    const INTERIM: &str = "ROWDEP_INTERIM";
    let (owner, table) = (
        literal(&QUOTED.name(&name.schema)),
        literal(&QUOTED.name(&name.table)),
    );
    let (all, interim) = (
        format!("{owner}, {table}, '{INTERIM}'"),
        QUOTED.object(&name.schema, INTERIM),
    );
    let by = if has_primary_key { "PK" } else { "ROWID" };
    let by = format!("options_flag => DBMS_REDEFINITION.CONS_USE_{by}");
    format!(
        "CREATE TABLE {interim} (/* the same columns and defaults, no constraints */) \
         ROWDEPENDENCIES;\n\
         DECLARE\n  failures PLS_INTEGER;\nBEGIN\n  \
         DBMS_REDEFINITION.CAN_REDEF_TABLE({owner}, {table}, {by});\n  \
         DBMS_REDEFINITION.START_REDEF_TABLE({all}, {by});\n  \
         DBMS_REDEFINITION.COPY_TABLE_DEPENDENTS({all}, num_errors => failures);\n  \
         DBMS_REDEFINITION.FINISH_REDEF_TABLE({all});\nEND;\n/\n\
         DROP TABLE {interim} CASCADE CONSTRAINTS;"
    )
}

pub fn create_ledger(user: &str) -> String {
    format!(
        "CREATE TABLE {} (OBJECT_ID NUMBER(19) PRIMARY KEY, FORMAT NUMBER(4) NOT NULL, \
         PIPELINE VARCHAR2(64) NOT NULL, KIND VARCHAR2(16) NOT NULL, \
         TABLE_NAME VARCHAR2(300) NOT NULL)",
        QUOTED.object(user, LEDGER)
    )
}

pub fn ledger() -> Statement {
    let text = "SELECT OBJECT_ID, FORMAT, PIPELINE, KIND, TABLE_NAME FROM HIGHWATER_SETUP";
    fixed(text, &[], &[NUMBER, NUMBER, TEXT, TEXT, TEXT])
}

pub fn record(id: i64, format: i64, pipeline: &str, kind: &str, table: &TableName) -> Statement {
    let text = "INSERT INTO HIGHWATER_SETUP (OBJECT_ID, FORMAT, PIPELINE, KIND, TABLE_NAME) \
                VALUES (:1, :2, :3, :4, :5)";
    let mut insert = fixed(text, &[pipeline, kind, &table.to_string()], &[]);
    let numbers = [id, format].map(|number| super::Bind::Integer(number.into()));
    insert.binds.splice(0..0, numbers);
    insert
}

pub fn forget(id: i64) -> Statement {
    Statement {
        binds: vec![super::Bind::Integer(id.into())],
        ..ddl("DELETE FROM HIGHWATER_SETUP WHERE OBJECT_ID = :1")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_whose_name_oracle_may_shorten_is_looked_up() {
        let grant = |name: &str| grant_on_log_of("SELECT", &name.parse().unwrap(), "HW");
        assert_eq!(grant("A.T"), r#"GRANT SELECT ON "A"."MLOG$_T" TO "HW""#);
        let long = in_script(&grant(r#"A."the customer's addresses""#));
        assert!(long.contains("MASTER = 'the customer''s addresses';"));
        assert!(long.contains(r#"'GRANT SELECT ON "A"."' || log_name || '" TO "HW"';"#));
        assert!(long.ends_with("END;\n/"));
    }
}
