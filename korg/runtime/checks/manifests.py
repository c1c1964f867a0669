"""Restores the user's test settings in a file that also holds others, such as pyproject.toml."""

import json
import re
import tomllib
from collections.abc import Mapping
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
    """None if the test settings are the same in both."""
    if name == "setup.cfg":
        return _restored_cfg(old, new)
    if name in _TOML_KEYS:
        was, now = tomllib.loads(old), tomllib.loads(new)
        keys = [key.split(".") for key in _TOML_KEYS[name]]
        return tomlkit.dumps(now) if _put_back(was, now, keys) else None
    was, now = json.loads(old or "{}"), json.loads(new or "{}")
    scripts = {*npm_scripts, *filter(_NPM_TEST_SCRIPT.fullmatch, _get(was, ["scripts"]) or ())}
    keys = [[key] for key in _NPM_KEYS] + [["scripts", script] for script in sorted(scripts)]
    return json.dumps(now, indent=2) + "\n" if _put_back(was, now, keys) else None


def _restored_cfg(old: str, new: str) -> str | None:
    was, now = (re.split(r"(?m)^(?=\[)", text.replace("\r\n", "\n")) for text in (old, new))
    original, present = ([s.strip() for s in text if _CFG_SECTION.match(s)] for text in (was, now))
    if sorted(original) == sorted(present):
        return None
    others = [section.strip() for section in now if not _CFG_SECTION.match(section)]
    return "\n\n".join(filter(None, others + original)) + "\n"


def _get(table: Any, key: list[str]) -> Any:
    for part in key:
        table = table.get(part) if isinstance(table, Mapping) else None
    return table


def _put_back(was: Any, now: Any, keys: list[list[str]]) -> bool:
    """Give `now` the values that `was` has at `keys`. False if it had them already."""
    differing = [key for key in keys if _get(was, key) != _get(now, key)]
    for key in differing:
        table = now
        for part in key[:-1]:
            table = table.setdefault(part, {})
        if (value := _get(was, key)) is None:
            del table[key[-1]]
        else:
            table[key[-1]] = value
    return bool(differing)
