"""Messages and progress bars, on standard error. Users' text is never read as markup."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

T = TypeVar("T")

LOG_LINE_SECONDS = 30
listeners: list[Callable[[], None]] = []
"""Called at every sign of progress."""


def is_first_process() -> bool:
    """Under torchrun, it alone speaks."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK") == "0"


_console = Console(
    stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=not is_first_process()
)


def printable(text: str) -> str:
    """`text` with control characters and undecodable bytes spelt out, safe for a terminal or a table."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    _console.print(printable(message))


def pulse() -> None:
    for listener in listeners:
        listener()


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar with the time left; in a log file, a line now and then. Yields the function that advances it."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=_console,
        transient=True,
        disable=not _console.is_terminal,
        speed_estimate_period=300,
    )
    task = bar.add_task(printable(label), total=total, completed=done)
    started = logged = time.monotonic()
    count = done

    def advance(amount: int) -> None:
        nonlocal count, logged
        count += amount
        bar.advance(task, amount)
        pulse()
        now = time.monotonic()
        if bar.disable and total and count > done and now - logged > LOG_LINE_SECONDS:
            logged = now
            say(f"{label}: {count}/{total}, {duration((now - started) / (count - done) * (total - count))} left")

    with bar:
        yield advance


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance(1)
