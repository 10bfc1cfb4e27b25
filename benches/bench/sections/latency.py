"""From a commit in the source to a `read_committed` consumer, at 1,000 changes a second."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Message

from bench import Failure, peer
from bench.oracle import EVERY_CHANGE
from bench.pipeline import pipeline
from bench.process import Process
from bench.reader import Reader
from bench.shapes import ORDERS
from bench.table import Table
from bench.trial import Trial

COMMITS = 1000
COMMITS_PER_SECOND, ROWS_PER_COMMIT = 100, 10
IDLE_SECONDS = 1
# Timed apart, since the target is for a steady flow.
LEAD_IN = 100


def measure(trial: Trial) -> None:
    worker = trial.peer(peer.SHORTEST_PAUSES)
    with (
        trial.source.table(ORDERS, EVERY_CHANGE, 1) as table,
        pipeline(trial.directory, trial.source, table.name) as ours,
        peer.peer_table(ORDERS, 1) as twin,
        peer.connector(worker, twin, peer.FOR_LATENCY) as connector,
    ):
        ours.catch_up("load", table.rows)
        connector.reader.skip(twin.rows, connector.check)
        commits = trial.sized(COMMITS)
        # In turns, so that a slow spell of the machine falls on both. Each is stopped during
        # the other's, since they share the cores. The first turn only warms up.
        for run in range(trial.runs + 1):
            idle(twin, connector.reader, connector.check)
            them = follow(commits, twin, connector.reader, worker.process, connector.check)
            connector.stop()
            with ours.start("run") as publisher:
                idle(table, ours.reader, publisher.check)
                before = trial.source.statements()
                us = follow(commits, table, ours.reader, publisher, publisher.check)
                sent = trial.source.statements() - before
            us["statements_per_second"] = sent * COMMITS_PER_SECOND / (LEAD_IN + commits)
            connector.resume()
            for side, figures in [("ours", us), ("peer", them)] if run else []:
                for name, sample in figures.items():
                    trial.note(f"{side}.{name}", sample)


def idle(table: Table, reader: Reader, check: Callable[[], None]) -> None:
    """Once a row has arrived the side is running, and it then has time to fall idle."""
    table.insert(1)
    reader.skip(1, check)
    time.sleep(IDLE_SECONDS)


def follow(
    commits: int, table: Table, reader: Reader, process: Process, check: Callable[[], None]
) -> dict[str, float]:
    cpu = process.cpu()
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write, table, LEAD_IN + commits)
        events = reader.events((LEAD_IN + commits) * ROWS_PER_COMMIT, check)
        arrived = {key_of(event): time.monotonic() for event in events}
    cpu, committed = process.cpu() - cpu, writing.result()
    reader.expect_no_more()
    if arrived.keys() != committed.keys():
        raise Failure("the events that arrived are not those of the rows written")
    delays = [1000 * (arrived[key] - at) for key, at in committed.items()]
    timed = delays[LEAD_IN * ROWS_PER_COMMIT :]
    percentiles = statistics.quantiles(timed, n=100, method="inclusive")
    spent = max(committed.values()) - min(committed.values())
    return {
        "p50_ms": percentiles[49],
        "p99_ms": percentiles[98],
        "after_idle_ms": max(delays[: LEAD_IN * ROWS_PER_COMMIT]),
        "changes_per_second": (len(committed) - ROWS_PER_COMMIT) / spent,
        "core_percent": 100 * cpu / spent,
    }


def write(table: Table, commits: int) -> dict[int, float]:
    """When each key's commit returned."""
    began, committed = time.monotonic(), dict[int, float]()
    for number in range(commits):
        time.sleep(max(0, began + number / COMMITS_PER_SECOND - time.monotonic()))
        table.insert(ROWS_PER_COMMIT)
        committed |= dict.fromkeys(range(table.end - ROWS_PER_COMMIT, table.end), time.monotonic())
    return committed


def key_of(event: Message) -> int:
    """Both sides end the key with one Avro long, after five bytes of framing."""
    body = (event.key() or b"")[5:]
    # A union's branch may come first, and is one byte without the continuation bit.
    body = body[1:] if len(body) > 1 and body[0] < 0x80 else body
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(body)) >> 1
