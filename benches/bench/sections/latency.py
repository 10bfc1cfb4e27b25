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

COMMITS = 500
COMMITS_PER_SECOND, ROWS_PER_COMMIT = 100, 10


def measure(trial: Trial) -> None:
    worker = trial.peer()
    with (
        trial.source.table(ORDERS, EVERY_CHANGE, 1) as table,
        pipeline(trial.directory, trial.source, table.name) as ours,
        ours.start("run") as publisher,
    ):
        before = trial.source.statements()
        seconds = follow(trial, "ours", table, ours.reader, publisher, publisher.check)
        trial.note("ours.statements_per_second", (trial.source.statements() - before) / seconds)
    with (
        peer.peer_table(ORDERS, 1) as table,
        peer.connector(worker, table, peer.FOR_LATENCY) as connector,
    ):
        follow(trial, "peer", table, connector.reader, worker.process, connector.check)


def follow(
    trial: Trial,
    side: str,
    table: Table,
    reader: Reader,
    process: Process,
    check: Callable[[], None],
) -> float:
    """Gives the seconds for which changes were written."""
    reader.skip(table.rows, check)
    commits = trial.sized(COMMITS)
    # The first run only warms up.
    for run in range(trial.runs + 1):
        cpu = process.cpu()
        with ThreadPoolExecutor(1) as thread:
            writing = thread.submit(write, table, commits)
            events = reader.events(commits * ROWS_PER_COMMIT, check)
            arrived = {key_of(event): time.monotonic() for event in events}
        committed = writing.result()
        if arrived.keys() != committed.keys():
            raise Failure("the events that arrived are not those of the rows written")
        if run:
            delays = [1000 * (arrived[key] - at) for key, at in committed.items()]
            percentiles = statistics.quantiles(delays, n=100, method="inclusive")
            trial.note(f"{side}.p50_ms", percentiles[49])
            trial.note(f"{side}.p99_ms", percentiles[98])
            spent = max(committed.values()) - min(committed.values())
            trial.note(f"{side}.changes_per_second", (commits - 1) * ROWS_PER_COMMIT / spent)
            trial.note(f"{side}.core_percent", 100 * (process.cpu() - cpu) / spent)
    reader.expect_no_more()
    return (trial.runs + 1) * commits / COMMITS_PER_SECOND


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
