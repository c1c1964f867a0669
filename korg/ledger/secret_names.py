"""Secrets that only their name gives away, as in `DB_PASSWORD=...` or `--api-key ...`.

One scan finds the telling words. What follows each is then matched in place, and a match can
fail only within a bounded distance or at the next quote, so the time is linear in the text.
"""

import re
import string
from collections.abc import Iterator
from functools import lru_cache

from korg.ledger.secret_shapes import NOT_A_REFERENCE, as_ascii

# A name must end in the telling word: `max_tokens` and `token_count` are not secrets.
_WORDS = (
    r"(?:key(?:[_-]base)?|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|token"
    r"|auth(?:orization)?|cookie|sig|curl)"
)
_AFTER_WORD = r"[\\\"'\]:= \t]"
_WORD = re.compile(f"{_WORDS}(?={_AFTER_WORD})")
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
_SECRET_FIELD = re.compile(rf"(?:{_SECRET}|{_VARIABLE}|(?i:authorization|cookie))\Z")
_SECRET_FLAG = re.compile(_FLAG)
_IS_LITERAL = re.compile(_LITERAL)
_IS_AMBIGUOUS = re.compile(rf"{_AMBIGUOUS}\Z")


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
