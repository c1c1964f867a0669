"""Restores the user's test settings in a file that also holds others, such as pyproject.toml."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

MANIFESTS = ("pyproject.toml", "Cargo.toml", "package.json", "setup.cfg")

_TOML_KEYS = {
    "pyproject.toml": ("tool.pytest", "tool.tox", "tool.coverage", "project.entry-points.pytest11"),
    "Cargo.toml": (
        *("test", "lib.test", "lib.doctest", "lib.harness", "package.autotests"),
        *("profile.test", "workspace.default-members"),
    ),
}
_NPM_KEYS = ("jest", "mocha", "ava", "vitest", "tap", "nyc", "c8")
_NPM_TEST_SCRIPT = re.compile(r"(?:pre|post)?test(?::.*)?")
_CFG_SECTION = re.compile(r"\[(?:tool:pytest|pytest|tox:|testenv|coverage:)")

Key = Sequence[str]


def with_original_sections(
    name: str, old: bytes | None, new: bytes | None, npm_scripts: set[str]
) -> bytes | None:
    """`new` with the test settings of `old`. It is `new` itself if they are the same."""
    try:
        _restored(name, _text(old), _text(old), npm_scripts)
    except (ValueError, TypeError):  # The user's file was broken, so it set nothing.
        old = None
    try:
        restored = _restored(name, _text(old), _text(new), npm_scripts)
    except (ValueError, TypeError, AttributeError):  # No longer a manifest: nothing to merge.
        return new if old is None else old
    if restored is None:
        return new
    return old if new is None else restored.encode(errors="surrogateescape")


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", errors="surrogateescape")


def _restored(name: str, old: str, new: str, npm_scripts: set[str]) -> str | None:
    if name == "setup.cfg":
        return _restored_cfg(old, new)
    if name == "package.json":
        return _restored_json(old, new, npm_scripts)
    was, now = tomllib.loads(old), tomllib.loads(new)
    keys = _differing(was, now, [key.split(".") for key in _TOML_KEYS[name]])
    return tomlkit.dumps(_put_back(was, now, keys)) if keys else None


def _restored_json(old: str, new: str, npm_scripts: set[str]) -> str | None:
    was, now = json.loads(old or "{}"), json.loads(new or "{}")
    scripts = {*npm_scripts, *filter(_NPM_TEST_SCRIPT.fullmatch, _get(was, ["scripts"]) or ())}
    keys: list[Key] = [[key] for key in _NPM_KEYS]
    keys += (["scripts", name] for name in sorted(scripts))
    keys = _differing(was, now, keys)
    return json.dumps(_put_back(was, now, keys), indent=2) + "\n" if keys else None


def _restored_cfg(old: str, new: str) -> str | None:
    was, now = (re.split(r"(?m)^(?=\[)", text.replace("\r\n", "\n")) for text in (old, new))
    original, present = ([s.strip() for s in text if _CFG_SECTION.match(s)] for text in (was, now))
    if sorted(original) == sorted(present):
        return None
    others = [section.strip() for section in now if not _CFG_SECTION.match(section)]
    return "\n\n".join(filter(None, others + original)) + "\n"


def _get(table: Any, key: Key) -> Any:
    for part in key:
        table = table.get(part) if isinstance(table, Mapping) else None
    return table


def _differing(was: Any, now: Any, keys: Sequence[Key]) -> list[Key]:
    return [key for key in keys if _get(was, key) != _get(now, key)]


def _put_back(was: Any, now: Any, keys: Sequence[Key]) -> Any:
    for key in keys:
        table = now
        for part in key[:-1]:
            table = table.setdefault(part, {})
        if (value := _get(was, key)) is None:
            del table[key[-1]]
        else:
            table[key[-1]] = value
    return now
