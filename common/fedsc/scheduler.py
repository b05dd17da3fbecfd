"""Running tasks on the workers of a Dask scheduler."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fedsc.errors import FedSCError, InputError
from fedsc.resources import Item, Result, in_order

_PATIENCE_SECONDS = 10


def run_on_scheduler(address: str, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The result of each item, in order."""
    try:
        distributed: Any = importlib.import_module("distributed")
    except ImportError:
        raise InputError("--scheduler needs Dask. Install fedsc with its dask extra.") from None
    try:
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or drop --scheduler."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            raise InputError(f"The scheduler has no workers. Start one: dask worker {address}") from None
        # Items travel inside their tasks, not as scattered data, so that the scheduler can run a dead
        # worker's tasks again.
        ahead = 2 * sum(client.nthreads().values())
        try:
            yield from in_order(lambda item: client.submit(task, item, pure=False), items, ahead)
        except (distributed.KilledWorker, distributed.client.FutureCancelledError, OSError):
            raise FedSCError(
                f"The Dask cluster at {address} lost a task. Check its workers' logs, and run again."
            ) from None
