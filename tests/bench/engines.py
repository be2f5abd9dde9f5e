#!/usr/bin/env python3
"""Prints how far the fast engine is from the exact one, and how well it knows its own error.

The cases are those of engine_cases.py. One that the exact engine does not finish in time is left
out, and counted. The exit status is 1 if the fast engine misses an aim.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from engine_cases import FAMILIES, draw_cases

WORST_PERCENT = 5
MEDIAN_PERCENT = 1
COVERED_FRACTION = 0.95  # of the times, those that are within their own error_percent


@dataclass
class Comparison:
    case: str
    error_percent: float
    stated_percent: float

    def is_covered(self) -> bool:
        return abs(self.error_percent) <= self.stated_percent + 1e-6


def simulate(tutti: str, flags: str, engine: str, limit_s: float) -> list[dict] | None:
    """The rows of the collective, or of each job. None if that takes too long."""
    command = [tutti, "sim", *flags.split(), "--engine", engine, "--db", ":memory:"]
    with subprocess.Popen(
        command + ["--format", "json", "--no-verify"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=limit_s)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None
    rows = [json.loads(line) for line in output.splitlines()]
    if any("use --engine fast" in (row["detail"] or "") for row in rows):
        return None
    return [
        {column: row.get(column) for column in ("time_us", "error_percent")}
        for row in rows
        if row["status"] == "ok" and not row["operation"]
    ]


def print_line(name: str, comparisons: list[Comparison]) -> bool:
    """Returns whether the aims are met."""
    errors = sorted(abs(one.error_percent) for one in comparisons)
    covered = sum(one.is_covered() for one in comparisons)
    stated = statistics.median(one.stated_percent for one in comparisons)
    median, centile = statistics.median(errors), errors[int(0.95 * (len(errors) - 1))]
    print(
        f"{name:12}{len(errors):6}{median:10.2f}{centile:8.2f}{errors[-1]:8.2f}"
        f"{stated:16.2f}{covered:9}"
    )
    return (
        errors[-1] <= WORST_PERCENT
        and median <= MEDIAN_PERCENT
        and covered >= COVERED_FRACTION * len(errors)
    )


def report(comparisons: list[Comparison], cases: dict[str, str]) -> bool:
    print("family       times  median %  95th %   worst   median stated  covered")
    for family, _ in FAMILIES:
        own = [one for one in comparisons if one.case.startswith(family.__name__)]
        if own:
            print_line(family.__name__, own)
    meets_aims = print_line("all", comparisons)
    for one in sorted(comparisons, key=lambda one: -abs(one.error_percent)):
        if abs(one.error_percent) > WORST_PERCENT or not one.is_covered():
            errors = f"{one.error_percent:+.2f}%, stated {one.stated_percent:.2f}%"
            print(f"{one.case}: {errors}: {cases[one.case]}")
    return meets_aims


def compare(options: argparse.Namespace, cases: dict[str, str]) -> list[Comparison]:
    known = options.exact.read_text().splitlines() if options.exact.exists() else []
    exact: dict[str, list[dict] | None] = dict(json.loads(line) for line in known)

    def compare_case(case: str) -> list[Comparison]:
        if case not in exact:
            exact[case] = simulate(options.tutti, cases[case], "exact", options.limit)
            with options.exact.open("a") as file:
                print(json.dumps([case, exact[case]]), file=file)
        if not exact[case]:
            return []
        fast = simulate(options.tutti, f"{cases[case]} {options.flags}", "fast", 600) or []
        return [
            Comparison(case, 100 * (ours["time_us"] / true["time_us"] - 1), ours["error_percent"])
            for ours, true in zip(fast, exact[case] or [], strict=True)
        ]

    with ThreadPoolExecutor(options.cores) as pool:
        comparisons = [one for found in pool.map(compare_case, cases) for one in found]
    slow = sum(exact[case] is None for case in cases)
    unserved = sum(exact[case] == [] for case in cases)
    print(f"Of {len(cases)} cases, {slow} were too slow and {unserved} could not be served.")
    return comparisons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tutti", help="the program, such as build/tutti")
    parser.add_argument("--rounds", type=int, default=62, help="of 23 cases each")
    parser.add_argument("--first", type=int, default=0, help="the first round")
    parser.add_argument("--families", default="", help="only these, with commas between")
    parser.add_argument("--limit", type=float, default=30, help="seconds for each exact run")
    parser.add_argument("--exact", type=Path, help="a file that keeps the exact times")
    parser.add_argument("--flags", default="", help="more flags for the fast engine")
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.exact = options.exact or Path(scratch) / "exact"
        cases = draw_cases(range(options.first, options.first + options.rounds), Path(scratch))
        if options.families:
            families = options.families.split(",")
            cases = {name: cases[name] for name in cases if name.partition("-")[0] in families}
        sys.exit(not report(compare(options, cases), cases))


if __name__ == "__main__":
    main()
