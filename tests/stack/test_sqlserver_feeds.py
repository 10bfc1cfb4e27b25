"""What is particular to Change Tracking, and to CDC."""

import re

import pytest

from harness.crashes import pause_at
from harness.database import existing, row
from harness.monitor import Monitor
from harness.promises import assert_kept, fold, history, ops
from harness.sqlserver import CDC, COLUMNS, TRACKING
from harness.waiting import assert_lasts

pytestmark = pytest.mark.sqlserver


def each_way(db, capture, switches, **table):
    """One table for each of these settings of the stand-in's switches."""
    tables = [db.table(capture, **table) for _ in switches]
    for made, values in zip(tables, switches, strict=True):
        for name, value in values.items():
            db.switch(name, value, made)
    return tables


NETTINGS = [
    {"delete_then_insert": "I", "insert_then_delete": "D", "creation_version": "null"},
    {"delete_then_insert": "U", "insert_then_delete": "none", "creation_version": "value"},
]


@pytest.mark.local
def test_tracking_nets_a_keys_changes_whichever_way_the_server_reports_them(db, caught_up):
    tables = each_way(db, TRACKING, NETTINGS, rows=existing(1))
    pipeline = caught_up(*tables)
    for table in tables:
        db.run(
            f"DELETE FROM {table} WHERE ID = 0",
            f"INSERT INTO {table} VALUES (0, 'again', 1), (1, 'new', 1), (2, 'gone', 1)",
            f"UPDATE {table} SET QTY = 2 WHERE ID = 1",
            f"DELETE FROM {table} WHERE ID = 2",
        )

    pipeline.once()

    assert [ops(pipeline.events(table)) for table in tables] == [
        {0: "rc", 1: "c", 2: "d"},
        {0: "ru", 1: "c"},
    ]
    assert all(pipeline.mirrors(table) for table in tables)


@pytest.mark.local
@pytest.mark.parametrize("netting", NETTINGS, ids=["reported", "silent"])
def test_rows_that_change_while_their_version_is_half_published_end_right(db, caught_up, netting):
    [table] = each_way(db, TRACKING, [netting])
    pipeline = caught_up(table, batch_rows=10)
    db.insert(table, existing(60))
    pause_at(pipeline, table, "after-commit", passes=1).kill()
    assert {0, 1} <= set(ops(pipeline.events(table))) <= set(range(58))
    db.run(
        f"DELETE FROM {table} WHERE ID IN (0, 58)",
        f"UPDATE {table} SET QTY = 1 WHERE ID IN (1, 59)",
    )

    pipeline.once()

    found = ops(assert_kept(pipeline, table))
    assert found.pop(58, "d") == "d"
    assert found == dict.fromkeys([*range(58), 59], "c") | {0: "cd", 1: "cu"}


@pytest.mark.local
@pytest.mark.parametrize("written", [True, False], ids=["written", "never written"])
def test_truncate_is_repaired_whether_or_not_it_takes_a_version(db, caught_up, written):
    switches = [{"truncate_takes_version": "no"}, {"truncate_takes_version": "yes"}]
    tables = each_way(db, TRACKING, switches, rows=existing(2))
    # If not, tracking begins again at the very version at which it first began.
    db.run(*(f"UPDATE {table} SET QTY = 1" for table in tables if written))
    pipeline = caught_up(*tables)
    db.run(*(f"TRUNCATE TABLE {table}" for table in tables))
    db.run(*(f"INSERT INTO {table} VALUES (5, 'new', 1)" for table in tables))

    pipeline.once()

    for table in tables:
        assert pipeline.mirrors(table)
        assert ops(pipeline.events(table))[0] == "rd"


@pytest.mark.local
def test_truncate_between_the_check_and_the_read_is_repaired(db, caught_up):
    table = db.table(TRACKING, rows=existing(2))
    pipeline = caught_up(table)
    read = f"CHANGETABLE.*{table}.*LEFT JOIN"
    db.run(f"UPDATE {table} SET QTY = 1", f"EXEC standin.delay '{read}', 3")
    fired = f"SELECT fired FROM standin.faults WHERE pattern = '{read}'"

    publisher = pipeline.start()
    publisher.wait_until(lambda: db.value(fired), "the read")
    db.run(f"TRUNCATE TABLE {table}")

    publisher.wait_until(lambda: pipeline.mirrors(table), "the deletes")


def test_ignore_context_leaves_out_a_syncs_own_writes(db, caught_up):
    table = db.table(TRACKING, rows=existing(3)).configured(ignore_context="sync")
    pipeline = caught_up(table)
    for key, context in [(0, b"sync"), (1, b"app")]:
        db.run(
            f"DECLARE @c varbinary(128); SET @c = 0x{context.hex()}; "
            f"WITH CHANGE_TRACKING_CONTEXT (@c) UPDATE {table} SET QTY = 1 WHERE ID = {key}"
        )
    db.run(f"UPDATE {table} SET QTY = 1 WHERE ID = 2")

    contexts = {event.key: event.source["context"] for event in pipeline.news(table)}

    assert contexts == {1: b"app", 2: None}


@pytest.mark.local
def test_updates_that_cdc_logs_as_deletes_and_inserts_keep_their_rows(db, caught_up):
    tables = each_way(
        db,
        CDC,
        [{"updates": "in_place"}, {"updates": "deferred"}],
        columns=f"{COLUMNS} UNIQUE",
        rows=[row(1, "a", 1), row(2, "b", 2)],
    )
    # Batches then end between a key's delete and its insert.
    pipeline = caught_up(*tables, batch_rows=2)
    for table in tables:
        db.commit(
            f"UPDATE {table} SET QTY = QTY + 1", f"UPDATE {table} SET NAME = 'c' WHERE ID = 1"
        )

    pipeline.once()

    assert [ops(assert_kept(pipeline, table)) for table in tables] == [
        {1: "rdcu", 2: "rdc"},
        {1: "rdcdc", 2: "rdc"},
    ]


@pytest.mark.local
@pytest.mark.parametrize("unchanged_max", ["present", "null"])
def test_cdc_gives_an_unchanged_max_value_in_both_images(db, caught_up, unchanged_max):
    essay = "é" * 9000
    rows = [row(1, essay, 0), row(2, None, 0), row(3, essay, 0), row(4, essay, 0)]
    columns = "ID INT PRIMARY KEY, NAME NVARCHAR(MAX), QTY INT"
    [table] = each_way(db, CDC, [{"unchanged_max": unchanged_max}], columns=columns, rows=rows)
    pipeline = caught_up(table)
    db.run(
        f"UPDATE {table} SET QTY = 1 WHERE ID < 3",
        f"UPDATE {table} SET NAME = N'short' WHERE ID = 3",
        f"UPDATE {table} SET NAME = NULL WHERE ID = 4",
    )

    assert history(pipeline.news(table)) == {
        1: [("u", rows[0], row(1, essay, 1))],
        2: [("u", rows[1], row(2, None, 1))],
        3: [("u", rows[2], row(3, "short", 0))],
        4: [("u", rows[3], row(4, None, 0))],
    }


def test_changed_columns_are_right_past_the_eighth_and_after_a_dropped_one(db, caught_up):
    columns = "ID INT PRIMARY KEY, " + ", ".join(f"C{n} INT" for n in range(2, 14))
    tables = [db.table(TRACKING, columns=columns, rows=[{"ID": 1}]) for _ in range(2)]
    db.run(*(f"ALTER TABLE {table} DROP COLUMN C3" for table in tables))
    db.enable(CDC)
    tables[1].configured(capture=CDC).add_instance(1)
    pipeline = caught_up(*tables)
    db.run(*(f"UPDATE {table} SET C2 = 1, C12 = 1" for table in tables))

    pipeline.once()

    assert [pipeline.events(table)[-1].changed_columns for table in tables] == [["C2", "C12"]] * 2


def test_cdc_switches_to_a_second_instance_with_no_gap_or_repeat(db, caught_up):
    table = db.table(CDC)
    pipeline = caught_up(table)
    db.run(f"ALTER TABLE {table} ADD NOTE INT", f"INSERT INTO {table} VALUES (1, 'a', 1, 1)")
    assert "does not capture NOTE" in pipeline.once().stderr
    db.run(f"INSERT INTO {table} (ID) VALUES (2)")
    table.add_instance(2)
    db.run(f"INSERT INTO {table} VALUES (3, 'c', 1, 3)", f"UPDATE {table} SET QTY = 2 WHERE ID = 3")

    pipeline.once()
    table.drop_instance(1)
    db.run(f"INSERT INTO {table} (ID) VALUES (4)")

    assert "comparing" not in pipeline.once().stderr
    events = pipeline.events(table)
    # The repair gives row 1 its new column. Row 2 has a null there, as its event reads already.
    assert ops(events) == {1: "cu", 2: "c", 3: "cu", 4: "c"}
    assert {key: {"NOTE": None} | new for key, new in fold(events).items()} == table.rows()


def test_moving_a_table_to_cdc_and_turning_tracking_off_is_not_taken_for_a_restore(db, caught_up):
    table = db.table(TRACKING, rows=existing(2))
    pipeline = caught_up(table)
    db.run(f"UPDATE {table} SET QTY = 1 WHERE ID = 0")
    pipeline.once()
    db.run(f"DELETE FROM {table} WHERE ID = 1", f"ALTER TABLE {table} DISABLE CHANGE_TRACKING")
    db.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING = OFF")
    db.enable(CDC)
    table.add_instance(1)
    pipeline.reconfigure(table, capture=CDC)

    pipeline.once()

    assert ops(assert_kept(pipeline, table)) == {0: "ru", 1: "rd"}


def test_a_feed_that_was_turned_off_and_on_again_is_repaired(db, caught_up):
    tracked, captured = tables = [db.table(how) for how in (TRACKING, CDC)]
    for table in tables:
        db.insert(table, existing(2))
    db.await_capture()
    pipeline = caught_up(*tables)
    db.run(f"ALTER TABLE {tracked} DISABLE CHANGE_TRACKING")
    captured.drop_instance(1)
    db.run(*(f"DELETE FROM {table} WHERE ID = 1" for table in tables))
    db.run(f"ALTER TABLE {tracked} ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)")
    captured.add_instance(1)

    pipeline.once()

    assert [ops(assert_kept(pipeline, table)) for table in tables] == [{0: "r", 1: "rd"}] * 2


def test_tracking_publishes_a_column_that_is_added_while_it_runs(db, caught_up):
    table = db.table(TRACKING, rows=existing(2))
    pipeline = caught_up(table)
    publisher = pipeline.start()
    publisher.says("publishing to")

    db.run(f"ALTER TABLE {table} ADD NOTE INT", f"INSERT INTO {table} VALUES (5, 'a', 1, 7)")

    publisher.wait_until(lambda: 5 in ops(pipeline.events(table)), "the insert")
    assert history(pipeline.events(table))[5][0][2]["NOTE"] == 7


@pytest.mark.local
@pytest.mark.parametrize(
    ("start_lsn", "max_lsn", "offset"), [("value", "null", -420), ("null", "value", 600)]
)
def test_a_load_waits_for_the_capture_job_and_happens_once(
    db, pipeline_for, start_lsn, max_lsn, offset
):
    db.switch("start_lsn_before_capture", start_lsn)
    db.switch("max_lsn_before_capture", max_lsn)
    db.switch("utc_offset_minutes", offset)
    db.enable(CDC)
    db.run("EXEC sys.sp_cdc_stop_job")
    table = db.table(CDC, rows=existing(2))
    db.run(f"UPDATE {table} SET QTY = 1 WHERE ID = 0")
    pipeline = pipeline_for(table)

    publisher = pipeline.command("run", "--once")
    publisher.says("publishing to")
    assert_lasts(lambda: publisher.running and not pipeline.events(table), "it waits", 2)
    db.run("EXEC sys.sp_cdc_start_job")
    publisher.succeeds()

    assert ops(assert_kept(pipeline, table))[1] == "r"
    db.run(f"DELETE FROM {table} WHERE ID = 1")
    assert ops(pipeline.news(table)) == {1: "d"}


@pytest.mark.local
def test_a_stopped_capture_job_shows_as_lag_and_then_stops_its_table_alone(db, pipeline_for):
    tracked, captured = tables = [db.table(how, rows=existing(1)) for how in (TRACKING, CDC)]
    pipeline = pipeline_for(*tables)
    monitor = Monitor(pipeline)
    monitor.until(lambda: monitor.process.stderr.count("first load done") == 2, "the loads")

    def lag(table):
        return monitor.metric("lag_seconds", table=rf"\"dbo\".{table}")

    def publish_at(minutes):
        db.switch("minutes_ahead", minutes)
        db.run(f"INSERT INTO {tracked} (ID) VALUES ({minutes})")
        monitor.until(lambda: pipeline.mirrors(tracked), "the other table's change")

    db.run("EXEC sys.sp_cdc_stop_job", f"INSERT INTO {captured} (ID) VALUES (1)")
    monitor.until(lambda: lag(captured) > lag(tracked) + 1, "the lag")
    publish_at(14)
    assert "capture job" not in monitor.process.stderr

    publish_at(16)

    said = f"stopped .*{captured}: the capture job has not been seen to run for 15 minutes"
    monitor.until(lambda: re.search(f"{said}.*SQL Server Agent", monitor.process.stderr), "a stop")
    publish_at(17)


@pytest.mark.local
def test_the_start_of_summer_time_is_not_taken_for_a_stopped_job(db, caught_up):
    tracked, captured = tables = [db.table(how, rows=existing(1)) for how in (TRACKING, CDC)]
    pipeline = caught_up(*tables)
    publisher = pipeline.start()

    def publish(key):
        db.run(f"INSERT INTO {tracked} (ID) VALUES ({key})")
        publisher.wait_until(lambda: pipeline.mirrors(tracked), "a poll")

    # A real job rests for 5 s between its scans, and the stand-in's never does.
    db.run("EXEC sys.sp_cdc_stop_job")
    publish(1)
    db.switch("utc_offset_minutes", 60)
    publish(2)
    db.run("EXEC sys.sp_cdc_start_job", f"INSERT INTO {captured} (ID) VALUES (1)")

    assert "capture job has not been seen" not in publisher.stderr
