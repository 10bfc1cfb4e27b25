"""Kafka and a registry in which highwater may create nothing."""

import argparse
import json
import os
import subprocess

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from harness.database import row
from harness.locked_down import PASSWORD, authorizing_broker
from harness.relay import busy_registry, look_up_only_registry
from harness.waiting import wait_until

pytestmark = pytest.mark.local

OPERATIONS = {
    "Read": AclOperation.READ,
    "Write": AclOperation.WRITE,
    "DescribeConfigs": AclOperation.DESCRIBE_CONFIGS,
}


def allow(broker, principal, operation, kind, name):
    literal, allowed = ResourcePatternType.LITERAL, AclPermissionType.ALLOW
    binding = AclBinding(kind, name, literal, principal, "*", OPERATIONS[operation], allowed)
    broker.admin.create_acls([binding])[binding].result(30)
    # The controller has answered, and the broker hears of it a moment later.
    wanted = AclBindingFilter(kind, name, literal, principal, "*", OPERATIONS[operation], allowed)
    wait_until(lambda: broker.admin.describe_acls(wanted).result(30), "the ACL")


def run_script(script, directory, registry):
    """The stack has the broker's jars and not its tools, so their calls are noted in `calls`."""
    for tool in ("kafka-topics.sh", "kafka-acls.sh"):
        (directory / tool).write_text('#!/bin/sh\necho "$@" >>calls\n')
        (directory / tool).chmod(0o755)
    variables = {"PATH": f"{directory}:{os.environ['PATH']}", "PRINCIPAL": "User:publisher"}
    environment = os.environ | variables | {"SCHEMA_REGISTRY_URL": registry}
    (directory / "script").write_text(script)
    return subprocess.run(
        ["sh", "script"], cwd=directory, env=environment, capture_output=True, text=True
    )


def run_as_admin(script, broker, directory):
    with busy_registry() as registry:
        ran = run_script(script, directory, registry)
    assert (ran.returncode, ran.stderr) == (0, "")

    parser = argparse.ArgumentParser()
    for flag in ("--create", "--if-not-exists", "--add"):
        parser.add_argument(flag, action="store_true")
    for option in ("--config", "--operation"):
        parser.add_argument(option, action="append", default=[])
    for option in ("bootstrap-server", "partitions", "allow-principal"):
        parser.add_argument(f"--{option}")
    for resource in ("--topic", "--group", "--transactional-id"):
        parser.add_argument(resource)
    for line in (directory / "calls").read_text().splitlines():
        call = parser.parse_args(line.split())
        assert call.bootstrap_server == broker.address
        if call.create:
            config = dict(pair.split("=") for pair in call.config)
            new = NewTopic(call.topic, int(call.partitions), config=config)
            broker.admin.create_topics([new])[call.topic].result(30)
        for operation in call.operation:
            kind = ResourceType.TOPIC if call.topic else ResourceType.GROUP
            kind = ResourceType.TRANSACTIONAL_ID if call.transactional_id else kind
            name = call.topic or call.group or call.transactional_id
            allow(broker, call.allow_principal, operation, kind, name)


def test_the_printed_topics_acls_and_schemas_are_all_that_is_needed(db, pipeline_for, tmp_path):
    logged, scanned = db.table(rows=[row(1)]), db.table(None, rows=[row(1)])
    pipeline = pipeline_for(logged, scanned)
    pipeline.config["table"][1]["lane"] = "slow"

    with authorizing_broker(tmp_path) as broker, look_up_only_registry() as registry:
        pipeline.config["kafka"] = broker.settings("publisher")
        pipeline.config["schema_registry"]["url"] = registry
        refused = pipeline.command("check", "--json")
        assert refused.wait() == 1
        findings = [json.loads(line) for line in refused.stdout.splitlines()]
        problems = [finding for finding in findings if finding["level"] == "problem"]
        assert all("setup --kafka" in problem["remedy"] for problem in problems), problems
        for lacking in (pipeline.watermark_topic, f"{pipeline.topic(scanned)}-value"):
            assert any(lacking in problem["message"] for problem in problems), lacking
        assert "setup --kafka" in pipeline.refuses()

        setup = pipeline.command("setup", "--kafka").succeeds()
        setup.assert_hides(PASSWORD)
        run_as_admin(setup.stdout, broker, tmp_path)
        denied_before = broker.denials()
        assert denied_before

        pipeline.command("check").succeeds()
        publisher = pipeline.start()
        publisher.wait_until(lambda: publisher.stderr.count("first load done") == 2, "the loads")
        db.insert(logged, [row(2)])
        publisher.wait_until(lambda: logged.log_size() == 0, "the release")
        publisher.wait_until(
            lambda: "publishers running: 1" in pipeline.command("check").succeeds().stdout,
            "joining the group",
        )
        pipeline.command("verify").succeeds()
        publisher.terminate()
        assert "WARN" not in publisher.stderr
        pipeline.command("watermarks", "tag", "locked").succeeds()
        assert broker.denials() == denied_before

        # A reader needs neither the group nor the right to write.
        for topic in (pipeline.topic(logged), pipeline.watermark_topic):
            allow(broker, "User:consumer", "Read", ResourceType.TOPIC, topic)
        pipeline.config["kafka"] = broker.settings("consumer")
        tail = pipeline.command("tail", logged.name, "--until-end").succeeds()
        assert len(tail.stdout.splitlines()) == 2


def test_the_script_names_a_refused_subject_and_the_registrys_reason(db, pipeline_for, tmp_path):
    table = db.table()
    pipeline = pipeline_for(table)
    script = pipeline.command("setup", "--kafka").succeeds().stdout

    with look_up_only_registry() as registry:
        ran = run_script(script, tmp_path, registry)

    assert ran.returncode == 1
    assert all(part in ran.stderr for part in (f"{pipeline.topic(table)}-key", "denied", "403"))
