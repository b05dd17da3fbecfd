"""How a site gets its certificate and keeps it fresh. Its key is made here, and never leaves."""

import logging
from dataclasses import replace
from pathlib import Path

import grpc

from fedsc.errors import InputError
from fedsc.storage.atomic import write_private
from fedsc.storage.folders import sole_use
from fedsc.v1.site_pb2 import CertificateRequest
from fedsc.v1.site_pb2_grpc import EnrolmentServiceStub
from fedsc.wire.channel import Route
from fedsc.wire.credentials import (
    Credential,
    check_pair,
    new_key,
    read_certificate,
    read_text,
    signing_request,
)
from fedsc.wire.diagnosis import explaining
from fedsc_client.link import CALL_SECONDS, Link

log = logging.getLogger(__name__)

CREDENTIAL_FILE = "site.credential"


def join(route: Route, state: Path, now: float) -> Credential:
    """Use the route's invitation. It is safe to run again, after a failure or a success.

    A site joins a new CA in the folder that it has, so its ledger and its policy go on holding.
    """
    invitation = route.credential
    assert invitation is not None
    with sole_use(state, "agent"):
        path = state / CREDENTIAL_FILE
        if path.exists():
            old = Credential.load(path, "site")
            if old.name != invitation.name:
                raise InputError(
                    f"{state} belongs to {old.name}, and the invitation is for {invitation.name}. Ask for "
                    f"one in the name {old.name}, which keeps the site's ledger and policy. For another "
                    "site, choose another --state."
                )
            if old.identity == invitation.identity:
                return old
        invitation.check_dates(now)
        # The key is saved first: if the answer is lost, only this key can ask again.
        pending = state / "joining.key"
        if not pending.exists():
            write_private(pending, new_key().encode())
        key = read_text(pending)
        with explaining(route), route.open() as channel:
            request = CertificateRequest(csr_pem=signing_request(key))
            answer = EnrolmentServiceStub(channel).Enrol(request, timeout=CALL_SECONDS)
        credential = _issued(invitation, answer.certificate_pem, key, coordinator=str(route.address))
        credential.save(path)
        pending.unlink()
        return credential


def renew(link: Link, route: Route, state: Path, now: float) -> Route:
    """The old certificate holds until it expires, so a crash at any point here does no harm."""
    old, key = route.credential, new_key()
    assert old is not None
    fresh = _issued(old, link.renew(signing_request(key), old.ca), key, coordinator=old.coordinator)
    if fresh.leaf.not_valid_before_utc.timestamp() > now:
        log.warning("Kept the old certificate: the new one is dated ahead. Check both machines' clocks.")
        return route
    fresh.save(state / CREDENTIAL_FILE)
    log.info("Renewed the certificate.")
    return replace(route, credential=fresh)


def trust(ca: str, route: Route, state: Path) -> Route:
    """Take up the CAs that the coordinator names, once they are seen to vouch for it."""
    old = route.credential
    assert old is not None
    fresh = old.model_copy(update={"ca": ca})
    try:
        read_certificate(ca, "the coordinator's answer")
        with Link(replace(route, credential=fresh), old.name) as link:
            link.hello()
    except (InputError, grpc.RpcError):
        log.warning("Kept the old CA: no connection could be made with the one that the coordinator names.")
        return route
    fresh.save(state / CREDENTIAL_FILE)
    log.info("Took up the coordinator's new list of CAs.")
    return replace(route, credential=fresh)


def _issued(old: Credential, certificate: str, key: str, *, coordinator: str) -> Credential:
    check_pair(certificate, key, "the coordinator's answer")
    return Credential(role="site", coordinator=coordinator, ca=old.ca, certificate=certificate, key=key)
