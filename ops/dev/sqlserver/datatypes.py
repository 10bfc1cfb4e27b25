"""SQL Server's types, and how PostgreSQL holds each.

Strings are `bpchar` without a length, which keeps trailing spaces and ignores them in comparisons.
Times are counts of 100 ns since the year 1; a datetimeoffset counts in UTC and carries its offset
in the fraction. A uniqueidentifier is its bytes, in the order in which SQL Server compares them.
A hierarchyid is its path, and a spatial value is its serialized bytes, both unchecked.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

MAX = -1
DAY = 864_000_000_000
MINUTE = 600_000_000
DAYS_TO_1900 = 693_595


class Traits(NamedTuple):
    id: int
    family: str
    storage: str
    size: int
    precision: int = 0
    scale: int = 0
    user_id: int = 0
    """Only the CLR types, which share an `id`, have one of their own."""


# From the lowest precedence to the highest.
TRAITS = {
    "null": Traits(56, "null", "int", 4, 10),
    "binary": Traits(173, "binary", "bytea", 8000),
    "varbinary": Traits(165, "binary", "bytea", 8000),
    "char": Traits(175, "string", "bpchar", 8000),
    "varchar": Traits(167, "string", "bpchar", 8000),
    "nchar": Traits(239, "string", "bpchar", 8000),
    "nvarchar": Traits(231, "string", "bpchar", 8000),
    "uniqueidentifier": Traits(36, "guid", "bytea", 16),
    "timestamp": Traits(189, "binary", "bytea", 8),
    "image": Traits(34, "binary", "bytea", 16),
    "text": Traits(35, "string", "bpchar", 16),
    "ntext": Traits(99, "string", "bpchar", 16),
    "bit": Traits(104, "integer", "smallint", 1, 1),
    "tinyint": Traits(48, "integer", "smallint", 1, 3),
    "smallint": Traits(52, "integer", "smallint", 2, 5),
    "int": Traits(56, "integer", "int", 4, 10),
    "bigint": Traits(127, "integer", "bigint", 8, 19),
    "smallmoney": Traits(122, "money", "numeric(10,4)", 4, 10, 4),
    "money": Traits(60, "money", "numeric(19,4)", 8, 19, 4),
    "decimal": Traits(106, "decimal", "numeric", 17, 38, 38),
    "numeric": Traits(108, "decimal", "numeric", 17, 38, 38),
    "real": Traits(59, "float", "real", 4, 24),
    "float": Traits(62, "float", "float8", 8, 53),
    "time": Traits(41, "time", "bigint", 5, 16, 7),
    "date": Traits(40, "time", "bigint", 3, 10),
    "smalldatetime": Traits(58, "time", "bigint", 4, 16),
    "datetime": Traits(61, "time", "bigint", 8, 23, 3),
    "datetime2": Traits(42, "time", "bigint", 8, 27, 7),
    "datetimeoffset": Traits(43, "time", "numeric", 10, 34, 7),
    "xml": Traits(241, "string", "bpchar", MAX),
    "sql_variant": Traits(98, "variant", "bytea", 8016),
    "hierarchyid": Traits(240, "string", "bpchar", 892, user_id=128),
    "geometry": Traits(240, "binary", "bytea", MAX, user_id=129),
    "geography": Traits(240, "binary", "bytea", MAX, user_id=130),
}
PRECEDENCE = {name: rank for rank, name in enumerate(TRAITS)}
SIZED = ("binary", "varbinary", "char", "varchar", "nchar", "nvarchar")
SCALED = ("time", "datetime2", "datetimeoffset")
OLD_LOBS = ("text", "ntext", "image")
# These have no form on the wire here, and no order.
OPAQUE = ("sql_variant", "hierarchyid", "geometry", "geography")


@dataclass(frozen=True)
class Type:
    name: str
    length: int = MAX
    precision: int = 0
    scale: int = 0
    collation: str = ""

    @property
    def family(self) -> str:
        return TRAITS[self.name].family

    @property
    def is_number(self) -> bool:
        return self.family in ("integer", "money", "decimal", "float")

    @property
    def is_unicode(self) -> bool:
        return self.name in ("nchar", "nvarchar", "ntext", "xml")

    @property
    def is_max(self) -> bool:
        return self.name in SIZED and self.length == MAX

    @property
    def is_comparable(self) -> bool:
        return self.name not in (*OLD_LOBS, *OPAQUE, "xml")

    @property
    def size(self) -> int:
        """`max_length` in sys.columns."""
        if self.name in SIZED:
            return MAX if self.is_max else self.length * (1 + self.is_unicode)
        if self.family == "decimal":
            return 5 + 4 * sum(self.precision > limit for limit in (9, 19, 28))
        if self.name in SCALED:
            return TRAITS[self.name].size - (self.scale < 5) - (self.scale < 3)
        return TRAITS[self.name].size

    @property
    def storage(self) -> str:
        if self.family == "decimal":
            return f"numeric({self.precision},{self.scale})"
        return TRAITS[self.name].storage

    @property
    def collate(self) -> str:
        """The clause that makes PostgreSQL compare such values as SQL Server does."""
        name = self.collation.upper()
        if self.family != "string":
            return ""
        if "_BIN" in name:
            return ' COLLATE "C"'
        if "_CS_" in name:
            return ' COLLATE "und-x-icu"'
        return " COLLATE mssql.ci_ai" if "_AI" in name else " COLLATE mssql.ci"


def plain(name: str) -> Type:
    return Type(name, precision=TRAITS[name].precision, scale=TRAITS[name].scale)


def scaled(name: str, scale: int) -> Type:
    return Type(name, precision=TRAITS[name].precision - 8 + scale + (scale > 0), scale=scale)


def sized(name: str, length: int) -> Type:
    """Of that length, or (max) if that is too long."""
    fits = 0 <= length <= (4000 if name[0] == "n" else 8000)
    return Type(name, max(length, 1) if fits else MAX)


NULL, BIT, INT, BIGINT, FLOAT = map(plain, ("null", "bit", "int", "bigint", "float"))
SYSNAME = Type("nvarchar", 128)
STRING = Type("nvarchar")
LSN = Type("binary", 10)


@dataclass(frozen=True)
class Value:
    """An expression in PostgreSQL's SQL."""

    sql: str
    type: Type
    name: str = ""
    nullable: bool = True


# PostgreSQL can hold neither NUL nor half a surrogate pair, so private-use characters stand in.
_HIDDEN = {0: 0x10F000} | {0xD800 + n: 0x10F001 + n for n in range(0x800)}
_REVEALED = {hidden: shown for shown, hidden in _HIDDEN.items()}
_TO_HIDE = re.compile("[\0\ud800-\udfff]")
_TO_REVEAL = re.compile("[\U0010f000-\U0010f800]")


def quote(text: str) -> str:
    if _TO_HIDE.search(text):
        text = text.translate(_HIDDEN)
    return "'" + text.replace("'", "''") + "'"


def reveal(text: str) -> str:
    return text if text.isascii() or not _TO_REVEAL.search(text) else text.translate(_REVEALED)


def constant(stored: object, type_: Type) -> Value:
    """A literal for a value in its stored form."""
    if stored is None:
        return Value(f"NULL::{type_.storage}", type_)
    text = "\\x" + stored.hex() if isinstance(stored, bytes) else str(stored)
    return Value(f"{quote(text)}::{type_.storage}", type_)
