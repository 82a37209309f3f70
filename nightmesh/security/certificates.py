"""A private certificate authority for one mesh. Keys and certificates are PEM text."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from nightmesh.core.errors import MeshError, Reason

AUTHORITY = x509.Name.from_rfc4514_string("CN=Nightmesh authority")
AUTHORITY_DAYS = 3650
DAYS = 825
PEM = serialization.Encoding.PEM


def new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def of_authority(key: str) -> str:
    signs_certificates = x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=True,
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    draft = _draft(AUTHORITY, key, AUTHORITY_DAYS).add_extension(x509.BasicConstraints(True, 0), critical=True)
    return _signed(draft.add_extension(signs_certificates, critical=True), key)


def issue(key: str, hosts: Sequence[str], authority_key: str) -> str:
    """A client certificate. With `hosts` it is a server certificate as well, since services call each other."""
    draft = _draft(x509.Name.from_rfc4514_string("CN=Nightmesh"), key, DAYS)
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
    if hosts:
        uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = draft.add_extension(x509.SubjectAlternativeName(map(_name_of, hosts)), critical=False)
    return _signed(draft.add_extension(x509.ExtendedKeyUsage(uses), critical=False), authority_key)


def _draft(subject: x509.Name, key: str, days: int) -> x509.CertificateBuilder:
    public = _load(key).public_key()
    start = datetime.now(UTC) - timedelta(hours=1)  # clocks differ
    draft = x509.CertificateBuilder(
        AUTHORITY, subject, public, x509.random_serial_number(), start, start + timedelta(days)
    )
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _signed(draft: x509.CertificateBuilder, authority_key: str) -> str:
    key = _load(authority_key)
    draft = draft.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
    return draft.sign(key, hashes.SHA256()).public_bytes(PEM).decode()


def _load(key: str) -> ec.EllipticCurvePrivateKey:
    loaded = serialization.load_pem_private_key(key.encode(), None)
    if not isinstance(loaded, ec.EllipticCurvePrivateKey):
        raise MeshError(Reason.BAD_SETTING, "A key was not made by `nightmesh secrets`.", "Move it out of the folder.")
    return loaded


def _name_of(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
