"""The operator's half of `fedsc site ...`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedsc.errors import InputError
from fedsc.wire.names import check_name
from fedsc_cli.columns import columns
from fedsc_cli.network.options import AdminCredential, Coordinator, Insecure, Json, ProxyUrl

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="SITE")]
_PANEL = "For the operator"


@app.command(rich_help_panel=_PANEL)
def invite(
    name: Name,
    file: Annotated[Path | None, typer.Option(help="Where to write it. Default: SITE.invitation.")] = None,
    valid_days: Annotated[float, typer.Option(metavar="DAYS", help="How long it can be used.")] = 7,
    coordinator: Coordinator = None,
    credential: AdminCredential = None,
    proxy: ProxyUrl = None,
) -> None:
    """Write a one-use invitation for a site."""
    from fedsc.storage.folders import check_writable
    from fedsc.v1.admin_pb2 import InviteSiteRequest
    from fedsc.wire.credentials import Credential, moment
    from fedsc_cli.network.admin import CALL_SECONDS, admin_route, calling

    request = InviteSiteRequest(name=check_name(name, "site"), valid_seconds=valid_days * 86400)
    path = file or Path(f"{name}.invitation")
    if path.is_dir():
        raise InputError(f"--file {path} is a folder. Give the name of a file.")
    check_writable(path.parent)
    with calling(admin_route(coordinator, credential, False, proxy)) as admin:
        answer = admin.InviteSite(request, timeout=CALL_SECONDS)
    invitation = Credential.model_validate_json(answer.credential_json)
    invitation.save(path)
    typer.echo(
        f"Wrote {path}, for {invitation.coordinator}. It works once, until "
        f"{moment(invitation.leaf.not_valid_after_utc.timestamp())}.\n"
        f"Send it as you would a password. The site runs: fedsc site join {path.name}"
    )


@app.command(rich_help_panel=_PANEL)
def admit(
    name: Name, coordinator: Coordinator = None, credential: AdminCredential = None, proxy: ProxyUrl = None
) -> None:
    """Let in a site whose own certificate, from the coordinator's --site-ca, has this common name."""
    from fedsc.v1.admin_pb2 import SiteRequest
    from fedsc_cli.network.admin import CALL_SECONDS, admin_route, calling

    with calling(admin_route(coordinator, credential, False, proxy)) as admin:
        admin.AdmitSite(SiteRequest(name=check_name(name, "site")), timeout=CALL_SECONDS)
    typer.echo(f"Admitted {name}.")


@app.command(rich_help_panel=_PANEL)
def revoke(
    name: Name, coordinator: Coordinator = None, credential: AdminCredential = None, proxy: ProxyUrl = None
) -> None:
    """Shut a site out at once, and void its invitation."""
    from fedsc.v1.admin_pb2 import SiteRequest
    from fedsc_cli.network.admin import CALL_SECONDS, admin_route, calling

    with calling(admin_route(coordinator, credential, False, proxy)) as admin:
        admin.RevokeSite(SiteRequest(name=check_name(name, "site")), timeout=CALL_SECONDS)
    typer.echo(f"Revoked {name}. Summaries that it has already sent stay in their jobs.")


@app.command("list", rich_help_panel=_PANEL)
def list_sites(
    as_json: Json = False,
    coordinator: Coordinator = None,
    credential: AdminCredential = None,
    proxy: ProxyUrl = None,
    insecure: Insecure = False,
) -> None:
    """List the sites, and who is online."""
    from fedsc.v1.admin_pb2 import ListSitesRequest
    from fedsc.wire.credentials import moment
    from fedsc_cli.network.admin import CALL_SECONDS, admin_route, calling

    with calling(admin_route(coordinator, credential, insecure, proxy)) as admin:
        sites = list(admin.ListSites(ListSitesRequest(), timeout=CALL_SECONDS))
    if as_json:
        records = [
            {
                "name": site.name,
                "standing": site.standing,
                "online": site.online,
                "last_seen": site.last_seen or None,
                "expires": site.expires or None,
            }
            for site in sites
        ]
        typer.echo(json.dumps(records, indent=2))
        return
    rows = (
        (
            site.name,
            site.standing,
            "online" if site.online else moment(site.last_seen) if site.last_seen else "-",
            moment(site.expires) if site.expires else "-",
        )
        for site in sites
    )
    typer.echo(columns(("SITE", "STANDING", "LAST SEEN", "EXPIRES"), rows))
