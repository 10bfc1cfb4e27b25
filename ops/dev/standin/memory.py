"""Spares seerdb from working through a statement's text again, as Oracle's cursor cache does."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from seerdb.common import sqltext
from seerdb.server.backends import postgres

# Each takes only the text, and no caller changes what it gives.
_OF_TEXT_ALONE = {
    sqltext: ("strip_non_bind_text", "is_reusable_dml", "placeholder_count"),
    postgres: (
        "_column_visibility",
        "_computed_operands",
        "_concatenated_columns",
        "_converted_columns",
        "_formatted_datetimes",
        "_from_tables",
        "_interval_literal_items",
        "_lob_substr_items",
        "_nchar_items",
        "_nine_digit_items",
        "_number_conditions",
        "_plain_quoting",
        "_quote_reserved_names",
        "_refuse_dml_on_dual",
        "_refuse_reserved_bind_names",
        "_rewritten_idioms",
        "_select_list_items",
        "_top_level_words",
        "_translated_batch",
    ),
}

_remember = functools.lru_cache(maxsize=256)


def install() -> None:
    """To be called once the stand-in's SQL is in place."""
    for module, functions in _OF_TEXT_ALONE.items():
        for name in functions:
            setattr(module, name, _remember(getattr(module, name)))
    # seerdb asks this after every statement, and a function keeps its plan.
    postgres._DDL_GENERATION = "standin.ddl_generation()"
    tokens = _replayed(sqltext.sql_tokens)
    for module in _OF_TEXT_ALONE:
        vars(module)["sql_tokens"] = tokens


def _replayed(generate: Callable[[str], Iterator[Any]]) -> Callable[[str], Iterator[Any]]:
    whole = _remember(lambda text: tuple(generate(text)))
    return lambda text: iter(whole(text))
