"""A replay from a tag delivers what came after it, under both ways of reading SQL Server."""

import pytest

from harness import kafka
from harness.database import existing
from harness.promises import ops
from harness.sqlserver import CDC, TRACKING

pytestmark = pytest.mark.sqlserver


@pytest.fixture
def tables(db):
    return [db.table(capture, rows=existing(6)) for capture in (TRACKING, CDC)]


@pytest.fixture
def pipeline(db, pipeline_for, tables):
    """With a delete and an update before the tag `here`, and three unpublished changes after it."""
    pipeline = pipeline_for(*tables, batch_rows=4)
    pipeline.config["kafka"]["partitions"] = 2
    pipeline.once()
    for table in tables:
        db.run(f"UPDATE {table} SET QTY = 1 WHERE ID = 0", f"DELETE FROM {table} WHERE ID = 1")
    pipeline.once()
    pipeline.command("watermarks", "tag", "here").succeeds()
    for table in tables:
        db.run(
            f"UPDATE {table} SET QTY = 2 WHERE ID = 2",
            f"DELETE FROM {table} WHERE ID = 3",
            f"INSERT INTO {table} (ID) VALUES (9)",
        )
    return pipeline


def test_a_group_and_then_the_source_replay_the_keys_changed_after_a_tag(db, pipeline, tables):
    pipeline.once()

    replay = ("replay", "--from", "here")
    pipeline.command(*replay, "--group", pipeline.name, SQLSERVER_PASSWORD="wrong").succeeds()

    for table in tables:
        assert ops(pipeline.events(table, group=pipeline.name)) == {2: "u", 3: "d", 9: "c"}

    db.run(*(f"INSERT INTO {table} (ID) VALUES (7)" for table in tables))
    pipeline.command(*replay, "--source").succeeds()

    for table in tables:
        assert ops(pipeline.events(table, group=pipeline.name)) == {
            2: "ur",
            3: "dd",
            9: "cr",
            7: "c",
        }


def test_the_source_gives_the_rows_changed_after_a_tag_beside_a_publisher(db, pipeline, tables):
    def has_caught_up():
        return all(pipeline.mirrors(table) for table in tables)

    publisher = pipeline.start_listening()
    publisher.wait_until(has_caught_up, "the changes")
    ends = {table.name: kafka.end_offsets(pipeline.topic(table)) for table in tables}

    replay = pipeline.command("replay", "--source", "--from", "here").succeeds()

    assert "no publisher" not in replay.stderr
    db.run(*(f"DELETE FROM {table} WHERE ID = 4" for table in tables))
    publisher.wait_until(has_caught_up, "a later change")
    for table in tables:
        again = pipeline.events(table, since=ends[table.name])
        assert ops(again) == {2: "r", 3: "d", 9: "r", 4: "d"}
