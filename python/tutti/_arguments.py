"""Writing Python's values as the command's arguments. The command alone checks them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, Union

from ._results import InputError

AnyPath = Union[str, "os.PathLike[str]"]


def command_line(name: str, operands: Iterable[object], flags: Mapping[str, object]) -> list[str]:
    flags = dict(flags)
    if flags.pop("help", None):
        return [name, "--help"]
    arguments = [name]
    for keyword, value in flags.items():
        flag = "--" + keyword.replace("_", "-")
        # Joined by commas, several conditions would be read as one that has a list of values.
        is_repeated = keyword == "where" and not isinstance(value, (str, Mapping))
        for each in value if is_repeated and isinstance(value, Iterable) else [value]:
            arguments += (f"{flag}={text}" for text in _flag_values(each))
    if name == "launch":  # these are a program and its own arguments
        return arguments + [str(operand) for operand in _flattened(operands)]
    return arguments + [path_text(operand) for operand in _flattened(operands)]


def _flattened(operands: Iterable[Any]) -> Iterator[Any]:
    """An operand may be None, or a list of files such as Path.glob() gives."""
    for operand in operands:
        if isinstance(operand, Iterable) and not isinstance(operand, (str, bytes)):
            yield from operand
        elif operand is not None:
            yield operand


def path_text(path: AnyPath) -> str:
    """Expands ~ as a shell would, and keeps a leading dash from being read as a flag."""
    text = os.path.expanduser(os.fsdecode(path))
    return "./" + text if text.startswith("-") else text


def builtin(value: Any) -> Any:
    """Turns enums, and the numbers and arrays of numpy and pandas, into plain values."""
    if isinstance(value, Enum):
        return value.value
    return value.tolist() if hasattr(value, "tolist") else value


def _flag_values(value: object, parameter: str = "") -> Iterator[str]:
    """None leaves the flag out. A dict repeats it, as in --set nic.rate=... --set gpu.rate=..."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flag_values(item, f"{parameter}.{key}" if parameter else str(key))
    elif value is not None:
        yield f"{parameter}={_text(value)}" if parameter else _text(value)


def _text(value: object) -> str:
    value = builtin(value)
    if value is None or isinstance(value, Mapping):
        raise InputError(f"a list cannot hold {value!r}; spell a default out, as 'auto' or 'none'")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # The largest size has 13 digits. More would show the rounding errors of numpy.geomspace.
        return f"{value:.13g}"
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.startswith("~/")):
        return path_text(value)
    if isinstance(value, (str, bytes)):
        return os.fsdecode(value)
    if isinstance(value, Iterable):
        return ",".join(map(_text, value))
    return str(value)
