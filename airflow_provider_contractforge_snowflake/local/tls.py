"""A certificate for 127.0.0.1, because Airflow's Snowflake hook speaks only HTTPS. One serves the whole process."""

from __future__ import annotations

import os
import ssl
import threading
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_LOCK = threading.Lock()


@cache
def _generate() -> tuple[ssl.SSLContext, TemporaryDirectory[str]]:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"Local Snowflake {os.getpid()}")])
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(365)
    )
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    folder = TemporaryDirectory(prefix="local-snowflake-tls-")
    secret = Path(folder.name, "server.pem")
    secret.write_bytes(
        certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(secret)
    secret.unlink()
    files = {os.environ.get(name) or certifi.where() for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")}
    trusted = b"\n".join(Path(file).read_bytes() for file in files if Path(file).is_file())
    Path(folder.name, "bundle.pem").write_bytes(certificate + trusted)
    return server, folder


def context() -> ssl.SSLContext:
    with _LOCK:
        return _generate()[0]


def bundle() -> Path:
    """A file with our certificate and those that were trusted before."""
    with _LOCK:
        return Path(_generate()[1].name, "bundle.pem")
