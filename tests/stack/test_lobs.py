"""Large objects carry their content on every update, and one too large is never cut or skipped."""

import json
import re

import oracledb
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from harness import kafka
from harness.database import NET_CHANGE
from harness.promises import fold
from harness.waiting import wait_until

COLUMNS = "id NUMBER(5) PRIMARY KEY, name VARCHAR2(9), body CLOB, scan BLOB"
EVENT_BYTES_MAX = 8 << 20
SET = AlterConfigOpType.SET


@pytest.fixture(params=[NET_CHANGE, None], ids=["mlog", "rowscn"])
def table(request, db):
    return db.table(request.param, columns=COLUMNS)


def set_body(table, key, text):
    with table.db.connection.cursor() as cursor:
        cursor.setinputsizes(oracledb.DB_TYPE_LONG, None)
        cursor.execute(f"UPDATE {table} SET body = :1 WHERE id = :2", [text, key])
    table.db.commit()


def test_empty_null_unchanged_and_solely_changed_lobs_arrive_as_they_are(db, caught_up, table):
    db.commit(*(f"INSERT INTO {table} VALUES ({n}, 'a', 'é', HEXTORAW('00'))" for n in range(4)))
    pipeline = caught_up(table)
    db.commit(
        f"UPDATE {table} SET name = 'b' WHERE id = 0",
        f"UPDATE {table} SET body = EMPTY_CLOB(), scan = EMPTY_BLOB() WHERE id = 1",
        f"UPDATE {table} SET body = NULL, scan = NULL WHERE id = 2",
    )
    set_body(table, 3, "🌊" * 40_000)

    found = {event.key: list(event.after.values())[1:] for event in pipeline.news(table)}

    assert found.pop(3) == ["a", "🌊" * 40_000, b"\0"]
    assert found == {0: ["b", "é", b"\0"], 1: ["a", "", b""], 2: ["a", None, None]}
    db.commit(f"UPDATE {table} SET body = EMPTY_CLOB() WHERE id = 2")
    assert [event.after["BODY"] for event in pipeline.news(table)] == [""]


@pytest.mark.parametrize(
    "letter", ["x", "é"], ids=["too-long-to-fetch", "too-many-bytes-once-fetched"]
)
def test_a_lob_too_large_stops_its_table_unless_nulls_are_asked_for(db, caught_up, table, letter):
    db.commit(f"INSERT INTO {table} VALUES (7, 'a', 'short', HEXTORAW('01'))")
    pipeline = caught_up(table)
    set_body(table, 7, letter * (EVENT_BYTES_MAX // len(letter.encode()) + 1))

    message = pipeline.refuses()

    for word in (table.name, "(ID=7)", "BODY", "size of 83886", "at most", 'oversize = "null"'):
        assert word in message
    pipeline.reconfigure(table, oversize="null")
    [event] = pipeline.news(table)
    assert event.after == {"ID": 7, "NAME": "a", "BODY": None, "SCAN": b"\x01"}


def test_a_topic_that_allows_more_leaves_the_envelope_its_room(db, caught_up, table):
    db.commit(f"INSERT INTO {table} VALUES (7, 'a', 'short', HEXTORAW('01'))")
    pipeline = caught_up(table)
    kafka.alter_topic(pipeline.topic(table), {"max.message.bytes": str(2 * EVENT_BYTES_MAX)})
    set_body(table, 7, "x" * (EVENT_BYTES_MAX - 60))

    assert "an event holds at most" in pipeline.refuses()


@pytest.mark.local
def test_documents_and_the_rarer_types_arrive_from_a_load_a_log_and_a_scan(db, caught_up):
    columns = "id NUMBER(5) PRIMARY KEY, x XMLTYPE, j JSON, n NCLOB, b BOOLEAN"
    old_columns = "id NUMBER(5) PRIMARY KEY, l LONG"
    values = """XMLTYPE('<a b="1">é</a>'), JSON('{"a": [1, "é"]}'), '東京', TRUE"""
    tables = [db.table(log, columns=columns) for log in (NET_CHANGE, None)]
    old_tables = [db.table(log, columns=old_columns) for log in (NET_CHANGE, None)]

    def insert(key):
        db.commit(*(f"INSERT INTO {table} VALUES ({key}, {values})" for table in tables))
        db.commit(*(f"INSERT INTO {table} VALUES ({key}, 'long')" for table in old_tables))
        db.commit(*(f"INSERT INTO {table} (id) VALUES ({-key})" for table in tables))

    insert(1)
    pipeline = caught_up(*tables, *old_tables)
    insert(2)
    pipeline.once()

    for table in tables:
        rows = fold(pipeline.events(table))
        for key in (1, 2):
            assert json.loads(rows[key].pop("J")) == {"a": [1, "é"]}
            assert rows[key] == {"ID": key, "X": '<a b="1">é</a>', "N": "東京", "B": True}
            assert set(rows[-key].values()) == {-key, None}
    for table in old_tables:
        assert fold(pipeline.events(table)) == {key: {"ID": key, "L": "long"} for key in (1, 2)}


def test_a_topics_own_limit_stops_the_table_until_an_admin_raises_it(db, caught_up):
    def set_limit(size):
        change = ConfigEntry("max.message.bytes", str(size), incremental_operation=SET)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[change])
        kafka.admin().incremental_alter_configs([resource])[resource].result(kafka.SECONDS)
        wait_until(lambda: kafka.settings(topic)["max.message.bytes"] == str(size), "the limit")

    table = db.table(NET_CHANGE, columns=COLUMNS)
    db.commit(f"INSERT INTO {table} (id) VALUES (7)")
    pipeline = caught_up(table)
    topic = pipeline.topic(table)
    set_limit(1 << 20)
    set_body(table, 7, "x" * 2_000_000)

    message = pipeline.refuses()

    assert "has max.message.bytes=1048576" in message
    set_limit(int(re.search(r"--add-config max.message.bytes=(\d+)", message)[1]))
    assert [len(event.after["BODY"]) for event in pipeline.news(table)] == [2_000_000]
