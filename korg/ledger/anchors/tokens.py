"""RFC 3161 time-stamp tokens, read and checked offline. Every flaw is a `BadToken`."""

import base64
import hashlib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cryptography import x509
from rfc3161_client import VerificationError, VerifierBuilder, decode_timestamp_response

from korg.errors import KorgError

MAX_TOKEN_BYTES = 64 * 2**10

_SHA256 = "2.16.840.1.101.3.4.2.1"
_GRANTED, _GRANTED_WITH_CHANGES = b"\x02\x01\x00", b"\x02\x01\x01"
_SET, _CERTIFICATES = 0x31, 0xA0
_SEQUENCE = 0x30


class BadToken(Exception):
    """A token's flaw. The text completes a sentence that starts with "the time stamp"."""


class Token:
    """What a token states. Nothing in it is to be believed before `authority_under` returns."""

    def __init__(self, encoded: bytes) -> None:
        if len(encoded) > MAX_TOKEN_BYTES:
            raise BadToken(f"is larger than {MAX_TOKEN_BYTES // 2**10} KiB")
        self.text = base64.b64encode(encoded).decode()
        with _parsing():
            # The library reads whole replies only.
            reply = [_der_joined(_SEQUENCE, [_GRANTED]), _with_sorted_sets(encoded)]
            self._reply = decode_timestamp_response(_der_joined(_SEQUENCE, reply))
            stated = self._reply.tst_info
            self.time = stated.gen_time
            self.nonce = stated.nonce
            imprint = stated.message_imprint
            self._imprint = (imprint.hash_algorithm.dotted_string, imprint.message)

    @classmethod
    def from_text(cls, text: object) -> "Token":
        if not isinstance(text, str):
            raise BadToken("is missing")
        with _parsing():
            return cls(base64.b64decode(text, validate=True))

    @classmethod
    def from_reply(cls, reply: bytes) -> "Token":
        with _parsing():
            status, *rest = _der_parts(reply)
            if _der_parts(status)[0] not in (_GRANTED, _GRANTED_WITH_CHANGES):
                raise BadToken("was refused")
            [token] = rest
        return cls(token)

    def require_hash(self, entry_hash: str) -> None:
        # An authority signs the SHA-256 of the hash's 64 hex digits.
        if self._imprint != (_SHA256, hashlib.sha256(entry_hash.encode()).digest()):
            raise BadToken("is for another hash")

    def authority_under(self, roots: Sequence[x509.Certificate]) -> str:
        """Who signed it, with a certificate that led to one of `roots` at the stamped time."""
        with _parsing():
            if not any(map(self._leads_to, _selections(roots))):
                raise BadToken(
                    "is not signed by an authority that the given roots vouched for at its time"
                )
            signed = self._reply.signed_data
            [signer] = signed.signer_infos
            # The list is unsigned, so a second match could be a forged name.
            [name] = {
                each.subject.rfc4514_string()
                for each in map(x509.load_der_x509_certificate, signed.certificates)
                if (each.issuer, each.serial_number) == (signer.issuer, signer.serial_number)
            }
            return name

    def _leads_to(self, roots: list[x509.Certificate]) -> bool:
        try:
            VerifierBuilder(roots=roots).build().verify(self._reply, self._imprint[1])
        except VerificationError:
            return False
        return True


def _selections(roots: Sequence[x509.Certificate]) -> Iterator[list[x509.Certificate]]:
    """The lists of roots to try. OpenSSL may try only one of several roots that share a name."""
    yield list(roots)
    for root in roots:
        others = [other for other in roots if other.subject != root.subject]
        if len(others) + 1 < len(roots):
            yield [root, *others]


def load_roots(files: Sequence[bytes]) -> list[x509.Certificate]:
    try:
        return [root for pem in files for root in x509.load_pem_x509_certificates(pem)]
    except (ValueError, x509.InvalidVersion):
        raise KorgError(
            "A --tsa-root file holds no PEM certificate that korg can read.",
            "Convert a DER file with: openssl x509 -inform der -in FILE",
        ) from None


def _with_sorted_sets(token: bytes) -> bytes:
    """The token with its certificates in DER's order, which the library insists on.

    Authorities list them in any order, and the signature does not cover it.
    """
    content_type, wrapper = _der_parts(token)
    [signed_data] = _der_parts(wrapper)
    fields = [
        _der_joined(field[0], sorted(_der_parts(field)))
        if field[0] in (_SET, _CERTIFICATES)
        else field
        for field in _der_parts(signed_data)
    ]
    wrapper = _der_joined(wrapper[0], [_der_joined(signed_data[0], fields)])
    return _der_joined(token[0], [content_type, wrapper])


@contextmanager
def _parsing() -> Iterator[None]:
    """Turns every error of a parser into a `BadToken`. A Rust panic is not even an `Exception`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (BadToken, KeyboardInterrupt):
        raise
    except BaseException:
        raise BadToken("is malformed") from None


def _der_parts(value: bytes) -> list[bytes]:
    """The encoded values inside an encoded value. `ValueError` if it is not made of values."""
    at, end = _der_span(value, 0)
    if end != len(value):
        raise ValueError("bytes follow the value")
    found = []
    while at < end:
        _, stop = _der_span(value, at)
        found.append(value[at:stop])
        at = stop
    return found


def _der_joined(tag: int, values: list[bytes]) -> bytes:
    body = b"".join(values)
    if len(body) < 0x80:
        return bytes([tag, len(body)]) + body
    length = len(body).to_bytes((len(body).bit_length() + 7) // 8, "big")
    return bytes([tag, 0x80 + len(length)]) + length + body


def _der_span(data: bytes, at: int) -> tuple[int, int]:
    """Where the contents of the value at `at` start and end."""
    _, length = data[at : at + 2]
    start = at + 2
    if length >= 0x80:
        start += length - 0x80
        length = int.from_bytes(data[at + 2 : start], "big")
    if start + length > len(data):
        raise ValueError("a value is cut off")
    return start, start + length
