"""The procedures in the schema `standin`, which no real server has."""

import re
from collections.abc import Callable
from decimal import Decimal

from sqlserver import catalog
from sqlserver.context import Context
from sqlserver.errors import SqlError
from sqlserver.statements import tracking
from standin import faults

# Where SQL Server's behaviour is uncertain, what it may be. The first is the default.
_SWITCHES = {
    "delete_then_insert": "I|U",
    "insert_then_delete": "D|none",
    "truncate_takes_version": "no|yes",
    "creation_version": "null|value",
    "unchanged_max": "present|null",
    "updates": "in_place|deferred",
    "max_lsn_before_capture": "null|value",
    "start_lsn_before_capture": "value|null",
    "utc_offset_minutes": r"0|-?\d{1,3}",
    "minutes_ahead": r"0|\d{1,4}",
}


def _arm(fault: faults.Fault) -> None:
    try:
        faults.arm(fault)
    except (ValueError, re.error) as error:
        raise SqlError(201, f"Not a fault: {error}.") from error


def _fail(
    _: Context, pattern: str, error: int, nth: int = 1, times: int = 1, stage: str = "before"
) -> None:
    _arm(faults.Fault(pattern, error, nth, times, stage))


def _cut(_: Context, pattern: str, nth: int = 1, times: int = 1, stage: str = "before") -> None:
    _arm(faults.Fault(pattern, 0, nth, times, stage, cut=True))


def _delay(
    _: Context, pattern: str, seconds: Decimal, nth: int = 1, times: int = 1, stage: str = "before"
) -> None:
    _arm(faults.Fault(pattern, 0, nth, times, stage, seconds=float(seconds)))


def _clear(_: Context, pattern: str | None = None) -> None:
    faults.clear(pattern)


def _switch(context: Context, name: str, value: object, table: str | None = None) -> None:
    if name not in _SWITCHES or not re.fullmatch(_SWITCHES[name], str(value)):
        raise SqlError(201, f"The switches and their values are {_SWITCHES}.")
    table_id = catalog.table(context, catalog.name_in(table)).id if table else 0
    context.backend.run(
        """INSERT INTO mssql.switches VALUES (%s, %s, %s)
        ON CONFLICT (object_id, name) DO UPDATE SET value = excluded.value""",
        *(table_id, name, str(value)),
    )


def _log_idle_entry(context: Context) -> None:
    context.backend.run("SELECT mssql.log_idle_entry()")


def _fork(context: Context) -> None:
    context.backend.run("UPDATE mssql.database SET first_fork = fork, fork = DEFAULT")


PROCEDURES: dict[str, Callable[..., None]] = {
    "standin.fail": _fail,
    "standin.cut": _cut,
    "standin.delay": _delay,
    "standin.clear": _clear,
    "standin.switch": _switch,
    "standin.clean_change_tracking": tracking.clean_up,
    "standin.log_idle_entry": _log_idle_entry,
    "standin.new_recovery_fork": _fork,
}
