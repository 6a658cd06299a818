import datetime
import ipaddress
import ssl
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.doubles import FakeBackend


@pytest.fixture
def backend():
    return FakeBackend(clones=True)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A certificate for 127.0.0.1, which clients made from now on trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(names, False)
    certificate, private_key, pem = tmp_path / "certificate.pem", tmp_path / "key.pem", serialization.Encoding.PEM
    certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    private_key.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    files = {"certificate": str(certificate), "private_key": str(private_key)}
    return SimpleNamespace(files=files, trust=ssl.create_default_context(cafile=certificate))
