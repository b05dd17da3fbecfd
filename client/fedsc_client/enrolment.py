"""How a site gets its certificate and keeps it fresh. Its key is made here, and never leaves."""

from dataclasses import replace
from pathlib import Path

from fedsc.errors import InputError
from fedsc.storage.atomic import write_private
from fedsc.storage.folders import sole_use
from fedsc.v1.site_pb2 import CertificateRequest
from fedsc.v1.site_pb2_grpc import EnrolmentServiceStub
from fedsc.wire.channel import Route
from fedsc.wire.credentials import Credential, check_pair, new_key, read_text, signing_request
from fedsc.wire.diagnosis import explaining
from fedsc_client.link import CALL_SECONDS, Link

CREDENTIAL_FILE = "site.credential"


def join(route: Route, state: Path, now: float) -> Credential:
    """Use the route's invitation. It is safe to run again, after a failure or a success."""
    invitation = route.credential
    assert invitation is not None
    invitation.check_dates(now)
    with sole_use(state, "agent"):
        path = state / CREDENTIAL_FILE
        if path.exists():
            old = Credential.load(path, "site")
            if (old.name, old.ca) != (invitation.name, invitation.ca):
                raise InputError(
                    f"{state} belongs to {old.name} at {old.coordinator}. Choose another --state."
                )
            if old.identity == invitation.identity:
                return old
        # The key is saved first: if the answer is lost, only this key can ask again.
        pending = state / "joining.key"
        if not pending.exists():
            write_private(pending, new_key().encode())
        key = read_text(pending)
        with explaining(route), route.open() as channel:
            request = CertificateRequest(csr_pem=signing_request(key))
            answer = EnrolmentServiceStub(channel).Enrol(request, timeout=CALL_SECONDS)
        credential = _keep(invitation, answer.certificate_pem, key, path, coordinator=str(route.address))
        pending.unlink()
        return credential


def renew(link: Link, route: Route, state: Path) -> Route:
    """The old certificate holds until it expires, so a crash at any point here does no harm."""
    old, key = route.credential, new_key()
    assert old is not None
    fresh = _keep(
        old, link.renew(signing_request(key)), key, state / CREDENTIAL_FILE, coordinator=old.coordinator
    )
    return replace(route, credential=fresh)


def _keep(old: Credential, certificate: str, key: str, path: Path, *, coordinator: str) -> Credential:
    check_pair(certificate, key, "the coordinator's answer")
    credential = Credential(role="site", coordinator=coordinator, ca=old.ca, certificate=certificate, key=key)
    credential.save(path)
    return credential
