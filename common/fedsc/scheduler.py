"""Reaching the workers of a Dask scheduler."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fedsc.errors import FedSCError, InputError

_PATIENCE_SECONDS = 10


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    """A client that has workers. A task that is lost inside the block becomes a message."""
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
        try:
            yield client
        except (distributed.KilledWorker, distributed.client.FutureCancelledError, OSError):
            raise FedSCError(
                f"The Dask cluster at {address} lost a task. Check its workers' logs, and run again."
            ) from None
