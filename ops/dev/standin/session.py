"""One Oracle session: seerdb's PostgreSQL backend, with Oracle's transactions."""

import dataclasses
import logging
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from seerdb.common import tns_consts as types
from seerdb.common.datatypes import IntervalYM
from seerdb.server.backend import (
    BackendError,
    BindVar,
    BlobValue,
    ClobValue,
    LtzValue,
    Result,
    SessionInfo,
)
from seerdb.server.backends import postgres

from standin import control, ddl, nanotime, statement
from standin.errors import ora
from standin.expressions import FINER_THAN_MICROSECONDS
from standin.faults import Monitor
from standin.plans import Plan, Plans
from standin.settings import READER, READER_ROLE, Settings
from standin.statement import Category, Statement
from standin.syntax import Nodes, at, parse, render, starts

log = logging.getLogger(__name__)

T = TypeVar("T")
Rows = Sequence[Sequence[Any]]

_CAST_VALUES = (BindVar, BlobValue, ClobValue, IntervalYM, LtzValue)
_DEADLOCK = 60
# Rolling back to a savepoint frees a query's table locks, which would block DDL.
_BEFORE_QUERY = "SAVEPOINT standin_query"
_AFTER_QUERY = "ROLLBACK TO SAVEPOINT standin_query; RELEASE SAVEPOINT standin_query"
_NAMES_A_TABLE = re.compile(r"\b(FROM|JOIN)\b(?!\s+(DUAL|ALL_\w+)(\s+WHERE\b|$))", re.IGNORECASE)
_SIZED = (types.TNS_TYPE_VARCHAR, types.TNS_TYPE_RAW)
_FORMATS = ("TIME_ZONE", "CURRENT_SCHEMA", "NLS_DATE_FORMAT", "NLS_TIMESTAMP")
# Other values would change results, and the stand-in could not follow.
_FIXED = {
    "NLS_SORT": "BINARY",
    "NLS_COMP": "BINARY",
    "NLS_CALENDAR": "GREGORIAN",
    "NLS_NUMERIC_CHARACTERS": ".,",
}


class Session(postgres.PostgresBackend):
    def __init__(self, settings: Settings, client: socket.socket) -> None:
        self._settings = settings
        self._read_only = False
        self._snapshot_ddl = 0
        self._operands: dict[object, dict[str, tuple[str, int]]] = {}
        self._last_dml = ""
        # Tables that were seen to have no log, each with the DDL clock of that moment.
        self._unlogged: dict[str, int] = {}
        self._built: tuple[Result, Any] | None = None
        self.monitor = Monitor(client, lambda fault: ora(3113 if fault.cut else fault.error))
        super().__init__(
            settings.postgres, credentials=settings.credentials, presents=settings.presents
        )
        # A plan kept from when a log was empty would scan it once it is large.
        self._conn.prepare_threshold = None
        self._plans = Plans(self._conn)
        self._at_once("SET jit = off; SET work_mem = '64MB'; SET max_parallel_workers = 0")

    def open_session(self, connect_attrs: dict[str, str]) -> None:
        self.monitor.user = self._login_user
        self.monitor.reach("before", f"LOGIN {self._login_user}")
        super().open_session(connect_attrs)

    def session_info(self) -> SessionInfo:
        info = super().session_info()
        # The last step of a login, and so the last that needs the superuser.
        if self._login_user == READER.upper():
            self._at_once(f"SET ROLE {READER_ROLE}")
        return info

    def set_end_to_end(self, attrs: dict[str, str | None]) -> None:
        super().set_end_to_end(attrs)
        self._release_read_locks()

    def execute(self, sql: str, binds: Sequence[Any] = ()) -> Result:
        with self._watched(sql, [binds]) as prepared:
            if prepared.category is Category.CONTROL:
                control.call(sql, binds)
            elif prepared.category is Category.SESSION:
                self._session_statement(parse(sql))
            elif prepared.category is Category.DDL:
                self._retrying(lambda: self._define(sql))
            elif prepared.category is Category.QUERY and not prepared.locks_rows:
                return self._retrying(lambda: self._query(prepared, binds))
            else:
                with self._changing(prepared):
                    return self._execute(prepared, binds)
            return Result()

    def execute_many(self, sql: str, rows: Rows) -> int | Result:
        with self._watched(sql, rows) as prepared, self._changing(prepared):
            if _is_delete_by_rowid(prepared, rows):
                return self._delete_at_once(prepared, rows)
            # seerdb casts every row's values as it does the first's.
            if prepared.category is Category.DML and not _needs_casts(rows):
                result: int | Result = super().execute_many(
                    prepared.text, [prepared.arrange(row) for row in rows]
                )
                return result
            return sum(self._execute(prepared, row).rowcount for row in rows)

    def _delete_at_once(self, prepared: Statement, rows: Rows) -> int:
        """One statement for the whole array, since planning one for each row takes 0.3 ms."""
        addresses, *numbers = map(list, zip(*map(prepared.arrange, rows), strict=True))
        text = postgres._translated_batch(prepared.text).replace("%", "%%")
        target, condition = text.replace(":standin_", "batch.bind").split(" WHERE ", 1)
        arrays = "%s::text[]" + ", %s::numeric[]" * len(numbers)
        names = ", ".join(f"bind{place}" for place in range(len(numbers) + 1))
        places = "ARRAY(SELECT standin.row_position(a) FROM unnest(%s::text[]) a)"
        with self._under_savepoint():
            count: int = self.run(
                f"WITH gone AS ({target} USING unnest({arrays}) batch({names}) "
                f"WHERE ctid = ANY({places}) AND {condition} RETURNING 1) "
                "SELECT count(*) FROM gone",
                addresses,
                *([Decimal(number) for number in column] for column in numbers),
                addresses,
            )
        return count

    def execute_many_rowcounts(self, sql: str, rows: Rows) -> tuple[int, list[int]]:
        with self._watched(sql, rows) as prepared, self._changing(prepared):
            arranged = [prepared.arrange(row) for row in rows]
            total, counts = super().execute_many_rowcounts(prepared.text, arranged)
            return total, counts

    def execute_returning(self, sql: str, rows: Rows) -> Result:
        with self._watched(sql, rows) as prepared, self._changing(prepared):
            arranged = [prepared.arrange(row) for row in rows]
            result: Result = super().execute_returning(prepared.text, arranged)
            return result

    def parse(self, sql: str) -> None:
        prepared = statement.prepare(sql, self._settings.longest_name, False)
        if prepared.category in (Category.QUERY, Category.DML):
            super().parse(prepared.text)

    def commit(self) -> None:
        subject, self._last_dml = f"COMMIT {self._last_dml}", ""
        self.monitor.reach("before", subject)
        if self._conn.info.transaction_status == TransactionStatus.INTRANS and not self._read_only:
            try:
                self.run("SELECT standin.committing()")
            except BackendError as error:
                self.rollback()
                raise ora(2091, error.ora_message) from error
        self._read_only = False
        super().commit()
        self.monitor.reach("after", subject)

    def rollback(self) -> None:
        self._read_only, self._last_dml = False, ""
        super().rollback()

    def delegate(self, sql: str) -> None:
        super().execute(sql)

    def run(self, sql: str, *parameters: object) -> Any:
        try:
            cursor = self._conn.execute(sql, parameters or None)
        except psycopg.Error as error:
            if self._conn.closed:
                raise postgres._session_terminated() from error
            raise postgres._backend_error(error) from error
        row = cursor.fetchone() if cursor.description else None
        return row[0] if row else None

    @contextmanager
    def _watched(self, sql: str, rows: Rows) -> Iterator[Statement]:
        log.debug("%s: %s", self.monitor.user, sql)
        # A test's own calls hold its patterns, and must not set them off.
        exempt = "standin." in sql.lower()
        if not exempt:
            self.monitor.executing(sql)
        fine = "FF" in sql.upper() and any(
            isinstance(value, str) and FINER_THAN_MICROSECONDS.search(value)
            for row in rows
            for value in row
        )
        try:
            prepared = statement.prepare(sql, self._settings.longest_name, fine)
            if prepared.category is Category.DML:
                self._last_dml = sql
            yield prepared
        except BackendError as error:
            log.debug("%s: %s", self.monitor.user, error.ora_message)
            raise self._reworded(error) from error
        if not exempt:
            self.monitor.reach("after", sql)

    def _reworded(self, error: BackendError) -> BackendError:
        """Oracle hides an object from a user who has no privilege at all on it."""
        if error.ora_code == 904 and re.search('"(CTID|XMIN|TABLEOID)"', error.ora_message):
            return ora(904, "a view has neither ROWID nor ORA_ROWSCN")
        if "function dbms_flashback" in str(error.__cause__):
            return ora(904, '"DBMS_FLASHBACK"')
        if not isinstance(error, postgres._PrivilegeDenied):
            return error
        known = self.run("SELECT standin.any_visible(%s)", error.relation)
        self._release_read_locks()
        return ora(1031 if known else 942)

    def _execute(self, prepared: Statement, binds: Sequence[Any]) -> Result:
        result: Result = super().execute(prepared.text, prepared.arrange(binds))
        return result

    def _query(self, prepared: Statement, binds: Sequence[Any]) -> Result:
        if control.REPORTS.search(prepared.text):
            control.reports(self._conn)
        names_a_table = _NAMES_A_TABLE.search(prepared.text) is not None
        in_view = self._read_only and ddl.clock.quiet_since(self._snapshot_ddl)
        if (names_a_table and not in_view) or not all(isinstance(bind, str) for bind in binds):
            return self._query_anew(prepared, binds, names_a_table)
        key = prepared.text if names_a_table else (prepared.text, *binds)
        values = list(prepared.arrange(binds))
        if plan := self._plans.find(key):
            statements = self._plans.statements(plan, values, prepare=not names_a_table)
            if (result := self._query_again(plan, statements)) is not None:
                return result
            self._plans.clear()
        result = self._query_anew(prepared, binds, names_a_table)
        # Unless seerdb has done more than run one query.
        if self._built and self._built[0] is result and len(self._built[1]) == 3:
            self._plans.keep(key, Plan(self._built[1]), values)
        self._built = None
        return result

    def _query_again(self, plan: Plan, statements: list[str]) -> Result | None:
        """None after an error or DDL, which the long way then words as Oracle does."""
        is_idle = self._conn.info.transaction_status == TransactionStatus.IDLE
        try:
            if is_idle:
                cursor = self._at_once("; ".join(statements))
            else:
                cursor = self._conn.execute("; ".join([_BEFORE_QUERY, *statements, _AFTER_QUERY]))
        except psycopg.Error:
            if not is_idle:
                self.run(_AFTER_QUERY)
            return None
        while cursor.description is None:
            cursor.nextset()
        result = self._build_result(cursor, *plan.source)
        self._built = None
        return result if self._plans.hold else None

    def _query_anew(self, prepared: Statement, binds: Sequence[Any], names_a_table: bool) -> Result:
        if not self._read_only or not names_a_table:
            return self._execute(prepared, binds)
        self.run(_BEFORE_QUERY)
        try:
            result = self._execute(prepared, binds)
            if not ddl.clock.quiet_since(self._snapshot_ddl) and self.run(
                "SELECT standin.read_a_replaced_table()"
            ):
                raise ora(1466)
            return result
        finally:
            self.run(_AFTER_QUERY)

    @contextmanager
    def _changing(self, prepared: Statement) -> Iterator[None]:
        """Tells the log's trigger what only the statement's text shows."""
        if self._read_only and prepared.category is not Category.OTHER:
            raise ora(1456)
        announce = prepared.direct_path or (prepared.assigned and self._has_log(prepared.target))
        if announce:
            columns = list(prepared.assigned)
            arguments = (prepared.target, columns, prepared.direct_path)
            self.run("SELECT standin.announce(%s, %s, %s)", *arguments)
        try:
            yield
        finally:
            if announce:
                self.run("SELECT standin.announce(NULL, NULL, false)")
        if prepared.direct_path:
            self.run("SELECT standin.loaded(%s)", prepared.target)
        if prepared.category is Category.OTHER:
            self._release_read_locks()

    def _has_log(self, table: str) -> bool:
        if ddl.clock.quiet_since(self._unlogged.get(table, -1)):
            return False
        asked = ddl.clock.finished
        if self.run("SELECT true FROM standin.logs WHERE master = to_regclass(%s)", table):
            return True
        self._unlogged[table] = asked
        return False

    def _define(self, sql: str) -> None:
        self.commit()
        if self._login_user == READER.upper():
            raise ora(1031)
        # seerdb commits halfway through its DDL. Other sessions must see all of it or none.
        vars(self._conn)["commit"] = lambda: None
        try:
            with ddl.clock.running():
                self.run(postgres._DDL_LOCK_TIMEOUT)
                ddl.execute(self, sql, self._settings.longest_name)
                self.run("SELECT standin.committing()")
                type(self._conn).commit(self._conn)
        except BaseException:
            self.rollback()
            raise
        finally:
            del vars(self._conn)["commit"]
            self._forget_schema()

    def _retrying(self, attempt: Callable[[], T]) -> T:
        """PostgreSQL can deadlock a query with DDL. Oracle cannot, so the client is not told."""
        while True:
            try:
                return attempt()
            except BackendError as error:
                if error.ora_code != _DEADLOCK:
                    raise

    def _session_statement(self, nodes: Nodes) -> None:
        if starts(nodes, "COMMIT"):
            self.commit()
        elif starts(nodes, "ROLLBACK"):
            self.rollback()
        elif starts(nodes, "SET TRANSACTION"):
            self._set_transaction(nodes[2:])
        elif starts(nodes, "ALTER SESSION SET"):
            for index in range(3, len(nodes), 3):
                self._alter_session(nodes[index : index + 3])
        else:
            self.delegate(render(nodes))

    def _set_transaction(self, nodes: Nodes) -> None:
        is_idle = self._conn.info.transaction_status == TransactionStatus.IDLE
        if self._read_only or (not is_idle and self.run("SELECT pg_current_xact_id_if_assigned()")):
            raise ora(1453)
        self._conn.commit()
        self._read_only = starts(nodes, "READ ONLY")
        if self._read_only or starts(nodes, "ISOLATION LEVEL SERIALIZABLE"):
            self._snapshot_ddl = ddl.clock.finished
            access = "READ ONLY" if self._read_only else "READ WRITE"
            # The snapshot is taken by the first query.
            self.run(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ {access}; SELECT 1")
            # Stops seerdb from ending a transaction that has written nothing.
            self._user_savepoint = True

    def _alter_session(self, setting: Nodes) -> None:
        self._plans.clear()
        name = setting[0].key
        if len(setting) < 3 or at(setting, 1).key != "=":
            raise ora(922)
        if name.startswith(_FORMATS):
            self.run(postgres._translate_admin(f"ALTER SESSION SET {render(setting)}"))
            self._release_read_locks()
        elif name in _FIXED and setting[2].text.upper() != _FIXED[name]:
            raise ora(3001, render(setting))
        elif not name.startswith(("NLS_", "DDL_LOCK_TIMEOUT", "OPTIMIZER_")):
            raise ora(2248)

    def _build_result(self, cursor: Any, *arguments: Any) -> Result:
        result: Result = super()._build_result(cursor, *arguments)
        for n, column in enumerate(result.columns):
            # seerdb sizes an expression by its values, and drivers read no byte for a size of 0.
            if column.data_type in _SIZED and not column.max_size:
                result.columns[n] = dataclasses.replace(column, data_length=1, max_size=1)
        fine = [n for n, c in enumerate(cursor.description or ()) if c.type_code in nanotime.oids]
        declared = self._declared_column_types(cursor.pgresult, fine) if fine else {}
        for n in fine:
            zoned = any(row[n] and row[n].offset is not None for row in result.rows)
            spelling, _, _, scale = declared.get(n, ("WITH TIME" * zoned, 0, 0, 9))
            kind = types.TNS_TYPE_TIMESTAMPLTZ if "LOCAL" in spelling else types.TNS_TYPE_TIMESTAMP
            kind, size = (types.TNS_TYPE_TIMESTAMPTZ, 13) if "WITH TIME" in spelling else (kind, 11)
            result.columns[n] = dataclasses.replace(
                result.columns[n], data_type=kind, data_length=size, max_size=size, scale=scale or 0
            )
        self._built = (result, arguments)
        return result

    def _operand_types(self, sql: str) -> dict[str, tuple[str, int]]:
        """Kept until the next DDL, since seerdb would ask the dictionary for every statement."""
        key = (ddl.clock.finished, tuple(postgres._from_tables(sql)))
        if key not in self._operands:
            found = super()._operand_types(sql).items()
            self._operands[key] = {name: (kind, int(size)) for name, (kind, size) in found}
        return self._operands[key]

    def _record_quoted_names(self, *_: object) -> None:
        """Nothing to record: `names.swap` tells every spelling apart."""

    def _returning_rowid(self, *_: object) -> None:
        """No last ROWID, which would cost a row of output for every row changed."""


def _is_delete_by_rowid(prepared: Statement, rows: Rows) -> bool:
    """Whether each row of binds is a ROWID and numbers, which must all match."""
    by_rowid = r"DELETE FROM \S+ (\w+) WHERE \1\.ctid = standin\.row_position\(:standin_0\) AND "
    return (
        len(rows) > 1
        and re.match(by_rowid, prepared.text) is not None
        and " OR " not in prepared.text.upper()
        and all(isinstance(n, int | Decimal) for row in rows for n in prepared.arrange(row)[1:])
    )


def _needs_casts(rows: Rows) -> bool:
    return any(
        getattr(value, "tzinfo", None) or isinstance(value, _CAST_VALUES)
        for row in rows
        for value in row
    )
