"""A sink that others wrote builds the table from our topics, with the settings in docs/sinks.md."""

import contextlib
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import typed_rows
from harness.services import LOOPBACK, ROOT, setting
from harness.waiting import wait_until

HERE = Path(__file__).parent
CACHE = ROOT / ".cache"


def worker_jars():
    """Kafka Connect and Confluent's converter, without the jars beside them that clash."""
    jars = [*CACHE.glob("jdbc-sink/*.jar"), *sorted(CACHE.glob("connect/*.jar"))]
    return ":".join(
        str(jar) for jar in jars if not re.match(r"debezium|jetty.*-9\.|lz4-1", jar.name)
    )


def documented():
    """The page's first two blocks of properties: every connector's, and the JDBC sink's."""
    blocks = re.findall(r"```properties\n(.*?)```", (ROOT / "docs/sinks.md").read_text(), re.DOTALL)
    return dict(line.split("=", 1) for line in "".join(blocks[:2]).splitlines())


@contextlib.contextmanager
def connect_worker(directory, connector):
    """Runs Kafka Connect with one connector, and gives a check that it still runs."""
    worker = {
        "bootstrap.servers": setting("KAFKA_BROKERS"),
        "listeners": f"http://{LOOPBACK}:0",
        "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "offset.storage.file.filename": directory / "offsets",
        "plugin.path": CACHE / "jdbc-sink/plugins",
        "plugin.discovery": "service_load",
    }
    files = [directory / "worker.properties", directory / "sink.properties"]
    for file, settings in zip(files, (worker, connector), strict=True):
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    jars = worker_jars()
    sources = (HERE / "harness").glob("*.java")
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", directory, *sources], check=True)
    services = directory / "META-INF/services"
    services.mkdir(parents=True)
    (services / "org.apache.kafka.connect.storage.Converter").write_text("ApicurioAvroConverter")

    command = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"]
    command += ["-cp", f"{directory}:{jars}", "org.apache.kafka.connect.cli.ConnectStandalone"]
    log = directory / "connect.log"
    with (
        log.open("w") as output,
        subprocess.Popen([*command, *files], stdout=output, stderr=output) as process,
    ):
        try:
            yield lambda: process.poll() is None and "Task is being killed" not in log.read_text()
        finally:
            process.kill()
            print(log.read_text()[-6000:])


@pytest.mark.local
def test_debeziums_jdbc_sink_builds_the_same_table(db, caught_up, postgres, tmp_path):
    table = db.table(typed_rows.EVERY_CHANGE, columns=typed_rows.COLUMNS)
    pipeline = caught_up(table)
    db.commit(*typed_rows.inserts(table), f"INSERT INTO {table} (id) VALUES (77)")
    db.commit(f"DELETE FROM {table} WHERE id = 77")
    db.commit(f"UPDATE {table} SET c_widest_long = 7 WHERE id = 1")
    pipeline.once()
    expected = typed_rows.EXPECTED | {1: typed_rows.EXPECTED[1] | {"C_WIDEST_LONG": 7}}

    url = urlsplit(postgres.url)
    connector = documented() | {
        "name": pipeline.name,
        "topics": pipeline.topic(table),
        "connection.url": f"jdbc:postgresql://{url.hostname}:{url.port}{url.path}",
        "connection.username": url.username,
        "connection.password": url.password,
    }
    for part in ("key", "value"):
        connector[f"{part}.converter"] = "ApicurioAvroConverter"
        connector[f"{part}.converter.schema.registry.url"] = setting("SCHEMA_REGISTRY_URL")
    postgres.name = lambda table: f'"{table}"'

    with connect_worker(tmp_path, connector) as works:

        def has(key, value):
            assert works(), "the sink has stopped"
            rows = postgres.rows(table) or {}
            return (
                key in rows and rows[key]["C_WIDEST_LONG"] == value and set(rows) == set(expected)
            )

        wait_until(lambda: has(1, 7), "the sink to build the table", 120)
        postgres.assert_equals(table, expected)

        # Apart from its insert, which a sink may fold with it.
        db.commit(f"DELETE FROM {table} WHERE id = 0")
        pipeline.once()
        del expected[0]
        wait_until(lambda: has(1, 7), "the sink to delete the row")
