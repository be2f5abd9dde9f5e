"""Running the command: showing its progress, collecting its output, and stopping its workers."""

from __future__ import annotations

import fcntl
import math
import os
import selectors
import signal
import subprocess
import sys
import termios
import time
import tty
from contextlib import suppress
from typing import NamedTuple

from . import _executable
from ._messages import Messages

EXIT_BAD_INPUT = 2

# How often the progress line is brought up to date while the command is silent.
POLL_INTERVAL_S = 0.25
READ_BYTES = 1 << 16

# How long an interrupted command has to remove its temporary files, before it is killed.
GRACE_S = 2.0

# A program that ignores or handles SIGCHLD may lose its children's exit statuses, and Python then
# reports 0. This shell adds the status to the output, as a last line.
STATUS_SHELL = ["/bin/sh", "-c", '"$@"; printf "\\n%d" $?', "sh"]
SHELL_SIGNAL_BASE = 128


class Result(NamedTuple):
    exit_status: int
    output: str
    notes: str  # the messages that have not been shown yet, other than the error
    error: str


def execute(arguments: list[str]) -> Result:
    """Runs the command in a session of its own, with a pseudo-terminal as its standard error.

    On a terminal the command reports its progress after every point. The kernel also hangs up on
    the session when Python closes the terminal, so the command ends even if Python is killed.
    """
    loses_status = signal.getsignal(signal.SIGCHLD) != signal.SIG_DFL
    command = [*(STATUS_SHELL if loses_status else []), _executable.find(), *arguments]
    terminal, command_end = os.openpty()
    tty.setraw(command_end)
    with open(terminal, "rb", buffering=0), open(command_end, "wb", buffering=0) as stderr:
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**os.environ, "TERM": "dumb"},  # a plugin's compiler then uses no colours
            start_new_session=True,
            preexec_fn=_take_terminal,
        ) as process:
            messages = Messages(sys.stderr)
            try:
                stderr.close()
                output = _collect(process, terminal, messages)
                exit_status = process.wait()
            except BaseException:
                _stop(process, terminal, messages)
                raise
            finally:
                messages.erase_progress()
    if loses_status:
        output, exit_status = _split_status(output)
    if exit_status < 0:
        return Result(exit_status, output, messages.take(), _describe_signal(-exit_status))
    error = messages.take_error() if exit_status else ""
    return Result(exit_status, output, messages.take(), error)


def _stop(process: subprocess.Popen[bytes], terminal: int, messages: Messages) -> None:
    """Returns when the command's last worker has gone."""
    try:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        _collect(process, terminal, messages, time.monotonic() + GRACE_S)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        _collect(process, terminal, messages)
        process.wait()


def _split_status(output: str) -> tuple[str, int]:
    """Takes STATUS_SHELL's line off the output. A signal gives a negative status."""
    before, _, line = output.rpartition("\n")
    if not line.isdigit():  # the shell was killed too
        return output, -signal.SIGKILL
    status = int(line)
    return before, SHELL_SIGNAL_BASE - status if status > SHELL_SIGNAL_BASE else status


def _take_terminal() -> None:
    fcntl.ioctl(2, termios.TIOCSCTTY, 0)


def _describe_signal(number: int) -> str:
    return f"the command was ended by signal {number} ({signal.strsignal(number)})"


def _collect(
    process: subprocess.Popen[bytes], terminal: int, messages: Messages, until_s: float = math.inf
) -> str:
    """Reads until every process has closed both streams, and returns the standard output."""
    assert process.stdout
    output = bytearray()
    with selectors.DefaultSelector() as streams:
        streams.register(process.stdout, selectors.EVENT_READ, output.extend)
        streams.register(terminal, selectors.EVENT_READ, messages.add)
        while streams.get_map() and time.monotonic() < until_s:
            ready = streams.select(POLL_INTERVAL_S)
            for stream, _ in ready:
                data = b""
                with suppress(OSError):  # a terminal reports its end as an error
                    data = os.read(stream.fd, READ_BYTES)
                stream.data(data)
                if not data:
                    streams.unregister(stream.fd)
            messages.show_progress(is_silent=not ready)
    return output.decode(errors="replace")
