"""Events per CPU-second beside the peer's, and statements while draining."""

from bench import peer, rounds
from bench.oracle import EVERY_CHANGE
from bench.shapes import ORDERS
from bench.trial import Trial

ROWS = 100_000
WARM_UP_ROUNDS = 3


def warm_up(trial: Trial, worker: peer.Worker) -> None:
    rows = trial.sized(ROWS)
    with peer.peer_table(ORDERS, rows) as table:
        for _ in range(WARM_UP_ROUNDS):
            spans = rounds.peers(worker, table, rows)
            rates = ", ".join(f"{name} {span.per_cpu_second:,.0f}" for name, span in spans.items())
            print(f"  the peer warms up: {rates}", flush=True)


def measure(trial: Trial) -> None:
    rows, worker = trial.sized(ROWS), trial.peer(peer.LEAST_CPU)
    with (
        trial.source.table(ORDERS, EVERY_CHANGE, rows) as table,
        peer.peer_table(ORDERS, rows) as twin,
    ):
        # In turns, so that a slow spell of the machine falls on both.
        for _ in range(trial.runs):
            spans = rounds.ours(trial.directory, trial.source, table, rows)
            trial.note_round("ours", spans)
            trial.note("statements_per_10000", spans["drain"].statements * 10_000 / rows)
            trial.note_round("peer", rounds.peers(worker, twin, rows))
    trial.note("peer.heap_mb", worker.heap_mb)
