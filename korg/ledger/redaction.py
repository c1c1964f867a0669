"""Secrets are removed before an event is hashed, because nothing can be removed afterwards.

Only known shapes and secret-named variables are matched. Guessing by entropy would mangle hashes
and the opaque data that agents need back unchanged.
"""

import re
from typing import Any

PLACEHOLDER = "[REDACTED:"

# The name must end in the telling word: `max_tokens` and `token_count` are not secrets.
_NAME = (
    r"(?:api[_-]?key|(?:secret|private|access|signing|master|hmac|encryption)[_-]?key(?:[_-]base)?"
    r"|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:api|auth|access|refresh|bearer|session|bot|github|gh|npm|hf)[_-]?token)"
)
_UPPER_NAME = rf"(?:TOKEN|_PASS|_PWD|{_NAME.upper()})"
# Not a reference to a secret (`$KEY`, `{key}`, `<key>`), and not redacted already.
_LITERAL = r"(?![$<{%\[(])"
_START = r"(?<![A-Za-z0-9])"

_TOKENS = (
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{16,}",
    r"sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,}",
    r"xai-[A-Za-z0-9]{20,}",
    r"gsk_[A-Za-z0-9]{20,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{30,}",
    r"glpat-[\w-]{20,}",
    r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9+/])",
    r"AIza[\w-]{35}(?![\w-])",
    r"(?:hf|npm)_[A-Za-z0-9]{30,}",
    r"pypi-AgE[\w-]{40,}",
    r"eyJ[\w-]{8,512}\.eyJ[\w-]{8,}\.[\w-]{8,}",
)

# Group 1 is the secret. Each pattern starts with a literal, so a long text takes linear time.
_PATTERNS = [
    (kind, re.compile(pattern, re.ASCII))
    for kind, pattern in (
        (
            "private-key",
            r"(-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
            r"(?:(?:(?!-----)[\s\S])*+-----END [A-Z ]{0,32}-----|[A-Za-z0-9+/=\s\\]{32,}))",
        ),
        # After an escaped newline too, as in JSON that a tool printed.
        ("token", rf"(?:{_START}|(?<=\\[nrt]))({'|'.join(_TOKENS)})"),
        ("password", rf"://[^\s/:@\"']{{0,128}}:{_LITERAL}([^\s/\"']{{1,256}})@"),
        (
            "token",
            r"(?i:authorization)[\\\"']*[:=] ?[\\\"']*(?i:bearer|basic|token) ([\w.~+/=-]{8,})",
        ),
        ("secret", rf"(?i:{_NAME})\\?[\"']? ?[:=] ?\\?[\"']{_LITERAL}([^\s\"'\\]{{6,}})\\?[\"']"),
        ("secret", rf"{_UPPER_NAME}\\?[\"']? ?[:=] ?\\?[\"']{_LITERAL}([^\n\"'\\]{{4,}})\\?[\"']"),
        # Unquoted, as in a shell, a .env file, YAML or a header; a call or an index is code.
        ("secret", rf"{_UPPER_NAME}(?:=|: ){_LITERAL}([^\s\"'\\;,()\[]{{4,}}+)(?![(\[])"),
        ("secret", rf"--[a-z-]{{0,24}}(?:{_NAME}|token)[= ]{_LITERAL}(?!-)([^\s\"'\\]{{6,}})"),
        ("secret", rf"(?i:{_NAME})(?:=|: | = )(?=[\w+/-]{{0,64}}\d)([\w+/=-]{{12,}}+)(?![(\[.])"),
    )
]
_SECRET_NAME = re.compile(rf"(?:(?i:{_NAME}|^authorization)|{_UPPER_NAME})$")


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def redact_text(text: str) -> str:
    for kind, pattern in _PATTERNS:
        pieces, end = [], 0
        for found in pattern.finditer(text):
            pieces += [text[end : found.start(1)], f"{PLACEHOLDER}{kind}]"]
            end = found.end(1)
        text = "".join([*pieces, text[end:]])
    return text


def redact(value: Any, field: str, redacted: set[str]) -> Any:
    """`value` without its secrets. `redacted` gains the dotted name of each field that had one."""
    if isinstance(value, dict):
        clean = {}
        for key, item in value.items():
            name = redact(key, field, redacted)
            if item and isinstance(item, str) and is_secret_name(key):
                redacted.add(f"{field}.{name}")
                clean[name] = f"{PLACEHOLDER}secret]"
            else:
                clean[name] = redact(item, f"{field}.{name}", redacted)
        return clean
    if isinstance(value, list | tuple):
        return [redact(item, f"{field}.{at}", redacted) for at, item in enumerate(value)]
    if isinstance(value, str) and (text := redact_text(value)) != value:
        redacted.add(field)
        return text
    return value
