"""A log that materialized views or other pipelines also read loses nothing for any of them."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.database import EVERY_CHANGE, existing, row
from harness.promises import assert_kept, ops
from harness.sharing import drain, refresh, share
from harness.waiting import assert_lasts
from harness.workload import assert_published, writing

REPAIR = "comparing the topic with the table"


@contextlib.contextmanager
def refreshing(db, views):
    stop, chance, session = threading.Event(), random.Random(1), db.session()

    def work():
        while not stop.wait(chance.uniform(0.05, 0.7)):
            refresh(session, chance.choice(views))

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        try:
            yield
        finally:
            stop.set()
        worker.result()


def stamp_of(table, view):
    [found] = table.db.query(
        "SELECT last_refresh_date t FROM user_mviews WHERE mview_name = :1", view
    )
    return found["T"]


@pytest.mark.parametrize("kills", [3, pytest.param(25, marks=pytest.mark.soak)])
def test_views_refreshing_at_random_late_commits_and_kills_leave_all_equal(
    db, pipeline_for, log, kills
):
    table = db.table(log, rows=existing(20))
    views = [db.materialized_view(table, prefix) for prefix in "VW"]
    pipeline = pipeline_for(table, batch_rows=25)
    own = share(pipeline, table)
    pipeline.once()
    late, publishers = db.session(), []

    def stamps():
        return [stamp_of(table, view) for view in own]

    with refreshing(db, views), writing(db, table, list(range(40))) as ledger:
        for key in range(100, 100 + kills):
            late.execute(f"INSERT INTO {table} VALUES (:1, 'late', 1)", key)
            before = stamps()
            publishers.append(pipeline.start())
            # Each kill lands just after a refresh of the pipeline's own, which may have purged.
            publishers[-1].wait_until(lambda before=before: stamps() != before, "a refresh")
            publishers[-1].kill()
            late.commit()
            ledger[key].append(("c", 1))
    publishers.append(pipeline.start())
    drain(publishers[-1], table, *views)
    publishers[-1].terminate()

    assert [view.rows() for view in views] == [table.rows()] * 2
    assert_published(ledger, assert_kept(pipeline, table), every_change=log == EVERY_CHANGE)
    assert not any(REPAIR in publisher.stderr for publisher in publishers)


def test_rows_that_a_slow_view_holds_back_are_published_once_and_kept_for_it(db, pipeline_for):
    table = db.table()
    view = db.materialized_view(table)
    pipeline = pipeline_for(table)
    own = share(pipeline, table)
    pipeline.once()
    publisher = pipeline.start()
    db.insert(table, [row(1), row(2)])

    def both_have_passed_the_rows():
        [found] = db.query(f"SELECT MAX(snaptime$$) t FROM {table.log}")
        return all(stamp_of(table, name) >= found["T"] for name in own)

    publisher.wait_until(both_have_passed_the_rows, "both of its views to be refreshed")
    publisher.kill()
    pipeline.once()

    assert table.log_size() == 2
    refresh(db, view)
    assert view.rows() == table.rows()
    assert ops(assert_kept(pipeline, table)) == {1: "c", 2: "c"}


def test_a_stopped_pipeline_holds_its_rows_against_other_views_refreshes(db, pipeline_for):
    table = db.table()
    view = db.materialized_view(table)
    pipeline = pipeline_for(table)
    share(pipeline, table)
    pipeline.once()

    db.insert(table, [row(1, qty=1)])
    refresh(db, view)
    db.commit(f"UPDATE {table} SET qty = 2")
    refresh(db, view)

    assert [(e.op, e.after["QTY"]) for e in pipeline.news(table)] == [("c", 1), ("u", 2)]
    assert pipeline.news(table) == []


def test_what_a_new_subscriber_purged_is_repaired_once_the_log_is_shared(db, caught_up):
    table = db.table(rows=existing(3))
    pipeline = caught_up(table)
    db.commit(f"DELETE FROM {table} WHERE id = 0", f"UPDATE {table} SET qty = 1 WHERE id = 1")
    view = db.materialized_view(table)
    assert table.log_size() == 0
    db.insert(table, [row(3)])

    message = pipeline.refuses()

    assert view.name in message
    assert "highwater setup --share --apply" in message
    share(pipeline, table)
    assert ops(pipeline.news(table)) == {0: "d", 1: "u", 3: "c"}
    refresh(db, view)
    assert view.rows() == table.rows()


def test_two_pipelines_share_a_log_and_each_gets_every_change(db, caught_up, pipeline_for):
    table = db.table(rows=existing(5))
    first, second = caught_up(table), pipeline_for(table)
    for pipeline in (first, second):
        share(pipeline, table)
    for pipeline in (first, second):
        pipeline.once()

    publishers = [first.start()]
    with writing(db, table, list(range(10))) as ledger:
        publishers[0].wait_until(lambda: len(first.events(table)) > 30, "changes")
        publishers.append(second.start())
        publishers[1].wait_until(lambda: len(second.events(table)) > 60, "changes")
    drain(publishers[1], table)

    for pipeline in (first, second):
        assert_published(ledger, assert_kept(pipeline, table), every_change=True)


def test_truncate_on_a_shared_log_is_repaired_and_the_log_still_drains(db, pipeline_for):
    table = db.table(rows=existing(2))
    view = db.materialized_view(table)
    pipeline = pipeline_for(table)
    share(pipeline, table)
    pipeline.once()
    db.insert(table, [row(2)])
    db.commit(f"TRUNCATE TABLE {table}")
    db.insert(table, [row(3)])
    refresh(db, view, "C")

    publisher = pipeline.start()
    publisher.wait_until(lambda: pipeline.mirrors(table), "the repair")
    drain(publisher, table, view)

    assert ops(assert_kept(pipeline, table))[3] == "c"


def test_rows_purged_by_a_refresh_of_the_pipelines_own_views_are_repaired(db, pipeline_for):
    table = db.table(rows=existing(2))
    pipeline = pipeline_for(table)
    own = share(pipeline, table)
    pipeline.once()

    db.commit(f"UPDATE {table} SET qty = 1 WHERE id = 1")
    for view in own:
        refresh(db, view)
    assert table.log_size() == 0

    assert ops(pipeline.news(table)) == {1: "u"}


def test_a_log_that_is_no_longer_shared_is_emptied_without_a_repeat(db, pipeline_for):
    table = db.table()
    pipeline = pipeline_for(table)
    own = share(pipeline, table)
    pipeline.config["oracle"]["refresh_interval"] = "1h"
    pipeline.once()
    db.insert(table, [row(1)])
    pipeline.once()
    assert table.log_size() == 1

    for view in own:
        db.drop("MATERIALIZED VIEW", view)
    db.insert(table, [row(2)])
    pipeline.once()

    assert ops(assert_kept(pipeline, table)) == {1: "c", 2: "c"}


def test_an_idle_shared_log_is_not_refreshed(db, pipeline_for):
    table = db.table()
    pipeline = pipeline_for(table)
    own = share(pipeline, table)
    pipeline.once()
    publisher = pipeline.start()
    db.insert(table, [row(1)])
    drain(publisher, table)
    stamps = [stamp_of(table, view) for view in own]

    assert_lasts(lambda: [stamp_of(table, view) for view in own] == stamps, "no refresh", 3)


@pytest.fixture
def two_shared(db, pipeline_for):
    """A running pipeline on two shared logs that no view refreshes."""
    tables = [db.table(), db.table()]
    pipeline = pipeline_for(*tables)
    share(pipeline, *tables)
    pipeline.config["oracle"]["refresh_interval"] = "1h"
    pipeline.once()
    return pipeline, pipeline.start(), tables


@pytest.mark.local
def test_a_row_that_arrives_as_another_is_stamped_out_of_sight_stays_with_its_transaction(
    db, two_shared
):
    pipeline, publisher, tables = two_shared
    db.insert(tables[0], [row(1)])
    publisher.wait_until(lambda: pipeline.mirrors(tables[0]), "the first row")

    # What a refresh does under a clock set back, between two polls.
    backdate = f"UPDATE {tables[0].log} SET snaptime$$ = SYSDATE - 1"
    db.commit(backdate, *(f"INSERT INTO {table} VALUES (2, 'both', 0)" for table in tables))
    publisher.wait_until(lambda: all(map(pipeline.mirrors, tables)), "the second rows")

    last = [next(e for e in pipeline.events(table) if e.key == 2) for table in tables]
    assert [event.op for event in last] == ["c", "c"]
    assert last[0].source["watermark"] == last[1].source["watermark"]


@pytest.mark.local
def test_an_unchanged_shared_log_is_not_read_again(db, standin, two_shared):
    pipeline, publisher, [table, _] = two_shared
    key = 0
    # Until the sum of their transaction ids has outgrown 64 bits.
    while db.query(f"SELECT NVL(SUM(xid$$), 0) n FROM {table.log}")[0]["N"] < 2**64:
        db.insert(table, [row(key + n) for n in range(500)])
        key += 500
    publisher.wait_until(lambda: pipeline.mirrors(table), "the rows")
    reads = standin.calls(f"{table}%NULLS FIRST")

    assert reads > 0
    assert_lasts(lambda: standin.calls(f"{table}%NULLS FIRST") == reads, "no read", 2)
