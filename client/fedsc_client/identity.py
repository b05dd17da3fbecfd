"""Works out who a site is and how it connects, from its flags and from what `site join` saved."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedsc.errors import InputError
from fedsc.storage.folders import lasting_folder
from fedsc.wire.address import Address, Proxy
from fedsc.wire.channel import KEEPALIVE_SECONDS, Route
from fedsc.wire.credentials import Credential
from fedsc.wire.names import check_name
from fedsc_client.enrolment import CREDENTIAL_FILE

_NOT_JOINED = (
    "Run `fedsc site join FILE` with an invitation from the operator, or pass the --state that you joined "
    "with. For a test in plain text, pass --insecure."
)


@dataclass(frozen=True)
class Identity:
    site: str
    state: Path
    route: Route
    own_credential: Callable[[], Credential] | None


def default_state(site: str) -> Path:
    return lasting_folder() / "sites" / check_name(site, "site")


def identify(
    state: Path | None,
    keepalive: float = KEEPALIVE_SECONDS,
    *,
    coordinator: str | None = None,
    name: str | None = None,
    proxy: str | None = None,
    ca: Path | None = None,
    certificate: Path | None = None,
    key: Path | None = None,
    insecure: bool = False,
) -> Identity:
    credential, reread, own_files = None, None, (ca, certificate, key)
    if insecure:
        if any(own_files) or not (name and coordinator):
            raise InputError("--insecure needs --name and --coordinator, and takes no certificates.")
    elif ca and certificate and key and coordinator:
        reread = partial(Credential.from_pem_files, coordinator, ca, certificate, key)
        credential = reread()
    elif any(own_files):
        raise InputError("--tls-ca, --tls-cert, --tls-key and --coordinator go together. Pass all four.")
    else:
        state = state or (default_state(name) if name else _only_joined())
        if not (state / CREDENTIAL_FILE).exists():
            raise InputError(f"{state} holds no certificate. {_NOT_JOINED}")
        credential = Credential.load(state / CREDENTIAL_FILE, "site")

    if credential is not None:
        if name not in (None, credential.name):
            raise InputError(f"The certificate is for {credential.name}, not {name}. Leave out --name.")
        name, coordinator = credential.name, coordinator or credential.coordinator
    site, address = check_name(name or "", "site"), Address.parse(coordinator or "", "--coordinator")
    route = Route(address, credential, Proxy.towards(address, proxy), keepalive)
    return Identity(site, state or default_state(site), route, reread)


def state_of(state: Path | None, name: str | None) -> Path:
    """The folder of a site, whether or not it has joined."""
    if state or name:
        return state or default_state(name or "")
    folders = sorted(path for path in (lasting_folder() / "sites").glob("*") if path.is_dir())
    if len(folders) != 1:
        have = f"the sites {', '.join(path.name for path in folders)}" if folders else "no site yet"
        raise InputError(f"This account has {have}. Pass the agent's --state DIR or --name SITE.")
    return folders[0]


def _only_joined() -> Path:
    folders = sorted(path.parent for path in (lasting_folder() / "sites").glob(f"*/{CREDENTIAL_FILE}"))
    if not folders:
        raise InputError(f"This site has not joined a coordinator. {_NOT_JOINED}")
    if len(folders) > 1:
        names = ", ".join(folder.name for folder in folders)
        raise InputError(f"This account has joined as {names}. Choose one with --name.")
    return folders[0]
