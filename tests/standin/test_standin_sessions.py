"""SCNs, snapshots, privileges and injected faults."""

import oracledb
import pytest
from seerdb.common import tns_consts
from seerdb.common.exceptions import Truncated

from standin import wire

pytestmark = pytest.mark.local

SCN = "SELECT DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER FROM DUAL"


def test_a_wrong_password_is_refused(connect):
    with pytest.raises(oracledb.DatabaseError, match="ORA-01017"):
        connect(user="nobody", password="wrong")


def test_session_settings_are_accepted(db):
    db("""ALTER SESSION SET NLS_SORT = BINARY NLS_COMP = BINARY NLS_NUMERIC_CHARACTERS = '.,'
          NLS_CALENDAR = 'GREGORIAN' TIME_ZONE = '+00:00'""")
    db("BEGIN DBMS_APPLICATION_INFO.SET_MODULE(:1, :2); END;", "module", "action")
    db.script("ROLLBACK; SET TRANSACTION READ ONLY")
    assert db.value("SELECT SYS_CONTEXT('USERENV', 'MODULE') FROM dual") == "module"
    assert db.error("SET TRANSACTION READ ONLY") == 1453


@pytest.mark.parametrize(("clause", "moved"), [("", [(1,), (2,)]), ("ROWDEPENDENCIES", [(1,)])])
@pytest.mark.parametrize(
    "change", ["UPDATE {t} SET v = 0 WHERE id = 1", "SELECT v FROM {t} WHERE id = 1 FOR UPDATE"]
)
def test_ora_rowscn_moves_by_block_or_by_row(db, clause, moved, change):
    db(f"CREATE TABLE {{t}} (id INT PRIMARY KEY, v INT) {clause}")
    db.script("INSERT INTO {t} SELECT LEVEL, 7 FROM dual CONNECT BY LEVEL <= 2; COMMIT")
    scn = db.value(SCN)
    assert db.value("SELECT TIMESTAMP_TO_SCN(SYSTIMESTAMP) FROM dual") <= db.value(SCN)
    db.script(change + "; COMMIT")
    assert db("SELECT id FROM {t} t WHERE t.ORA_ROWSCN > :1 ORDER BY id", scn) == moved
    db("CREATE VIEW {t}V AS SELECT * FROM {t}")
    assert db.error("SELECT ORA_ROWSCN FROM {t}V") == 904


def test_a_snapshot_does_not_block_truncate_or_see_past_it(db, connect):
    reader = connect()
    db.script("CREATE TABLE {t} (id INT); INSERT INTO {t} VALUES (1); COMMIT")
    reader.script("SET TRANSACTION READ ONLY; SELECT * FROM {t}")
    db("TRUNCATE TABLE {t}")
    assert reader.error("SELECT * FROM {t}") == 1466


def test_the_reader_sees_only_what_is_granted(db, connect):
    reader = connect(user="reader")
    db.script("CREATE TABLE {t} (id INT PRIMARY KEY); CREATE MATERIALIZED VIEW LOG ON {t}")
    logs = "SELECT COUNT(*) FROM all_mview_logs WHERE master = '{t}'"
    assert reader.error("SELECT * FROM {owner}.{t}") == 942
    db("GRANT SELECT ON {t} TO reader")
    assert reader("SELECT ORA_ROWSCN FROM {owner}.{t}") == []
    assert reader("SELECT column_name FROM all_tab_cols WHERE table_name LIKE '%{t}'") == [("ID",)]
    assert reader.value(logs) == 0
    db("GRANT SELECT ON mlog$_{t} TO reader")
    assert reader.value(logs) == 1
    assert reader.error("DELETE FROM {owner}.mlog$_{t}") == 1031
    db("GRANT DELETE ON mlog$_{t} TO reader")
    assert reader("DELETE FROM {owner}.mlog$_{t} WHERE xid$$ = :1", 1) == 0
    db("REVOKE SELECT ON {t} FROM reader")
    assert reader.error("SELECT * FROM {owner}.{t}") == 942
    assert reader.error("CREATE TABLE {t} (id INT)") == 1031
    assert reader.error(SCN) == 904
    assert reader.error("SELECT dbid FROM v$database") == 942
    assert reader.value("SELECT TIMESTAMP_TO_SCN(SYSTIMESTAMP) FROM dual") > 0


def test_the_reader_needs_no_grant_on_a_table_in_its_own_schema(db, connect):
    reader = connect(user="reader")
    db("CREATE TABLE reader.{t} (id INT PRIMARY KEY)")
    try:
        reader.script("INSERT INTO {t} VALUES (1); UPDATE {t} SET id = 2; COMMIT")
        assert reader("SELECT id FROM {t}") == [(2,)]
        assert db.error("SELECT id FROM {t}") == 942
    finally:
        db("DROP TABLE reader.{t}")


def test_an_error_comes_at_the_nth_match_and_is_counted(db):
    db("CREATE TABLE {t} AS SELECT LEVEL id FROM dual CONNECT BY LEVEL <= 500")
    db("CALL standin.fail('SELECT.*{t}', 1555, nth => 2)")
    db("CALL standin.fail(:1, 8103, stage => 'fetch', nth => 7)", db.table)
    assert len(db("SELECT * FROM {t}")) == 500
    assert db.error("SELECT * FROM {t}") == 1555
    assert db.error("SELECT * FROM {t}") == 8103
    assert db(
        "SELECT executions, rows_sent FROM standin.statements WHERE sql_text = :1",
        db.expand("SELECT * FROM {t}"),
    ) == [(3, 602)]


def test_a_connection_can_be_cut_after_its_commit(db, connect):
    victim = connect()
    db.script("CREATE TABLE {t} (id INT); CALL standin.cut('^COMMIT .*{t}', stage => 'after')")
    victim("INSERT INTO {t} VALUES (1)")
    with pytest.raises(oracledb.DatabaseError, match="DPY-4011"):
        victim.connection.commit()
    assert db("SELECT id FROM {t}") == [(1,)]


def test_a_repeated_query_sees_new_rows_new_columns_and_its_own_error(db, connect):
    reader = connect()
    columns = "SELECT COUNT(*) FROM all_tab_cols WHERE table_name = :1"
    db("CREATE TABLE {t} (id INT)")
    for rows in range(1, 4):
        db.script("INSERT INTO {t} VALUES (1); COMMIT")
        reader.script("ROLLBACK; SET TRANSACTION READ ONLY")
        assert reader("SELECT 1 / id FROM {t}") == [(1,)] * rows
        assert reader.value(columns, db.table) == 1

    db.script("UPDATE {t} SET id = 0; COMMIT")
    reader.script("ROLLBACK; SET TRANSACTION READ ONLY")
    assert reader.error("SELECT 1 / id FROM {t}") == 1476
    reader("ROLLBACK")
    db("ALTER TABLE {t} ADD v INT")
    assert [reader.value(columns, db.table) for _ in range(3)] == [2] * 3


def test_a_repeated_query_takes_its_new_binds(db):
    db.script("CREATE TABLE {t} (v VARCHAR2(9)); INSERT INTO {t} VALUES ('a'); COMMIT")
    db("SET TRANSACTION READ ONLY")
    found = "SELECT INSTR(:1, v) FROM {t}"
    assert [db.value(found, text) for text in ("a", "'a", "%s", "%%a")] == [1, 2, 0, 3]


def test_an_array_of_binds_that_a_packet_cuts_between_rows_is_awaited():
    number = [(tns_consts.TNS_TYPE_NUMBER, 0, 22, b"")]
    # Run cursor 3 again, twice.
    header, row = bytes.fromhex("0304 08 0103 0102 00 00"), bytes.fromhex("07 02c103")

    assert wire.parse_reexecute(header + row * 2, bind_types=number).bind_rows == [[2], [2]]
    with pytest.raises(Truncated):
        wire.parse_reexecute(header + row, bind_types=number)
