"""From starting the process to its first event, behind a long history of commits."""

import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Producer

from bench import Failure, topics
from bench.oracle import EVERY_CHANGE
from bench.pipeline import Pipeline, pipeline
from bench.reader import Reader
from bench.shapes import ORDERS
from bench.trial import Trial

COMMITS, PRODUCERS = 100_000, 20


def measure(trial: Trial) -> None:
    with (
        trial.source.table(ORDERS, EVERY_CHANGE, 1) as table,
        pipeline(trial.directory, trial.source, table.name) as ours,
    ):
        ours.catch_up("load", 1)
        lengthen_history(ours, trial.sized(COMMITS))
        for _ in range(trial.runs):
            table.insert(1)
            with ours.start("run") as publisher:
                ours.reader.skip(1, publisher.check)
                trial.note("seconds", time.monotonic() - publisher.began)
                ours.reader.expect_no_more()


def lengthen_history(ours: Pipeline, commits: int) -> None:
    """Repeats the last commit's watermark records. A publisher would need half an hour for them."""
    latest = {}
    for role in ("watermarks", "history"):
        with Reader(f"{ours.name}.{role}.") as reader:
            record = next(reader.events(1))
            latest[role, record.key()] = record
            while (later := reader.poll(1)) is not None:
                latest[role, later.key()] = later
    before = topics.size(f"{ours.name}.")

    def commit_share(share: int) -> None:
        identity = f"{ours.name}.history.{share}"
        producer = Producer({"bootstrap.servers": topics.brokers(), "transactional.id": identity})
        producer.init_transactions(60)
        for _ in range(share, commits, PRODUCERS):
            producer.begin_transaction()
            for record in latest.values():
                topic, number = record.topic() or "", record.timestamp()[1]
                producer.produce(topic, record.value(), record.key(), timestamp=number)
            producer.commit_transaction(60)

    with ThreadPoolExecutor(PRODUCERS) as threads:
        list(threads.map(commit_share, range(PRODUCERS)))
    if topics.size(f"{ours.name}.") - before < commits * (len(latest) + 2):
        raise Failure("the history was not lengthened")
