"""Credentials that last for one cluster."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security


class Credentials(NamedTuple):
    """A self-signed certificate and its key, in PEM. Each end of a connection must hold both."""

    certificate: str
    key: str

    def dask_config(self) -> dict[str, Any]:
        """Return the settings under which a worker uses them."""
        return {
            "distributed.comm.require-encryption": True,
            "distributed.comm.tls.ca-file": self.certificate,
            **{
                f"distributed.comm.tls.{role}": {"cert": self.certificate, "key": self.key}
                for role in ("worker", "client")
            },
        }

    def security(self) -> Security:
        """Return them as the scheduler and the client take them."""
        roles = ("client", "scheduler", "worker")
        return Security(
            require_encryption=True,
            tls_ca_file=self.certificate,
            **{f"tls_{role}_cert": self.certificate for role in roles},
            **{f"tls_{role}_key": self.key for role in roles},
        )


def new_credentials() -> Credentials:
    """Make credentials. Unlike Dask's own, they hold on a node whose clock is slow."""
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rpdask")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=2),
        not_valid_after=now + timedelta(days=365),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Credentials(certificate.public_bytes(pem).decode(), secret.decode())
