"""What bypasses a log is repaired with no command given, by publishing only the differences."""

import pytest

from harness import kafka
from harness.crashes import pause_at
from harness.database import EVERY_CHANGE, existing, row
from harness.promises import assert_kept, ops
from harness.standin import SNAPSHOT_TOO_OLD, chunks_of
from harness.waiting import wait_until
from harness.workload import writing


def append(db, table, keys, qty=0):
    """A direct-path load of rows like those of `existing`."""
    db.commit(
        f"INSERT /*+ APPEND */ INTO {table} SELECT LEVEL + {keys.start - 1}, 'old', {qty}"
        f" FROM dual CONNECT BY LEVEL <= {len(keys)}"
    )


def truncate_and_reload(db, table):
    """Of `existing(100)`, 0 to 29 go, 30 to 59 stay and 60 to 99 change; 100 to 119 are new."""
    db.commit(f"TRUNCATE TABLE {table}")
    append(db, table, range(30, 60))
    append(db, table, range(60, 120), qty=1)


RELOADED = (
    dict.fromkeys(range(30), "d")
    | dict.fromkeys(range(60, 100), "u")
    | dict.fromkeys(range(100, 120), "c")
)


def recreate_log(db, table):
    """Around an update, which leaves the row count as it was."""
    db.commit(f"DROP MATERIALIZED VIEW LOG ON {table}", f"UPDATE {table} SET qty = 1 WHERE id = 1")
    table.create_log(EVERY_CHANGE)


def append_only(db, table):
    append(db, table, range(100, 105))
    direct_loads = db.query(
        "SELECT d.scn FROM all_sumdelta d JOIN all_objects o ON o.object_id = d.tableobj#"
        " WHERE o.object_name = :1",
        table.name,
    )
    assert (direct_loads, table.log_size()) == ([], 0), "more than the row count shows this load"


def delete_topic(pipeline, table):
    kafka.delete_topics(pipeline.topic(table))
    wait_until(lambda: not kafka.partitions(pipeline.topic(table)), "the topic to go")


def streaming(db, pipeline, table):
    """A publisher that is past its start-up checks."""
    publisher = pipeline.start()
    db.commit(f"UPDATE {table} SET name = 'seen' WHERE id = 0")
    publisher.wait_until(lambda: pipeline.mirrors(table), "the first change")
    publisher.wait_until(lambda: not table.log or table.log_size() == 0, "its release")
    return publisher


def test_truncate_and_a_direct_load_give_only_the_differences(db, caught_up, log_or_none):
    table = db.table(log_or_none, rows=existing(100))
    pipeline = caught_up(table, batch_rows=25)

    truncate_and_reload(db, table)

    assert ops(pipeline.news(table)) == RELOADED
    assert pipeline.news(table) == []
    assert_kept(pipeline, table)


@pytest.mark.parametrize(
    ("log", "bypass"),
    [
        pytest.param(EVERY_CHANGE, truncate_and_reload, id="truncate"),
        pytest.param(None, truncate_and_reload, id="truncate-rowscn"),
        pytest.param(EVERY_CHANGE, append_only, id="append"),
        pytest.param(EVERY_CHANGE, recreate_log, id="new-log"),
    ],
)
def test_a_running_publisher_notices_and_repairs(db, caught_up, log, bypass):
    table = db.table(log, rows=existing(100))
    pipeline = caught_up(table)
    publisher = streaming(db, pipeline, table)

    bypass(db, table)

    publisher.wait_until(lambda: pipeline.mirrors(table), "the repair")
    publisher.terminate()
    assert pipeline.news(table) == []
    assert_kept(pipeline, table)


def test_a_direct_load_is_noticed_although_logged_deletes_keep_the_count(db, caught_up, log):
    table = db.table(log, rows=existing(100))
    pipeline = caught_up(table)

    append_only(db, table)
    db.commit(f"DELETE FROM {table} WHERE id < 5")

    expected = dict.fromkeys(range(5), "d") | dict.fromkeys(range(100, 105), "c")
    assert ops(pipeline.news(table)) == expected


def test_log_rows_that_outlive_a_truncate_leave_no_ghost(db, caught_up, log):
    table = db.table(log, rows=existing(2))
    pipeline = caught_up(table)
    db.insert(table, [row(2)])
    db.commit(f"UPDATE {table} SET qty = 1 WHERE id = 1", f"TRUNCATE TABLE {table}")

    pipeline.once()

    assert_kept(pipeline, table)


def test_changes_that_went_with_a_dropped_log_are_published(db, caught_up):
    table = db.table(rows=existing(10))
    pipeline = caught_up(table)
    db.commit(f"UPDATE {table} SET qty = 1 WHERE id = 2")

    recreate_log(db, table)

    assert ops(pipeline.news(table)) == {1: "u", 2: "u"}


def test_logged_changes_cause_no_repair(db, caught_up, log):
    table = db.table(log, rows=existing(20))
    pipeline = caught_up(table)

    # Each run counts the rows while they come and go.
    with writing(db, table, range(40)):
        runs = [pipeline.once() for _ in range(3)]

    assert not any("comparing the topic" in run.stderr for run in runs)


def test_a_deleted_topic_is_filled_again(db, caught_up, log_or_none):
    table = db.table(log_or_none, rows=existing(20))
    pipeline = caught_up(table)
    delete_topic(pipeline, table)
    db.insert(table, [row(20)])

    pipeline.once()

    assert len(assert_kept(pipeline, table)) == 21


def test_a_topic_deleted_under_a_running_publisher_is_filled_again(db, caught_up, log_or_none):
    table = db.table(log_or_none, rows=existing(20))
    pipeline = caught_up(table)
    publisher = streaming(db, pipeline, table)

    delete_topic(pipeline, table)
    db.insert(table, [row(20)])

    publisher.wait_until(lambda: pipeline.mirrors(table), "the topic to fill")


@pytest.mark.parametrize("point", ["before-commit", "after-commit"])
def test_a_killed_repair_is_finished_without_a_repeat(db, caught_up, log_or_none, point):
    table = db.table(log_or_none, rows=existing(100))
    pipeline = caught_up(table, batch_rows=10)
    ends = kafka.end_offsets(pipeline.topic(table))
    truncate_and_reload(db, table)

    pause_at(pipeline, table, point, passes=2).kill()
    pipeline.once()

    assert ops(pipeline.events(table, since=ends)) == RELOADED


@pytest.mark.local
def test_snapshot_too_old_in_a_chunk_does_not_spoil_a_repair(db, standin, caught_up):
    table = db.table(rows=existing(100))
    pipeline = caught_up(table, batch_rows=10)
    truncate_and_reload(db, table)
    fired = standin.fail(chunks_of(table), SNAPSHOT_TOO_OLD, nth=7)

    assert ops(pipeline.news(table)) == RELOADED
    assert fired() == 1


@pytest.mark.local
@pytest.mark.exclusive
def test_a_catalog_that_does_not_answer_holds_up_no_change(db, standin, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    publisher = pipeline.start()
    publisher.says("publishing to")
    looks = standin.delay("ALL_SUMDELTA", 100)
    publisher.wait_until(looks, "a look at the catalog")

    db.commit(f"INSERT INTO {table} (id) VALUES (1)")

    publisher.wait_until(lambda: pipeline.mirrors(table), "the insert")
    publisher.says("catalog is slow to answer")
