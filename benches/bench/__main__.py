"""The command line: run the chosen sections, and merge their figures into the results."""

import argparse
import contextlib
import os
import shutil
import sys
import time
import traceback
from pathlib import Path

from bench import ROOT, peer, pipeline, report
from bench.oracle import Oracle
from bench.results import DEFAULT_FILE, Results
from bench.sections import SECTIONS, cost, heap
from bench.trial import Trial

WORK = ROOT / ".cache/bench-work"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description="See docs/performance.md.")
    parser.add_argument("--only", metavar="A,B", help=f"some of: {', '.join(SECTIONS)}")
    parser.add_argument("--runs", type=int, default=5, help="to take the median of (5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size (1)")
    parser.add_argument("--results", type=Path, default=DEFAULT_FILE, metavar="FILE")
    parser.add_argument("--heap", type=int, metavar="MB", help="the peer's, instead of that found")
    parser.add_argument(
        "--find-heap",
        action="store_true",
        help="find the peer's smallest heap that keeps 90%% of its speed, then run any --only",
    )
    arguments = parser.parse_args()
    everything = [] if arguments.find_heap else list(SECTIONS)
    arguments.only = arguments.only.split(",") if arguments.only else everything
    if unknown := set(arguments.only) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")
    return arguments


def main() -> None:
    arguments = parse()
    results = Results(arguments.results)
    failed: list[str] = []
    source = Oracle(os.environ["ORACLE_CONNECT"])
    chosen = [(name, measure) for name, measure in SECTIONS.items() if name in arguments.only]
    if arguments.find_heap:
        chosen.insert(0, ("heap", heap.measure))
    shutil.rmtree(WORK, ignore_errors=True)

    with contextlib.ExitStack() as peers:

        def warm_peer(collector: peer.Collector) -> peer.Worker:
            megabytes = arguments.heap or int(results.median("heap/smallest_mb") or heap.AMPLE_MB)
            worker = peers.enter_context(peer.worker(WORK, megabytes, collector))
            cost.warm_up(trial, worker)
            return worker

        for name, measure in chosen:
            # An idle JVM still takes some of the cores.
            peers.close()
            print(name, flush=True)
            trial = Trial(WORK / name, arguments.runs, arguments.scale, source, warm_peer)
            trial.directory.mkdir(parents=True)
            began = time.monotonic()
            try:
                measure(trial)
            except Exception:
                traceback.print_exc()
                failed.append(name)
                continue
            print(f"{name} took {time.monotonic() - began:.0f} s\n", flush=True)
            # Under a prefix, the process that is measured is the profiler.
            if not pipeline.PREFIX:
                results.put(name, arguments.scale, trial.figures)
                results.save()

    print("BENCH_PREFIX is set, so nothing was kept." if pipeline.PREFIX else report.text(results))
    if failed:
        sys.exit(f"failed: {', '.join(failed)}; the logs are in {os.path.relpath(WORK)}")


if __name__ == "__main__":
    main()
