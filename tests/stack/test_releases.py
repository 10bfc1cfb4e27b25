"""Small polls share a release, and go on beside it."""

import time

import pytest

from harness.database import row
from harness.promises import assert_kept, ops
from harness.sharing import share
from harness.standin import SNAPSHOT_TOO_OLD
from harness.waiting import assert_lasts

pytestmark = pytest.mark.local

RELEASE_INTERVAL = 0.2


def start_with_a_blocked_release(pipeline, table):
    """Gives a publisher that has published key 1, and the session whose lock its release awaits."""
    publisher, lock = pipeline.start(), table.db.session()
    publisher.says("publishing to")
    lock.query("SELECT 1 FROM highwater_watermarks WHERE pipeline = :1 FOR UPDATE", pipeline.name)
    table.db.insert(table, [row(1)])
    publisher.wait_until(lambda: pipeline.mirrors(table), "the insert")
    return publisher, lock


def test_a_steady_flow_shares_releases_and_each_row_is_read_once(db, standin, caught_up, log):
    table, commits = db.table(log), 60
    pipeline = caught_up(table)
    publisher = pipeline.start()
    publisher.says("publishing to")
    began, deletes = time.monotonic(), standin.calls(f"DELETE%{table}")

    for key in range(commits):
        db.insert(table, [row(key)])
        time.sleep(0.03)
    publisher.wait_until(lambda: table.log_size() == 0, "the last release")
    seconds = time.monotonic() - began
    publisher.terminate()

    assert standin.calls(f"DELETE%{table}") - deletes <= seconds / RELEASE_INTERVAL + 1
    assert standin.rows_sent(f"MLOG$_{table}%ORDER BY") == commits
    assert ops(assert_kept(pipeline, table)) == dict.fromkeys(range(commits), "c")


def test_a_slow_release_holds_up_no_change_and_a_kill_in_it_repeats_none(db, caught_up, log):
    table, updates = db.table(log), 6
    pipeline = caught_up(table)
    publisher, lock = start_with_a_blocked_release(pipeline, table)

    for qty in range(updates):
        db.commit(f"UPDATE {table} SET qty = {qty}")
        publisher.wait_until(lambda: pipeline.mirrors(table), "the update")
        time.sleep(RELEASE_INTERVAL)
    publisher.kill()
    lock.rollback()
    pipeline.once()

    assert ops(assert_kept(pipeline, table)) == {1: "c" + "u" * updates}


def test_a_row_count_beside_unreleased_rows_starts_no_repair(db, standin, caught_up):
    table = db.table()
    publisher, lock = start_with_a_blocked_release(caught_up(table), table)

    publisher.wait_until(standin.delay(f"COUNT.*{table}.*DMLTYPE", 0), "a count")
    assert_lasts(lambda: "comparing" not in publisher.stderr, "no repair", 1)
    lock.rollback()


def test_a_release_that_fails_after_its_table_was_reopened_stops_nothing(db, standin, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    publisher, lock = start_with_a_blocked_release(pipeline, table)
    share(pipeline, table)
    publisher.says("repair done")

    deletes = standin.delay(f"DELETE.*{table}", 0)
    lock.rollback()
    publisher.wait_until(deletes, "the release")

    def is_unharmed():
        return "other subscribers" not in publisher.stderr.partition("repair done")[2]

    assert_lasts(is_unharmed, "the table runs", 1)


def test_a_purge_during_a_release_is_repaired_though_the_table_was_reopened(db, standin, caught_up):
    table = db.table(rows=[row(7)])
    pipeline = caught_up(table)
    publisher, lock = start_with_a_blocked_release(pipeline, table)
    standin.fail(f"MLOG.*{table}.*ORDER BY", SNAPSHOT_TOO_OLD)
    # A poll whose question fails goes on to read the log.
    standin.fail(f"EXISTS.*{table}", SNAPSHOT_TOO_OLD)
    publisher.says("ORA-01555")

    db.commit(f"UPDATE {table} SET qty = 5 WHERE id = 7", f"DELETE FROM {table.log}")
    lock.rollback()

    publisher.wait_until(lambda: pipeline.mirrors(table), "the repair", seconds=30)


def test_a_poll_leaves_out_many_small_transactions(db, standin, caught_up, log):
    table, commits = db.table(log), 170
    pipeline = caught_up(table)
    for key in range(commits):
        db.insert(table, [row(key)])
    standin.delay(f"^COMMIT DELETE.*{table}", 2)

    publisher = pipeline.start()
    publisher.wait_until(lambda: pipeline.mirrors(table), "the backlog")
    db.insert(table, [row(commits)])
    publisher.wait_until(lambda: table.log_size() == 0, "the releases")

    assert standin.rows_sent(f"MLOG$_{table}%ORDER BY") == commits + 1
    assert ops(assert_kept(pipeline, table)) == dict.fromkeys(range(commits + 1), "c")


def test_sharing_a_log_with_unreleased_rows_takes_one_repair(db, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    publisher, lock = start_with_a_blocked_release(pipeline, table)
    db.insert(table, [row(2)])
    publisher.wait_until(lambda: pipeline.mirrors(table), "the second insert")
    share(pipeline, table)
    publisher.says("newly shared")
    publisher.wait_until(lambda: "repair done" in publisher.stderr.split("newly shared")[-1], "it")

    lock.rollback()

    assert_lasts(lambda: "rows left its log" not in publisher.stderr, "no second repair", 3)
    assert ops(pipeline.events(table)) == {1: "c", 2: "c"}
