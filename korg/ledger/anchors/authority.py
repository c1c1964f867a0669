"""Ask an RFC 3161 authority for a time stamp. It learns the hash of a hash, and a nonce."""

import time
from collections.abc import Sequence

import httpx
from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

from korg.errors import KorgError
from korg.ledger.anchors.tokens import MAX_TOKEN_BYTES, BadToken, Token, load_roots
from korg.text import one_line

TIMEOUT_SECONDS = 15

_HEADERS = {"Content-Type": "application/timestamp-query", "Accept-Encoding": "identity"}
_HINT = "No anchor was added. Check that --tsa names an RFC 3161 service."


def public_name(url: str) -> str:
    """`url` without the parts that may hold a password."""
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return str(parsed.copy_with(userinfo=b"", query=None, fragment=None))
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise KorgError("--tsa takes an http:// or https:// URL.")


def request_token(url: str, entry_hash: str, root_files: Sequence[bytes]) -> Token:
    """A token that answers this very request. Its signature is checked if roots are given."""
    roots = load_roots(root_files)
    request = TimestampRequestBuilder(entry_hash.encode(), HashAlgorithm.SHA256).build()
    try:
        token = Token.from_reply(_post(url, request.as_bytes()))
        token.require_hash(entry_hash)
        if token.nonce != request.nonce:
            raise BadToken("answers another request")
        if roots:
            token.authority_under(roots)
    except BadToken as flaw:
        raise KorgError(f"The time stamp from {public_name(url)} {flaw}.", _HINT) from None
    return token


def _post(url: str, query: bytes) -> bytes:
    name, reply, deadline = public_name(url), b"", time.monotonic() + TIMEOUT_SECONDS
    try:
        with httpx.stream(
            "POST", url, content=query, headers=_HEADERS, timeout=TIMEOUT_SECONDS
        ) as response:
            if response.status_code != httpx.codes.OK:
                raise KorgError(f"{name} answered with HTTP {response.status_code}.", _HINT)
            for chunk in response.iter_raw():
                reply += chunk
                if len(reply) > MAX_TOKEN_BYTES:
                    raise BadToken(f"is larger than {MAX_TOKEN_BYTES // 2**10} KiB")
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("timed out")
    except (httpx.HTTPError, UnicodeError) as error:
        raise KorgError(f"No answer from {name}: {one_line(str(error), 200)}.", _HINT) from None
    return reply
