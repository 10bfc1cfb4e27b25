"""The stand-in's faults and counters. All tests share them, so each pattern names a table."""

SNAPSHOT_TOO_OLD = 1555
END_OF_CHANNEL = 3113


def scans_of(table):
    """The pattern of the query for rows whose ORA_ROWSCN has moved."""
    return f'"{table}".*ORA_ROWSCN'


def chunks_of(table):
    """The pattern of the query for a range of keys."""
    return f'"{table}".*ORDER BY.*FETCH FIRST'


class Standin:
    def __init__(self, session):
        self._session = session
        self._patterns = []

    def fail(self, pattern, error, **when):
        return self._arm("fail", pattern=pattern, error=error, **when)

    def delay(self, pattern, seconds, **when):
        return self._arm("delay", pattern=pattern, seconds=seconds, **when)

    def _arm(self, kind, **arguments):
        """Returns a function that tells how often the fault has fired."""
        named = ", ".join(f"{name} => :{place}" for place, name in enumerate(arguments, 1))
        self._session.execute(f"CALL standin.{kind}({named})", *arguments.values())
        pattern = arguments["pattern"]
        self._patterns.append(pattern)
        return lambda: self._sum("fired", "faults WHERE pattern = :1", pattern)

    def rows_sent(self, text):
        """By all the queries that hold this text, in which `%` is any."""
        return self._sum("rows_sent", "statements WHERE sql_text LIKE :1", f"%{text}%")

    def calls(self, text):
        return self._sum("executions", "statements WHERE sql_text LIKE :1", f"%{text}%")

    def _sum(self, column, rows, bind):
        [found] = self._session.query(f"SELECT SUM({column}) n FROM standin.{rows}", bind)
        return int(found["N"] or 0)

    def clean_up(self):
        for pattern in self._patterns:
            self._session.execute("CALL standin.clear(:1)", pattern)
