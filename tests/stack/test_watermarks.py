"""The position: in Kafka with the events, and in the source only afterwards."""

import pytest

from harness import kafka
from harness.crashes import pause_at
from harness.database import row


def stored(db, pipeline, table):
    rows = db.query("SELECT * FROM highwater_watermarks WHERE pipeline = :1", pipeline.name)
    [found] = [found for found in rows if table.name in found["TABLE_NAME"]]
    return found


def test_the_source_shows_the_watermark_of_the_last_release(db, caught_up):
    table = db.table()
    pipeline = caught_up(table)

    for key in (1, 2):
        db.insert(table, [row(key)])
        pipeline.once()

        [event] = [event for event in pipeline.events(table) if event.key == key]
        in_kafka = max(
            message.timestamp()[1] for message in kafka.messages(pipeline.watermark_topic)
        )
        found = stored(db, pipeline, table)
        assert event.source["watermark"] <= found["WATERMARK"] <= in_kafka
        assert found["LANE"] == "default"
        assert found["SCN"] > 0
        assert found["UPDATED_AT"] is not None


@pytest.mark.parametrize("point", ["before-commit", "during-release"])
def test_the_source_watermark_waits_for_the_commit_and_the_release(db, caught_up, point):
    table = db.table()
    pipeline = caught_up(table)
    db.insert(table, [row(1)])
    pipeline.once()
    db.insert(table, [row(2)])

    pause_at(pipeline, table, point).kill()

    [event] = [event for event in pipeline.events(table, committed=False) if event.key == 2]
    assert stored(db, pipeline, table)["WATERMARK"] < event.source["watermark"]


def test_the_watermark_is_committed_with_its_events(db, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    db.insert(table, [row(1)])

    def positions():
        messages = kafka.messages(pipeline.watermark_topic)
        key = f"table:{table.qualified}".encode()
        return {message.timestamp()[1] for message in messages if message.key() == key}

    pause_at(pipeline, table, "before-commit").kill()
    pause_at(pipeline, table, "after-commit").kill()

    aborted, committed = pipeline.events(table, committed=False)
    assert committed.source["watermark"] in positions()
    assert aborted.source["watermark"] not in positions()


@pytest.mark.parametrize("kind", [b"lane", b"table:"])
def test_a_watermark_from_a_newer_release_is_refused(db, caught_up, kind):
    table = db.table(rows=[row(1)])
    pipeline = caught_up(table)
    messages = kafka.messages(pipeline.watermark_topic)
    last = [message for message in messages if message.key().startswith(kind)][-1]
    assert last.value()[0] == 1
    kafka.produce(pipeline.watermark_topic, last.key(), b"\x02" + last.value()[1:])
    db.insert(table, [row(2)])

    assert "newer" in pipeline.refuses()

    assert [event.key for event in pipeline.events(table)] == [1]
    assert table.log_size() == 1


@pytest.mark.local
@pytest.mark.exclusive  # The failing statement names no table.
def test_an_event_has_its_polls_scn_whether_or_not_that_is_asked_apart(db, standin, caught_up):
    def scn():
        return db.query("SELECT DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER scn FROM dual")[0]["SCN"]

    table = db.table()
    pipeline = caught_up(table)
    refusals = standin.fail("ALL_TAB_COLS.*DBMS_FLASHBACK", 904)
    for key in range(2):
        db.insert(table, [row(key)])
        committed = scn()
        [event] = pipeline.news(table)
        assert committed <= int(event.source["scn"]) <= scn()
    assert refusals() == 1
