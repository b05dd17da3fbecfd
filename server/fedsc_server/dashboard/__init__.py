"""The read-only dashboard: sites online, each job's progress, and its report."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from fedsc.errors import InputError
from fedsc.monitoring.http import Request, Response, serving_http
from fedsc.resources import Resources
from fedsc.wire.address import Address
from fedsc_server.authority import Authority
from fedsc_server.dashboard.access import TOKEN_FILE, load_token, refusal
from fedsc_server.dashboard.pages import Pages
from fedsc_server.overview import Overview
from fedsc_server.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DashboardSettings:
    address: Address
    always_tls: bool = False

    @property
    def protected(self) -> bool:
        """By TLS and the token."""
        return self.always_tls or not self.address.is_loopback


@asynccontextmanager
async def serving_dashboard(
    settings: DashboardSettings, overview: Overview, authority: Authority | None
) -> AsyncIterator[None]:
    """Requests are served in threads, and reports are drawn in a process that starts once one is in view."""
    token, https, token_file = None, None, overview.store.path.with_name(TOKEN_FILE)
    if settings.protected:
        if authority is None:
            raise InputError(
                "With --insecure there is no certificate, so the dashboard can only serve loopback in plain "
                "text. Use --dashboard PORT alone, or leave out --insecure."
            )
        token, https = load_token(token_file), authority.https_context
    loop, workers = (
        asyncio.get_running_loop(),
        Workers(1, Resources(threads=1), preload="fedsc_server.dashboard.preload"),
    )

    def draw(work: Callable[[], str]) -> str:
        return asyncio.run_coroutine_threadsafe(workers.run(work), loop).result()

    pages = Pages(overview, draw, lambda: loop.call_soon_threadsafe(workers.warm))

    def respond(request: Request) -> Response:
        return refusal(request, token) or pages.respond(request.path)

    with closing(workers), serving_http(settings.address, "--dashboard", respond, https) as bound:
        if token is None:
            log.info("The dashboard is at http://%s/.", bound)
        else:
            log.info("The dashboard is at https://%s/. Its password is in %s.", bound, token_file)
        yield
