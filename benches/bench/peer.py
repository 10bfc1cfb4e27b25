"""The peer: Debezium's PostgreSQL connector on a distributed Kafka Connect worker."""

import contextlib
import http.client
import json
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench import ROOT, Failure, topics
from bench.ports import LOOPBACK, free_port
from bench.process import Process
from bench.reader import Reader
from bench.shapes import Kind, Shape
from bench.table import Table, postgres
from bench.waiting import wait_until

# PostgreSQL's own types, which cost the peer less than the stand-in's `numeric` would.
TYPES: dict[Kind, str] = {
    "long": "bigint",
    "money": "numeric(12,2)",
    "text": "varchar(60)",
    "time": "timestamp",
    "lob": "text",
}
FOR_THROUGHPUT = {"poll.interval.ms": "100", "producer.override.linger.ms": "20"}
FOR_LATENCY = {"poll.interval.ms": "10", "producer.override.linger.ms": "0"}
Collector = tuple[str, ...]
LEAST_CPU: Collector = ("-XX:+UseSerialGC",)
SHORTEST_PAUSES: Collector = ("-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
CLASHING_JARS = r"jetty.*-9\.|lz4-1|logback|debezium-connector-(?!common|postgres)"


@contextlib.contextmanager
def peer_table(shape: Shape, rows: int) -> Iterator[Table]:
    name = f"public.peer_{secrets.token_hex(5)}"
    columns = ", ".join(f"{column.name} {TYPES[column.kind]}" for column in shape.columns)
    key = ", ".join(column.name for column in shape.key)
    postgres().execute(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({key}))")
    try:
        postgres().execute(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
        table = Table(name, name, shape)
        table.insert(rows)
        yield table
    finally:
        postgres().execute(f"DROP TABLE {name}")


class Worker:
    def __init__(self, directory: Path, heap_mb: int, collector: Collector) -> None:
        self.name, self._port = f"connect_{secrets.token_hex(5)}", free_port()
        self.heap_mb = heap_mb
        settings = {
            "bootstrap.servers": topics.brokers(),
            "group.id": self.name,
            "listeners": f"http://{LOOPBACK}:{self._port}",
            "exactly.once.source.support": "enabled",
            "plugin.discovery": "service_load",
            "scheduled.rebalance.max.delay.ms": "0",
            "offset.storage.partitions": "1",
            "status.storage.partitions": "1",
        }
        for store in ("config", "offset", "status"):
            settings[f"{store}.storage.topic"] = f"{self.name}.{store}"
            settings[f"{store}.storage.replication.factor"] = "1"
        for part in ("key", "value"):
            settings[f"{part}.converter"] = "io.confluent.connect.avro.AvroConverter"
            settings[f"{part}.converter.schema.registry.url"] = os.environ["SCHEMA_REGISTRY_URL"]
        file = directory / f"{self.name}.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

        cache = ROOT / ".cache"
        jars = [*cache.glob("jdbc-sink/jetty*.jar"), *sorted(cache.glob("connect/*.jar"))]
        path = ":".join(str(jar) for jar in jars if not re.match(CLASHING_JARS, jar.name))
        java = ["java", f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m", *collector, "-cp", path]
        java += ["-XX:+ExitOnOutOfMemoryError", "-Duser.timezone=UTC"]
        java += ["org.apache.kafka.connect.cli.ConnectDistributed", str(file)]
        self.process = Process(java, directory / self.name)

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The answer, or None while the worker is starting or rebalancing."""
        self.process.check()
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self._port, 120)) as rest:
            try:
                text = None if body is None else json.dumps(body)
                rest.request(method, path, text, {"Content-Type": "application/json"})
                response = rest.getresponse()
                answer = response.read()
            except ConnectionError:
                return None
        if response.status in (404, 409, 503):
            return None
        if response.status >= 400:
            raise Failure(f"{method} {path}: {answer.decode()[:2000]}")
        return json.loads(answer or "true")

    def insist(self, method: str, path: str, body: object = None) -> None:
        wait_until(lambda: self.call(method, path, body) is not None, f"{method} {path}")


@contextlib.contextmanager
def worker(directory: Path, heap_mb: int, collector: Collector) -> Iterator[Worker]:
    started = Worker(directory, heap_mb, collector)
    try:
        with started.process:
            started.insist("GET", "/health")
            yield started
    finally:
        topics.delete(f"{started.name}.")
        _drop_slots()


def _drop_slots() -> None:
    """A forgotten slot would keep all later WAL."""
    postgres().execute(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
        " WHERE NOT active AND slot_name LIKE 'bench\\_%'"
    )


class Connector:
    def __init__(self, worker: Worker, table: Table) -> None:
        self.name = f"bench_{secrets.token_hex(5)}"
        self._worker, self._table, self._path = worker, table, f"/connectors/{self.name}"
        self.topic = f"{self.name}.{table.name}"
        topics.create(self.topic)
        self.reader = Reader(self.topic)

    def create(self, tuning: Mapping[str, str]) -> None:
        url = urlsplit(os.environ["POSTGRES_URL"])
        config = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "exactly.once.support": "required",
            "database.hostname": url.hostname,
            "database.port": str(url.port),
            "database.user": url.username,
            "database.password": url.password,
            "database.dbname": url.path[1:],
            "plugin.name": "pgoutput",
            "slot.name": self.name,
            "publication.name": self.name,
            "publication.autocreate.mode": "filtered",
            "topic.prefix": self.name,
            "schema.include.list": "public",
            "table.include.list": self._table.name,
            "max.batch.size": "8192",
            "max.queue.size": "32768",
            # Our events have no headers either.
            "extended.headers.enabled": "false",
            "producer.override.compression.type": "lz4",
            "producer.override.batch.size": "524288",
            **tuning,
        }
        self._worker.insist("PUT", f"{self._path}/config", config)
        self._await(["RUNNING"])

    def stop(self) -> None:
        self._worker.insist("PUT", f"{self._path}/stop")
        self._await([])

    def resume(self) -> None:
        self._worker.insist("PUT", f"{self._path}/resume")
        self._await(["RUNNING"])

    def delete(self) -> None:
        self._worker.insist("DELETE", self._path)
        slot = "SELECT FROM pg_replication_slots WHERE slot_name = %s AND active"
        wait_until(lambda: not postgres().execute(slot, [self.name]).rowcount, "a free slot")
        _drop_slots()

    def check(self) -> None:
        """Only the process and its log: a REST call would be charged to the worker."""
        self._worker.process.check()
        said = self._worker.process.output.read_text()
        if "Task is being killed" in said:
            raise Failure(f"the peer's task failed:\n{said[:4000]}")

    def _await(self, states: list[str]) -> None:
        def reached() -> bool:
            status = self._worker.call("GET", f"{self._path}/status")
            for part in [status["connector"], *status["tasks"]] if status else []:
                if part["state"] == "FAILED":
                    raise Failure(f"the peer failed: {part['trace'][:4000]}")
            return bool(status) and [task["state"] for task in status["tasks"]] == states

        wait_until(reached, f"the peer's tasks to be {states}")


@contextlib.contextmanager
def connector(worker: Worker, table: Table, tuning: Mapping[str, str]) -> Iterator[Connector]:
    """Yields as soon as the connector's task runs."""
    made = Connector(worker, table)
    try:
        with made.reader:
            made.create(tuning)
            yield made
        made.delete()
    finally:
        topics.delete(made.topic)
        postgres().execute(f"DROP PUBLICATION IF EXISTS {made.name}")
