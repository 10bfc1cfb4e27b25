"""A service goes away under a publisher, and comes back."""

import os

import pytest

from harness.database import row
from harness.instances import owner_and_standby
from harness.promises import assert_kept, history
from harness.services import stopped
from harness.standin import END_OF_CHANNEL
from harness.waiting import assert_lasts

pytestmark = [pytest.mark.local, pytest.mark.exclusive]

OUTAGE = int(os.environ.get("HIGHWATER_OUTAGE_SECONDS", 600))


def publish(db, table, publisher, key):
    db.insert(table, [row(key)])
    publisher.wait_until(lambda: table.log_size() == 0, f"the release of key {key}", seconds=120)


def created(*keys):
    return {key: [("c", None, row(key))] for key in keys}


def test_nothing_leaves_the_log_while_kafka_is_down(db, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    publisher = pipeline.start()
    publish(db, table, publisher, 1)

    with stopped("kafka"):
        db.insert(table, [row(2), row(3)])
        # Longer than a publisher waits for a service at start-up.
        assert_lasts(lambda: publisher.running and table.log_size() == 2, "the log is whole", 15)
    publish(db, table, publisher, 4)
    publisher.terminate()

    assert history(assert_kept(pipeline, table)) == created(1, 2, 3, 4)


@pytest.mark.soak
@pytest.mark.timeout(OUTAGE + 300)
@pytest.mark.parametrize("service", ["oracle", "kafka", "registry"])
def test_a_long_outage_needs_no_operator(db, caught_up, standin, service):
    logged, scanned = db.table(), db.table(None)
    pipeline = caught_up(logged, scanned)
    owner, standby = owner_and_standby(pipeline)
    publish(db, logged, owner, 1)

    with stopped(service):
        if service == "registry":
            # Only a lane that starts needs the registry.
            standin.fail(f"{logged}", END_OF_CHANNEL)
            owner.says("starting again")
        if service != "oracle":
            db.insert(scanned, [row(1)])
        assert_lasts(lambda: owner.running and standby.running, "both keep trying", OUTAGE)
    if service == "oracle":
        db.reconnect()
        db.insert(scanned, [row(1)])
    publish(db, logged, owner, 2)
    owner.wait_until(lambda: pipeline.mirrors(scanned), "the scan")
    standby.terminate()
    owner.terminate()

    assert history(assert_kept(pipeline, logged)) == created(1, 2)
    assert history(assert_kept(pipeline, scanned)) == created(1)


def test_a_publisher_reconnects_when_the_database_is_back(db, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    publisher = pipeline.start()
    publish(db, table, publisher, 1)

    with stopped("oracle"):
        assert_lasts(lambda: publisher.running, "the publisher keeps trying", 3)
    db.reconnect()
    publish(db, table, publisher, 2)
    publisher.terminate()

    assert history(assert_kept(pipeline, table)) == created(1, 2)
