"""Saying what to install when the `fedcg` extra is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedsc.errors import FedSCError


class MissingExtraError(FedSCError, ImportError):
    """torch is not installed."""


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"FedCG needs {error.name}, which is not installed. "
            "Install the fedcg extra: pip install 'fedsc[fedcg]'"
        ) from None
