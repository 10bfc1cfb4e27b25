"""The peer's smallest heap that keeps 90% of its best speed, by CPU time and by wall time."""

import statistics

from bench import Failure, peer, rounds
from bench.sections import cost
from bench.shapes import ORDERS
from bench.trial import Trial

AMPLE_MB = 2048
SMALLER_MB = (1024, 512, 384, 256, 192, 128, 96)


def speeds(trial: Trial, heap_mb: int) -> list[float]:
    rows = trial.sized(cost.ROWS)
    with peer.worker(trial.directory, heap_mb, peer.LEAST_CPU) as worker:
        cost.warm_up(trial, worker)
        with peer.peer_table(ORDERS, rows) as table:
            runs = [rounds.peers(worker, table, rows) for _ in range(trial.runs)]
    for spans in runs:
        trial.note_round(str(heap_mb), spans)
    # Of a whole round, since one phase alone is too short to show a tenth.
    events = sum(span.events for span in runs[0].values())
    return [
        events / statistics.median(sum(span.cost.cpu for span in run.values()) for run in runs),
        events / statistics.median(sum(span.cost.seconds for span in run.values()) for run in runs),
    ]


def measure(trial: Trial) -> None:
    smallest, best = AMPLE_MB, speeds(trial, AMPLE_MB)
    for heap_mb in SMALLER_MB:
        try:
            pairs = list(zip(speeds(trial, heap_mb), best, strict=True))
        except Failure as failure:
            if "OutOfMemoryError" not in str(failure):
                raise
            break
        if any(now < 0.9 * most for now, most in pairs):
            break
        # The largest heap is not always the fastest.
        smallest, best = heap_mb, [max(pair) for pair in pairs]
    trial.note("smallest_mb", smallest)
