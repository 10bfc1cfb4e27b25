//! Reading and releasing a materialized view log, and the table that records who does.

use super::{
    Bind, Builder, Fetch, LOG_READ, NUMBER, Native, QUOTED, SHORT_CALL, Statement, TEXT, TIME,
    TRANSACTIONS_PER_LIST, fixed, key_hash, log_of, master,
};
use crate::capture::{Claim, LeftOut, Probe};
use crate::model::{ReadOrder, Receipt, Scn, Stamp, Table, TableName};

const SEQUENCE: &str = r#"l."SEQUENCE$$""#;
const XID: &str = r#"l."XID$$""#;

/// A shared log keeps the rows that were read, so there it is their fingerprint that shows a change.
pub fn busy_logs(probes: &[Probe]) -> Statement {
    // As many for each log, or each set of changing tables would be a new statement.
    let most = probes.iter().map(|p| p.left_out.transactions.len()).max();
    let mut query = Builder {
        lists_min: most.unwrap_or_default().div_ceil(TRANSACTIONS_PER_LIST),
        ..Builder::default()
    };
    query.select(Some("place".into()), NUMBER);
    let asks = probes.iter().enumerate().map(|(place, probe)| {
        let rows = query.log_rows(probe.table, probe.left_out, None);
        match probe.known.rows {
            0 => format!("SELECT {place} FROM DUAL WHERE EXISTS (SELECT 1 FROM {rows})"),
            known => format!(
                "SELECT {place} FROM (SELECT COUNT(*) n, MOD(SUM({XID}), {modulus}) x \
                 FROM {rows}) f WHERE f.n <> {} OR f.x <> {}",
                query.bind(Bind::Integer(known.into())),
                query.bind(Bind::Integer(probe.known.xid_sum.into())),
                modulus = 1u128 << u64::BITS,
            ),
        }
    });
    let text = asks.collect::<Vec<_>>().join(" UNION ALL ");
    query.finish(text, LOG_READ)
}

pub fn backlog(schema: &str, log: &str, after: Option<Stamp>, cap: u64) -> Statement {
    let mut query = Builder::default();
    query.select(Some("COUNT(*)".into()), NUMBER);
    let rows = query.rows_of_log(&QUOTED.object(schema, log), &LeftOut::stamped(after), None);
    let text =
        format!("SELECT COUNT(*) FROM (SELECT 1 n FROM {rows} FETCH FIRST {cap} ROWS ONLY) c");
    query.finish(text, SHORT_CALL)
}

/// The cells that `LogCursor` reads first.
fn log_row(table: &Table, row_id: &str, key_hash: Option<String>) -> Builder {
    let mut query = Builder::default();
    query.select(Some(row_id.into()), TEXT);
    query.select(key_hash, NUMBER);
    for (column, fetch) in carried(table) {
        query.select(column.map(Into::into), fetch);
    }
    query
}

/// The log's own columns, where it has them and they are needed.
fn carried(table: &Table) -> [(Option<&'static str>, Fetch); 6] {
    let has_sequence = table.log.as_ref().is_some_and(|log| log.has_sequence);
    [
        (Some(XID), NUMBER),
        (has_sequence.then_some(SEQUENCE), NUMBER),
        (table.has_shared_log().then_some(r#"l."SNAPTIME$$""#), TIME),
        (Some(r#"l."DMLTYPE$$""#), TEXT),
        (Some(r#"l."OLD_NEW$$""#), TEXT),
        (Some(r#"l."CHANGE_VECTOR$$""#), Fetch::Plain(Native::Bytes)),
    ]
}

pub fn by_sequence(table: &Table, left_out: &LeftOut, with_key_hash: bool) -> Statement {
    let mut query = log_row(
        table,
        "l.ROWID",
        with_key_hash.then(|| key_hash("l", table)),
    );
    query.select_columns("l", &table.columns);
    let (list, rows) = (query.list(), query.log_rows(table, left_out, None));
    let text = format!("SELECT {list} FROM {rows} ORDER BY {SEQUENCE} NULLS FIRST");
    query.finish(text, LOG_READ)
}

/// Every log row comes back, so that it can be checked against receipts and released by row id.
/// Only a key's first is joined, so a hot key's row crosses the network once.
pub fn by_key(table: &Table, left_out: &LeftOut, from: Option<i64>) -> Statement {
    let mut query = log_row(table, r#"l."ROW_ID$$""#, Some(r#"l."KEY_HASH$$""#.into()));
    let logged = || {
        table
            .key_columns()
            .chain(table.watched_columns().into_iter().flatten())
    };
    query.select_columns("l", logged());
    query.select_columns("t", &table.columns);
    let own = carried(table)
        .into_iter()
        .filter_map(|(column, _)| column.map(String::from));
    let inner: Vec<_> = own
        .chain(logged().map(|column| QUOTED.column("l", column)))
        .collect();
    let text = format!(
        "SELECT {list} FROM (SELECT l.ROWID AS \"ROW_ID$$\", {inner}, {hash} AS \"KEY_HASH$$\", \
         ROW_NUMBER() OVER (PARTITION BY {keys} ORDER BY {XID}) AS \"NTH$$\" \
         FROM {rows}) l LEFT JOIN {master} t ON l.\"NTH$$\" = 1 AND {joined} \
         ORDER BY l.\"KEY_HASH$$\", {keys}, l.\"NTH$$\"",
        list = query.list(),
        inner = inner.join(", "),
        keys = QUOTED.key_list("l", table),
        hash = key_hash("l", table),
        rows = query.log_rows(table, left_out, from),
        master = master(table),
        joined = QUOTED.keys_equal("t", "l", table),
    );
    query.finish(text, LOG_READ)
}

/// A real insert's vector begins with FE, and that of a key change's insert with FF.
pub fn first_tangle(table: &Table, from: i64) -> Statement {
    let mut query = Builder::default();
    query.select(Some(format!("MIN({SEQUENCE})")), NUMBER);
    let text = format!(
        "SELECT {list} FROM {log} l WHERE {SEQUENCE} >= {from} AND l.\"DMLTYPE$$\" = 'I' \
         AND NVL(SUBSTR(RAWTOHEX(l.\"CHANGE_VECTOR$$\"), 1, 2), 'FF') <> 'FE' \
         AND EXISTS (SELECT 1 FROM {log} d WHERE d.\"XID$$\" = {XID} AND d.\"DMLTYPE$$\" = 'D' \
         AND d.\"SEQUENCE$$\" > {SEQUENCE} AND {same_key})",
        list = query.list(),
        log = log_of(table),
        from = query.bind(Bind::Integer(from.into())),
        same_key = QUOTED.keys_equal("d", "l", table),
    );
    query.finish(text, LOG_READ)
}

fn place(table: &Table, order: ReadOrder) -> String {
    match order {
        ReadOrder::Sequence => SEQUENCE.into(),
        ReadOrder::KeyHash => key_hash("l", table),
    }
}

/// It searches the log, as each poll does.
pub fn delete_all_covered(table: &Table, receipt: &Receipt) -> Statement {
    let mut delete = Builder::default();
    let text = format!(
        "DELETE FROM {} l WHERE {} > 0 AND {} BETWEEN {} AND {}",
        log_of(table),
        delete.places_among(&receipt.transactions).join(" + "),
        place(table, receipt.order),
        delete.bind(Bind::Integer(receipt.first.into())),
        delete.bind(Bind::Integer(receipt.last.into())),
    );
    delete.finish(text, LOG_READ)
}

/// Run for an array of row ids, transactions and places.
pub fn delete_covered(table: &Table, order: ReadOrder) -> String {
    let (log, place) = (log_of(table), place(table, order));
    format!("DELETE FROM {log} l WHERE l.ROWID = :1 AND {XID} = :2 AND {place} = :3")
}

pub(super) const CLAIMS_COLUMNS: &str = "(TABLE_NAME VARCHAR2(300) PRIMARY KEY, \
    PIPELINE VARCHAR2(64) NOT NULL, LANE VARCHAR2(64) NOT NULL, WATERMARK NUMBER(19) NOT NULL, \
    SCN NUMBER(20) NOT NULL, UPDATED_AT TIMESTAMP WITH TIME ZONE NOT NULL)";

pub fn create_claims() -> Statement {
    let text = format!("CREATE TABLE HIGHWATER_WATERMARKS {CLAIMS_COLUMNS}");
    fixed(text, &[], &[])
}

pub fn claim(table: &TableName) -> Statement {
    let text = "SELECT PIPELINE, LANE, WATERMARK FROM HIGHWATER_WATERMARKS WHERE TABLE_NAME = :1";
    fixed(text, &[&table.to_string()], &[TEXT, TEXT, NUMBER])
}

pub fn insert_claim(claim: &Claim) -> Statement {
    let text = "INSERT INTO HIGHWATER_WATERMARKS \
                (TABLE_NAME, PIPELINE, LANE, WATERMARK, SCN, UPDATED_AT) \
                VALUES (:1, :2, :3, 0, 0, SYSTIMESTAMP)";
    fixed(
        text,
        &[&claim.table.to_string(), &claim.pipeline, &claim.lane],
        &[],
    )
}

/// A paused instance may bring an old number, so the watermark only rises.
pub fn raise_claim(claim: &Claim, scn: Scn) -> Statement {
    let mut update = Builder::default();
    let text = format!(
        "UPDATE HIGHWATER_WATERMARKS SET WATERMARK = GREATEST(WATERMARK, {}), \
         SCN = GREATEST(SCN, {}), LANE = {}, UPDATED_AT = SYSTIMESTAMP \
         WHERE TABLE_NAME = {} AND PIPELINE = {}",
        update.bind(Bind::Integer(claim.number.0.into())),
        update.bind(Bind::Integer(scn.0.into())),
        update.bind(Bind::Text(claim.lane.clone())),
        update.bind(Bind::Text(claim.table.to_string())),
        update.bind(Bind::Text(claim.pipeline.clone())),
    );
    update.finish(text, SHORT_CALL)
}

/// The names of the two views by which a pipeline subscribes to a table's log. They fit 30 bytes.
pub fn view_names(pipeline: &str, table: &TableName) -> [String; 2] {
    let digest = xxhash_rust::xxh3::xxh3_64(format!("{pipeline} {table}").as_bytes());
    ["A", "B"].map(|which| format!("{VIEW_PREFIX}{digest:016X}_{which}"))
}

pub const VIEW_PREFIX: &str = "HIGHWATER_";

pub fn own_views(names: &[String; 2]) -> Statement {
    let text = "SELECT COUNT(*) FROM USER_MVIEWS WHERE MVIEW_NAME IN (:1, :2)";
    fixed(text, &[&names[0], &names[1]], &[NUMBER])
}

/// Every subscriber of a log, the one that holds it back first. One at another site, or with a
/// lost registration, may have no name.
pub fn refresh_times(name: &TableName) -> Statement {
    let text = "SELECT r.OWNER, r.NAME, v.MVIEW_LAST_REFRESH_TIME FROM ALL_BASE_TABLE_MVIEWS v \
                LEFT JOIN ALL_REGISTERED_MVIEWS r ON r.MVIEW_ID = v.MVIEW_ID \
                WHERE v.OWNER = :1 AND v.MASTER = :2 ORDER BY v.MVIEW_LAST_REFRESH_TIME";
    fixed(text, &[&name.schema, &name.table], &[TEXT, TEXT, TIME])
}

pub fn local_time() -> Statement {
    fixed("SELECT SYSDATE FROM DUAL", &[], &[TIME])
}

/// `?` is a fast refresh, or a complete one where TRUNCATE or a new log has made that impossible.
pub fn refresh(view: &str) -> Statement {
    Statement {
        time_limit: super::FULL_SCAN,
        ..fixed("BEGIN DBMS_MVIEW.REFRESH(:1, '?'); END;", &[view], &[])
    }
}
