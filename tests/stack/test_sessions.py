"""How many database sessions a lane opens, and when it ends them."""

import time

import pytest

from harness.database import existing
from harness.relay import oracle_relay
from harness.services import LOOPBACK
from harness.standin import END_OF_CHANNEL, chunks_of

pytestmark = pytest.mark.local


def test_the_loads_of_a_lane_together_log_in_once_a_second(db, standin, pipeline_for):
    tables = [db.table(rows=existing(1)) for _ in range(4)]
    loads = [standin.delay(chunks_of(table), 100) for table in tables]

    began = time.monotonic()
    pipeline_for(*tables).start().wait_until(lambda: all(load() for load in loads), "each load")

    assert time.monotonic() - began >= len(tables) - 1


def test_a_load_that_outlasts_its_lane_keeps_only_its_own_session(db, standin, pipeline_for):
    table = db.table(rows=existing(1))
    pipeline = pipeline_for(table)
    loads = standin.delay(chunks_of(table), 100)
    with oracle_relay() as relay:
        pipeline.config["oracle"]["connect"] = f"{LOOPBACK}:{relay.port}/{relay.service}"
        publisher = pipeline.start()
        publisher.wait_until(loads, "the load")
        before = set(relay.open)

        standin.fail(f"EXISTS.*{table}", END_OF_CHANNEL)
        publisher.wait_until(lambda: pipeline.mirrors(table), "the next start's load")

        publisher.wait_until(lambda: len(before & relay.open) == 1, "the others to end", 20)
