"""Signing a site's key for a secure sum, and checking a partner's."""

import hashlib
from contextlib import suppress
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.x509.oid import NameOID

from fedsc.wire.credentials import Credential, subject_field
from fedsc.wire.profile import KeyOffer


def fingerprint(identity: bytes) -> str:
    return hashlib.sha256(identity).hexdigest()


def signed_offer(
    site: str, key: bytes, terms: bytes, identity: Ed25519PrivateKey, credential: Credential | None
) -> KeyOffer:
    """`terms` is a digest of the job, so the key serves no other."""
    public = identity.public_key().public_bytes_raw()
    statement = _statement(site, key, public, terms)
    offer = KeyOffer(site=site, key=key, identity=public, identity_signature=identity.sign(statement))
    if credential is None:
        return offer
    private = serialization.load_pem_private_key(credential.key.encode(), None)
    signature = private.sign(statement, *_scheme(private.public_key()))  # type: ignore[union-attr]
    certificate = credential.leaf.public_bytes(serialization.Encoding.PEM).decode()
    return offer.model_copy(update={"certificate": certificate, "certificate_signature": signature})


def is_by_identity(offer: KeyOffer, terms: bytes) -> bool:
    with suppress(InvalidSignature, ValueError):
        statement = _statement(offer.site, offer.key, offer.identity, terms)
        Ed25519PublicKey.from_public_bytes(offer.identity).verify(offer.identity_signature, statement)
        return True
    return False


def is_certified(offer: KeyOffer, terms: bytes, authorities: str, now: float) -> bool:
    """Whether the key is signed under a current certificate that one of the CAs issued to that very site."""
    for authority in x509.load_pem_x509_certificates(authorities.encode()):
        with suppress(InvalidSignature, UnsupportedAlgorithm, ValueError, TypeError):
            leaf = x509.load_pem_x509_certificate(offer.certificate.encode())
            leaf.verify_directly_issued_by(authority)
            public, statement = leaf.public_key(), _statement(offer.site, offer.key, offer.identity, terms)
            public.verify(offer.certificate_signature, statement, *_scheme(public))  # type: ignore[union-attr]
            named = subject_field(leaf, NameOID.COMMON_NAME) == offer.site
            return named and now <= leaf.not_valid_after_utc.timestamp()
    return False


def _statement(site: str, key: bytes, identity: bytes, terms: bytes) -> bytes:
    return b"".join([b"fedsc key offer 1", terms, key, identity, site.encode()])


def _scheme(public: object) -> tuple[Any, ...]:
    """A site's own CA may have certified any of these."""
    if isinstance(public, ec.EllipticCurvePublicKey):
        return (ec.ECDSA(hashes.SHA256()),)
    if isinstance(public, rsa.RSAPublicKey):
        return padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH), hashes.SHA256()
    if isinstance(public, Ed25519PublicKey):
        return ()
    raise UnsupportedAlgorithm("A certificate's key must be ECDSA, RSA or Ed25519.")
