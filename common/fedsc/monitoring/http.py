"""A small HTTP server for GET alone, in threads of its own."""

import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from fedsc.errors import InputError
from fedsc.wire.address import Address

#: Each takes a thread. Further ones are closed at once.
_MOST_CONNECTIONS = 64
_ALWAYS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True)
class Request:
    path: str
    headers: Message


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    kind: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


@contextmanager
def serving_http(
    address: Address,
    flag: str,
    respond: Callable[[Request], Response],
    tls: Callable[[], ssl.SSLContext] | None = None,
) -> Iterator[Address]:
    """Yields the address that was bound. `flag` is where the address came from."""
    places = threading.Semaphore(_MOST_CONNECTIONS)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def setup(self) -> None:
            if tls is not None:
                self.request.settimeout(self.timeout)
                self.request = tls().wrap_socket(self.request, server_side=True)
            super().setup()

        def finish(self) -> None:
            super().finish()
            if tls is not None:
                self.request.close()  # The server knows only the plain socket.

        def do_GET(self) -> None:
            response = respond(Request(self.path, self.headers))
            self.send_response(response.status)
            about = {"Content-Type": response.kind, "Content-Length": str(len(response.body))}
            for name, value in {**_ALWAYS, **about, **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes and reloads come every few seconds, and are not news."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

        def verify_request(self, request: Any, client_address: Any) -> bool:
            return places.acquire(blocking=False)

        def finish_request(self, request: Any, client_address: Any) -> None:
            try:
                super().finish_request(request, client_address)
            finally:
                places.release()

        def handle_error(self, request: Any, client_address: Any) -> None:
            """Nor is a caller that hangs up."""

    try:
        server = Server((address.host, address.port), Handler)
    except OSError as error:
        raise InputError(f"Cannot serve {flag[2:]} on {address}: {error.strerror}. Change {flag}.") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield replace(address, port=server.server_port)
        finally:
            server.shutdown()
