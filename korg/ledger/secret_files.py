"""Knows which files hold secrets, and tells their secret values from their everyday ones."""

from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from urllib.parse import unquote

from korg.ledger.redaction import PLACEHOLDER, named_secrets, shaped_secrets
from korg.ledger.secret_values import looks_random
from korg.patterns import lazy_regex


class FileKind(IntEnum):
    """What a file's name says about it. Any but an `ENV` file counts only if it is ignored."""

    OTHER = 0
    # Settings or notes, in which only the secrets that redaction recognises count.
    SETTINGS = 1
    CREDENTIALS = 2
    ENV = 3


class Rank(IntEnum):
    """How surely a value is secret: how many public files must hold it before it is not."""

    WORDS = 1
    NAMED = 2
    RANDOM = 3
    CERTAIN = 1_000_000


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TEMPLATES = _words("example sample template dist tpl tmpl")
_KEY_SUFFIXES = _words("pem key p8 ppk tfvars ovpn secret secrets token")
_TEXT_SUFFIXES = _words("json jsonc yaml yml toml ini cfg conf config properties txt xml local")
_CODE_SUFFIXES = _words("py js ts rb php sh tfstate")
_CREDENTIAL_WORDS = _words(
    "secret secrets credential credentials creds password passwords passwd token key apikey auth"
    " npmrc pypirc netrc pgpass htpasswd kubeconfig rsa dsa ecdsa ed25519 serviceaccount vars"
)
_SECRET_ENDINGS = (
    *("key", "keys", "secret", "token", "pass", "password", "passwd", "passphrase", "pwd"),
    *("credential", "credentials", "salt", "auth", "dsn", "pin"),
)
# The last words of names whose values are no secrets, unless they hold a long random word.
_HARMLESS_ENDINGS = _words(
    "name title env environment mode level host hostname domain port region zone timezone tz"
    " lang locale dir folder path file user username email from database db schema bucket project"
    " app model provider driver backend type format version image tag branch algorithm module"
    " ttl timeout expiry options opts flags hosts origin origins"
)
# Everyday words, and stand-ins for a password.
_EVERYDAY = _words(
    "development production staging testing localhost enabled disabled undefined default example"
    " password secret changeme change-me change_me postgres postgresql private-key required"
)
_UTF16 = b"\xff\xfe", b"\xfe\xff"
_SHORTEST = 6

_SETTING = lazy_regex(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*(?:=>?|:(?!//))[ \t]*"""
    r"""("(?:[^"\\]|\\.)*"|'[^']*'|[^\s{\[].*)"""
)
# A setting inside a value or a comment: in a query, a connection string, JSON, XML or a .netrc.
_INNER = lazy_regex(
    r"""(?<![\w-])([\w-]+)(?:\\?["']?[=:>] ?\\?["']?|(?<=password) )([^\s;&,"'<\\]+)"""
)
_URL_PASSWORD = lazy_regex(r"://[^/:@\s]*:([^/\s]+)@")
_WORD = lazy_regex(r"[\w+-]{12,}")
_OPAQUE = lazy_regex(r"[A-Za-z0-9]{16,}")
# A path, a file's name, or a reference to another variable.
_POINTER = lazy_regex(
    r"(?:~|\.\.?|/[a-z]{2,12}|/Users)/|[\w./-]+\.(?:json|pem|key|db|sqlite3?)$"
    r"|\$[A-Z_]+$|\$\(|.*\$\{|<.*>$"
)
# A number with its unit, a version, or an address with its port.
_MEASURE = lazy_regex(r"v?[\d.:,_-]{1,15}[a-zA-Z]{0,7}|[\w.-]+:\d{2,5}(?:/[a-z/]*)?")


def _parts(name: str) -> list[str]:
    return name.lower().replace("-", ".").replace("_", ".").split(".")


def is_template(path: str) -> bool:
    return not _TEMPLATES.isdisjoint(_parts(path.rpartition("/")[2]))


def kind_of(path: str) -> FileKind:
    folder, _, name = path.lower().rpartition("/")
    parts, suffix = _parts(name), name.lstrip(".").rpartition(".")[2] if "." in name[1:] else ""
    if is_template(name) or suffix in ("pub", "md", "swp"):
        return FileKind.OTHER
    if suffix in _CODE_SUFFIXES and not (suffix == "sh" and parts[:2] == ["", "env"]):
        return FileKind.SETTINGS
    if name.startswith(".env") or (suffix == "env" and parts[-2] not in ("process", "meta")):
        return FileKind.ENV
    if suffix in _KEY_SUFFIXES or name == ".dev.vars":
        return FileKind.CREDENTIALS
    if suffix and suffix not in _TEXT_SUFFIXES:
        return FileKind.OTHER
    in_vault = folder.rpartition("/")[2].lstrip(".") in ("secrets", "credentials", "keys")
    named = in_vault or not _CREDENTIAL_WORDS.isdisjoint(parts)
    return FileKind.CREDENTIALS if named else FileKind.SETTINGS


def as_utf8(data: bytes) -> bytes:
    return data.decode("utf-16", "replace").encode() if data.startswith(_UTF16) else data


def values_in(content: bytes, kind: FileKind) -> dict[str, Rank]:
    """The values in a file that may be secrets. A binary file has none."""
    text = as_utf8(content).decode(errors="replace").removeprefix("\ufeff")
    if "\0" in text:
        return {}
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    if kind is FileKind.SETTINGS:
        spans = *shaped_secrets(text), *named_secrets(text)
        words = [word for start, end, _ in spans for word in text[start:end].splitlines()]
        found = [each for word in words if word[:5] != "-----" for each in _value("key", word)]
        # A file of one long random word is a key, unless that is a commit's id.
        if len(lines) == 1 and _OPAQUE.fullmatch(lines[0]) and len(lines[0]) != 40:
            found += _value("", lines[0])
    else:
        found = [each for line in lines for each in _line(line)]
        is_key = kind is FileKind.CREDENTIALS and len(lines) == 1 and lines[0][0] not in "#{[<"
        if is_key and not _SETTING.search(lines[0]):
            found += _value("key", lines[0])
    return dict(sorted(found, key=lambda each: each[1]))


@lru_cache(maxsize=4096)
def _line(line: str) -> list[tuple[str, Rank]]:
    if line.startswith("-----"):
        return []
    found: list[tuple[str, Rank]] = []
    is_comment = line.startswith(("#", ";", "// "))
    # The last line of base64 ends as a setting without a value does.
    settings = [each for each in _SETTING.findall(line) if each[1].strip("=")]
    for name, written in settings:
        if written[0] in "\"'`" and written[0] == written[-1]:
            value = written[1:-1]
            escaped = value.replace("\\n", "\n").replace('\\"', '"').replace("\\\\", "\\")
            forms = {value, *escaped.splitlines()}
        else:
            value = written.split(" #")[0].split("\t#")[0].strip().lstrip("\"'`")
            forms = {value.removesuffix(","), value.partition("#")[0].removesuffix(",")}
        for form in forms:
            if not (form.startswith("-----") or (is_comment and " " in form)):
                found += _value(name, form)
        found += _inside(written, name)
    if not settings and not (line.isupper() and (line.endswith("=") or "_" in line)):
        # A line of a key or of a value that spans lines, or else a comment, a list or markup.
        if line[0] not in "#;[]{}<" and not is_comment and not line.endswith((":", "{", "[")):
            found += _value("", line.removeprefix("- ").rstrip(",").strip("\"'`"))
        found += _inside(line, "")
    # The password in a line of .pgpass.
    if line.count(":") == 4 and not any(map(line.__contains__, " /=")):
        found += _value("key", line.rpartition(":")[2])
    return found


def _inside(text: str, name: str) -> Iterator[tuple[str, Rank]]:
    """The secrets that are only a part of `text`, which is the value of `name`."""
    for password in _URL_PASSWORD.findall(text):
        yield from (*_value("key", password), *_value("key", unquote(password)))
    for inner, value in _INNER.findall(text):
        if _is_secret_name(inner) and (name or looks_random(value) or text[0] != "#"):
            yield from _value(inner, value)
    harmless = _parts(name)[-1] in _HARMLESS_ENDINGS
    for word in (_OPAQUE if harmless else _WORD).findall(text):
        if looks_random(word) and (_OPAQUE.search(word) or not name or "://" in text):
            yield from _value("", word)


def _is_secret_name(name: str) -> bool:
    return any(part.rstrip("0123456789").endswith(_SECRET_ENDINGS) for part in _parts(name))


def _value(name: str, value: str) -> Iterator[tuple[str, Rank]]:
    """`value` with its rank, unless it is an everyday one."""
    if len(value) < _SHORTEST or value.lower() in _EVERYDAY or PLACEHOLDER[1:-1] in value:
        return
    if _parts(name)[-1] in _HARMLESS_ENDINGS or _POINTER.match(value) or len(set(value)) < 3:
        return
    if "://" in value:
        if any(_inside(value, name or "url")):
            yield value, Rank.RANDOM
    elif _is_secret_name(name):
        yield value, Rank.CERTAIN if looks_random(value) else Rank.NAMED
    elif _OPAQUE.search(value) and looks_random(value):
        yield value, Rank.CERTAIN
    elif len(value) >= (12 if value.isalpha() else 8) and not _MEASURE.fullmatch(value):
        yield value, Rank.RANDOM if looks_random(value) else Rank.WORDS
