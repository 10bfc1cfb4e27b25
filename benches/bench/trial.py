"""What a section is given, and where it notes its figures."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.peer import Collector, Worker
from bench.rounds import Round
from bench.source import Source


@dataclass
class Trial:
    directory: Path
    runs: int
    scale: float
    source: Source
    # The peer, started and warmed up, until the section ends.
    peer: Callable[[Collector], Worker]
    figures: dict[str, list[float]] = field(default_factory=dict)

    def sized(self, full: int, least: int = 10) -> int:
        return max(least, round(full * self.scale))

    def note(self, figure: str, sample: float) -> None:
        self.figures.setdefault(figure, []).append(round(sample, 4))
        print(f"  {figure}: {sample:,.2f}", flush=True)

    def note_round(self, name: str, spans: Round) -> None:
        for phase, span in spans.items():
            self.note(f"{name}.{phase}.per_cpu_second", span.per_cpu_second)
            self.note(f"{name}.{phase}.per_second", span.per_second)
            self.note(f"{name}.{phase}.peak_mb", span.cost.peak_mb)
