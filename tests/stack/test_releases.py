"""Small polls share a release, and go on beside it."""

import time

import pytest

from harness.database import row
from harness.promises import assert_kept, ops

pytestmark = pytest.mark.local

RELEASE_INTERVAL = 0.2
# Its session keeps its locks for so long, even after a kill.
SLOW = 10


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


def test_a_slow_release_holds_up_no_change_and_a_kill_in_it_repeats_none(
    db, standin, caught_up, log
):
    table = db.table(log)
    pipeline = caught_up(table)
    publisher = pipeline.start()
    publisher.says("publishing to")
    releases = standin.delay(f"DELETE.*{table}", SLOW)
    db.insert(table, [row(1)])
    publisher.wait_until(releases, "the release")

    db.commit(f"UPDATE {table} SET qty = 1")
    publisher.wait_until(lambda: pipeline.mirrors(table), "the update", seconds=SLOW - 2)
    publisher.kill()
    pipeline.once()

    assert ops(assert_kept(pipeline, table)) == {1: "cu"}


def test_a_row_count_beside_unreleased_rows_starts_no_repair(db, standin, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    publisher = pipeline.start()
    publisher.says("publishing to")
    releases = standin.delay(f"DELETE.*{table}", SLOW)
    db.insert(table, [row(1)])
    publisher.wait_until(releases, "the release")

    counts = standin.delay(f"COUNT.*{table}.*DMLTYPE", 0)
    publisher.wait_until(counts, "a count")
    publisher.wait_until(lambda: table.log_size() == 0, "the release's end")

    assert "comparing" not in publisher.stderr
