"""What holds under both ways of reading SQL Server."""

import base64
import time
from decimal import Decimal

import pytest

from harness import kafka
from harness.connect import read_with_connect
from harness.crashes import pause_at
from harness.database import existing, row
from harness.promises import assert_kept, history, ops
from harness.services import setting
from harness.sqlserver import CDC, TRACKING
from harness.waiting import wait_until

pytestmark = pytest.mark.sqlserver


def test_four_changes_arrive_in_order_with_their_changed_columns(db, pipeline_for, capture):
    columns = "Id INT PRIMARY KEY, Name NVARCHAR(100), Price NUMERIC(8,2)"
    rows = [{"Id": key, "Name": f"item {key}", "Price": Decimal(key)} for key in range(1, 7)]
    product = db.table(capture, columns=columns, key=("Id",), rows=rows)
    pipeline = pipeline_for(product)
    # Kafka orders nothing across partitions.
    pipeline.config["kafka"]["partitions"] = 1
    assert ops(pipeline.news(product)) == dict.fromkeys(range(1, 7), "r")
    db.run(
        f"UPDATE {product} SET Price = 9.99 WHERE Id = 1",
        f"UPDATE {product} SET Name = N'Größe' WHERE Id = 5",
        f"INSERT INTO {product} VALUES (7, N'new', 0.5)",
        f"DELETE FROM {product} WHERE Id = 6",
    )

    events = pipeline.news(product)

    assert [(event.op, event.key, event.changed_columns) for event in events] == [
        ("u", 1, ["Price"]),
        ("u", 5, ["Name"]),
        ("c", 7, None),
        ("d", 6, None),
    ]
    key_only = {"Id": 1, "Name": None, "Price": None}
    assert events[0].before == (rows[0] if capture == CDC else key_only)
    assert {event.source["connector"] for event in events} == {"sqlserver"}
    assert pipeline.news(product) == []
    assert_kept(pipeline, product)


def test_apply_takes_names_in_the_catalogs_case_and_patterns(db, pipeline_for, sqlite):
    db.table(TRACKING)
    db.run(
        "CREATE TABLE Product (Id INT PRIMARY KEY)",
        "INSERT INTO Product VALUES (1)",
        "ALTER TABLE Product ENABLE CHANGE_TRACKING",
    )
    pipeline = pipeline_for()
    pipeline.config["table"] = [{"name": "dbo.*"}]
    pipeline.once()

    for name in ("Product", "dbo.Product", "dbo.Prod*"):
        assert sqlite.catch_up(pipeline, name).stderr.count("has caught up") == 1
        assert sqlite.execute("SELECT * FROM Product") == [{"Id": 1}]
        sqlite.execute("DROP TABLE Product")


def test_an_scn_is_refused_for_a_cdc_table_alone(db, caught_up):
    tracked, captured = db.table(TRACKING, rows=[row(1)]), db.table(CDC, rows=[row(1)])
    pipeline = caught_up(tracked, captured)
    span = ("--from", "scn:0", "--until", "now")

    assert "read by CDC" in pipeline.command("tail", captured.name, *span).fails()
    assert "read by CDC" in pipeline.command("replay", "--source", "--from", "scn:0").fails()
    pipeline.command("tail", tracked.name, *span).succeeds()
    assert "SCN" not in pipeline.command("check").succeeds().stdout


def test_init_leaves_the_choice_of_cdc_to_setup(db, pipeline_for):
    table, pipeline, source = db.table(None), pipeline_for(), db.source()["sqlserver"]
    arguments = ["init", "--source", "sqlserver", "--name", pipeline.name]
    arguments += ["--connect", source["connect"], "--user", source["user"]]
    arguments += ["--ca-file", source["ca_file"], "--brokers", setting("KAFKA_BROKERS")]
    arguments += ["--registry", setting("SCHEMA_REGISTRY_URL"), "--table", table.qualified]
    pipeline.spawn(*arguments).succeeds()

    setup = pipeline.spawn("setup", "--log", "every-change").succeeds()

    assert "sp_cdc_enable_table" in setup.stdout


def test_a_late_commit_is_published_after_a_restart(db, caught_up):
    tables = [db.table(TRACKING), db.table(CDC)]
    pipeline, slow = caught_up(*tables), db.session()
    for table in tables:
        slow.execute(f"INSERT INTO {table} (ID) VALUES (1)")
        db.run(f"INSERT INTO {table} (ID) VALUES (2)")
    pipeline.once()
    assert [ops(pipeline.events(table)) for table in tables] == [{2: "c"}] * 2

    slow.commit()
    pipeline.once()

    assert [ops(assert_kept(pipeline, table)) for table in tables] == [{1: "c", 2: "c"}] * 2


@pytest.mark.local
def test_an_absence_longer_than_retention_is_repaired_and_a_quiet_table_is_not(db, caught_up):
    busy = [db.table(capture, rows=existing(4)) for capture in (TRACKING, CDC)]
    quiet = [db.table(capture, rows=existing(1)) for capture in (TRACKING, CDC)]
    pipeline = caught_up(*busy, *quiet)
    for table in busy:
        db.run(
            f"UPDATE {table} SET QTY = 1 WHERE ID = 1",
            f"DELETE FROM {table} WHERE ID = 2",
            f"INSERT INTO {table} (ID) VALUES (9)",
        )
        table.outlive_retention()

    said = pipeline.once().stderr

    assert said.count("changes now start at") == 2
    for table in busy:
        assert ops(assert_kept(pipeline, table)) == {0: "r", 1: "ru", 2: "rd", 3: "r", 9: "c"}

    # The quiet tables' positions have moved with the others', so a clean-up does not pass them.
    low = db.value("SELECT sys.fn_cdc_get_max_lsn()").hex()
    quiet[0].outlive_retention()
    db.run(f"EXEC sys.sp_cdc_cleanup_change_table '{quiet[1]}_1', 0x{low}")
    db.run(*(f"INSERT INTO {table} (ID) VALUES (9)" for table in quiet))
    assert "now start at" not in pipeline.once().stderr
    assert [ops(assert_kept(pipeline, table)) for table in quiet] == [{0: "r", 9: "c"}] * 2


@pytest.mark.local
@pytest.mark.exclusive
def test_only_a_server_without_the_recovery_fork_is_excused_from_showing_it(db, caught_up):
    deadlock, no_such_view = 1205, 208
    table = db.table(TRACKING)
    pipeline = caught_up(table)
    db.run("EXEC standin.new_recovery_fork", f"INSERT INTO {table} (ID) VALUES (1)")

    def once_despite(error):
        db.run(f"EXEC standin.fail 'database_recovery_status', {error}, @times = 100")
        publisher = pipeline.command("run", "--once")
        publisher.wait()
        db.run("EXEC standin.clear 'database_recovery_status'")
        return publisher

    assert str(deadlock) in once_despite(deadlock).fails()
    assert pipeline.events(table) == []
    once_despite(no_such_view).succeeds()
    assert ops(pipeline.events(table)) == {1: "c"}


@pytest.mark.local
@pytest.mark.parametrize("overtaken", [False, True], ids=["behind", "overtaken"])
def test_a_restored_database_stops_it_until_it_starts_over(db, caught_up, capture, overtaken):
    table = db.table(capture, rows=existing(2))
    db.master.run(f"BACKUP DATABASE {db.name} TO DISK = '{db.name}'")
    db.reconnect()
    db.run(f"INSERT INTO {table} (ID) VALUES (5)", f"DELETE FROM {table} WHERE ID = 0")
    pipeline = caught_up(table)
    db.disconnect()
    db.master.run(f"RESTORE DATABASE {db.name} FROM DISK = '{db.name}' WITH REPLACE")
    db.reconnect()
    # Then the position looks valid again, and only the recovery fork tells.
    db.run(*(f"INSERT INTO {table} (ID) VALUES ({key})" for key in range(10, 10 + 5 * overtaken)))
    ends = kafka.end_offsets(pipeline.topic(table))

    assert "restored" in pipeline.refuses()
    assert pipeline.records(table, since=ends) == []

    kafka.delete_topics(pipeline.watermark_topic)
    wait_until(lambda: not kafka.partitions(pipeline.watermark_topic), "the topic to go")
    pipeline.once()
    assert pipeline.mirrors(table)


@pytest.mark.parametrize("point", ["before-commit", "after-commit"])
def test_a_kill_inside_a_transaction_larger_than_a_batch_resumes_it(db, caught_up, capture, point):
    table = db.table(capture)
    pipeline = caught_up(table, batch_rows=10)
    rows = [row(key, "new", key) for key in range(100)]
    db.insert(table, rows)

    pause_at(pipeline, table, point, passes=2).kill()
    assert 0 < len(pipeline.events(table, settle=False)) < 100
    pipeline.once()

    assert history(assert_kept(pipeline, table)) == {new["ID"]: [("c", None, new)] for new in rows}


def test_only_when_changed_leaves_out_other_updates(db, caught_up):
    tables = [db.table(capture, rows=existing(4)) for capture in (TRACKING, CDC)]
    pipeline = caught_up(*(table.configured(only_when_changed=["qty"]) for table in tables))
    for table in tables:
        db.run(
            f"UPDATE {table} SET NAME = 'new' WHERE ID = 0",
            f"UPDATE {table} SET QTY = 1 WHERE ID = 1",
            f"UPDATE {table} SET NAME = 'new', QTY = 1 WHERE ID = 2",
            f"DELETE FROM {table} WHERE ID = 3",
        )

    pipeline.once()

    for table in tables:
        assert ops(pipeline.events(table)) == {0: "r", 1: "ru", 2: "ru", 3: "rd"}


def test_shifting_every_key_deletes_only_the_first(db, caught_up):
    rows = [row(key, "old", key) for key in (1, 2, 3)]
    tables = [db.table(capture, rows=rows) for capture in (TRACKING, CDC)]
    pipeline = caught_up(*tables)
    db.run(*(f"UPDATE {table} SET ID = ID + 1" for table in tables))

    pipeline.once()

    for table in tables:
        assert set(table.rows()) == {2, 3, 4}
        assert pipeline.mirrors(table)


def test_without_a_snapshot_retained_changes_are_not_replayed(db, caught_up):
    tables = [db.table(capture).configured(snapshot=False) for capture in (TRACKING, CDC)]
    db.run(*(f"INSERT INTO {table} (ID) VALUES (1)" for table in tables))
    db.await_capture()
    pipeline = caught_up(*tables)
    db.run(*(f"INSERT INTO {table} (ID) VALUES (2)" for table in tables))

    pipeline.once()

    assert [ops(pipeline.events(table)) for table in tables] == [{2: "c"}] * 2


@pytest.mark.local
def test_a_read_that_fails_or_is_cut_halfway_loses_and_repeats_nothing(db, caught_up, capture):
    table = db.table(capture)
    pipeline = caught_up(table, batch_rows=10)
    read = f"FROM.*{table}.*ORDER BY c"
    db.insert(table, existing(50))
    db.run(f"EXEC standin.fail '{read}', 3961, @stage = 'fetch'")
    db.run(f"EXEC standin.cut '{read}.', @nth = 2")

    publisher = pipeline.start()
    publisher.wait_until(lambda: len(pipeline.events(table)) >= 50, "the rows")
    publisher.terminate()

    assert db.value(f"SELECT SUM(fired) FROM standin.faults WHERE pattern LIKE '%{table}%'") == 2
    assert ops(assert_kept(pipeline, table)) == dict.fromkeys(range(50), "c")


def test_a_short_last_batch_arrives_without_a_rest_and_so_does_the_next_row(db, caught_up):
    tables = [db.table(capture) for capture in (TRACKING, CDC)]
    pipeline = caught_up(*tables, batch_rows=10)
    for table in tables:
        db.insert(table, existing(47))
    db.await_capture()
    pipeline.config["poll_interval"] = "10m"

    publisher = pipeline.start()
    publisher.wait_until(lambda: all(map(pipeline.mirrors, tables)), "the backlog")
    publisher.terminate()
    db.run(*(f"INSERT INTO {table} (ID) VALUES (47)" for table in tables))
    pipeline.config["poll_interval"] = "50ms"
    pipeline.once()

    for table in tables:
        assert ops(assert_kept(pipeline, table)) == dict.fromkeys(range(48), "c")


@pytest.mark.local
def test_confluents_java_converter_reads_loads_and_key_only_rows_with_times_in_utc(db, caught_up):
    db.switch("utc_offset_minutes", 600)
    table = db.table(
        TRACKING, columns="ID INT PRIMARY KEY, QTY INT NOT NULL", rows=[{"ID": 1, "QTY": 5}]
    )
    started = time.time() * 1000
    pipeline = caught_up(table)
    db.run(f"WITH CHANGE_TRACKING_CONTEXT (0x617070) DELETE FROM {table}")
    pipeline.once()

    loaded, deleted, tombstone = (
        found["value"] for found in read_with_connect(pipeline.topic(table))
    )

    assert (loaded["op"], loaded["after"]) == ("r", {"ID": 1, "QTY": 5})
    assert (loaded["source"]["txId"], loaded["source"]["context"]) == (None, None)
    assert (deleted["before"], tombstone) == ({"ID": 1, "QTY": None}, None)
    assert base64.b64decode(deleted["source"]["context"]) == b"app"
    for source in (loaded["source"], deleted["source"]):
        assert (source["db"], source["schema"], source["table"]) == (db.name, "dbo", table.name)
        assert started < source["ts_ms"] < time.time() * 1000
