"""A session's cursor cache. Like Oracle, it neither translates nor plans a repeated query anew."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import psycopg

from standin import ddl

_PLANS_MAX = 64


@dataclass
class Plan:
    # What seerdb describes a result by: the translated text, the original, and the parameters.
    source: tuple[str, str, dict[str, Any] | None]
    # What runs it once it is prepared.
    call: str = ""


class Plans:
    """Holds only while no DDL runs, since a translation depends on the schema."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._plans: dict[Hashable, Plan] = {}
        self._ddl = ddl.clock.finished
        self._prepared = 0
        self._has_leftovers = False

    @property
    def hold(self) -> bool:
        return ddl.clock.quiet_since(self._ddl)

    def clear(self) -> None:
        self._plans.clear()
        self._ddl, self._has_leftovers = ddl.clock.finished, self._prepared > 0

    def find(self, key: Hashable) -> Plan | None:
        if not self.hold or len(self._plans) > _PLANS_MAX:
            self.clear()
        return self._plans.get(key)

    def keep(self, key: Hashable, plan: Plan, values: list[object]) -> None:
        """Unless seerdb changed the values, since others are then to take their places."""
        if list((plan.source[2] or {}).values()) == values:
            self._plans[key] = plan

    def statements(self, plan: Plan, values: list[object], prepare: bool) -> list[str]:
        """What runs the plan, the query last. A plan from when a log was empty would scan it once
        it is large, so only the dictionary's queries should be prepared, with their values."""
        if plan.call:
            return [plan.call]
        translated, _, names = plan.source
        parameters = names and dict(zip(names, values, strict=True))
        text = psycopg.ClientCursor(self._connection).mogrify(translated, parameters)
        if not prepare:
            return [text]
        self._prepared += 1
        first = ["DEALLOCATE ALL"] * self._has_leftovers
        first.append(f"PREPARE standin_{self._prepared} AS {text}")
        plan.call, self._has_leftovers = f"EXECUTE standin_{self._prepared}", False
        return [*first, plan.call]
