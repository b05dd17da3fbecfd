"""Payloads of any size, as pieces well under gRPC's limit of 4 MiB a message."""

import hashlib
from collections.abc import Iterator

from fedsc.errors import InputError
from fedsc.v1.job_pb2 import Blob

#: Small enough that a slow link shows progress, large enough that the cost of a message vanishes.
CHUNK_BYTES = 256 << 10


def announce(data: bytes) -> Blob:
    return Blob(size=len(data), sha256=hashlib.sha256(data).hexdigest())


def split(data: bytes) -> Iterator[bytes]:
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


class Assembly:
    """Collects the chunks of a blob, and never holds more than was announced."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._data = bytearray()

    @property
    def complete(self) -> bool:
        return len(self._data) == self._blob.size

    def add(self, chunk: bytes) -> None:
        if not chunk or len(self._data) + len(chunk) > self._blob.size:
            raise InputError(f"The chunks do not add up to the announced {self._blob.size:,} bytes.")
        self._data += chunk

    def finish(self) -> bytes:
        data = bytes(self._data)
        if announce(data) != self._blob:
            raise InputError("The chunks do not match their announced size and digest.")
        return data
