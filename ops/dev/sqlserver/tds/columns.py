"""Each type on the wire: its description, and a function that encodes its values."""

import struct
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any, NamedTuple

from sqlserver.datatypes import (
    DAY,
    DAYS_TO_1900,
    MINUTE,
    OLD_LOBS,
    OPAQUE,
    TRAITS,
    Type,
    Value,
    reveal,
)
from sqlserver.errors import unsupported

COLLATION = bytes.fromhex("0904d00034")
Encode = Callable[[Any], bytes]
_EXACT = Context(prec=80)
_NULLABLE_CODES = {"integer": 0x26, "float": 0x6D, "money": 0x6E, "time": 0x6F}
_FORMATS = {"bit": "B", "tinyint": "B", "smallint": "h", "int": "i", "bigint": "q", "null": "i"}
_FORMATS |= {"real": "f", "float": "d"}
_short, _long = struct.Struct("<H").pack, struct.Struct("<I").pack


class Codec(NamedTuple):
    description: bytes
    encode: Encode


def codec(column: Value) -> Codec:
    type_ = column.type
    if type_.name in OPAQUE:
        raise unsupported(f"sending a {type_.name}")
    code, size = TRAITS[type_.name].id, type_.size
    if type_.family in ("string", "binary"):
        return _variable(type_)
    if fixed := _fixed(type_):
        # A column that cannot be NULL has a type code of its own, and values without a length.
        if not column.nullable:
            return Codec(bytes([0x32 if type_.name == "bit" else code]), fixed)
        code = code if type_.name == "bit" else _NULLABLE_CODES.get(type_.family, 0x26)
        description, encode = bytes([code, size]), fixed
    elif type_.family == "decimal":
        description, encode = bytes([code, 17, type_.precision, type_.scale]), _decimal(type_)
    elif type_.family == "guid":
        description, encode = bytes([code, size]), _guid
    else:
        description = bytes([code] if type_.name == "date" else [code, type_.scale])
        encode = _time(type_)
    length = bytes([size])
    return Codec(description, lambda value: length + encode(value))


def _fixed(type_: Type) -> Encode | None:
    if type_.name in _FORMATS:
        return struct.Struct("<" + _FORMATS[type_.name]).pack
    return _PACKED.get(type_.name)


def _money(value: Decimal) -> bytes:
    return struct.pack("<iI", *divmod(int(value.scaleb(4)), 1 << 32))


def _datetime(ticks: int) -> bytes:
    return struct.pack("<iI", ticks // DAY - DAYS_TO_1900, (ticks % DAY * 3 + 50_000) // 100_000)


def _smalldatetime(ticks: int) -> bytes:
    return struct.pack("<HH", ticks // DAY - DAYS_TO_1900, ticks % DAY // MINUTE)


_PACKED: dict[str, Encode] = {
    "money": _money,
    "smallmoney": lambda value: struct.pack("<i", int(value.scaleb(4))),
    "datetime": _datetime,
    "smalldatetime": _smalldatetime,
}


def _guid(stored: bytes) -> bytes:
    return stored[12:] + stored[10:12] + stored[8:10] + stored[6:8] + stored[:6]


def _decimal(type_: Type) -> Encode:
    scale, width = type_.scale, type_.size - 1

    def encode(value: Decimal) -> bytes:
        digits = int(_EXACT.scaleb(value, scale))
        return (b"\0" if digits < 0 else b"\1") + abs(digits).to_bytes(width, "little")

    return encode


def _time(type_: Type) -> Encode:
    unit, size = 10 ** (7 - type_.scale), type_.size
    if type_.name == "date":
        return lambda ticks: (ticks // DAY).to_bytes(3, "little")
    if type_.name == "time":
        return lambda ticks: (ticks // unit).to_bytes(size, "little")
    width = size - (3 if type_.name == "datetime2" else 5)

    def moment(ticks: int) -> bytes:
        days, time = divmod(ticks, DAY)
        return int(time // unit | days << 8 * width).to_bytes(width + 3, "little")

    def with_offset(stored: Decimal) -> bytes:
        ticks, offset = divmod(int(stored.scaleb(4)), 10_000)
        return moment(ticks) + struct.pack("<h", offset - 1000)

    return moment if type_.name == "datetime2" else with_offset


def _variable(type_: Type) -> Codec:
    code = bytes([TRAITS["binary" if type_.name == "timestamp" else type_.name].id])
    collation = COLLATION if type_.family == "string" else b""
    raw: Encode = bytes
    if type_.family == "string":
        how = ("utf-16-le", "surrogatepass") if type_.is_unicode else ("cp1252", "replace")
        raw = lambda text: reveal(text).encode(*how)  # noqa: E731

    def counted(value: Any) -> bytes:
        data = raw(value)
        return _short(len(data)) + data

    def chunked(value: Any) -> bytes:
        data = raw(value)
        chunks = (data[start : start + 8000] for start in range(0, len(data), 8000))
        body = b"".join(_long(len(chunk)) + chunk for chunk in chunks)
        return struct.pack("<Q", len(data)) + body + bytes(4)

    def pointed(value: Any) -> bytes:
        data = raw(value)
        return b"\x10" + bytes(24) + _long(len(data)) + data

    if type_.name in OLD_LOBS:
        table_name = b"\x01\x01\x00t\x00"
        return Codec(code + _long(2**31 - 1 - type_.is_unicode) + collation + table_name, pointed)
    if type_.name == "xml":
        return Codec(code + b"\0", chunked)
    if type_.is_max:
        return Codec(code + b"\xff\xff" + collation, chunked)
    return Codec(code + _short(type_.size) + collation, counted)
