"""The flags that say how to reach a coordinator."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsc_cli.offline.options import Command, Flags, as_flags

if TYPE_CHECKING:
    from fedsc.wire.admin import Admin

PANEL = "Connection"
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_PLAIN = "Plain text, and no identities. For tests."
Insecure = Annotated[bool, typer.Option("--insecure", help=_PLAIN, rich_help_panel=PANEL)]
Connect = Callable[[], AbstractContextManager["Admin"]]

_FLAGS: Flags = {
    "coordinator": ("--coordinator", str, "HOST:PORT", "Default: the address in the credential."),
    "credential": ("--credential", Path, "FILE", "admin.credential, from the coordinator's state."),
    "name": ("--name", str, "SITE", "Default: the certificate's."),
    "proxy": ("--proxy", str, "URL", "An HTTP CONNECT proxy. Default: HTTPS_PROXY."),
    "ca": ("--tls-ca", Path, None, "With your own certificate: the CA to trust."),
    "certificate": ("--tls-cert", Path, None, "Your own certificate."),
    "key": ("--tls-key", Path, None, "Its key."),
    "insecure": ("--insecure", bool, None, _PLAIN),
}


def _flags(
    name: str, build: Callable[[dict[str, Any]], object], *fields: str
) -> Callable[[Command], Command]:
    flags = {field: flag for field, flag in _FLAGS.items() if field in ("coordinator", "proxy", *fields)}
    return partial(as_flags, name=name, flags=flags, panel=PANEL, build=build)


def _connector(given: dict[str, Any]) -> Connect:
    from fedsc.wire.admin import admin_route, calling

    return lambda: calling(admin_route(**given))


#: These replace the parameter `connect: Connect`. Sites have no identities to manage with --insecure.
with_admin_flags = _flags("connect", _connector, "credential", "insecure")
with_secure_admin_flags = _flags("connect", _connector, "credential")
#: These replace the parameter `dialling`, which gets the flags that were given.
with_site_flags = _flags("dialling", dict, "name", "ca", "certificate", "key", "insecure")
with_joining_flags = _flags("dialling", dict)
