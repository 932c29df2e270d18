"""The self-signed certificate for `phone --lan`. These functions block: call them in a thread."""

import hashlib
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ding.files import write_atomically

FILE_NAME = "phone.pem"
# Apple's devices refuse a certificate that is valid for over 398 days.
_LASTS, _RENEWED_BEFORE = timedelta(days=397), timedelta(days=30)


def load(home: Path, address: str, now: float, context: ssl.SSLContext) -> str:
    """Load the certificate into `context`, made or renewed as needed. Returns its SHA-256."""
    file, time = home / FILE_NAME, datetime.fromtimestamp(now, UTC)
    name = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    certificate = _usable(file, name, time) or _make(file, name, time)
    context.load_cert_chain(file)
    return (
        hashlib.sha256(certificate.public_bytes(serialization.Encoding.DER))
        .digest()
        .hex(":")
        .upper()
    )


def _usable(
    file: Path, name: x509.SubjectAlternativeName, now: datetime
) -> x509.Certificate | None:
    try:
        found = x509.load_pem_x509_certificate(file.read_bytes())
        named = found.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (OSError, ValueError, x509.ExtensionNotFound):
        return None
    is_current = found.not_valid_before_utc <= now < found.not_valid_after_utc - _RENEWED_BEFORE
    return found if is_current and named == name else None


def _make(file: Path, name: x509.SubjectAlternativeName, now: datetime) -> x509.Certificate:
    key, start = ec.generate_private_key(ec.SECP256R1()), now - timedelta(days=1)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "petbridge")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _LASTS)
        .add_extension(name, critical=False)
        # Not a CA, so a phone that trusts this certificate trusts no other because of it.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, unlocked = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, unlocked)
    write_atomically(file, certificate.public_bytes(pem) + secret, 0o600, durable=True)
    return certificate
