"""/metrics and /healthz over HTTP, for probes that hold no certificate."""

import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from fedsc.errors import InputError
from fedsc.wire.address import Address


@contextmanager
def serving_metrics(
    address: Address,
    registry: CollectorRegistry,
    healthy: Callable[[], bool],
    tls: Callable[[], ssl.SSLContext] | None = None,
) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def setup(self) -> None:
            if tls is not None:
                self.request.settimeout(self.timeout)
                self.request = tls().wrap_socket(self.request, server_side=True)
            super().setup()

        def do_GET(self) -> None:
            status, body = 404, b"Try /metrics or /healthz.\n"
            if self.path == "/metrics":
                status, body = 200, generate_latest(registry)
            elif self.path == "/healthz":
                status, body = (200, b"ok\n") if healthy() else (503, b"not ready\n")
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes come every few seconds, and are not news."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

        def handle_error(self, request: Any, client_address: Any) -> None:
            """Nor is a probe that hangs up."""

    try:
        server = Server((address.host, address.port), Handler)
    except OSError as error:
        raise InputError(f"Cannot serve metrics on {address}: {error.strerror}. Change --metrics.") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()
