"""What a client sends after its login: batches, procedure calls and transaction requests."""

import struct
from decimal import Decimal

from sqlserver.datatypes import (
    BIT,
    DAY,
    DAYS_TO_1900,
    MINUTE,
    NULL,
    OPAQUE,
    TRAITS,
    Type,
    plain,
    scaled,
)
from sqlserver.errors import unsupported

_NAMES = {traits.id: name for name, traits in TRAITS.items() if name not in OPAQUE}
_BY_SIZE = {
    0x26: {1: "tinyint", 2: "smallint", 4: "int", 8: "bigint"},
    0x6D: {4: "real", 8: "float"},
    0x6E: {4: "smallmoney", 8: "money"},
    0x6F: {4: "smalldatetime", 8: "datetime"},
    0x68: {1: BIT.name},
    0x24: {16: "uniqueidentifier"},
}
_LEVELS = ("", "READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE", "SNAPSHOT")
_EXECUTESQL = 10


class _Reader:
    def __init__(self, message: bytes) -> None:
        self._message = message
        # The headers repeat the transaction's descriptor, which the session already knows.
        self._position = int.from_bytes(message[:4], "little")

    @property
    def remaining(self) -> int:
        return len(self._message) - self._position

    def take(self, count: int) -> bytes:
        if count > self.remaining:
            raise ConnectionAbortedError("a request ends too early")
        self._position += count
        return self._message[self._position - count : self._position]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def text(self, characters: int) -> str:
        return self.take(2 * characters).decode("utf-16-le", "surrogatepass")

    def counted(self, size: int) -> bytes | None:
        length = self.number(size)
        return None if length == 256**size - 1 else self.take(length)

    def chunked(self) -> bytes | None:
        if self.number(8) == 2**64 - 1:
            return None
        return b"".join(iter(lambda: self.take(self.number(4)), b""))


def batch(message: bytes) -> str:
    reader = _Reader(message)
    return reader.text(reader.remaining // 2)


def transaction(message: bytes) -> str:
    """The request, as the batch that does the same."""
    reader = _Reader(message)

    def begin() -> str:
        level = _LEVELS[reader.number(1)]
        return f"SET TRANSACTION ISOLATION LEVEL {level}; " * bool(level) + "BEGIN TRANSACTION"

    request = reader.number(2)
    if request == 5:
        return begin()
    if request not in (7, 8) or reader.text(reader.number(1)):
        raise unsupported("savepoints and distributed transactions")
    ending = "COMMIT" if request == 7 else "ROLLBACK"
    return f"{ending}; {begin()}" if reader.number(1) & 1 else ending


def call(message: bytes) -> tuple[str, list[tuple[str, object, Type]]]:
    """The procedure's name, and each argument's name, stored form and type."""
    reader = _Reader(message)
    length = reader.number(2)
    if length == 0xFFFF and reader.number(2) != _EXECUTESQL:
        raise unsupported("prepared statements and cursors")
    procedure = "sp_executesql" if length == 0xFFFF else reader.text(length)
    reader.take(2)
    arguments = []
    while reader.remaining:
        name = reader.text(reader.number(1))
        if reader.number(1) & 1:
            raise unsupported("output parameters")
        arguments.append((name, *_argument(reader)))
    return procedure, arguments


def _argument(reader: _Reader) -> tuple[object, Type]:
    code = reader.number(1)
    name = _NAMES.get(code, "")
    if code == 0x1F:
        return None, NULL
    if code in _BY_SIZE:
        type_ = plain(_BY_SIZE[code][reader.number(1)])
    elif name in ("decimal", "numeric"):
        _, precision, scale = reader.take(3)
        type_ = Type(name, precision=precision, scale=scale)
    elif name == "date":
        type_ = plain(name)
    elif name in ("time", "datetime2", "datetimeoffset"):
        type_ = scaled(name, reader.number(1))
    elif name and TRAITS[name].family in ("string", "binary"):
        return _string(reader, Type(name))
    else:
        raise unsupported(f"parameters of type {code:#x}")
    data = reader.take(reader.number(1))
    return (_scalar(data, type_) if data else None), type_


def _string(reader: _Reader, type_: Type) -> tuple[object, Type]:
    if type_.name == "xml":
        reader.take(1)
        data = reader.chunked()
    else:
        width = 2 if type_.is_comparable else 4
        limit = reader.number(width)
        reader.take(5 if type_.family == "string" else 0)
        data = reader.chunked() if (width, limit) == (2, 0xFFFF) else reader.counted(width)
    if type_.family == "binary":
        return data, Type("varbinary")
    if type_.is_unicode:
        return None if data is None else data.decode("utf-16-le", "surrogatepass"), Type("nvarchar")
    return None if data is None else data.decode("cp1252", "replace"), Type("varchar")


def _scalar(data: bytes, type_: Type) -> object:
    if type_.family == "integer":
        return int.from_bytes(data, "little", signed=len(data) > 1)
    if type_.family == "float":
        return struct.unpack("<f" if len(data) == 4 else "<d", data)[0]
    if type_.family == "money":
        return Decimal(f"{int.from_bytes(data[4:] + data[:4], 'little', signed=True)}e-4")
    if type_.family == "decimal":
        return Decimal(f"{'-+'[data[0]]}{int.from_bytes(data[1:], 'little')}e-{type_.scale}")
    if type_.family == "guid":
        return data[10:] + data[8:10] + data[6:8] + data[4:6] + data[:4]
    if type_.name == "datetime":
        days, steps = struct.unpack("<iI", data)
        return (days + DAYS_TO_1900) * DAY + (steps * 100_000 + 1) // 3
    if type_.name == "smalldatetime":
        days, minutes = struct.unpack("<HH", data)
        return (days + DAYS_TO_1900) * DAY + minutes * MINUTE
    width = 0 if type_.name == "date" else scaled("time", type_.scale).size
    ticks = int.from_bytes(data[:width], "little") * 10 ** (7 - type_.scale)
    ticks += int.from_bytes(data[width : width + 3], "little") * DAY
    if type_.name == "datetimeoffset":
        return Decimal(f"{ticks}.{int.from_bytes(data[-2:], 'little', signed=True) + 1000:04}")
    return ticks
