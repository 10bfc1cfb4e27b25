"""The JSON file of results. A section that runs again replaces only its own entry."""

import json
import os
import re
import statistics
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

from bench import ROOT

DEFAULT_FILE = ROOT / "benches/results.json"


class Entry(TypedDict):
    date: str
    commit: str
    machine: str
    scale: float
    figures: dict[str, list[float]]


class Results:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.sections: dict[str, Entry] = json.loads(file.read_text()) if file.exists() else {}

    def median(self, path: str) -> float | None:
        """Of the figure named `section/figure`, if it was measured."""
        section, _, figure = path.partition("/")
        samples = self.sections[section]["figures"].get(figure) if section in self.sections else []
        return statistics.median(samples) if samples else None

    def put(self, section: str, scale: float, figures: dict[str, list[float]]) -> None:
        self.sections[section] = Entry(
            date=datetime.now(UTC).date().isoformat(),
            commit=_commit(),
            machine=_machine(),
            scale=scale,
            figures=figures,
        )

    def save(self) -> None:
        self._file.write_text(json.dumps(self.sections, indent=1) + "\n")


def _commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout

    # The benchmark itself writes these two.
    changes = git("status", "--porcelain", "--", ":!benches/results.json", ":!docs")
    return git("describe", "--always").strip() + "-dirty" * bool(changes)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else os.uname().machine}, {memory:.0f} GiB"
