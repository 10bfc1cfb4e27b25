"""CAST, CONVERT, and the conversions that SQL Server makes by itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from sqlserver.datatypes import (
    DAY,
    DAYS_TO_1900,
    INT,
    MAX,
    NULL,
    OLD_LOBS,
    OPAQUE,
    PRECEDENCE,
    SCALED,
    SIZED,
    Type,
    Value,
    plain,
    scaled,
    sized,
)
from sqlserver.errors import SqlError, unsupported

Mode = Literal["explicit", "implicit", "assignment"]
_OLD_TIMES = ("datetime", "smalldatetime")
_GUID_FROM_WIRE = "'{10,11,12,13,14,15,8,9,6,7,4,5,0,1,2,3}'"
_GUID_TO_WIRE = "'{12,13,14,15,10,11,8,9,6,7,0,1,2,3,4,5}'"


def convert(value: Value, target: Type, mode: Mode = "implicit", style: int = 0) -> Value:
    source = value.type
    if source == target:
        return value
    if source == NULL:
        return replace(value, sql=f"NULL::{target.storage}", type=target)
    _check(source, target, mode)
    if target.is_number:
        sql = _to_number(value, target)
    elif target.family == "string":
        sql = _to_string(value, target, mode, style)
    elif target.family == "binary":
        sql = _to_binary(value, target, mode, style)
    elif target.family == "time":
        sql = _to_time(value, target)
    elif source.family == "string":
        sql = f"mssql.parse_guid({text(value)})"
    else:
        sql = f"mssql.pick({value.sql} || mssql.zeros(16), {_GUID_FROM_WIRE})"
    return replace(value, sql=f"({sql})::{target.storage}", type=target)


def _check(source: Type, target: Type, mode: Mode) -> None:
    names, families = {source.name, target.name}, {source.family, target.family}
    numbers = source.is_number or target.is_number
    if "sql_variant" in names or (names & set(OPAQUE) and len(families) > 1):
        raise unsupported(f"converting {source.name} to {target.name}")
    if names & set(OLD_LOBS):
        possible = len(families) == 1 or (source.name, target.name) == ("varchar", "image")
    elif "xml" in names or "guid" in families:
        possible = not numbers and "time" not in families
    elif "time" in families and numbers:
        possible = bool(names & set(_OLD_TIMES))
    else:
        possible = names != {"date", "time"}
    if not possible and mode == "explicit":
        raise SqlError(
            529, f"Explicit conversion from {source.name} to {target.name} is not allowed."
        )
    if not possible:
        raise SqlError(206, f"Operand type clash: {source.name} is incompatible with {target.name}")
    if mode != "explicit" and (
        source.name == "xml"
        or (source.family, target.family) == ("string", "binary")
        or (source.family == "time" and target.is_number)
    ):
        raise SqlError(
            257, f"Implicit conversion from {source.name} to {target.name} is not allowed."
        )


def text(value: Value) -> str:
    """As PostgreSQL's `text`, for its string functions."""
    if value.type.family != "string":
        value = convert(value, Type("nvarchar"))
    return f"mssql.text({value.sql})"


def _to_number(value: Value, target: Type) -> str:
    source, sql = value.type, value.sql
    if source.family == "string":
        sql = f"{sql}::text"
        sql += "::bigint" if target.family == "integer" and target.name != "bit" else ""
        if target.name == "bit":
            return f"{sql}::boolean::int"
    elif source.family == "binary" and target.family == "integer":
        sql = f"mssql.to_bigint({sql})"
    elif not source.is_number:
        raise unsupported(f"converting {source.name} to {target.name}")
    if target.name == "bit":
        return f"({sql} <> 0)::int"
    if target.family == "integer" and source.family in ("decimal", "float"):
        sql = f"trunc({sql})"
    return f"mssql.within(({sql})::bigint, 0, 255, 220)" if target.name == "tinyint" else sql


def _to_string(value: Value, target: Type, mode: Mode, style: int) -> str:
    source = value.type
    sql = _spell(value, target, style)
    if source.is_unicode and not target.is_unicode and "UTF8" not in target.collation.upper():
        sql = f"mssql.to_cp1252({sql})"
    if target.length == MAX:
        return sql
    if source.is_number and not (source.family == "integer" and mode == "explicit"):
        mode = "assignment"
    sql = f"{'mssql.fit' if mode == 'assignment' else 'left'}({sql}, {target.length})"
    return sql if "var" in target.name else f"mssql.pad({sql}, {target.length})"


def _spell(value: Value, target: Type, style: int) -> str:
    source, sql = value.type, value.sql
    if source.family == "string":
        return text(value)
    if source.family == "time":
        return _spell_time(value, style)
    if source.family == "guid":
        return f"mssql.format_guid({sql})"
    if source.family == "binary" and style:
        return f"'{'0x' * (style == 1)}' || upper(encode({sql}, 'hex'))"
    if source.family == "binary":
        return (
            f"mssql.from_utf16({sql})" if target.is_unicode else f"convert_from({sql}, 'WIN1252')"
        )
    if source.family == "money" and style not in (2, 126):
        return f"round({sql}, 2)::text"
    if source.family == "float" and style == 0:
        return f"to_char({sql}, '9.99999EEEE')::float8::text"
    return f"{sql}::{source.storage}::text"


def _spell_time(value: Value, style: int) -> str:
    source, ticks = value.type, local_ticks(value)
    if style == 0 and source.name in _OLD_TIMES:
        picture = "Mon DD YYYY HH12:MIAM"
        shown = f"to_char(mssql.whole_seconds({ticks}), '{picture}')"
        return rf"""regexp_replace({shown} COLLATE "default", ' 0(\d\M)', '  \1', 'g')"""
    if style in (23, 112):
        picture = "YYYY-MM-DD" if style == 23 else "YYYYMMDD"
        return f"mssql.format_time({ticks}, '{picture}', 0, false)"
    if style not in (0, 20, 21, 120, 121, 126, 127):
        raise unsupported(f"style {style}")
    iso = style >= 126
    day, time = "YYYY-MM-DD", "HH24:MI:SS"
    picture = {"date": day, "time": time}.get(source.name, day + ('"T"' if iso else " ") + time)
    scale = 0 if style in (20, 120) else source.scale
    if source.name != "datetimeoffset":
        return f"mssql.format_time({ticks}, '{picture}', {scale}, {iso})"
    if style == 127:
        return f"mssql.format_time(floor({value.sql})::bigint, '{picture}', {scale}, true) || 'Z'"
    offset = f"'{'' if iso else ' '}' || mssql.format_offset(mssql.offset_of({value.sql}))"
    return f"mssql.format_time({ticks}, '{picture}', {scale}, {iso}) || {offset}"


def _to_binary(value: Value, target: Type, mode: Mode, style: int) -> str:
    source, sql = value.type, value.sql
    length = 8 if target.name == "timestamp" else target.length
    fixed = target.name in ("binary", "timestamp")
    if source.family == "integer":
        width = length if fixed or 0 < length < source.size else source.size
        own_bytes = f"substr(int8send({sql}), {9 - source.size})"
        return f"substr(mssql.zeros({width}) || {own_bytes}, {source.size + 1})"
    if source.family == "guid":
        sql = f"mssql.pick({sql}, {_GUID_TO_WIRE})"
    elif source.family == "string" and style:
        sql = f"mssql.from_hex({text(value)}, {style == 1})"
    elif source.family == "string" and source.is_unicode:
        sql = f"mssql.to_utf16({text(value)})"
    elif source.family == "string":
        sql = f"convert_to({text(value)}, 'WIN1252')"
    elif source.family != "binary":
        raise unsupported(f"converting {source.name} to {target.name}")
    if length == MAX:
        return sql
    if mode == "assignment":
        sql = f"mssql.fit({sql}, {length})"
    return f"substr({sql} || mssql.zeros({length * fixed}), 1, {length})"


def local_ticks(value: Value) -> str:
    if value.type.name == "time":
        return f"({value.sql} + {DAYS_TO_1900 * DAY})"
    return f"mssql.local({value.sql})" if value.type.name == "datetimeoffset" else value.sql


def _to_time(value: Value, target: Type) -> str:
    if value.type.family == "string":
        parsed = f"mssql.parse_time({text(value)}, {target.name in _OLD_TIMES})"
        value = Value(parsed, plain("datetimeoffset"))
    elif value.type.is_number:
        value = Value(f"(({value.sql} + {DAYS_TO_1900}) * {DAY})::bigint", plain("datetime2"))
    elif value.type.family != "time":
        raise unsupported(f"converting {value.type.name} to {target.name}")
    ticks = local_ticks(value)
    if target.name == "date":
        return f"{ticks} / {DAY} * {DAY}"
    if target.name in _OLD_TIMES:
        return f"mssql.to_{target.name}({ticks})"
    if target.scale < 7:
        ticks = f"mssql.round_ticks({ticks}, {10 ** (7 - target.scale)})"
    if target.name == "datetimeoffset":
        offset = f"mssql.offset_of({value.sql})" if value.type.name == target.name else "0"
        return f"mssql.with_offset({ticks}, {offset})"
    return f"{ticks} % {DAY}" if target.name == "time" else ticks


def common_type(types: Sequence[Type]) -> Type:
    """The type of a CASE, a UNION or a comparison over these."""
    top = max(types, key=lambda type_: PRECEDENCE[type_.name])
    if top == NULL:
        return INT
    kin = [type_ for type_ in types if type_.family == top.family]
    if top.name in SIZED:
        length = MAX if any(t.length == MAX for t in kin) else max(t.length for t in kin)
        collation = next((t.collation for t in kin if t.collation), "")
        return replace(sized(top.name, length), collation=collation)
    if top.family == "decimal":
        numbers = [type_ for type_ in types if type_.is_number]
        whole = max(type_.precision - type_.scale for type_ in numbers)
        scale = min(max(type_.scale for type_ in numbers), 38 - whole)
        return Type(top.name, precision=whole + scale, scale=scale)
    return scaled(top.name, max(type_.scale for type_ in kin)) if top.name in SCALED else top


def unify(values: Sequence[Value]) -> list[Value]:
    type_ = common_type([value.type for value in values])
    return [convert(value, type_) for value in values]


def sort_key(value: Value) -> str:
    if value.type.name == "datetimeoffset":
        return f"floor({value.sql})"
    return f"({value.sql}){value.type.collate}"


def comparable(values: Sequence[Value]) -> list[str]:
    """Leaves a column as it is where it can, so that its index serves."""
    type_ = common_type([value.type for value in values])
    if not type_.is_comparable:
        raise SqlError(402, f"The data type {type_.name} cannot be compared.")
    if type_.name in SCALED:
        type_ = plain(type_.name)
    keys = []
    for value in values:
        exact = value.type.is_number and type_.is_number and type_.family != "float"
        alike = value.type.family == type_.family and type_.family in ("string", "binary")
        if not (exact or alike or value.type.name == type_.name):
            value = convert(value, type_)
        keys.append(sort_key(replace(value, type=type_)))
    return keys
