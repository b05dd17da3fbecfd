"""HOST:PORT, and the proxy on the way there."""

import ipaddress
import re
import urllib.request
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlsplit

from fedsc.errors import InputError


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]{1,253})):(\d{1,5})", text.strip(), re.ASCII)
        if not match or int(match[3]) > 65535:
            raise InputError(f"{flag} {text!r} is not HOST:PORT. Write it as hub.example.org:7443.")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"


@dataclass(frozen=True, repr=False)
class Proxy:
    """An HTTP CONNECT proxy. Messages name its address, and never its login."""

    address: Address
    #: "user:password", or empty.
    login: str
    url: str

    @classmethod
    def towards(cls, coordinator: Address, given: str | None) -> Self | None:
        """--proxy, or else the environment's. gRPC alone would miss HTTPS_PROXY and would proxy loopback."""
        if (
            given is None
            and not coordinator.is_loopback
            and not urllib.request.proxy_bypass(str(coordinator))
        ):
            given = urllib.request.getproxies().get("https")
        if not given:
            return None
        try:
            parts = urlsplit(given if "://" in given else f"http://{given}")
            host, port = parts.hostname, parts.port or 80
        except ValueError:
            host = None
        if not host or parts.scheme != "http" or parts.path.strip("/"):
            raise InputError("Write the proxy as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT.")
        login = parts.netloc.rpartition("@")[0]
        if "@" in unquote(login):
            raise InputError('gRPC cannot send a proxy login that holds "@". Use a login without one.')
        address = Address(host, port)
        return cls(address, unquote(login), f"http://{login}@{address}" if login else f"http://{address}")
