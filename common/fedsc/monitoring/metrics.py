"""/metrics and /healthz over HTTP, for probes that hold no certificate."""

import ssl
from collections.abc import Callable
from contextlib import AbstractContextManager

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from fedsc.monitoring.http import Request, Response, serving_http
from fedsc.wire.address import Address


def serving_metrics(
    address: Address,
    registry: CollectorRegistry,
    healthy: Callable[[], bool],
    tls: Callable[[], ssl.SSLContext] | None = None,
) -> AbstractContextManager[Address]:
    def respond(request: Request) -> Response:
        if request.path == "/metrics":
            return Response(200, generate_latest(registry), CONTENT_TYPE_LATEST)
        if request.path == "/healthz":
            return Response(200, b"ok\n") if healthy() else Response(503, b"not ready\n")
        return Response(404, b"Try /metrics or /healthz.\n")

    return serving_http(address, "--metrics", respond, tls)
