"""Who may see the dashboard: this machine's own browser, or the holder of the token."""

import base64
import hmac
import re
import secrets
from pathlib import Path

from fedsc.errors import InputError
from fedsc.monitoring.http import Request, Response
from fedsc.storage.atomic import write_private
from fedsc.storage.faults import writing_to
from fedsc.wire.address import Address

TOKEN_FILE = "dashboard.token"
#: It names the version of the token's format.
_PREFIX = "fedsc1-"


def load_token(path: Path) -> bytes:
    if not path.exists():
        write_private(path, f"{_PREFIX}{secrets.token_urlsafe(32)}\n".encode())
    with writing_to(path):
        token = path.read_bytes().strip()
    if not re.fullmatch(rf"{_PREFIX}[\w-]{{43}}".encode(), token):
        raise InputError(f"{path} is not a token that fedsc made. Delete it, and the next start makes one.")
    return token


def refusal(request: Request, token: bytes | None) -> Response | None:
    if token is None:
        # A web page can point a name of its own at 127.0.0.1, and would then be free to read the answer.
        if _names_loopback(request.headers.get("Host", "")):
            return None
        return Response(403, b"Open the dashboard as localhost or 127.0.0.1.\n")
    if hmac.compare_digest(_presented(request.headers.get("Authorization", "")), token):
        return None
    text = f"Give any user name, and the coordinator's {TOKEN_FILE} as the password.\n"
    return Response(401, text.encode(), headers={"WWW-Authenticate": 'Basic realm="fedsc"'})


def _names_loopback(host: str) -> bool:
    try:
        return Address.parse(host if re.search(r":\d+$", host) else f"{host}:80", "Host").is_loopback
    except InputError:
        return False


def _presented(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode()
    try:
        return base64.b64decode(value).partition(b":")[2].strip() if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
