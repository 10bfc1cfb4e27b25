"""Adjustments to seerdb's internals, which is why its version is pinned."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from seerdb.common import tns
from seerdb.common.crypto import VFR_12C_SHA2
from seerdb.server import auth, handshake, lockout, session
from seerdb.server.backends import postgres

from standin import names, values, wire
from standin.settings import Settings

log = logging.getLogger(__name__)

_ENCRYPTION_REQUIRED = 0x1000
_ORA_CODES = {
    "21000": 1427,  # a single-row subquery returned more
    "22007": 1861,  # a literal does not match its format
    "22008": 1847,  # a day or month out of range
    "25006": 1456,  # DML in a read-only transaction
    "40001": 8177,  # cannot serialize
    "40P01": 60,  # deadlock
    "42701": 1430,  # the added column exists
    "42702": 918,  # an ambiguous column
    "42803": 979,  # not a GROUP BY expression
    "42804": 932,  # inconsistent types
    "57014": 1013,  # cancelled
}


def replace(module: Any, name: str, value: object) -> None:
    """Fails when seerdb no longer has the name, where plain assignment would do nothing."""
    getattr(module, name)
    setattr(module, name, value)


def apply(settings: Settings) -> None:
    # The Rust driver knows only the 12c verifier. The constant is the flag sent with the challenge.
    challenge = functools.partial(auth.make_challenge, verifier_type=VFR_12C_SHA2)
    replace(session, "make_challenge", challenge)
    replace(tns, "VFR_11G_SHA1", VFR_12C_SHA2)
    replace(lockout, "failed", _log_failed_login)
    if settings.encryption == "required":
        # Without this flag, a client that offers no encryption would be let in.
        flags = handshake._ACCEPT_LARGE_RESERVED | _ENCRYPTION_REQUIRED
        replace(handshake, "_ACCEPT_LARGE_RESERVED", flags)

    # Debian's orafce lacks this setting, and PostgreSQL 15 lacks IS JSON.
    missing = postgres._ORAFCE_SESSION_SETTINGS_BASE + "; "
    remaining = postgres._ORAFCE_SESSION_SETTINGS.replace(missing, "")
    replace(postgres, "_ORAFCE_SESSION_SETTINGS", remaining)
    helpers = postgres._HELPER_FUNCTIONS_DDL.replace("$1 IS JSON", "$1::text::json IS NOT NULL")
    replace(postgres, "_HELPER_FUNCTIONS_DDL", helpers)

    replace(postgres, "_SEARCH_PATH_TAIL", "standin_public, " + postgres._SEARCH_PATH_TAIL)
    # Here DDL waits for running queries too, which it never does in Oracle.
    replace(postgres, "_DDL_LOCK_TIMEOUT", "SET LOCAL lock_timeout = '10s'")
    replace(postgres, "_oracle_column_name", names.swap)
    replace(postgres, "_translate_column_types", _sparing_quotes(postgres._translate_column_types))
    replace(postgres, "_CountedCursor", _Cursor)
    postgres._SQLSTATE_TO_ORA.update(_ORA_CODES)

    replace(tns, "encode_rows", wire.encode_rows)
    replace(tns, "_read_bind_rows", values.read_bind_rows)
    replace(session, "_answer_fetch", wire.answer_fetch)
    replace(session, "_answer_query", wire.answer_query)
    replace(session, "encode_query_response", wire.encode_query_response)
    replace(session, "_skip_piggybacks", wire.skip_piggybacks)
    replace(session, "parse_reexecute", wire.parse_reexecute)
    replace(session, "_Cursors", wire.Cursors)
    replace(session, "_complete_message", wire.complete_message)
    for name in ("oci_lob_contents", "object_lob_contents"):
        replace(session, name, wire.unless_scalar(getattr(session, name)))


class _Cursor(postgres._CountedCursor):
    """Keeps one of seerdb's subqueries correlated.

    PostgreSQL would otherwise run it for every table, and fail if one is being dropped.
    """

    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        if isinstance(query, str):
            query = query.replace(r"ora_is_json\(')", r"ora_is_json\(' OFFSET 0)")
        return super().execute(query, params, **options)


def _sparing_quotes(translate: Callable[[str], str]) -> Callable[[str], str]:
    """seerdb would take the column "DATE" for a type."""

    def spared(text: str) -> str:
        masked, contents = postgres._mask_quoted(text)
        return str(postgres._unmask_quoted(translate(masked), contents))

    return spared


def _log_failed_login(user: str) -> float:
    """Neither delays nor locks the account, since tests share one user."""
    log.info("failed login: ORA-01017 for %r", user.upper())
    return 0
