"""Common values to and from their wire form, quicker than by seerdb's general code."""

import base64
import datetime
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from seerdb.common import tns
from seerdb.common import tns_consts as types

from standin.nanotime import NanoTime

Row = tuple[Any, ...]
Encoder = Callable[[Any], bytes | None]

_general_rows = tns.encode_rows
_general_binds = tns._read_bind_rows
_LENGTH = [bytes([length]) for length in range(253)]
_NATIONAL = 2
_ROW = bytes([types.TTI_RXD])
_POSITIVE = bytes.maketrans(
    bytes(int(str(pair), 16) for pair in range(100)), bytes(pair + 1 for pair in range(100))
)
_FROM_POSITIVE = bytes.maketrans(
    bytes(pair + 1 for pair in range(100)), bytes(int(str(pair), 16) for pair in range(100))
)
_pack_time = struct.Struct(">7BI").pack


def encode_rows(rows: list[Row], columns: list[tns.ColumnMeta], fetch: int) -> bytes:
    cells = (_cells([row[n] for row in rows], column) for n, column in enumerate(columns))
    encoded = map(b"".join, zip(*cells, strict=True))
    return _ROW.join([_general_rows([], columns, fetch=fetch), *encoded])


def _cells(values: list[Any], column: tns.ColumnMeta) -> list[bytes]:
    """An encoder gives a value's bytes, or None to leave the value to seerdb."""
    plain = column.inline_long_csfrm is None and column.csfrm != _NATIONAL and not column.is_oson
    encode = _ENCODERS.get(column.data_type) if plain else None
    if encode is None:
        return [tns._thin_column_value(value, column) for value in values]
    return [encode(value) or tns._thin_column_value(value, column) for value in values]


def _raw(data: object) -> bytes | None:
    return _LENGTH[len(data)] + data if type(data) is bytes and len(data) < len(_LENGTH) else None


def _text(value: object) -> bytes | None:
    return _raw(value.encode()) if type(value) is str else None


def _number(value: object) -> bytes | None:
    if type(value) not in (int, Decimal):
        return None
    whole, _, fraction = str(value).partition(".")
    digits = whole + fraction
    if not digits.isdigit() or whole == "0" or len(digits) > 38:
        return None
    # Base 100: two decimal digits read as one hexadecimal byte, then mapped to their value.
    digits = "0" * (len(whole) % 2) + digits + "0" * (len(fraction) % 2)
    mantissa = bytes.fromhex(digits).rstrip(b"\0").translate(_POSITIVE)
    return _LENGTH[len(mantissa) + 1] + _LENGTH[192 + (len(whole) + 1) // 2] + mantissa


def _time(value: object) -> bytes | None:
    if isinstance(value, NanoTime):
        return value.encode(zoned=False)
    if type(value) is not datetime.datetime:
        return None
    century, year = divmod(value.year, 100)
    date = (century + 100, year + 100, value.month, value.day)
    time = (value.hour + 1, value.minute + 1, value.second + 1, value.microsecond * 1000)
    return _pack_time(*date, *time)


def _timestamp(value: object) -> bytes | None:
    return _raw(_time(value))


def _date(value: object) -> bytes | None:
    data = _time(value)
    return _raw(data and data[:7])


def _zoned(value: object) -> bytes | None:
    return _raw(value.encode(zoned=True)) if isinstance(value, NanoTime) else None


def _unsigned(number: int) -> bytes:
    size = (number.bit_length() + 7) // 8
    return _LENGTH[size] + number.to_bytes(size)


def _rowid(value: object) -> bytes | None:
    """Its text is an object, a file, a block and a row, of 36, 18, 36 and 18 bits."""
    if type(value) is not str or len(value) != 18:
        return None
    bits = int.from_bytes(base64.b64decode("AA" + value))
    segment = _unsigned(bits >> 72) + _unsigned(bits >> 54 & 0x3FFFF)
    place = _unsigned(bits >> 18 & 0xFFFFFFFFF) + _unsigned(bits & 0x3FFFF)
    return _LENGTH[tns._RID_PRESENT] + segment + b"\0" + place


_ENCODERS: dict[int, Encoder] = {
    types.TNS_TYPE_VARCHAR: _text,
    types.TNS_TYPE_CHAR: _text,
    types.TNS_TYPE_RAW: _raw,
    types.TNS_TYPE_RID: _rowid,
    types.TNS_TYPE_NUMBER: _number,
    types.TNS_TYPE_DATE: _date,
    types.TNS_TYPE_TIMESTAMP: _timestamp,
    types.TNS_TYPE_TIMESTAMPLTZ: _timestamp,
    types.TNS_TYPE_TIMESTAMPTZ: _zoned,
}
SCALARS = {*_ENCODERS, types.TNS_TYPE_BFLOAT, types.TNS_TYPE_BDOUBLE}


def read_bind_rows(
    data: bytes, kinds: list[Any], capacities: list[int], order: list[int]
) -> tuple[list[list[Any]], bytes]:
    """Reads short text and whole numbers in linear time, where seerdb copies the remainder after
    each value. From the first row with anything else, the rest is left to seerdb."""
    decoders = [(n, _DECODERS.get(kinds[n][0])) for n in order if kinds[n][1] != _NATIONAL]
    rows, done = [], 0
    while len(decoders) == len(kinds) and not any(capacities) and data[done : done + 1] == _ROW:
        row, at = [None] * len(kinds), done + 1
        for n, decode in decoders:
            size = data[at] if at < len(data) else 0
            at += 1 + size
            if decode is None or not 0 < size < len(_LENGTH) or at > len(data):
                break
            row[n] = decode(data[at - size : at])
        if None in row:
            break
        rows.append(row)
        done = at
    others, rest = _general_binds(data[done:], kinds, capacities, order)
    return rows + others, rest


def _whole_number(data: bytes) -> int | None:
    zeros = data[0] - 191 - len(data)
    if zeros < 0 or data[0] == 0xFF:
        return None
    return int(data[1:].translate(_FROM_POSITIVE).hex() + "00" * zeros)


_DECODERS: dict[int, Callable[[bytes], Any]] = {
    types.TNS_TYPE_VARCHAR: bytes.decode,
    types.TNS_TYPE_NUMBER: _whole_number,
}
