"""Secrets that their own form gives away: vendors' tokens, private keys, URL passwords.

Every pattern starts with a literal, and can fail only within a bounded distance or at the next
such literal, so the time is linear in the text. Only single characters repeat possessively: Python
before 3.11.5 mismatches a possessive group.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

# `$KEY`, `{key}`, `<key>`, `%s` and a placeholder point to a secret and are not one.
NOT_A_REFERENCE = r"(?![$<{%\[(*`])"

_TOKENS = (
    r"sk-(?:ant|proj|svcacct|admin|or)-(?=[\w-]{0,40}[A-Z0-9])[\w-]{16,}",
    r"sk-(?=[\w-]{0,16}[A-Za-z0-9]{20})[\w-]+",
    r"xai-[A-Za-z0-9]{20,}",
    r"gsk_[A-Za-z0-9]{20,}",
    r"pplx-[A-Za-z0-9]{32,}",
    r"r8_[A-Za-z0-9]{32,}",
    r"hf_[A-Za-z0-9]{30,}",
    r"sk_(?:live|test)_[A-Za-z0-9]{16,}",
    r"rk_(?:live|test)_[A-Za-z0-9]{16,}",
    r"whsec_[A-Za-z0-9+/=]{24,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{30,}",
    r"glpat-[\w-]{20,}(?:\.\w+)*",
    r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    r"xapp-\d-[A-Za-z0-9-]{20,}",
    r"hooks\.slack\.com/services/[A-Za-z0-9/]{24,}",
    r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+])",
    r"AIza[\w-]{35}(?![\w-])",
    r"GOCSPX-[\w-]{24,}",
    r"ya29\.[\w.-]{30,}",
    r"SG\.[\w-]{22}\.[\w-]{43}",
    r"do[opr]_v1_[0-9a-f]{64}",
    r"shp(?:at|ss|ca)_[0-9a-f]{32}",
    r"npm_[A-Za-z0-9]{30,}",
    r"pypi-AgE[\w-]{40,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    r"eyJ[\w-]{8,512}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",
)
_TOKEN = re.compile("|".join(_TOKENS), re.ASCII)
# The fixed start of each pattern: characters and classes of letters, none of them repeated.
_START = re.compile(r"(?:(?:[\w-]|\\\.|\[[A-Za-z]+\])(?![?*+{]))*")
_TOKEN_HINT = "|".join(found[0] for found in map(_START.match, _TOKENS) if found)
SHAPE_HINT = f"{_TOKEN_HINT}|-----BEGIN|://"
# Not in the middle of a word or of base64; but after an escape, a percent code or a colour code.
_TOKEN_START = re.compile(
    r"(?<![A-Za-z0-9])(?<![\w-][_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})"
    r"|(?<=[\[;]\d\dm)|(?<=[\[;]\dm)|(?<=\[K)",
    re.ASCII,
)
# Without its last line, as in output that was cut off, a key ends where its base64 does.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----BEGIN)[\s\S]){0,65536}?-----END [A-Z ]{0,32}-----|[A-Za-z0-9+/=\s\\]+)"
)
_KEY_MATERIAL = re.compile("[A-Za-z0-9+/]{40}")
_URL_PASSWORD = re.compile(rf"://[^\s/:\"'\[]{{0,128}}+:{NOT_A_REFERENCE}([^\s/\"']{{1,256}})@")


def shaped_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each secret that has a known form."""
    for found in _PRIVATE_KEY.finditer(text):
        if _KEY_MATERIAL.search(found[0]):
            yield *found.span(), "private-key"
    for found in _TOKEN.finditer(text) if hints_at(_TOKEN_HINT, as_ascii(text)) else ():
        if _TOKEN_START.match(text, found.start()):
            yield *found.span(), "token"
    for found in _URL_PASSWORD.finditer(text):
        yield *found.span(1), "password"


def hints_at(hint: str, data: bytes) -> bool:
    """Whether RE2 finds `hint`, a part of every match of the slower, exact patterns."""
    return _compiled(hint).search(data) is not None


def as_ascii(text: str) -> bytes:
    """`text` with `?` for each character outside ASCII, which no hint holds."""
    return text.encode("ascii", "replace")


@cache
def _compiled(hint: str) -> Any:
    # Commands that only read the ledger do without it.
    import re2

    return re2.compile(hint.encode())
