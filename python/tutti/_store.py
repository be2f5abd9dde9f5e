"""Reading a store."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from ._arguments import AnyPath, builtin
from ._results import InputError, Rows

# How long to wait for a command that is writing to the store. SQLite's own wait cannot be
# interrupted, so it is kept short and repeated.
BUSY_TIMEOUT_S = 60
BUSY_WAIT_S = 0.25


def read(
    db: AnyPath = "tutti.db", sql: str = "SELECT * FROM results", parameters: Iterable[object] = ()
) -> Rows:
    """Returns every row of a store, or the rows of a query with a value for each `?` or `:name`."""
    # SQLite needs the right to write, to undo a transaction whose writer was killed. It makes no
    # file in this mode, and does without that right if the file is read-only.
    uri = Path(db).expanduser().absolute().as_uri() + "?mode=rw"
    try:
        with closing(sqlite3.connect(uri, BUSY_WAIT_S, uri=True)) as store:
            store.execute("PRAGMA query_only = ON")
            cursor = _query(store, sql, _values_of(parameters))
            columns = _columns_of(cursor)
            return Rows((dict(zip(columns, row)) for row in cursor), columns)
    except sqlite3.Error as error:
        raise InputError(f"{db}: {error}") from None


def _query(
    store: sqlite3.Connection, sql: str, values: dict[str, object] | list[object]
) -> sqlite3.Cursor:
    deadline_s = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            return store.execute(sql, values)
        except sqlite3.OperationalError as error:
            if str(error) != "database is locked" or time.monotonic() > deadline_s:
                raise


def _values_of(parameters: Iterable[object]) -> dict[str, object] | list[object]:
    if isinstance(parameters, Mapping):
        return {name: builtin(value) for name, value in parameters.items()}
    if isinstance(parameters, (str, bytes, set)) or not isinstance(parameters, Iterable):
        raise InputError(f"a query's parameters are a list or a dict, not {parameters!r}")
    return [builtin(value) for value in parameters]


def _columns_of(cursor: sqlite3.Cursor) -> list[str]:
    columns = [column[0] for column in cursor.description or ()]
    for name in columns:
        if columns.count(name) > 1:
            raise InputError(f"the query has two columns named {name!r}; rename one with AS")
    return columns
