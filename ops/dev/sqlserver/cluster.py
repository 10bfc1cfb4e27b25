"""Each database is a PostgreSQL database, copied from a template that holds our SQL."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from sqlserver.datatypes import TRAITS
from sqlserver.errors import SqlError
from sqlserver.settings import Settings

log = logging.getLogger(__name__)
Connection = psycopg.Connection[Any]

_SCRIPTS = ("catalog", "conversions", "times", "changes", "describe", "views")
_TEMPLATE, _PREFIX = "mssql_template", "mssql_db_"
_LONGEST_NAME = 63 - len(_PREFIX)


def _physical(database: str) -> str:
    return _PREFIX + database.lower()


def _open(settings: Settings, **options: Any) -> Connection:
    return psycopg.connect(settings.postgres, autocommit=True, prepare_threshold=None, **options)


def connect(settings: Settings, database: str) -> Connection:
    return _open(settings, dbname=_physical(database), options="-c cursor_tuple_fraction=1")


def _listed(admin: Connection, prefix: str) -> list[str]:
    query = "SELECT datname FROM pg_database WHERE starts_with(datname, %s)"
    return [name for (name,) in admin.execute(query, [prefix])]


def names(settings: Settings) -> list[str]:
    with _open(settings) as admin:
        return [name.removeprefix(_PREFIX) for name in _listed(admin, _PREFIX)]


def _drop(admin: Connection, name: str) -> None:
    admin.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))


def _copy(admin: Connection, source: str, target: str) -> None:
    statement = sql.SQL("CREATE DATABASE {} TEMPLATE {}")
    admin.execute(statement.format(sql.Identifier(target), sql.Identifier(source)))


def _admit(admin: Connection, name: str, allowed: bool) -> None:
    statement = sql.SQL("ALTER DATABASE {} ALLOW_CONNECTIONS {}")
    admin.execute(statement.format(sql.Identifier(name), allowed))


def install(settings: Settings) -> None:
    """Keeps all data, unless the SQL has changed since the data was written."""
    scripts = [(Path(__file__).parent / "sql" / f"{name}.sql").read_bytes() for name in _SCRIPTS]
    digest = hashlib.sha256(b"".join(scripts)).hexdigest()
    with _open(settings) as admin:
        query = "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = %s"
        if admin.execute(query, [_TEMPLATE]).fetchone() != (digest,):
            for name in _listed(admin, "mssql_"):
                log.info("discarding %s, which was made by other SQL", name)
                _drop(admin, name)
            _copy(admin, "template0", _TEMPLATE)
            with _open(settings, dbname=_TEMPLATE) as template:
                _fill(template, scripts)
            admin.execute(sql.SQL(f"COMMENT ON DATABASE {_TEMPLATE} IS {{}}").format(digest))
    for database in {"master", settings.database}:
        if database.lower() not in names(settings):
            create(settings, database)


def _fill(template: Connection, scripts: list[bytes]) -> None:
    for script in scripts:
        template.execute(script)
    types = [
        (n, t.id, t.user_id or t.id, t.size, t.precision, t.scale)
        for n, t in TRAITS.items()
        if n != "null"
    ]
    types.append(("sysname", TRAITS["nvarchar"].id, 256, 256, 0, 0))
    template.cursor().executemany("INSERT INTO mssql.types VALUES (%s, %s, %s, %s, %s, %s)", types)


def create(settings: Settings, database: str) -> None:
    if len(database.encode()) > _LONGEST_NAME:
        raise SqlError(103, f"The database name is too long. Maximum length is {_LONGEST_NAME}.")
    if database.lower() in names(settings):
        raise SqlError(1801, f"Database '{database}' already exists.")
    with _open(settings) as admin:
        _copy(admin, _TEMPLATE, _physical(database))
    with connect(settings, database) as connection:
        connection.execute("INSERT INTO mssql.database (name) VALUES (%s)", [database])


def drop(settings: Settings, database: str) -> None:
    with _open(settings) as admin:
        _drop(admin, _physical(database))


def _backup_name(database: str, device: str) -> str:
    return (
        "mssql_backup_" + hashlib.sha256(f"{database.lower()} {device}".encode()).hexdigest()[:32]
    )


def back_up(settings: Settings, database: str, device: str) -> None:
    name, backup = _physical(database), _backup_name(database, device)
    with _open(settings) as admin:
        _drop(admin, backup)
        # PostgreSQL copies only a database that nobody is connected to.
        _admit(admin, name, False)
        try:
            query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            admin.execute(query, [name])
            _copy(admin, name, backup)
        finally:
            _admit(admin, name, True)


def restore(settings: Settings, database: str, device: str) -> None:
    backup = _backup_name(database, device)
    staged = f"{backup}_restoring"
    with _open(settings) as admin:
        if backup not in _listed(admin, backup):
            raise SqlError(3201, f"Cannot open backup device '{device}'.")
        _drop(admin, staged)
        _copy(admin, backup, staged)
        # No client may see the old data under the old recovery fork.
        with _open(settings, dbname=staged) as connection:
            connection.execute("UPDATE mssql.database SET first_fork = fork, fork = DEFAULT")
        _drop(admin, _physical(database))
        statement = sql.SQL("ALTER DATABASE {} RENAME TO {}")
        admin.execute(statement.format(*map(sql.Identifier, (staged, _physical(database)))))
