"""DDL needs no restart, and a change that would mislead consumers stops its table alone."""

import json
from urllib.request import Request, urlopen

import pytest
from confluent_kafka.admin import NewPartitions

from harness import kafka
from harness.database import EVERY_CHANGE, NET_CHANGE, existing, row
from harness.promises import assert_kept, by_key, fold, ops
from harness.services import setting
from harness.standin import chunks_of
from harness.waiting import wait_until

DEFINITION_HAS_CHANGED = 1466
PRICED = "id NUMBER(10) PRIMARY KEY, name VARCHAR2(40), qty NUMBER(10,2)"


def reads_equal(pipeline, table):
    """As a consumer with the newest schema sees it: older events lack some fields or have more."""
    rows = table.rows()
    names = list(next(iter(rows.values())))
    copy = fold(pipeline.records(table))
    return rows == {key: {name: found.get(name) for name in names} for key, found in copy.items()}


def allow_any_change(pipeline, table):
    subject = f"{pipeline.topic(table)}-value"
    apicurio, found, _ = setting("SCHEMA_REGISTRY_URL").partition("/apis/ccompat")
    if not found:
        kafka.registry().set_compatibility(subject, "NONE")
        return
    # In Confluent's API, Apicurio takes NONE to mean "use the global rule".
    rules = f"{apicurio}/apis/registry/v2/groups/default/artifacts/{subject}/rules"
    rule = {"type": "COMPATIBILITY", "config": "NONE"}
    request = Request(rules, json.dumps(rule).encode(), {"Content-Type": "application/json"})
    urlopen(request, timeout=kafka.SECONDS).close()


@pytest.fixture
def tables(db):
    """One for each way of capture."""
    return [db.table(log, rows=existing(3)) for log in (EVERY_CHANGE, NET_CHANGE, None)]


def test_a_running_publisher_follows_each_kind_of_change(db, caught_up, tables):
    pipeline = caught_up(*tables, scan_budget=1.0)
    publisher = pipeline.start()
    steps = [
        ("ALTER TABLE {} ADD (note VARCHAR2(5))", "UPDATE {} SET note = 'a' WHERE id = 0"),
        ("ALTER TABLE {} ADD (flag NUMBER(1) DEFAULT 7 NOT NULL)",),
        ("ALTER TABLE {} MODIFY (note VARCHAR2(50))", "UPDATE {} SET note = 'far longer now'"),
        ("ALTER TABLE {} MODIFY (qty NUMBER(18))", f"UPDATE {{}} SET qty = {10**17} WHERE id = 1"),
        ("ALTER TABLE {} RENAME COLUMN note TO remark", "UPDATE {} SET remark = NULL WHERE id = 1"),
        ("ALTER TABLE {} DROP COLUMN name", "UPDATE {} SET flag = 8 WHERE id = 2"),
    ]
    for step in steps:
        for table in tables:
            db.commit(*(statement.format(table) for statement in step))
        publisher.wait_until(lambda: all(reads_equal(pipeline, t) for t in tables), step[0])

    assert "ERROR" not in publisher.stderr
    for table in tables:
        last = by_key(pipeline.events(table))[2][-1]
        assert list(last.after) == ["ID", "QTY", "REMARK", "FLAG"]
        assert last.changed_columns in (None, ["FLAG"])


def test_a_column_dropped_and_added_again_unseen_loses_its_values(db, caught_up, tables):
    made = db.query("SELECT SYSDATE FROM DUAL")
    pipeline = caught_up(*tables)
    wait_until(lambda: db.query("SELECT SYSDATE FROM DUAL") != made, "the next second")
    for table in tables:
        db.commit(f"ALTER TABLE {table} DROP COLUMN qty", f"ALTER TABLE {table} ADD qty NUMBER(10)")
    db.commit(f"ALTER TABLE {tables[1]} MODIFY (name VARCHAR2(50))")

    pipeline.once()

    for table in tables:
        assert [found["QTY"] for found in fold(pipeline.records(table)).values()] == [None] * 3


def test_a_new_default_costs_a_log_none_of_its_changes(db, caught_up):
    table = db.table(rows=existing(1))
    pipeline = caught_up(table)
    db.commit(f"UPDATE {table} SET qty = 1")
    db.commit(f"UPDATE {table} SET qty = 2", f"ALTER TABLE {table} MODIFY (name DEFAULT 'x')")

    pipeline.once()

    assert ops(pipeline.events(table)) == {0: "ruu"}


def test_a_new_empty_column_and_a_dropped_one_cause_no_event(db, caught_up, tables):
    pipeline = caught_up(*tables)
    for table in tables:
        db.commit(f"ALTER TABLE {table} ADD (note DATE)", f"ALTER TABLE {table} DROP COLUMN name")

    pipeline.once()

    for table in tables:
        assert ops(pipeline.events(table)) == dict.fromkeys(range(3), "r")


def test_rows_logged_before_a_column_joined_the_log_do_not_null_it(db, caught_up):
    table = db.table(rows=existing(2))
    pipeline = caught_up(table)
    db.commit(
        f"ALTER TABLE {table} ADD (note VARCHAR2(5))",
        f"UPDATE {table} SET note = 'kept', qty = 1 WHERE id = 0",
        f"ALTER MATERIALIZED VIEW LOG ON {table} ADD (note) INCLUDING NEW VALUES",
    )

    assert [(e.key, e.after["NOTE"]) for e in pipeline.news(table)] == [(0, "kept")]

    db.commit(*(f"UPDATE {table} SET qty = {qty} WHERE id = 0" for qty in (2, 3)))
    found = [(e.before["QTY"], e.before["NOTE"], e.after["QTY"]) for e in pipeline.news(table)]
    assert found == [(1, "kept", 2), (2, "kept", 3)]


def test_vectors_from_before_a_drop_name_no_wrong_column(db, caught_up, log):
    table = db.table(log, rows=existing(1))
    pipeline = caught_up(table)
    # NAME's bit is QTY's after the drop.
    db.commit(f"UPDATE {table} SET name = 'new'", f"ALTER TABLE {table} DROP COLUMN name")

    assert [event.changed_columns for event in pipeline.news(table)] == [None]


def test_a_log_column_with_a_smaller_scale_than_its_table_rounds_no_event(db, caught_up):
    table = db.table(columns=PRICED.replace("10,2", "12,4"), rows=existing(1))
    db.commit(f"ALTER TABLE {table.log} MODIFY (qty NUMBER(10,2))")
    pipeline = caught_up(table)

    db.commit(f"UPDATE {table} SET qty = 1.2345")

    assert [str(event.after["QTY"]) for event in pipeline.news(table)] == ["1.2345"]


@pytest.mark.parametrize("way_out", ["types", "compatibility", "topic"])
def test_a_type_that_the_registry_refuses_stops_the_table_until_a_way_out_is_taken(
    db, caught_up, way_out
):
    table, other = db.table(rows=existing(2)), db.table()
    pipeline = caught_up(table, other)
    db.commit(f"ALTER TABLE {table} MODIFY (qty NUMBER(20))", f"UPDATE {table} SET qty = id")
    db.insert(other, [row(1)])

    message = pipeline.refuses()

    assert all(word in message for word in (table.name, "QTY", way_out)), message
    assert table.log_size() == 4
    assert_kept(pipeline, other)
    if way_out == "types":
        pipeline.reconfigure(table, types={"QTY": "long"})
    elif way_out == "compatibility":
        allow_any_change(pipeline, table)
    else:
        pipeline.reconfigure(table, topic=f"{pipeline.name}.second")
    pipeline.once()
    assert_kept(pipeline, table)


def test_a_new_scale_stops_the_table_until_the_config_accepts_it(db, caught_up, log_or_none):
    table = db.table(log_or_none, columns=PRICED, rows=[row(1, qty=1.5), row(2, qty=2.5)])
    pipeline = caught_up(table)
    allow_any_change(pipeline, table)
    db.commit(
        f"ALTER TABLE {table} MODIFY (qty NUMBER(12,4))",
        f"UPDATE {table} SET qty = 1.2345 WHERE id = 1",
    )

    assert 'types = { QTY = "decimal(12,4)" }' in pipeline.refuses()
    assert len(pipeline.events(table)) == 2

    pipeline.reconfigure(table, types={"QTY": "decimal(12,4)"})
    found = {event.key: str(event.after["QTY"]) for event in pipeline.news(table)}
    assert found == {1: "1.2345", 2: "2.5000"}


def test_a_changed_primary_key_needs_a_new_topic(db, caught_up, log_or_none):
    table = db.table(log_or_none, rows=existing(3))
    pipeline = caught_up(table)
    old_topic = pipeline.topic(table)
    if table.log:
        db.commit(f"DROP MATERIALIZED VIEW LOG ON {table}")
    db.commit(
        f"ALTER TABLE {table} DROP PRIMARY KEY", f"ALTER TABLE {table} ADD PRIMARY KEY (id, qty)"
    )
    table.key = ("ID", "QTY")
    if table.log:
        table.create_log(NET_CHANGE)

    message = pipeline.refuses()

    assert "its key" in message
    assert "new `topic`" in message
    assert "NONE" not in message
    assert kafka.registry().get_versions(f"{old_topic}-key") == [1]
    pipeline.reconfigure(table, topic=f"{pipeline.name}.second")
    pipeline.once()
    assert len(assert_kept(pipeline, table)) == 3
    assert len(kafka.records(old_topic)) == 3


def test_partitions_added_under_a_running_publisher_move_no_key(db, pipeline_for):
    table = db.table(rows=existing(20))
    pipeline = pipeline_for(table)
    # So that the producer hears of the partitions at once, and not in five minutes.
    pipeline.config["kafka"]["properties"] = {"topic.metadata.refresh.interval.ms": "100"}
    publisher, topic = pipeline.start(), pipeline.topic(table)
    publisher.wait_until(lambda: "first load done" in publisher.stderr, "the first load")

    kafka.admin().create_partitions([NewPartitions(topic, 11)])[topic].result(kafka.SECONDS)
    publisher.wait_until(lambda: len(kafka.partitions(topic)) == 11, "the partitions")
    for qty in range(1, 6):
        db.commit(f"UPDATE {table} SET qty = {qty}")
        publisher.wait_until(lambda: table.log_size() == 0, "the release")
    publisher.terminate()

    for key, events in by_key(assert_kept(pipeline, table)).items():
        assert len({event.partition for event in events}) == 1, key
    assert "had 6 partitions and now has 11" in pipeline.refuses()


def test_a_stopped_table_holds_up_no_other_and_resumes_by_itself(db, caught_up):
    table, other = db.table(), db.table()
    pipeline = caught_up(table, other)
    publisher = pipeline.start()
    db.insert(table, [row(1, qty=1)])
    publisher.wait_until(lambda: table.log_size() == 0, "the release")
    db.commit(f"ALTER TABLE {table} MODIFY (qty NUMBER(20))")

    for key in range(2, 5):
        db.commit(*(f"INSERT INTO {t} VALUES ({key}, 'a', {key})" for t in (table, other)))
        publisher.wait_until(lambda: other.log_size() == 0, "the other table's release")
    assert f"stopped {table.qualified}" in publisher.stderr
    assert table.log_size() == 3

    allow_any_change(pipeline, table)
    publisher.wait_until(lambda: "publishing again" in publisher.stderr, "the table to resume")
    assert set(ops(assert_kept(pipeline, table))) == {1, 2, 3, 4}
    assert len(assert_kept(pipeline, other)) == 3


def test_changing_the_capture_method_publishes_only_what_changed(db, caught_up):
    table = db.table(rows=existing(4))
    pipeline = caught_up(table)

    for key, capture in [(0, "rowscn"), (2, "mlog")]:
        db.commit(
            f"DELETE FROM {table} WHERE id = {key}",
            f"UPDATE {table} SET qty = 1 WHERE id = {key + 1}",
        )
        pipeline.reconfigure(table, capture=capture)
        news = pipeline.news(table)
        assert ops(news) == {key: "d", key + 1: "u"}
        assert {event.source["capture"] for event in news} == {capture}

    assert_kept(pipeline, table)


@pytest.mark.local
def test_a_table_too_new_for_the_snapshot_is_read_again(db, standin, pipeline_for, log_or_none):
    table = db.table(log_or_none, rows=existing(3))
    fired = standin.fail(chunks_of(table), DEFINITION_HAS_CHANGED, times=2)
    pipeline = pipeline_for(table)

    pipeline.once()

    assert fired() == 2
    assert ops(assert_kept(pipeline, table)) == dict.fromkeys(range(3), "r")
