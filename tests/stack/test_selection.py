"""The config decides which tables and columns are published, and in what form."""

import hashlib
import hmac
import secrets
import shutil

import pytest

from harness import kafka
from harness.database import COLUMNS, EVERY_CHANGE, NET_CHANGE, Table, existing, row
from harness.promises import assert_kept, fold, history, ops

MASK_KEY = "sixteen characters or more"


@pytest.fixture
def each_way(db):
    """Makes a table for each way of capture, all with these settings."""

    def make(rows, **settings):
        logs = (EVERY_CHANGE, NET_CHANGE, None)
        return [db.table(log, rows=rows).configured(**settings) for log in logs]

    return make


def on_each(db, tables, *statements):
    for table in tables:
        db.commit(*(statement.format(table) for statement in statements))


def repair_all(db, pipeline, tables):
    """Makes the next run compare each topic with its table, and rebuild each key index."""
    shutil.rmtree(pipeline.directory / "highwater-state", ignore_errors=True)
    on_each(db, [table for table in tables if table.log], "ALTER TABLE {} MOVE")


def named(db, name, columns=COLUMNS):
    db.create("TABLE", name, f"({columns})")
    return Table(db, name, ("ID",))


def test_a_pattern_takes_in_new_tables_but_no_log_and_no_excluded_table(db, pipeline_for):
    stem = f"P{secrets.token_hex(4).upper()}"
    first, left_out = named(db, f"{stem}_A"), named(db, f"{stem}_TMP")
    keyless = named(db, f"{stem}_KEYLESS", "id NUMBER(10)")
    first.create_log(EVERY_CHANGE)
    for table in (first, left_out):
        db.insert(table, [row(1)])
    pattern = Table(db, f"*{stem}*", ()).configured(exclude=[left_out.qualified.lower()])
    pipeline = pipeline_for(pattern)
    publisher = pipeline.start()
    publisher.wait_until(lambda: pipeline.mirrors(first), "the first table")

    later = named(db, f"{stem}_B")
    later.create_log(EVERY_CHANGE)
    db.insert(later, [row(2)])
    db.drop("TABLE", first)

    publisher.wait_until(lambda: pipeline.mirrors(later), "the new table")
    assert pipeline.events(later)[0].source["capture"] == "mlog"
    assert f"stopped {keyless.qualified}: it has no primary key" in publisher.stderr
    topics = kafka.admin().list_topics(timeout=kafka.SECONDS).topics
    assert {name for name in topics if stem in name} == {pipeline.topic(t) for t in (first, later)}


@pytest.mark.local
@pytest.mark.parametrize("settings", [{"exclude_columns": ["na*"]}, {"columns": ["qty"]}], ids=str)
def test_a_column_that_is_left_out_is_never_fetched(db, caught_up, each_way, settings):
    tables = each_way(existing(2), **settings)
    pipeline = caught_up(*tables)
    on_each(db, tables, "UPDATE {} SET name = 'x', qty = 1 WHERE id = 0")
    pipeline.once()
    pipeline.command("verify").succeeds()

    for table in tables:
        assert fold(pipeline.records(table)) == {0: {"ID": 0, "QTY": 1}, 1: {"ID": 1, "QTY": 0}}
        sent = db.query(
            "SELECT sql_text FROM standin.statements WHERE sql_text LIKE :1", f'%{table}"%'
        )
        texts = " ".join(found["SQL_TEXT"] for found in sent)
        assert '"QTY"' in texts
        assert '"NAME"' not in texts
        assert "SELECT *" not in texts


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"exclude_columns": ["nmae"]}, "exclude_columns names NMAE"),
        ({"mask_columns": ["nmae"]}, "mask_columns names NMAE"),
        ({"mask_columns": ["id"]}, "ID is excluded or masked"),
        ({"types": {"name": "long"}}, "which a VARCHAR2 cannot be"),
        ({"types": {"id": "double"}}, "which rounds"),
    ],
    ids=str,
)
def test_a_setting_that_does_not_fit_the_table_is_refused(db, pipeline_for, settings, words):
    table = db.table().configured(**settings)

    assert words in pipeline_for(table, mask_key=MASK_KEY).refuses()


def test_masked_columns_hold_a_keyed_hash_which_follows_the_key(db, caught_up, each_way):
    def masked(text):
        key = pipeline.config["mask_key"].encode()
        return hmac.new(key, text.encode(), hashlib.sha256).hexdigest()

    tables = each_way([row(1, "Zoë", 5), row(2)], mask_columns=["name", "qty"])
    pipeline = caught_up(*tables, mask_key=MASK_KEY)
    on_each(db, tables, "UPDATE {} SET qty = -60 WHERE id = 1")

    for key in (MASK_KEY, MASK_KEY.upper()):
        pipeline.config["mask_key"] = key
        pipeline.once()
        for table in tables:
            records = pipeline.records(table)
            assert fold(records) == {1: row(1, masked("Zoë"), masked("-60")), 2: row(2)}
            assert not any("Zoë".encode() in record.message.value() for record in records)


def test_only_when_changed_drops_other_updates_and_nothing_else(db, caught_up):
    logs = (EVERY_CHANGE, "WITH PRIMARY KEY (qty) INCLUDING NEW VALUES", None)
    tables = [db.table(log, rows=existing(5)).configured(only_when_changed=["qty"]) for log in logs]
    pipeline = caught_up(*tables)
    on_each(
        db,
        tables,
        "UPDATE {} SET name = 'new' WHERE id < 2",
        "UPDATE {} SET qty = 1 WHERE id = 1",
        "UPDATE {} SET qty = qty WHERE id = 2",
        "UPDATE {} SET qty = NULL WHERE id = 3",
        "DELETE FROM {} WHERE id = 4",
        "INSERT INTO {} (id) VALUES (5)",
    )
    pipeline.once()
    repair_all(db, pipeline, tables)
    pipeline.once()

    for table in tables:
        events = pipeline.events(table)
        assert ops(events) == {0: "r", 1: "ru", 2: "r", 3: "ru", 4: "rd", 5: "c"}
        assert fold(events)[1] == row(1, "new", 1)


def test_only_when_changed_on_the_key_alone_drops_every_update(db, caught_up, each_way):
    tables = each_way(existing(2), only_when_changed=["id"])
    pipeline = caught_up(*tables)
    on_each(db, tables, "UPDATE {} SET qty = 1", "DELETE FROM {} WHERE id = 1")
    pipeline.once()

    for table in tables:
        assert ops(pipeline.events(table)) == {0: "r", 1: "rd"}


@pytest.mark.parametrize("log", [NET_CHANGE, "WITH PRIMARY KEY (qty)"])
def test_only_when_changed_names_the_statement_that_gives_a_log_its_values(db, pipeline_for, log):
    table = db.table(log).configured(only_when_changed=["qty"])
    pipeline = pipeline_for(table)

    db.commit(pipeline.refuses().split("remedy: run ")[1].split(", or use")[0])

    pipeline.once()


def test_bare_rows_have_only_tombstones_for_deletes_and_survive_a_repair(db, caught_up, each_way):
    tables = each_way(existing(3), format="row")
    pipeline = caught_up(*tables)
    on_each(db, tables, "UPDATE {} SET qty = 1 WHERE id = 0", "DELETE FROM {} WHERE id = 1")
    pipeline.once()
    repair_all(db, pipeline, tables)
    pipeline.once()

    for table in tables:
        records = sorted(pipeline.records(table), key=lambda record: record.key)
        values = [record.value for record in records]
        assert values == [
            row(0, "old", 0),
            row(0, "old", 1),
            row(1, "old", 0),
            None,
            existing(3)[2],
        ]
    pipeline.command("verify").succeeds()


def test_without_tombstones_a_delete_is_one_record_also_after_a_repair(db, caught_up, each_way):
    tables = each_way(existing(2), tombstones=False)
    pipeline = caught_up(*tables)
    on_each(db, tables, "DELETE FROM {} WHERE id = 1")
    pipeline.once()
    repair_all(db, pipeline, tables)
    pipeline.once()

    for table in tables:
        assert ops(pipeline.records(table)) == {0: "r", 1: "rd"}


def test_without_a_snapshot_only_later_changes_come_also_after_a_repair(db, pipeline_for, each_way):
    tables = each_way(existing(4), snapshot=False)
    on_each(db, tables, "UPDATE {} SET qty = 9 WHERE id = 3")
    pipeline = pipeline_for(*tables)
    pipeline.once()
    on_each(
        db,
        tables,
        "UPDATE {} SET qty = 1 WHERE id = 0",
        "DELETE FROM {} WHERE id = 1",
        "INSERT INTO {} (id) VALUES (4)",
    )
    pipeline.once()
    for table in tables:
        assert ops(pipeline.events(table)) == {0: "u", 1: "d", 4: "c"}

    repair_all(db, pipeline, tables)
    pipeline.once()

    for table in tables:
        assert ops(pipeline.events(table)) == {0: "u", 1: "d", 4: "c"}
    pipeline.command("verify").succeeds()


def test_a_topic_of_ones_own_choice_is_used_but_never_another_tables(db, pipeline_for):
    table, other = db.table(rows=existing(2)), db.table(rows=existing(1))
    pipeline = pipeline_for(table, other)
    pipeline.reconfigure(table, topic=f"{pipeline.name}.my.orders")
    pipeline.reconfigure(other, topic=f"{pipeline.name}.my_orders")
    assert "would both be published" in pipeline.refuses()

    del pipeline.config["table"][1]
    pipeline.once()
    assert len(assert_kept(pipeline, table)) == 2

    pipeline.config["table"] = [{"name": other.qualified, "topic": pipeline.topic(table)}]
    assert "do not have this table's key" in pipeline.refuses()
    assert set(history(pipeline.events(table))) == {0, 1}


@pytest.mark.parametrize("setting", ["mask_columns", "exclude_columns"])
def test_a_rename_under_a_pattern_does_not_uncover_a_hidden_column(db, pipeline_for, setting):
    table = db.table(None, rows=[row(1)])
    pattern = Table(db, f"{table.name}*", ()).configured(**{setting: ["NAME"]})
    pipeline = pipeline_for(pattern, mask_key=MASK_KEY)
    pipeline.once()

    db.commit(f"ALTER TABLE {table} RENAME COLUMN name TO title")

    assert "add TITLE to mask_columns or exclude_columns" in pipeline.refuses()
    assert len(pipeline.events(table)) == 1
    pipeline.reconfigure(pattern, **{setting: ["NAME", "TITLE"]})
    db.insert(table, [{"ID": 2, "TITLE": "secret"}])
    pipeline.once()
    assert fold(pipeline.records(table))[2].get("TITLE") != "secret"
