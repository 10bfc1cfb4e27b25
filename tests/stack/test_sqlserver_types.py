"""SQL Server's values arrive exactly, and the same from a load as from a feed."""

import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from harness.crashes import pause_at
from harness.promises import assert_kept, ops
from harness.sqlserver import CDC, TRACKING

pytestmark = pytest.mark.sqlserver


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


GUID = "6F9619FF-8B86-D011-B42D-00C04FC964FF"
# A point with SRID 4326, as the server serializes it.
POINT = bytes.fromhex("E6100000010C00000000000014400000000000002440")
VALUES = [
    ("bit", "1", True),
    ("tinyint", "255", 255),
    ("bigint", "-9223372036854775807", -(2**63) + 1),
    ("decimal(18,0)", "9" * 18, 10**18 - 1),
    ("decimal(38,10)", f"-{'9' * 28}.{'9' * 10}", Decimal(f"-{'9' * 28}.{'9' * 10}")),
    ("decimal(4,4)", "-0.0001", Decimal("-0.0001")),
    ("money", "922337203685477.5807", Decimal("922337203685477.5807")),
    ("smallmoney", "-214748.3648", Decimal("-214748.3648")),
    ("real", "0.5", 0.5),
    ("float", "1.7976931348623157E308", 1.7976931348623157e308),
    ("date", "'0001-01-01'", utc(1, 1, 1)),
    ("smalldatetime", "'2079-06-06T23:59:00'", utc(2079, 6, 6, 23, 59)),
    ("datetime", "'1753-01-01T23:59:59.997'", utc(1753, 1, 1, 23, 59, 59, 997_000)),
    ("datetime2(6)", "'2018-06-20T15:13:16.945104'", utc(2018, 6, 20, 15, 13, 16, 945_104)),
    ("datetime2(7)", "'9999-12-31T23:59:59.9999999'", "9999-12-31T23:59:59.999999900"),
    ("time(7)", "'23:59:59.1234567'", "23:59:59.1234567"),
    ("datetimeoffset", "'2007-05-08T12:35:29.1234567+12:15'", "2007-05-08T12:35:29.1234567+12:15"),
    ("datetimeoffset(0)", "'2020-01-01T00:01:05-07:00'", "2020-01-01T00:01:05.0000000-07:00"),
    ("uniqueidentifier", f"'{GUID.lower()}'", GUID),
    ("char(4)", "'é'", "é   "),
    ("varchar(10)", "'€ü'", "€ü"),
    ("varchar(8000)", "''", ""),
    ("nvarchar(10)", "N'日本😀'", "日本😀"),
    ("varchar(max)", "'long'", "long"),
    ("ntext", "N'ünï'", "ünï"),
    ("xml", "N'<a>1</a>'", "<a>1</a>"),
    ("binary(3)", "0x00FF", b"\x00\xff\x00"),
    ("varbinary(max)", "0x", b""),
    ("image", "0x01", b"\x01"),
    ("hierarchyid", "'/1/2.5/'", "/1/2.5/"),
    ("geography", f"CAST(0x{POINT.hex()} AS geography)", POINT),
    ("geometry", f"CAST(0x{POINT.hex()} AS geometry)", POINT),
]


def test_each_type_arrives_exactly(db, caught_up):
    names = [f"C{place}" for place in range(len(VALUES))]
    types, literals, expected = zip(*VALUES, strict=True)
    columns = ", ".join(
        map(" ".join, zip(["ID", *names], ["INT PRIMARY KEY", *types], strict=True))
    )
    tables = [db.table(capture, columns=columns) for capture in (TRACKING, CDC)]

    def insert(key):
        for table in tables:
            db.run(f"INSERT INTO {table} VALUES ({key}, {', '.join(literals)})")
            db.run(f"INSERT INTO {table} (ID) VALUES ({-key})")

    insert(1)
    db.await_capture()
    pipeline = caught_up(*tables)
    insert(2)
    pipeline.once()

    for table in tables:
        events = pipeline.events(table)
        assert ops(events) == {1: "r", -1: "r", 2: "c", -2: "c"}
        for event in events:
            values = expected if event.key > 0 else [None] * len(names)
            assert event.after == {"ID": event.key} | dict(zip(names, values, strict=True))


def test_a_rowversion_arrives_as_its_bytes_and_follows_each_update(db, caught_up):
    columns, rows = "ID INT PRIMARY KEY, QTY INT, V rowversion", [{"ID": 1, "QTY": 0}]
    tables = [db.table(capture, columns=columns, rows=rows) for capture in (TRACKING, CDC)]
    pipeline = caught_up(*tables)
    olds = [table.rows()[1] for table in tables]
    db.run(*(f"UPDATE {table} SET QTY = 1" for table in tables))

    pipeline.once()

    for table, old in zip(tables, olds, strict=True):
        loaded, updated = assert_kept(pipeline, table)
        assert loaded.after == old
        assert updated.after["V"] > old["V"]


def test_a_sql_variant_is_refused_until_it_is_excluded(db, pipeline_for):
    columns = "ID INT PRIMARY KEY, ANYTHING sql_variant, QTY INT"
    tables = [db.table(how, columns=columns, rows=[{"ID": 1}]) for how in (TRACKING, CDC)]
    pipeline = pipeline_for(*tables)

    for table in tables:
        message = pipeline.refuses()
        assert f"{table}: column ANYTHING has the type sql_variant" in message
        assert "exclude_columns" in message
        pipeline.reconfigure(table, exclude_columns=["ANYTHING"])
    pipeline.once()
    db.run(*(f"UPDATE {table} SET QTY = 1" for table in tables))
    pipeline.once()

    for table in tables:
        assert [(event.after, event.changed_columns) for event in pipeline.events(table)] == [
            ({"ID": 1, "QTY": None}, None),
            ({"ID": 1, "QTY": 1}, ["QTY"]),
        ]


def test_a_time_that_its_override_would_round_is_refused_by_name(db, pipeline_for):
    rows = [{"ID": 7, "DUE": "9999-12-31T23:59:59.9999999"}]
    table = db.table(TRACKING, columns="ID INT PRIMARY KEY, DUE datetime2(7)", rows=rows)
    pipeline = pipeline_for(table.configured(types={"DUE": "timestamp-micros"}))

    assert re.search(f"{table}.*DUE", pipeline.refuses())
    assert pipeline.events(table) == []


# The server orders these otherwise than their text, or has no exact literal for them.
KEYS = {
    "uniqueidentifier": [f"'{9 - n}0000000-0000-0000-0000-00000000000{n}'" for n in range(8)],
    "varchar(9) COLLATE Latin1_General_CI_AS": [f"'{text}'" for text in "aBcDéFgH"],
    "nvarchar(9) COLLATE Latin1_General_BIN2": [f"N'{text}'" for text in "aAbBéÉ日本"],
    "datetime": [f"'2020-01-01T00:00:00.{n:03}'" for n in (0, 3, 7, 10, 13, 17, 20, 997)],
    "datetime2(7)": [f"'2020-01-01T00:00:00.000000{n}'" for n in range(8)],
    "datetimeoffset": [f"'2020-01-01T00:00:00.0000001+0{n}:00'" for n in range(8)],
    "money": [f"922337203685477.580{n}" for n in range(8)],
    "varbinary(4)": [f"0x{n:02X}01" for n in range(0, 256, 32)],
}


def test_a_load_in_chunks_reads_each_key_once_whatever_its_type(db, pipeline_for):
    tables = [db.table(TRACKING, columns=f"ID {declared} PRIMARY KEY") for declared in KEYS]
    for table, keys in zip(tables, KEYS.values(), strict=True):
        db.run(f"INSERT INTO {table} VALUES ({'), ('.join(keys)})")
    pipeline = pipeline_for(*tables, batch_rows=3)
    pipeline.config["kafka"]["partitions"] = 1

    pipeline.once()

    found = [list(ops(pipeline.events(table)).values()) for table in tables]
    assert dict(zip(KEYS, found, strict=True)) == {declared: ["r"] * 8 for declared in KEYS}


def test_a_version_resumes_in_the_servers_order_of_a_guid_and_text_key(db, caught_up):
    columns = "G uniqueidentifier, T varchar(9) COLLATE Latin1_General_CI_AS, PRIMARY KEY (G, T)"
    table = db.table(TRACKING, columns=columns, key=("G", "T"))
    pipeline = caught_up(table, batch_rows=10)
    keys = [(guid.strip("'"), text) for guid in KEYS["uniqueidentifier"] for text in "aBcDéFgH"]
    db.insert(table, [{"G": guid, "T": text} for guid, text in keys])

    pause_at(pipeline, table, "after-commit", passes=1).kill()
    assert 0 < len(pipeline.events(table)) < len(keys)
    pipeline.once()

    assert ops(pipeline.events(table)) == dict.fromkeys(keys, "c")


def test_a_key_that_changes_only_its_case_loses_its_old_spelling(db, caught_up, capture):
    columns = "ID nvarchar(9) COLLATE Latin1_General_CI_AS PRIMARY KEY, QTY INT"
    table = db.table(capture, columns=columns, rows=[{"ID": "abc", "QTY": 1}])
    pipeline = caught_up(table)
    db.run(f"UPDATE {table} SET ID = 'ABC'")

    pipeline.once()
    if capture == TRACKING:
        # Change Tracking need not keep the old spelling, so only a comparison can find it.
        assert "ABC" in ops(pipeline.events(table))
        pipeline.command("verify", "--repair").succeeds()

    assert pipeline.mirrors(table)


def test_a_value_too_large_for_an_event_stops_the_table_unless_null_is_allowed(db, caught_up):
    columns = "ID INT PRIMARY KEY, SCAN varchar(max)"
    tables = [db.table(capture, columns=columns) for capture in (TRACKING, CDC)]
    pipeline = caught_up(*tables)
    large = "REPLICATE(CAST('x' AS varchar(max)), 9000000)"
    db.run(*(f"INSERT INTO {table} VALUES (7, {large})" for table in tables))

    refused = pipeline.command("run", "--once")
    assert refused.wait() != 0
    for table in tables:
        assert any(table.name in line and "SCAN" in line for line in refused.stderr.splitlines())
        assert pipeline.events(table) == []
        pipeline.reconfigure(table, oversize="null")
    pipeline.once()

    for table in tables:
        assert [event.after for event in pipeline.events(table)] == [{"ID": 7, "SCAN": None}]
