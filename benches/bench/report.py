"""Turns the results into the tables and the chart of docs/performance.md."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench import ROOT, chart
from bench.results import DEFAULT_FILE, Results
from bench.targets import PHASES, TARGETS, number

BEGIN, END = "<!-- figures: begin -->", "<!-- figures: end -->"
RATES = {
    "per_cpu_second": "events per CPU-second",
    "per_second": "events a second",
    "peak_mb": "MB",
}
SIDES = {"ours": "highwater", "peer": "Debezium"}


def _table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    top = [f"### {title}", "", f"| {' | '.join(head)} |", "|---" * len(head) + "|"]
    return "\n".join([*top, *lines]) if lines else ""


def _cases(
    results: Results, section: str, title: str, columns: dict[str, str], ranges: bool = False
) -> str:
    """A row for each case whose figures are named `case.column`."""
    figures = results.sections[section]["figures"] if section in results.sections else {}

    def cell(name: str) -> str:
        median, samples = results.median(f"{section}/{name}"), figures.get(name, [])
        if median is None:
            return ""
        spread = f" ({number(min(samples))} to {number(max(samples))})"
        return number(median) + (spread if ranges and len(samples) > 1 else "")

    ending = f".{next(iter(columns))}"
    cases = [name.removesuffix(ending) for name in figures if name.endswith(ending)]
    rows = ([SIDES.get(case, case), *(cell(f"{case}.{c}") for c in columns)] for case in cases)
    return _table(title, ["", *columns.values()], rows)


def text(results: Results) -> str:
    def shown(path: str) -> str:
        return number(results.median(path) or 0)

    rates = {
        f"{phase}.{rate}": f"{words.capitalize()}, {unit}"
        for phase, words in PHASES.items()
        for rate, unit in RATES.items()
    }
    delays = {
        "p50_ms": "p50, ms",
        "p99_ms": "p99, ms",
        "after_idle_ms": "Worst in the first second after idling, ms",
        "changes_per_second": "Changes a second",
        "core_percent": "% of a core",
        "statements_per_second": "Statements a second",
    }
    times = {
        f"{size}.{figure}": f"{shown(f'commands/rows.{size}')} rows, {unit}"
        for size in ("small", "large")
        for figure, unit in (("seconds", "s"), ("peak_mb", "MB"))
    }
    verdicts = ([target.measure, target.wanted(), *target.judge(results)] for target in TARGETS)
    runs = (
        [
            f"`{name}`",
            str(max(map(len, entry["figures"].values()))),
            f"{entry['scale']:g}",
            entry["date"],
            entry["commit"],
            entry["machine"],
        ]
        for name, entry in results.sections.items()
    )
    beside = f"Beside the peer, whose heap is {shown('cost/peer.heap_mb')} MiB"
    tables = [
        _table("Targets", ["Measure", "Target", "Measured", "Verdict"], verdicts),
        _cases(results, "cost", beside, rates, ranges=True),
        _cases(results, "latency", "Commit to consumer", delays, ranges=True),
        _cases(results, "heap", "The peer by its heap, in MiB", rates),
        _cases(results, "methods", "Capture methods", rates),
        _cases(results, "shapes", "Other shapes", rates),
        _cases(results, "commands", "Other commands", times),
        _table("Runs", ["Section", "Runs", "Scale", "Date", "Commit", "Machine"], runs),
    ]
    return "\n\n".join(filter(None, tables))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=DEFAULT_FILE, metavar="FILE")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md", metavar="FILE")
    arguments = parser.parse_args()
    results, page = Results(arguments.results), arguments.page
    if not results.sections:
        parser.error(f"{arguments.results} holds no results; run `make bench` first")
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        parser.error(f"{page} lacks {BEGIN} and {END}")
    figures = text(results)
    if drawing := chart.svg(results):
        image = page.with_suffix(".svg")
        image.write_text(drawing)
        figures = f"![highwater beside Debezium]({image.name})\n\n{figures}"
    page.write_text(f"{before}{BEGIN}\n\n{figures}\n\n{END}{after}")


if __name__ == "__main__":
    main()
