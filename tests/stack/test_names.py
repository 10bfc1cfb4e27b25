"""Any name that Oracle allows reaches SQL intact, and Avro and Kafka as a distinct legal name."""

import json
import secrets

from harness import kafka
from harness.database import Table
from harness.promises import fold, ops

FIELDS = {
    "key col": "key_u0020col",
    "A$1": "A_u00241",
    "A#1": "A_u00231",
    "A_1": "A_1",
    "Mixed": "Mixed",
    "MIXED": "MIXED",
    "BLÅ": "BL_u00c5",
    "名前": "_u540d_u524d",
    "1st": "_u0031st",
    "SELECT": "SELECT",
    "it's :1; --": "it_u0027s_u0020_u003a1_u003b_u0020_u002d_u002d",
    "after": "after",
    "C0": "C0",
}


def quoted(names):
    return ", ".join(f'"{name}"' for name in names)


def test_odd_column_names_get_distinct_fields_that_keep_the_original(db, caught_up):
    key, *rest = FIELDS
    columns = ", ".join(f'"{name}" NUMBER(5)' for name in FIELDS) + f', PRIMARY KEY ("{key}")'
    full = f"WITH PRIMARY KEY, SEQUENCE ({quoted(rest)}) INCLUDING NEW VALUES"
    tables = [db.table(log, columns=columns, key=(key,)) for log in (full, "", None)]
    values = list(range(len(FIELDS)))
    db.commit(*(f"INSERT INTO {table} VALUES {tuple(values)}" for table in tables))
    pipeline = caught_up(*tables)

    db.commit(*(f'UPDATE {table} SET "A#1" = 99' for table in tables))
    pipeline.once()

    for table in tables:
        loaded, updated = pipeline.events(table)
        assert loaded.after == dict(zip(FIELDS.values(), values, strict=True))
        assert updated.after == loaded.after | {"A_u00231": 99}
        assert updated.changed_columns == (["A_u00231"] if table.log else None)
    schema = kafka.registry().get_latest_version(f"{pipeline.topic(tables[0])}-value").schema
    fields = json.loads(schema.schema_str)["fields"][0]["type"][1]["fields"]
    assert [field.get("highwater.column", field["name"]) for field in fields] == list(FIELDS)


def test_columns_that_would_share_a_field_are_refused_until_one_is_excluded(db, pipeline_for):
    table = db.table(None, columns='id NUMBER(5) PRIMARY KEY, a$ DATE, "A_u0024" DATE')
    pipeline = pipeline_for(table)

    assert "A$ and A_u0024 get the same Avro name" in pipeline.refuses()

    pipeline.reconfigure(table, exclude_columns=['"A_u0024"'])
    pipeline.once()


def test_tables_that_differ_only_in_case_or_signs_get_their_own_topics(db, pipeline_for):
    stem = f"N{secrets.token_hex(3).upper()}"
    names = {
        f"{stem}_ORDERS": f"{stem}_ORDERS",
        f'"{stem}_Orders"': f"{stem}_Orders",
        f"{stem}$#": f"{stem}_u0024_u0023",
        f'"{stem} å.b"': f"{stem}_u0020_u00e5_u002eb",
    }
    tables = [Table(db, name, ("ID",)) for name in names]
    for table in tables:
        db.create("TABLE", table, "(id NUMBER(5) PRIMARY KEY)")
        db.commit(f"CREATE MATERIALIZED VIEW LOG ON {table}")
    pipeline = pipeline_for(*tables)
    pipeline.config["table"][0]["name"] = tables[0].qualified.lower()
    pipeline.once()

    db.commit(*(f"INSERT INTO {table} VALUES ({key})" for key, table in enumerate(tables)))
    pipeline.once()

    for key, (table, ending) in enumerate(zip(tables, names.values(), strict=True)):
        records = kafka.records(pipeline.topic(Table(db, ending, ())))
        assert (ops(records), fold(records)) == ({key: "c"}, table.rows())


def test_a_name_in_the_wrong_case_gets_the_right_one_as_a_hint(db, pipeline_for):
    name = f"Orders_{secrets.token_hex(4)}"
    db.create("TABLE", f'"{name}"', "(id NUMBER(5) PRIMARY KEY)")

    assert f'"{name}"\'?' in pipeline_for(Table(db, name, ())).refuses()


def test_a_config_saved_on_windows_in_lower_case_means_the_same(db, caught_up):
    table = db.table()
    pipeline = caught_up(table)
    file = pipeline.write_config()
    text = file.read_text().replace(table.qualified, table.qualified.lower())
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    db.commit(f"INSERT INTO {table} (id) VALUES (1)")

    pipeline.spawn("-c", file.name, "run", "--once").succeeds()

    assert ops(pipeline.events(table)) == {1: "c"}
