"""The names of types, with their lengths, precisions and scales."""

from sqlserver.datatypes import MAX, SCALED, SIZED, SYSNAME, TRAITS, Type, plain, scaled, sized
from sqlserver.errors import SqlError
from sqlserver.tsql.tokens import Tokens

_SYNONYMS = {"integer": "int", "dec": "decimal", "rowversion": "timestamp", "character": "char"}


def type_name(tokens: Tokens, default_length: int = 1) -> Type:
    name = "float" if tokens.accept("DOUBLE PRECISION") else tokens.name().lower()
    name = _SYNONYMS.get(name, name)
    if name == "sysname":
        return SYSNAME
    if name not in TRAITS or name == "null":
        raise SqlError(2715, f"Cannot find data type {name}.")
    sizes = tokens.enclosed_list(_size) if tokens.at("(") else []
    if name in SIZED:
        length = sizes[0] if sizes else default_length
        if sized(name, length).length != length or (length == MAX and "var" not in name):
            raise SqlError(131, f"The size ({length}) is not allowed for the type '{name}'.")
        return Type(name, length)
    if name in ("decimal", "numeric"):
        precision, scale = (*sizes, 0)[:2] if sizes else (18, 0)
        if not (1 <= precision <= 38 and 0 <= scale <= precision):
            raise SqlError(2750, f"Precision {precision} with scale {scale} is invalid.")
        return Type(name, precision=precision, scale=scale)
    if name in SCALED:
        if sizes and not 0 <= sizes[0] <= 7:
            raise SqlError(1002, f"Specified scale {sizes[0]} is invalid.")
        return scaled(name, sizes[0] if sizes else 7)
    if sizes and name != "float":
        raise SqlError(2716, f"Cannot specify a column width on data type {name}.")
    return plain("real" if sizes and sizes[0] <= 24 else name)


def _size(tokens: Tokens) -> int:
    return MAX if tokens.accept("MAX") else tokens.integer()
