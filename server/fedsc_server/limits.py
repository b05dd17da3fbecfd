"""What one site may ask of the coordinator, and how a call is refused."""

from dataclasses import dataclass

import grpc

from fedsc.errors import FedSCError
from fedsc.v1.site_pb2 import HelloResponse
from fedsc.wire.limits import excess

#: Open `Watch` streams for one site. A further one displaces the oldest, which is most likely dead.
MAX_WATCHES = 4
MAX_UPLOADS = 2
#: An upload that sends no chunk for this long gives up its place.
STALL_SECONDS = 120
#: Uploads in flight may hold this many summaries of the largest size in memory.
UPLOAD_ROOM = 8
#: Seconds' worth of calls that may come at once.
_BURST_SECONDS = 10


class Refusal(FedSCError):
    def __init__(self, code: grpc.StatusCode, text: str) -> None:
        super().__init__(text)
        self.code = code


@dataclass(frozen=True, kw_only=True)
class Limits:
    summary_bytes: int = 256 << 20
    features: int = 1_000_000
    vectors: int = 50_000
    calls_per_second: float = 20

    def announced(self) -> HelloResponse:
        return HelloResponse(
            max_summary_bytes=self.summary_bytes, max_features=self.features, max_vectors=self.vectors
        )

    def check(self, *, size: int = 0, features: int = 0, vectors: int = 0) -> None:
        if text := excess(self.announced(), size=size, features=features, vectors=vectors):
            raise Refusal(grpc.StatusCode.OUT_OF_RANGE, text)


class RateLimit:
    """A token bucket for each caller."""

    def __init__(self, per_second: float) -> None:
        self._rate = per_second
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, caller: str, now: float) -> None:
        burst = self._rate * _BURST_SECONDS
        tokens, then = self._buckets.get(caller, (burst, now))
        tokens = min(burst, tokens + abs(now - then) * self._rate)
        if tokens < 1:
            raise Refusal(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"Over {self._rate:g} calls a second. Slow down, or have the operator raise --max-rate.",
            )
        self._buckets[caller] = (tokens - 1, now)
