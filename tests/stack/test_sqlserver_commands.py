"""`init`, `setup`, `check` and `verify` on SQL Server, and logging in to it."""

import json
import socket
import socketserver

import pytest

from harness import kafka
from harness.certificates import Authority
from harness.database import existing
from harness.promises import ops
from harness.relay import serving
from harness.services import LOOPBACK, setting
from harness.sqlserver import CDC, TRACKING
from harness.waiting import wait_until
from sqlserver.tds.handshake import Greeter
from sqlserver.tds.transport import Transport

pytestmark = pytest.mark.sqlserver


def test_init_and_setup_make_a_new_database_ready_to_run(db, pipeline_for, tmp_path):
    table, keyless = db.table(None, rows=existing(1)), db.table(None, columns="A INT")
    db.run("CREATE TABLE [Order Lines] ([the id] INT PRIMARY KEY, [Prix€] INT)")
    db.run("INSERT INTO [Order Lines] VALUES (1, 2)")
    pipeline, source = pipeline_for(), db.source()["sqlserver"]
    arguments = ["--source", "sqlserver", "--name", pipeline.name, "--schema", "dbo"]
    arguments += ["--connect", source["connect"], "--user", source["user"]]
    arguments += ["--ca-file", source["ca_file"], "--brokers", setting("KAFKA_BROKERS")]
    arguments += ["--registry", setting("SCHEMA_REGISTRY_URL")]

    said = pipeline.spawn("init", *arguments).succeeds().stdout
    assert f"{keyless}: left out" in said
    assert setting("SQLSERVER_PASSWORD") not in (tmp_path / "highwater.toml").read_text()
    unready = pipeline.spawn("check")
    assert unready.wait() == 1
    assert "ALLOW_SNAPSHOT_ISOLATION ON" in unready.stdout
    pipeline.spawn("setup", "--apply").succeeds()
    pipeline.spawn("check").succeeds()
    pipeline.spawn("run", "--once").succeeds()

    assert ops(pipeline.events(table)) == {0: "r"}
    [event] = kafka.records(f"{pipeline.name}.dbo.Order_u0020Lines")
    assert list(event.after.values()) == [1, 2]


@pytest.mark.local
def test_the_script_of_setup_is_all_that_a_reader_needs(db, pipeline_for):
    tables = [db.table(None, rows=existing(1)).configured(capture=how) for how in (TRACKING, CDC)]
    db.run("CREATE USER reader FOR LOGIN reader")
    db.run(*(f"GRANT SELECT ON {table} TO reader" for table in tables))
    pipeline = pipeline_for(*tables).as_reader()

    script = pipeline.command("setup")
    script.wait()
    db.run(*(line for line in script.stdout.splitlines() if line and not line.startswith("--")))

    assert "problems: 0" in pipeline.command("check").succeeds().stdout
    pipeline.once()
    db.run(*(f"DELETE FROM {table}" for table in tables))
    pipeline.once()
    assert [ops(pipeline.events(table)) for table in tables] == [{0: "rd"}] * 2


def test_check_names_each_setting_that_a_table_cannot_serve(db, pipeline_for):
    problems = {
        "CDC keeps no change context": db.table(CDC).configured(ignore_context="sync"),
        "does not have cdc enabled": db.table(TRACKING).configured(capture=CDC),
        "neither Change Tracking nor CDC": db.table(None),
        "no primary key": db.table(CDC, columns="A INT"),
        "primary key alone": db.table(
            TRACKING, columns="ID INT PRIMARY KEY, CODE INT NOT NULL UNIQUE"
        ).configured(key=["CODE"]),
    }

    check = pipeline_for(*problems.values()).command("check")

    assert check.wait() == 1
    for problem, table in problems.items():
        assert any(problem in line and table.name in line for line in check.stdout.splitlines())


def test_verify_finds_a_forged_record_and_repairs_it(db, caught_up):
    tables = [db.table(capture, rows=existing(5)) for capture in (TRACKING, CDC)]
    pipeline = caught_up(*tables, batch_rows=2)
    for table in tables:
        [message] = [record.message for record in pipeline.records(table) if record.key == 3]
        kafka.produce(pipeline.topic(table), message.key(), None, partition=message.partition())

    verify = pipeline.command("verify", "--json")
    assert verify.wait() == 1, verify.stderr
    for_each = [json.loads(line)["missing"]["keys"] for line in verify.stdout.splitlines()]
    assert for_each == [[{"ID": 3}]] * 2
    pipeline.command("verify", "--repair").succeeds()

    assert all(pipeline.mirrors(table) for table in tables)


@pytest.mark.local
@pytest.mark.parametrize("trusted", ["the system's", "another"])
def test_a_certificate_of_an_unknown_authority_is_refused(db, pipeline_for, tmp_path, trusted):
    pipeline = pipeline_for(db.table(TRACKING))
    del pipeline.config["sqlserver"]["ca_file"]
    if trusted == "another":
        pipeline.config["sqlserver"]["ca_file"] = str(Authority(tmp_path / "other").certificate)

    assert "sqlserver.ca_file" in pipeline.refuses()


def test_a_certificate_for_another_host_is_refused_before_the_login(db, pipeline_for, tmp_path):
    authority, logins = Authority(tmp_path / "authority"), []
    pipeline = pipeline_for(db.table(None))

    class Greet(socketserver.BaseRequestHandler):
        def handle(self):
            logins.append(Greeter(authority.directory).greet(Transport(self.request)))

    with serving(Greet) as server:
        pipeline.config["sqlserver"]["connect"] = f"{LOOPBACK}:{server.port}/{db.name}"
        pipeline.config["sqlserver"]["ca_file"] = str(authority.certificate)
        authority.issue("server", host="DNS:elsewhere.invalid")

        message = pipeline.refuses()

        assert "mismatch" in message
        assert "a certificate for the host in sqlserver.connect" in message
        assert logins == []

        # The name was all that was wrong.
        authority.issue("server")
        pipeline.start()
        wait_until(lambda: logins, "the login")


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("password", "wrong", "sqlserver.password"),
        ("ca_file", "absent.pem", "ca_file"),
        ("ca_file", "garbage.pem", "ca_file"),
        ("connect", "no database", "host:port/database"),
    ],
)
def test_a_wrong_login_setting_is_named(db, pipeline_for, tmp_path, name, value, remedy):
    (tmp_path / "garbage.pem").write_text("-----BEGIN CERTIFICATE-----\nAAAA\n")
    pipeline = pipeline_for(db.table(TRACKING))
    pipeline.config["sqlserver"][name] = value

    assert remedy in pipeline.refuses()


@pytest.mark.local
def test_a_connection_lost_during_the_handshake_is_not_blamed_on_the_config(db, pipeline_for):
    pipeline = pipeline_for(db.table(TRACKING))
    source = pipeline.config["sqlserver"]
    host, port = source["connect"].split("/")[0].split(":")

    with socket.create_server((LOOPBACK, 0)) as relay:
        relay.settimeout(60)
        source["connect"] = f"{LOOPBACK}:{relay.getsockname()[1]}/{db.name}"
        publisher = pipeline.command("run", "--once")
        with relay.accept()[0] as client, socket.create_connection((host, port)) as server:
            # The pre-login exchange passes, and the client's TLS hello gets no answer.
            server.sendall(client.recv(4096))
            client.sendall(server.recv(4096))
            assert client.recv(4096)

    assert "TLS to SQL Server failed" not in publisher.fails()
