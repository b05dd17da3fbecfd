"""The flags that bound a command's use of the machine, and its display of progress."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from fedsc.errors import InputError
from fedsc.resources import Resources

_PANEL = "Resources"
Threads = Annotated[int | None, typer.Option(help="Cores to use (default: all).", rich_help_panel=_PANEL)]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Working memory, such as 4G.", rich_help_panel=_PANEL)
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler to spread work on.", rich_help_panel=_PANEL),
]

_SECONDS_BETWEEN_LINES = 5


def parse_size(text: str, flag: str) -> int:
    """Bytes, from "512M", "4G" or "1.5 GiB". A bare number is more likely a slip than a count of bytes."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([KMGT])I?B?|B)", text.strip().upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if not size:
        raise InputError(f"{flag} {text!r} is not a size. Write a number and a unit, such as 512M or 4G.")
    return size


@contextmanager
def resources_from(threads: int | None, memory: str | None, scheduler: str | None) -> Iterator[Resources]:
    """Resources whose progress shows as bars on a terminal, and as a line every few seconds in a log."""
    memory_bytes = None if memory is None else parse_size(memory, "--memory")
    console = Console(stderr=True)
    bars = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)
    tasks: dict[str, TaskID] = {}
    logged: dict[str, float] = {}

    def draw(step: str, done: int, total: int) -> None:
        if step not in tasks:
            tasks[step] = bars.add_task(step)
            bars.start()
        bars.update(tasks[step], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(step))
        if not tasks:
            bars.stop()

    def log(step: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == total or step not in logged or now - logged[step] >= _SECONDS_BETWEEN_LINES:
            logged[step] = now
            typer.echo(f"{step}: {done:,} of {total:,}", err=True)

    try:
        yield Resources(threads, memory_bytes, scheduler, draw if console.is_terminal else log)
    finally:
        if tasks:
            bars.stop()
