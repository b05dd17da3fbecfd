"""Which sites are connected, and the means to wake or end their streams."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from grpc import StatusCode

from fedsc_server.limits import MAX_WATCHES, Refusal


@dataclass(eq=False)
class Watcher:
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    refusal: Refusal | None = None

    def end(self, refusal: Refusal) -> None:
        self.refusal = refusal
        self.woken.set()


class Presence:
    def __init__(self) -> None:
        self.last_seen: dict[str, float] = {}
        self._watchers: dict[str, list[Watcher]] = {}

    def __len__(self) -> int:
        return len(self._watchers)

    def __contains__(self, site: object) -> bool:
        return site in self._watchers

    @contextmanager
    def watching(self, site: str) -> Iterator[Watcher]:
        watcher, watchers = Watcher(), self._watchers.setdefault(site, [])
        watchers.append(watcher)
        for displaced in watchers[:-MAX_WATCHES]:
            text = f"Over {MAX_WATCHES} streams are open as {site}. Run one agent for each site."
            displaced.end(Refusal(StatusCode.RESOURCE_EXHAUSTED, text))
        try:
            yield watcher
        finally:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[site]

    def wake_all(self) -> None:
        for watchers in self._watchers.values():
            for watcher in watchers:
                watcher.woken.set()

    def end(self, site: str, refusal: Refusal) -> None:
        for watcher in self._watchers.get(site, []):
            watcher.end(refusal)

    def end_all(self, refusal: Refusal) -> None:
        for site in self._watchers:
            self.end(site, refusal)
