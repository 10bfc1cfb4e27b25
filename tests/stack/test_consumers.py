"""Existing consumers work unchanged: the envelope, the registry, and Kafka Connect's converter."""

import base64
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from harness import kafka, typed_rows
from harness.connect import read_with_connect
from harness.database import row


def as_connect_json(column, value):
    if isinstance(value, datetime):
        unit = timedelta(microseconds=1 if column == "C_MICROS" else 1000)
        return (value - datetime(1970, 1, 1, tzinfo=UTC)) // unit
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return Decimal(str(value)) if isinstance(value, float) else value


def test_the_envelope_says_where_an_event_came_from(db, caught_up):
    table = db.table(rows=[row(1)])
    started = time.time() * 1000
    pipeline = caught_up(table)
    db.insert(table, [row(2), row(3)])
    db.insert(table, [row(4)])
    pipeline.once()

    events = sorted(pipeline.events(table), key=lambda event: event.key)
    loaded, first, second, third = (event.source for event in events)
    for event in events:
        source = event.source
        assert set(event.value) == {"before", "after", "source", "op", "ts_ms", "changed_columns"}
        assert f"{source['schema']}.{source['table']}" == table.qualified
        assert (source["name"], source["capture"]) == (pipeline.name, "mlog")
        assert all(source[field] for field in ("version", "connector", "db"))
        assert int(source["scn"]) > 0
        assert event.timestamp == source["watermark"] == source["lsn"] >> 20
        for moment in (event.ts_ms, source["ts_ms"], source["watermark"]):
            assert started - 5000 < moment < time.time() * 1000 + 5000
    assert str(loaded["snapshot"]).lower() == "true"
    assert str(first["snapshot"]).lower() == "false"
    assert first["txId"] == second["txId"] != third["txId"]
    assert loaded["watermark"] < first["watermark"]


def test_schemas_are_registered_once_under_the_topics_subjects(db, caught_up):
    table = db.table(rows=[row(1)])
    pipeline = caught_up(table)
    db.commit(f"UPDATE {table} SET qty = 1")
    pipeline.once()
    topic = pipeline.topic(table)

    loaded, updated = kafka.messages(topic)
    assert loaded.key() == updated.key()
    for part, data in (("key", updated.key()), ("value", updated.value())):
        latest = kafka.registry().get_latest_version(f"{topic}-{part}")
        assert latest.version == 1
        assert data[:5] == b"\x00" + latest.schema_id.to_bytes(4)


def test_confluents_java_converter_decodes_keys_and_values(db, caught_up):
    table = db.table(typed_rows.EVERY_CHANGE, columns=typed_rows.COLUMNS)
    pipeline = caught_up(table)
    db.commit(*typed_rows.inserts(table))
    db.commit(
        f"UPDATE {table} SET c_widest_long = 7 WHERE id = 1", f"DELETE FROM {table} WHERE id = 0"
    )
    pipeline.once()

    records = read_with_connect(pipeline.topic(table))

    rows = {
        key: {column: as_connect_json(column, value) for column, value in values.items()}
        for key, values in typed_rows.EXPECTED.items()
    }
    events = {
        (record["key"]["ID"], record["value"]["op"]): record["value"]
        for record in records
        if record["value"]
    }
    assert {key: event["after"] for (key, op), event in events.items() if op == "c"} == rows
    assert events[1, "u"]["changed_columns"] == ["C_WIDEST_LONG"]
    assert events[0, "d"]["before"] == rows[0]
    assert [record["key"] for record in records if record["value"] is None] == [{"ID": 0}]
    # Sinks recognise Debezium's envelope by this suffix.
    assert all(record["schema"].endswith(".Envelope") for record in records if record["value"])


def test_keys_land_on_the_partitions_that_javas_client_picks(db, caught_up):
    rows = [{"CODE": "k" * (1 + number % 7), "LINE": number} for number in range(200)]
    columns = "code VARCHAR2(9), line NUMBER(5), PRIMARY KEY (code, line)"
    table = db.table("", columns=columns, key=("CODE", "LINE"), rows=rows)
    pipeline = caught_up(table)

    records = read_with_connect(pipeline.topic(table))

    assert sorted((record["key"] for record in records), key=lambda key: key["LINE"]) == rows
    assert {record["partition"] for record in records} == set(range(6))
    assert [record for record in records if record["partition"] != record["javaPartition"]] == []
