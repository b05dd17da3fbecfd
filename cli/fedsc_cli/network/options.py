"""The flags that say how to reach a coordinator."""

from pathlib import Path
from typing import Annotated

import typer

PANEL = "Connection"

Coordinator = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Default: the address in the credential.", rich_help_panel=PANEL),
]
AdminCredential = Annotated[
    Path | None,
    typer.Option(
        "--credential",
        metavar="FILE",
        help="admin.credential, from the coordinator's state.",
        rich_help_panel=PANEL,
    ),
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Plain text, and no identities. For tests.", rich_help_panel=PANEL)
]
ProxyUrl = Annotated[
    str | None,
    typer.Option(
        "--proxy", metavar="URL", help="An HTTP CONNECT proxy. Default: HTTPS_PROXY.", rich_help_panel=PANEL
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
