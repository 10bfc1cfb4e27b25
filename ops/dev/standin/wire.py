"""Replaces parts of seerdb's wire protocol: for speed, for LOB cursors, and to inject faults."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from seerdb.common import tns
from seerdb.common import tns_consts as types
from seerdb.common.exceptions import Truncated
from seerdb.server import session
from seerdb.server.backend import Backend, BackendError
from seerdb.server.framing import PacketStream

from standin import values
from standin.faults import Monitor
from standin.values import Row

LobFinder = Callable[[list[tns.ColumnMeta], list[Row]], list[tuple[bytes, bool]]]

_thread = threading.local()
_general_query = session._answer_query
_general_skip = session._skip_piggybacks
_general_fetch = session._answer_fetch
_general_completion = session._complete_message
_NO_LOBS = session._TempLobs()


def attend(stream: PacketStream, monitor: Monitor) -> None:
    """Says which session this thread serves."""
    _thread.stream, _thread.monitor = stream, monitor


class Cursors(session._Cursors):
    """Hands out a result in linear time, where seerdb copies the remainder at every fetch."""

    def take(self, cursor_id: int, count: int) -> tuple[list[tns.ColumnMeta], list[Row]]:
        if cursor_id not in self._open:
            return [], []
        columns, rows = self._open[cursor_id]
        if not isinstance(rows, _Reversed):
            rows = _Reversed(reversed(rows))
            self._open[cursor_id] = (columns, rows)
        batch = [rows.pop() for _ in range(min(count, len(rows)))]
        self.note_delivered(cursor_id, len(batch))
        if not rows:
            del self._open[cursor_id]
        return columns, batch


class _Reversed(list[Row]):
    pass


class _Gathering:
    """Reads all the packets that have arrived, where seerdb would parse again after each."""

    def __init__(self, stream: PacketStream) -> None:
        self._stream = stream
        self.write_packet = stream.write_packet

    def read_packet(self, *, within: float) -> tuple[int, bytes] | None:
        first = self._stream.read_packet(within=within)
        if first is None or first[0] != types.TNS_DATA:
            return first
        parts = [first[1]]
        with suppress(TimeoutError):
            while (packet := self._stream.read_packet(within=0.001)) and packet[0] == first[0]:
                parts.append(packet[1])
        return first[0], b"".join(parts)


def complete_message(
    stream: PacketStream, body: bytes, parse: Callable[[bytes], object]
) -> bytes | None:
    return _general_completion(cast(PacketStream, _Gathering(stream)), body, parse)


def parse_reexecute(payload: bytes, **cursor: Any) -> tns.ReexecuteRequest:
    """Asks for more where a packet ends between two rows of an array, which seerdb would run."""
    request = tns.parse_reexecute(payload, **cursor)
    is_array = payload[1] == types.TNS_FUNC_REEXECUTE and cursor.get("bind_types")
    if is_array and len(request.bind_rows) < request.fetch:
        raise Truncated(f"{len(request.bind_rows)} of {request.fetch} rows of binds")
    return request


def skip_piggybacks(body: bytes, *arguments: Any) -> bytes:
    """Reads on where a list of cursors or LOBs to close fills more than one packet."""
    try:
        return _general_skip(body, *arguments)
    except Truncated:
        whole = complete_message(_thread.stream, body, lambda b: _general_skip(b, *arguments))
        if whole is None:
            raise
        return _general_skip(whole, *arguments)


def unless_scalar(find_lobs: LobFinder) -> LobFinder:
    """Spares a look at every cell of a result that can hold no LOB."""

    def find(columns: list[tns.ColumnMeta], rows: list[Row]) -> list[tuple[bytes, bool]]:
        if all(column.data_type in values.SCALARS for column in columns):
            return []
        return find_lobs(columns, rows)

    return find


def answer_query(
    stream: PacketStream, backend: Backend, request: Any, cursors: Cursors, *lobs: Any
) -> list[tuple[bytes, bool]]:
    """Tells a new execution from the second call that a query with LOBs makes to define them.

    seerdb goes by whether rows are left, which is wrong for abandoned and for empty results.
    """
    if cursors.query_sql(request.cursor) and not request.sql:
        if not request.define_types:
            cursors._open.pop(request.cursor, None)
            if cursors.defines(request.cursor):
                # As Oracle does, keep the cursor and its defines, and describe nothing again.
                cursors.set_bind_types(request.cursor, request.bind_types)
                session._answer_reexecute_binds(stream, backend, request, cursors, _NO_LOBS)
                return []
        elif not cursors.has(request.cursor):
            cursors.set_defines(request.cursor, request.define_types)
            empty = tns.encode_fetch_response([], [], cursor_id=request.cursor)
            stream.write_packet(types.TNS_DATA, empty)
            return []
    return _general_query(stream, backend, request, cursors, *lobs)


def encode_query_response(columns: list[tns.ColumnMeta], rows: list[Row], **options: Any) -> bytes:
    # Oracle fetches nothing before LOBs are defined, so it cannot yet say that there are no rows.
    if not rows and session._defers_inline_rows(columns):
        options["more"] = True
    return tns.encode_query_response(columns, rows, **options)


def answer_fetch(stream: PacketStream, request: Any, cursors: Cursors) -> list[tuple[bytes, bool]]:
    monitor: Monitor = _thread.monitor
    monitor.current = cursors.query_sql(request.cursor) or monitor.current
    try:
        monitor.reach("fetch", monitor.current)
    except BackendError as error:
        cursors._open.pop(request.cursor, None)
        stream.write_packet(types.TNS_DATA, tns.encode_error(error.ora_code, error.ora_message))
        return []
    return _general_fetch(stream, request, cursors)


def encode_rows(rows: list[Row], columns: list[tns.ColumnMeta], *, fetch: int = 15) -> bytes:
    _thread.monitor.sent(len(rows))
    return values.encode_rows(rows, columns, fetch)
