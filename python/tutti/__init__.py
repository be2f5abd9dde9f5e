"""Tutti from Python: a thin front to the `tutti` command.

    >>> rows = tutti.sim(nodes=[2, 4], algo=["ring", "tree"], size="1M")
    >>> frame = rows.to_pandas()

Each keyword is one of the command's flags, with `_` for `-`. This package keeps no list of them:
`print(tutti.command("sim", help=True))` shows them. The manual's page is docs/python.md.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from . import _arguments, _process
from ._arguments import AnyPath
from ._results import Error, InputError, Row, Rows
from ._store import read

__all__ = [
    "Error",
    "InputError",
    "Row",
    "Rows",
    "calibrate",
    "command",
    "compare",
    "explain",
    "export",
    "import_logs",
    "merge",
    "read",
    "report",
    "run",
    "sim",
    "tune",
    "verify",
]


def sim(scenario: AnyPath | None = None, **flags: object) -> Rows:
    """Simulates every point of an experiment, and adds the rows to the store."""
    return _rows_of("sim", scenario, flags)


def run(scenario: AnyPath | None = None, **flags: object) -> Rows:
    """Runs every point for real, checks the data, and adds the rows to the store."""
    return _rows_of("run", scenario, flags)


def verify(scenario: AnyPath | None = None, **flags: object) -> Rows:
    """Proves algorithms, and returns a row for each case tried. A wrong plan raises Error."""
    return _rows_of("verify", scenario, flags)


def tune(scenario: AnyPath | None = None, **flags: object) -> Rows:
    """Writes a tuning table of the best settings for each size, or ranks a model's layouts."""
    return _rows_of("tune", scenario, flags)


def explain(scenario: AnyPath | None = None, **flags: object) -> Rows:
    """Says what sets one point's time and what would help, with a row for each statement."""
    return _rows_of("explain", scenario, flags)


def compare(scenario: AnyPath | None = None, **flags: object) -> Rows:
    """Sets each measured row of the store beside its simulation."""
    return _rows_of("compare", scenario, flags)


def report(scenario: AnyPath | None = None, **flags: object) -> Path:
    """Draws the store's rows in a page of HTML, and returns the page's path."""
    return _file_of("report", scenario, flags)


def calibrate(scenario: AnyPath | None = None, **flags: object) -> Path:
    """Fits a machine to the store's measured rows, and returns the path of its file."""
    return _file_of("calibrate", scenario, flags)


def export(scenario: AnyPath | None = None, **flags: object) -> Path:
    """Writes one point's plans as MSCCL XML or as JSON, and returns the file's path."""
    return _file_of("export", scenario, flags)


def import_logs(*logs: AnyPath | Iterable[AnyPath], **flags: object) -> None:
    """Adds logs of nccl-tests to the store, as `tutti import` does."""
    sys.stdout.write(command("import", *logs, **flags))


def merge(*stores: AnyPath | Iterable[AnyPath], **flags: object) -> None:
    """Adds the rows of other stores to the store."""
    sys.stdout.write(command("merge", *stores, **flags))


def command(name: str, /, *operands: AnyPath | Iterable[AnyPath], **flags: object) -> str:
    """Runs any of Tutti's commands, such as "list" or "doctor", and returns what it prints."""
    return _execute(name, operands, flags).output


def _execute(name: str, operands: Iterable[object], flags: dict[str, object]) -> _process.Result:
    result = _process.execute(_arguments.command_line(name, operands, flags))
    _check(result, Rows(), result.output)
    return result


def _file_of(name: str, scenario: AnyPath | None, flags: dict[str, object]) -> Path:
    """Only the command knows the file's name, which a scenario or a default may give."""
    if "help" in flags:
        raise InputError(f"tutti.command({name!r}, help=True) returns the flags")
    result = _execute(name, [scenario], flags)
    sys.stdout.write(result.output)
    return Path(re.findall("(?m)^tutti: wrote (.*)", result.notes)[-1])


def _rows_of(name: str, scenario: AnyPath | None, flags: dict[str, object]) -> Rows:
    if "format" in flags or "help" in flags:
        raise InputError(f"tutti.{name}() returns rows; tutti.command({name!r}, ...) returns text")
    arguments = _arguments.command_line(name, [scenario], {**flags, "format": "json"})
    result = _process.execute(arguments)
    # What follows the last newline is a row that a signal cut short.
    rows = Rows(json.loads(line) for line in result.output.split("\n")[:-1])
    _check(result, rows, "\n".join(row["detail"] for row in rows if row.get("status") == "failed"))
    return rows


def _check(result: _process.Result, rows: Rows, printed_cause: str) -> None:
    """Passes the command's notes on, and raises its error if it failed.

    A failed proof is a result and has no message, so the caller finds it in the output.
    """
    sys.stderr.write(result.notes)
    if result.exit_status != 0:
        kind = InputError if result.exit_status == _process.EXIT_BAD_INPUT else Error
        raise kind(result.error or printed_cause.strip(), rows)
