"""The coordinator's own CA, and the certificates that it serves with."""

import hashlib
import logging
import ssl
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedsc.errors import InputError
from fedsc.storage.atomic import write_private
from fedsc.wire.address import Address
from fedsc.wire.credentials import (
    Credential,
    Role,
    check_pair,
    load_key,
    new_key,
    read_certificate,
    read_text,
    renewal_time,
)

log = logging.getLogger(__name__)

AUTHORITY_FILE = "authority.pem"
ADMIN_FILE = "admin.credential"
_SERVER_FILE = "server.pem"
_DAY = 86400
_CA_SECONDS, _ADMIN_SECONDS, _SERVER_SECONDS = 20 * 365 * _DAY, 730 * _DAY, 90 * _DAY
#: A certificate starts in the past, for clocks that run behind.
_BACKDATE_SECONDS = 3600
_LOOPBACK = (Address("localhost", 0), Address("127.0.0.1", 0), Address("::1", 0))


@dataclass(frozen=True, kw_only=True)
class TlsSettings:
    #: How sites reach the coordinator. Invitations carry the first.
    public: Sequence[Address]
    site_seconds: float = 90 * _DAY
    #: The institution's own certificate for the coordinator, its key, and the CA that sites should trust.
    certificate: Path | None = None
    key: Path | None = None
    ca: Path | None = None
    #: A further CA, whose certificates serve for the sites that the operator admits.
    site_ca: Path | None = None


class Authority:
    def __init__(self, folder: Path, settings: TlsSettings, clock: Callable[[], float]) -> None:
        self._folder = folder
        self._settings = settings
        self._clock = clock
        path = folder / AUTHORITY_FILE
        if not path.exists():
            write_private(path, self._new_ca().encode())
        pem = read_text(path)
        check_pair(pem, pem, path)
        self._key, self._ca = load_key(pem), read_certificate(pem, path)
        self._served: tuple[str, str, str] = ("", "", "")
        self._handed_over = self._served
        self.admin_id = ""
        self.refresh()

    @property
    def admits_foreign_sites(self) -> bool:
        return self._settings.site_ca is not None

    def refresh(self) -> None:
        """Renew what is due, and take up certificate files that were replaced."""
        own = self._settings
        if own.certificate and own.key:
            chain, key = read_text(own.certificate), read_text(own.key)
            check_pair(chain, key, own.certificate)
            if read_certificate(chain, own.certificate).not_valid_after_utc.timestamp() < self._clock():
                raise InputError(f"The certificate in {own.certificate} has expired. Replace it.")
        else:
            chain, key = self._server_pair()
        self._served = (key, chain, _pem(self._ca) + (_read_ca(own.site_ca) if own.site_ca else ""))
        self._refresh_admin()

    def server_credentials(self) -> grpc.ServerCredentials:
        def configuration() -> grpc.ServerCertificateConfiguration:
            key, chain, roots = self._handed_over = self._served
            return grpc.ssl_server_certificate_configuration([(key.encode(), chain.encode())], roots.encode())

        def if_changed() -> grpc.ServerCertificateConfiguration | None:
            return None if self._handed_over == self._served else configuration()

        return grpc.dynamic_ssl_server_credentials(
            configuration(),
            if_changed,  # type: ignore[arg-type]  # gRPC takes None for "no change"; its stubs do not say so.
            require_client_authentication=True,
        )

    def https_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._settings.certificate or self._folder / _SERVER_FILE, self._settings.key)
        return context

    def issued(self, certificate: x509.Certificate) -> bool:
        try:
            certificate.verify_directly_issued_by(self._ca)
        except (ValueError, TypeError, InvalidSignature):
            return False
        return True

    def credential(self, role: Role, name: str, identity: str, seconds: float) -> Credential:
        key = new_key()
        certificate = self._client_certificate(load_key(key).public_key(), role, name, identity, seconds)
        return Credential(
            role=role,
            coordinator=str(self._settings.public[0]),
            ca=self._trust(),
            certificate=certificate,
            key=key,
        )

    def site_certificate(
        self, key: ec.EllipticCurvePublicKey, name: str, enrolment: str
    ) -> tuple[str, float]:
        """The certificate, and when it expires."""
        seconds = self._settings.site_seconds
        return self._client_certificate(key, "site", name, enrolment, seconds), self._clock() + seconds

    def _trust(self) -> str:
        return _read_ca(self._settings.ca) if self._settings.ca else _pem(self._ca)

    def _refresh_admin(self) -> None:
        """A renewal keeps the admin's id. Deleting the file makes a new id, which voids every copy."""
        path = self._folder / ADMIN_FILE
        old = Credential.load(path, "admin") if path.exists() else None
        identity = old.identity if old else uuid.uuid4().hex
        if (
            old is None
            or self._clock() >= renewal_time(old.leaf)
            or (old.coordinator, old.ca) != (str(self._settings.public[0]), self._trust())
        ):
            self.credential("admin", "admin", identity, _ADMIN_SECONDS).save(path)
            log.info("Wrote the admin credential to %s.", path)
        self.admin_id = identity

    def _server_pair(self) -> tuple[str, str]:
        hosts = {address.host: address for address in (*self._settings.public, *_LOOPBACK)}.values()
        names = x509.SubjectAlternativeName(
            [x509.IPAddress(a.ip) if a.ip else x509.DNSName(a.host) for a in hosts]
        )
        path = self._folder / _SERVER_FILE
        if path.exists():
            pem = read_text(path)
            old = read_certificate(pem, path)
            same = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value == names
            if same and self.issued(old) and self._clock() < renewal_time(old):
                return _pem(old), pem.removesuffix(_pem(old))
        key = new_key()
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "fedsc coordinator")])
        draft = self._draft(subject, load_key(key).public_key(), _SERVER_SECONDS).add_extension(names, False)
        certificate = self._sign(draft, ExtendedKeyUsageOID.SERVER_AUTH)
        write_private(path, (key + certificate).encode())
        return certificate, key

    def _client_certificate(
        self, key: ec.EllipticCurvePublicKey, role: Role, name: str, identity: str, seconds: float
    ) -> str:
        fields = {
            NameOID.ORGANIZATIONAL_UNIT_NAME: role,
            NameOID.COMMON_NAME: name,
            NameOID.SERIAL_NUMBER: identity,
        }
        subject = x509.Name([x509.NameAttribute(field, value) for field, value in fields.items()])
        return self._sign(self._draft(subject, key, seconds), ExtendedKeyUsageOID.CLIENT_AUTH)

    def _new_ca(self) -> str:
        pem = new_key()
        key = load_key(pem)
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"fedsc CA {uuid.uuid4().hex[:8]}")])
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        draft = (
            self._draft(name, key.public_key(), _CA_SECONDS)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
            .add_extension(signs_certificates, True)
        )
        return pem + _pem(draft.sign(key, hashes.SHA256()))

    def _draft(
        self, subject: x509.Name, key: ec.EllipticCurvePublicKey, seconds: float
    ) -> x509.CertificateBuilder:
        now = self._clock()
        return x509.CertificateBuilder(
            subject_name=subject,
            public_key=key,
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.fromtimestamp(now - min(_BACKDATE_SECONDS, seconds / 10), UTC),
            not_valid_after=datetime.fromtimestamp(now + seconds, UTC),
        ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key), False)

    def _sign(self, draft: x509.CertificateBuilder, purpose: x509.ObjectIdentifier) -> str:
        return _pem(
            draft.issuer_name(self._ca.subject)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
            .add_extension(x509.ExtendedKeyUsage([purpose]), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
            .sign(self._key, hashes.SHA256())
        )


def requested_key(csr_pem: str) -> tuple[ec.EllipticCurvePublicKey, str]:
    """The key of a signing request, and its digest."""
    try:
        request = x509.load_pem_x509_csr(csr_pem.encode())
        key = request.public_key() if request.is_signature_valid else None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, ec.SECP256R1):
        raise InputError("The signing request must be PKCS #10 in PEM, signed by its own P-256 key.")
    point = key.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)
    return key, hashlib.sha256(point).hexdigest()


def _read_ca(path: Path) -> str:
    pem = read_text(path)
    read_certificate(pem, path)
    # Only the certificates: this text goes into invitations, and the file may hold a key too.
    return "".join(map(_pem, x509.load_pem_x509_certificates(pem.encode())))


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()
