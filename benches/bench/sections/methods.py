"""The other capture methods and the older protocol, beside every-change logs at the same size."""

from bench import rounds
from bench.oracle import EVERY_CHANGE, NET_CHANGE, ROWSCN, presenting
from bench.shapes import ORDERS
from bench.source import Source
from bench.sqlserver import CDC, CHANGE_TRACKING, SqlServer
from bench.trial import Trial

ROWS = 100_000


def measure(trial: Trial) -> None:
    for method in (EVERY_CHANGE, NET_CHANGE, ROWSCN):
        measure_one(trial, method, trial.source, method)
    with presenting("12.1", trial.directory) as older:
        measure_one(trial, "12.1", older, EVERY_CHANGE)
    for method in (CHANGE_TRACKING, CDC):
        measure_one(trial, method, SqlServer(), method)


def measure_one(trial: Trial, name: str, source: Source, method: str) -> None:
    rows = trial.sized(ROWS)
    with source.table(ORDERS, method, rows) as table:
        for _ in range(trial.runs):
            trial.note_round(name, rounds.ours(trial.directory, source, table, rows))
