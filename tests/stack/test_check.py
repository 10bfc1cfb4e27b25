"""`check`: every problem at once, and nothing changed."""

import json

import psycopg
import pytest

from harness import kafka
from harness.database import NET_CHANGE, row
from harness.services import dead_address, setting


def check(pipeline, status):
    """The findings of each level, as lines of text."""
    process = pipeline.command("check", "--json")
    assert process.wait() == status, process.stdout + process.stderr
    found = {"ok": "", "warning": "", "problem": ""}
    for finding in map(json.loads, process.stdout.splitlines()):
        found[finding["level"]] += "{subject}: {message}; {remedy}\n".format(**finding)
    return found


def test_it_names_each_method_and_creates_nothing(db, pipeline_for):
    tables = [db.table(rows=[row(1)]), db.table(NET_CHANGE), db.table(None, rows=[row(1)])]
    db.insert(tables[0], [row(2)])
    pipeline = pipeline_for(*tables)
    pipeline.config["table"][2]["changed_column"] = "qty"

    found = check(pipeline, 0)

    for words in ("every change", "joined to the table", "ORA_ROWSCN: full scans", "holds 1 rows"):
        assert words in found["ok"]
    names = [*kafka.admin().list_topics(timeout=30).topics, *kafka.registry().get_subjects()]
    assert [name for name in names if pipeline.name in name] == []
    assert tables[0].log_size() == 1
    pipeline_for(tables[0]).once()  # It would be refused a log that the check had claimed.


def test_it_reports_every_problem_at_once(db, pipeline_for):
    unlogged, keyless, sound = db.table(None), db.table(None, columns="n NUMBER(3)"), db.table()
    misfit = db.table(None, columns="id NUMBER PRIMARY KEY", rows=[{"ID": 1.5}])
    pipeline = pipeline_for(unlogged, keyless, sound, misfit)
    pipeline.config["table"][0]["capture"] = "mlog"
    pipeline.config["table"][3]["types"] = {"id": "long"}
    kafka.create_topic(pipeline.topic(sound), {"cleanup.policy": "delete"})
    kafka.create_topic(pipeline.watermark_topic, {"cleanup.policy": "delete"})

    problems = check(pipeline, 1)["problem"]

    assert len(problems.splitlines()) == 5, problems
    assert "CREATE MATERIALIZED VIEW LOG ON" in problems
    assert "key = [" in problems
    assert problems.count("kafka-configs.sh") == 2
    assert "ID=1.5" in problems


def test_a_service_that_is_down_does_not_hide_the_others_problems(db, pipeline_for, tmp_path):
    (tmp_path / "file").touch()
    pipeline = pipeline_for(db.table(None, columns="n NUMBER(3)"), state_dir="file/state")
    with dead_address() as address:
        pipeline.config["schema_registry"]["url"] = f"http://user:hunter2@{address}"
        problems = check(pipeline, 1)["problem"]

    assert "cannot be reached" in problems
    assert "no primary key" in problems
    assert "state_dir: file/state" in problems
    assert "hunter2" not in problems


def test_it_foresees_a_refused_schema_and_a_rival_pipeline(db, pipeline_for, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    assert f"belongs to pipeline {pipeline.name}" in check(pipeline_for(table), 1)["problem"]

    pipeline.config["table"][0]["types"] = {"qty": "string"}
    assert "refuses the schema" in check(pipeline, 1)["problem"]


def test_it_leaves_a_running_publisher_alone(db, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    publisher = pipeline.start()
    for key in (1, 2):
        db.insert(table, [row(key)])
        publisher.wait_until(lambda: table.log_size() == 0, "the release")
        check(pipeline, 0)
    publisher.terminate()

    assert "starting again" not in publisher.stderr


@pytest.mark.local
def test_it_tries_the_statements_of_run_without_reading_the_tables(db, pipeline_for):
    logged, scanned = db.table(), db.table(None, rows=[row(key) for key in range(500)])
    for pattern in (rf"{logged}.*NULLS FIRST", rf"{scanned}.*ORA_ROWSCN"):
        db.execute(f"CALL standin.fail('{pattern}', 933)")
    db.execute(f"CALL standin.fail('^DELETE.*{logged}.*ROWID', 1732)")

    problems = check(pipeline_for(logged, scanned), 1)["problem"]

    assert "cannot read its log: ORA-00933" in problems
    assert "cannot scan it: ORA-00933" in problems
    assert "ORA-01732" in problems
    sent = "SELECT SUM(rows_sent) n FROM standin.statements WHERE sql_text LIKE :1"
    assert db.query(sent, f'%"{scanned}"%')[0]["N"] == 1


@pytest.mark.local
def test_it_tries_the_delete_of_whole_transactions_and_deletes_nothing(db, standin, pipeline_for):
    table = db.table()
    db.insert(table, [row(1)])
    pipeline = pipeline_for(table)
    standin.fail(f"^DELETE.*{table}.*INSTR", 1732)

    assert "ORA-01732" in check(pipeline, 1)["problem"]
    check(pipeline, 0)
    assert table.log_size() == 1


@pytest.mark.local
def test_an_empty_log_that_is_slow_gets_the_shrink_command(db, pipeline_for):
    table = db.table()
    db.execute(f"CALL standin.delay('COUNT.*{table}.*FETCH FIRST', 0.3, times => 2)")

    assert "SHRINK SPACE" in check(pipeline_for(table), 0)["warning"]


@pytest.mark.local
def test_it_says_who_holds_a_log_back_and_which_log_nobody_drains(db, pipeline_for):
    shared, unread = db.table(), db.table()
    view = db.materialized_view(shared)
    pipeline = pipeline_for(shared, unread)
    pipeline.config["table"][1]["capture"] = "rowscn"
    pipeline.command("setup", "--apply").succeeds()
    db.insert(shared, [row(1), row(2)])

    found = check(pipeline, 0)
    with psycopg.connect(setting("POSTGRES_URL")) as postgres:
        age = "UPDATE standin.mviews SET refreshed = '2001-01-01' WHERE relid = %s::regclass"
        postgres.execute(age, [view.qualified])
    assert "refreshed at 2001-01-01T00:00:00; have its owner" in check(pipeline, 0)["warning"]

    pipeline.command("setup", "--remove", "--apply").succeeds()
    assert f"held back by {view.qualified}" in found["ok"]
    assert f"{shared.log} holds 2 rows" in found["ok"]
    assert f"{unread.qualified}: it has a log that neither" in found["warning"]
