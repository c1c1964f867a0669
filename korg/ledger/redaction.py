"""Removes secrets before an event is hashed, because nothing can be removed afterwards.

Only known values, known shapes and secret-named variables are matched. Guessing by entropy would
mangle hashes and the opaque data that agents need back unchanged. The time is linear in the text:

Shapes are vendors' tokens, private keys and URL passwords. Every such pattern starts with a
literal, and can fail only within a bounded distance or at the next such literal. Only single
characters repeat possessively: Python before 3.11.5 mismatches a possessive group.

For names, as in `DB_PASSWORD=...` or `--api-key ...`, one scan finds the telling words. What
follows each is matched in place, and can fail only within a bounded distance or at the next quote.
"""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

import orjson

from korg.ledger.secret_values import NO_VALUES, SecretValues
from korg.ledger.values import check_depth
from korg.patterns import lazy_regex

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
_TOKEN = lazy_regex("|".join(_TOKENS), re.ASCII)
# The fixed start of each pattern: characters and classes of letters, none of them repeated.
_START = lazy_regex(r"(?:(?:[\w-]|\\\.|\[[A-Za-z]+\])(?![?*+{]))*")
_TOKEN_HINT = "|".join(found[0] for found in map(_START.match, _TOKENS) if found)
SHAPE_HINT = f"{_TOKEN_HINT}|-----BEGIN|://"
# Not in the middle of a word or of base64; but after an escape, a percent code or a colour code.
_TOKEN_START = lazy_regex(
    r"(?<![A-Za-z0-9])(?<![\w-][_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})"
    r"|(?<=[\[;]\d\dm)|(?<=[\[;]\dm)|(?<=\[K)",
    re.ASCII,
)
# Without its last line, as in output that was cut off, a key ends where its base64 does.
_PRIVATE_KEY = lazy_regex(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----BEGIN)[\s\S]){0,65536}?-----END [A-Z ]{0,32}-----|[A-Za-z0-9+/=\s\\]+)"
)
_KEY_MATERIAL = lazy_regex("[A-Za-z0-9+/]{40}")
_URL_PASSWORD = lazy_regex(rf"://[^\s/:\"'\[]{{0,128}}+:{NOT_A_REFERENCE}([^\s/\"']{{1,256}})@")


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


# A name must end in the telling word: `max_tokens` and `token_count` are not secrets.
_WORDS = (
    r"(?:key(?:[_-]base)?|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|token"
    r"|auth(?:orization)?|cookie|sig|curl)"
)
_AFTER_WORD = r"[\\\"'\]:= \t]"
_WORD = lazy_regex(f"{_WORDS}(?={_AFTER_WORD})")
NAME_HINT = f"(?i:{_WORDS}){_AFTER_WORD}"
_LONGEST_NAME = 48
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"

_SECRET = (
    r"(?i:(?:api|secret|private|access|signing|master|hmac|encryption|account)[_-]?key(?:[_-]base)?"
    r"|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?:api|auth|access|refresh|bearer|session|private|bot|github|gh|npm|hf)[_-]?token)"
)
_VARIABLE = rf"(?:TOKEN|_PASS|_PWD|{_SECRET}(?<=[A-Z]{{2}}))"
# Often innocent, so the value must also look made by a machine.
_AMBIGUOUS = r"(?:(?<![A-Za-z_])(?i:token)|_KEY|(?<![A-Za-z])(?i:auth)|[?&](?:key|sig))"
_FLAG = rf"--[a-z-]{{0,24}}(?:{_SECRET}|token)"

# In JSON that is itself quoted, a quote comes with backslashes.
_ESCAPES = r"\\{0,7}+"
_SAYS = _ESCAPES + r"[\"']?\]?(?:: ?\w{1,16} (?==))?[ \t]{0,32}(?::=|=>|[:=])[ \t]{0,32}"
_END = r"(?=[\s,;)\"'\\]|\Z)"
_KEYWORDS = (
    "true|false|null|none|nil|undefined|str|string|bytes|bool|boolean|number|final|secretstr"
    "|required|optional|include|inherit|omit|same-origin"
)
# Not a keyword, a type, a path or the rest of a comparison.
_LITERAL = (
    rf"{NOT_A_REFERENCE}(?!(?i:{_KEYWORDS}){_END}|(?:~|\.\.?|/[a-z]{{2,12}}|/Users)/|[=>&),\s])"
)
_NOT_CODE = r"(?![A-Za-z_][\w.:]{0,128}+[(\[<]|[A-Za-z_.]{1,128}+[,;)]+(?:\s|\Z))"
_NAMES = (
    r"[a-z_][a-z0-9]{0,24}(?:[._]+[A-Za-z]+\d{0,3}){1,16}",
    r"(?:[A-Z][a-z]+){1,16}",
    r"[\w.]{1,128}(?:Key|Types?)",
    r"\d{1,8}(?:\.\d{1,8}){1,16}",
)
_NOT_A_NAME = rf"(?!(?:{'|'.join(_NAMES)}){_END})"
_HAS_DIGIT = r"(?=[^\s\"'\\,;&)]{0,64}\d)"
_BARE = r"(?P<secret>(?:[^\s\"'\\]|\\[^\snrt\"'\\]){3,}[^\s\"'\\,;)])"
_LINE_END = r"(?=[ \t]*(?:[\r\n#]|\\{1,8}[nr]|\Z))"


def _quoted(character: str, shortest: int) -> str:
    closing = f"{_ESCAPES}(?P=quote)"
    return (
        rf"{_ESCAPES}(?P<quote>[\"']){_LITERAL}(?!\+[\w.]+\+[\"']|.{{0,{shortest - 1}}}{closing})"
        rf"(?P<secret>{character}+?){closing}"
    )


# The end of a name, and what follows it when it names a secret.
_RULES = (
    (
        "(?i:authorization)",
        rf"{_SAYS}{_ESCAPES}[\"']?(?i:bearer|basic|token) (?P<secret>[\w.~+/=-]{{8,}})",
    ),
    (
        "(?i:cookie)",
        rf"{_SAYS}{_ESCAPES}[\"']?[\w.-]{{1,64}}={_LITERAL}(?P<secret>[^\r\n\"'\\]{{8,}})",
    ),
    ("curl", rf"[^\n]{{0,200}}? (?:-u|--user) [\"']?[\w.@-]{{0,64}}:{NOT_A_REFERENCE}{_BARE}"),
    (f"(?:{_VARIABLE}|passphrase)", _SAYS + _quoted(r"[^\n]", 4)),
    (_SECRET, _SAYS + _quoted(r"\S", 6)),
    (_FLAG, " " + _quoted(r"[^\n]", 4)),
    (_FLAG, rf"(?:=| (?![A-Za-z_]{{1,16}}{_END})){_LITERAL}(?!-){_BARE}"),
    (_VARIABLE, rf"(?:=|: ){_LITERAL}{_NOT_CODE}{_BARE}"),
    (rf"[?&;](?:\w{{1,24}}_)?{_SECRET}", rf"={_LITERAL}(?P<secret>[^\s\"'\\&;]{{4,}})"),
    (_SECRET, rf"{_SAYS}{_LITERAL}{_NOT_CODE}{_NOT_A_NAME}{_HAS_DIGIT}(?=\S{{6}}){_BARE}"),
    # In YAML a password may be a plain word, alone on its line.
    (
        _SECRET,
        rf": {_LITERAL}{_NOT_A_NAME}(?!{_SECRET}{_END})"
        rf"(?P<secret>[^\s\"'\\,;(\[<]{{6,256}}+){_LINE_END}",
    ),
    (
        _AMBIGUOUS,
        rf"{_SAYS}{_ESCAPES}[\"']?{_LITERAL}{_NOT_CODE}{_NOT_A_NAME}{_HAS_DIGIT}"
        r"(?P<secret>[\w+/=%.-]{16,})",
    ),
)
_SECRET_FIELD = lazy_regex(rf"(?:{_SECRET}|{_VARIABLE}|(?i:authorization|cookie))\Z")
_SECRET_FLAG = lazy_regex(_FLAG)
_IS_LITERAL = lazy_regex(_LITERAL)
_IS_AMBIGUOUS = lazy_regex(rf"{_AMBIGUOUS}\Z")


def named_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each secret that follows a telling name."""
    # Unlike `str.lower`, this keeps every character in its place.
    lowered = as_ascii(text).decode().lower()
    at = 0
    while word := _WORD.search(lowered, at):
        at = word.end()
        if lowered.endswith("[redacted:", 0, word.start()):
            continue
        for rest in _rules_for(_name_ending(text[max(at - _LONGEST_NAME, 0) : at])):
            if found := rest.match(text, at):
                yield *found.span("secret"), "secret"
                at = found.end()
                break


def is_secret_name(name: str) -> bool:
    return _SECRET_FIELD.search(name[-_LONGEST_NAME:]) is not None


def names_secret(name: str, value: str) -> bool:
    """Whether `value` is a secret, given that it is the field or variable `name`."""
    if not _WORD.search(name[-_LONGEST_NAME:].lower() + "="):
        return False
    if _IS_AMBIGUOUS.search(name[-_LONGEST_NAME:]) and any(named_secrets(f"token={value[:256]}")):
        return True
    return bool(value and is_secret_name(name) and _IS_LITERAL.match(value))


def is_secret_flag(argument: str) -> bool:
    return _SECRET_FLAG.fullmatch(argument) is not None


def _name_ending(text: str) -> str:
    """The name that `text` ends in, with the character before it."""
    return text[max(len(text.rstrip(_NAME_CHARACTERS)) - 1, 0) :]


@lru_cache(maxsize=1024)
def _rules_for(name: str) -> list[re.Pattern[str]]:
    """The patterns of what may follow `name`. Compiled on first use, as few events need any."""
    return [re.compile(rest, re.ASCII) for end, rest in _RULES if re.search(rf"{end}\Z", name)]


PLACEHOLDER = "[REDACTED:"

_SHORTEST_TEXT = len("://:x@")
_HEADERS = ("authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "api-key")
_HINT = f"{SHAPE_HINT}|{NAME_HINT}"
# Outside ASCII, these are the only letters that a name's pattern takes for ASCII ones.
_HINT_IN_JSON = f"{_HINT}|[\u0130\u0131\u017f\u212a]"


# korg reads these fields back, and a value such as `finished` or `shop_api` is there by chance.
_OWN_FIELDS = frozenset(
    [
        "agent",
        "source_agent",
        "tool",
        "tool_name",
        "type",
        "kind",
        "name",
        "id",
        "by",
        "mode",
        "reason",
        "stop",
        "check",
        "role",
        "persona",
        "worker",
        "model",
        "provider",
        "client",
        "choice",
        "subject",
        "status",
    ]
)
_PATH_FIELDS = frozenset(
    ("path", "file_path", "cwd", "paths", "files", "conflicts", "unresolved", "put_back")
)


def may_hold_secret(value: Any, known: SecretValues = NO_VALUES) -> bool:
    """A quick test, which is false only if `redact` would change nothing.

    JSON keeps each hint whole, and puts a quote after each name, which makes a hint of that too.
    """
    try:
        data = orjson.dumps(value)
    except orjson.JSONEncodeError:
        return True
    return hints_at(_HINT_IN_JSON, data) or known.may_be_in(data)


def redact_text(text: str, known: SecretValues = NO_VALUES) -> str:
    """`text` with a placeholder for each secret. Redacting the result changes nothing more."""
    # All kinds are found in the same text, as replacing one could break up another.
    values = list(known.spans(text))
    while values or (len(text) >= _SHORTEST_TEXT and hints_at(_HINT, as_ascii(text))):
        spans, values = [*shaped_secrets(text), *named_secrets(text), *values], []
        if (clean := masked(text, spans)[0]) == text:
            break
        text = clean
    return text


def masked(text: str, spans: Iterable[tuple[int, int, str]]) -> tuple[str, list[str]]:
    """`text` with a placeholder for each span, and what each placeholder stands for."""
    pieces, hidden, done = [], list[str](), 0
    for start, end, kind in sorted(spans, key=itemgetter(0)):
        if start >= done:
            pieces += [text[done:start], f"{PLACEHOLDER}{kind}]"]
            hidden.append("")
        hidden[-1] += text[max(start, done) : end]
        done = max(done, end)
    return "".join([*pieces, text[done:]]), hidden


def redact(
    value: Any, field: str, redacted: set[str], known: SecretValues = NO_VALUES, depth: int = 0
) -> Any:
    """`value` without its secrets. `redacted` gains the dotted name of each field that had one."""
    check_depth(depth)
    if isinstance(value, dict):
        return _redact_object(value, field, redacted, known, depth + 1)
    if isinstance(value, list | tuple):
        return [
            _member(_name_in_list(value, at), item, f"{field}.{at}", redacted, known, depth + 1)
            for at, item in enumerate(value)
        ]
    if not isinstance(value, str):
        return value
    name = field.rstrip(".0123456789").rpartition(".")[2]
    is_own = name in _PATH_FIELDS or (name in _OWN_FIELDS and " " not in value)
    if (text := redact_text(value, known.unmistakable if is_own else known)) == value:
        return value
    redacted.add(field)
    return text


def _redact_object(
    value: dict[Any, Any], field: str, redacted: set[str], known: SecretValues, depth: int
) -> Any:
    clean: dict[Any, Any] = {}
    for key, item in value.items():
        stored = redact(key, field, redacted, known.unmistakable)
        # Two keys that were secrets keep a member each.
        if stored != key and (stored in clean or stored in value):
            stored = f"{stored}#{len(clean)}"
        name = value.get("name") if key == "value" else key
        clean[stored] = _member(name, item, f"{field}.{stored}", redacted, known, depth)
    return clean


def _member(
    name: object, value: Any, field: str, redacted: set[str], known: SecretValues, depth: int
) -> Any:
    if isinstance(name, str) and isinstance(value, str) and names_secret(name, value):
        redacted.add(field)
        return f"{PLACEHOLDER}secret]"
    return redact(value, field, redacted, known, depth)


def _name_in_list(items: Sequence[Any], at: int) -> str | None:
    """The item before, if it is a command's flag or the first of a header's pair."""
    before, item = items[at - 1] if at else None, items[at]
    if not (isinstance(before, str) and isinstance(item, str)):
        return None
    if is_secret_flag(before) and not item.startswith("-"):
        return "secret"
    return before if len(items) == 2 and before.lower() in _HEADERS else None
