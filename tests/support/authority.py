"""A real `openssl ts` authority behind HTTP on loopback."""

import base64
import shutil
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.folders import write

CONFIG = """[tsa]
default_tsa = t
[t]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
ess_cert_id_alg = sha256
"""


def _certificate(name, key, issuer_key, extension, until):
    built = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Test root"),
        subject_name=x509.Name.from_rfc4514_string(name),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2000, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(until, 1, 1, tzinfo=UTC),
    )
    signed = built.add_extension(extension, critical=True).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM)


class Authority:
    """`answer` turns a query into a reply, and a test may replace it."""

    def __init__(self, folder, until=2100):
        if not shutil.which("openssl"):
            pytest.skip("openssl is not installed")
        root_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        is_root = x509.BasicConstraints(ca=True, path_length=None)
        stamps = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        self.pem = _certificate("CN=Test root", root_key, root_key, is_root, until)
        files = {
            "root.pem": self.pem,
            "tsa.pem": _certificate("CN=Test authority", key, root_key, stamps, until),
            "tsa.key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
            "tsa.cnf": CONFIG,
            "serial": "01\n",
        }
        write(folder, files)
        self.folder, self.root = folder, folder / "root.pem"
        self.queries, self.answer, self.status = [], self.reply, 200

    def openssl(self, words, input=b""):
        command = ["openssl", *words.split()]
        done = subprocess.run(command, cwd=self.folder, input=input, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def query(self, entry_hash, digest="sha256"):
        return self.openssl(f"ts -query -cert -{digest}", entry_hash.encode())

    def reply(self, query, flags=""):
        (self.folder / "query").write_bytes(query)
        return self.openssl(f"ts -reply -config tsa.cnf -queryfile query {flags}", query)

    def token(self, entry_hash, flags=""):
        return self.reply(self.query(entry_hash), f"-token_out {flags}")

    @contextmanager
    def serving(self):
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                query = self.rfile.read(int(self.headers["Content-Length"]))
                authority.queries.append(query)
                reply = authority.answer(query)
                self.send_response(authority.status)
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *_):
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}/tsr"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


def stamp_anchor(event, token):
    return {
        "seq_id": event["seq_id"],
        "entry_hash": event["entry_hash"],
        "anchor_kind": "rfc3161",
        "anchor_proof": {"token": base64.b64encode(token).decode()},
    }
