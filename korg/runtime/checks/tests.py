"""Tells which files are tests, and restores the user's own tests in a candidate."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from korg.runtime.checks.rust import with_original_items
from korg.runtime.checks.scripts import named_scripts

Reader = Callable[[str], bytes | None]

_TEST = re.compile(
    r"""(?:.*/)?(?:
        (?:tests?|test[-_]?data|(?:unit|integration)[-_]?tests?|e2e)/.+
      | __(?:tests|snapshots|mocks|fixtures)__/.+
      | spec/.+\.(?:[cm]?[jt]sx?|rb)
      | (?:test[-_][^/]*|tests?|[^/]*[-_]tests?)\.(?:py|[cm]?[jt]sx?|rs|sh|c|cc|cpp)
      | [^/]*\.(?:test|spec)\.[cm]?[jt]sx? | [^/]*_test\.go | [^/]*\.snap | conftest\.py
    )""",
    re.VERBOSE | re.DOTALL,
)
# Files that change how tests run just by being there.
_SETTINGS = re.compile(
    r"""(?:.*/)?(?:
        conftest\.py | \.?pytest\.(?:ini|toml) | tox\.(?:ini|toml) | noxfile\.py | \.coveragerc
      | (?:site|user)customize(?:\.py|/.+) | [^/]+\.dist-info/entry_points\.txt
      | (?:jest|vitest|ava|karma|playwright)\.(?:config|conf|setup|workspace)\.[^/]+
      | \.mocharc[^/]* | __mocks__/.+ | \.npmrc | \.cargo/config(?:\.toml)? | nextest\.toml
    )""",
    re.VERBOSE | re.DOTALL,
)
_RUNNER_MODULE = re.compile(r"(.*/)?(_?pytest|unittest|pluggy|doctest)(?:\.pyc?|/.+)", re.DOTALL)


def is_test(path: str) -> bool:
    """Whether this project-relative path is a test, or data that tests use."""
    return _TEST.fullmatch(path) is not None


def original_tests(
    before: Reader, after: Reader, changed: Iterable[str], command: str | None
) -> dict[str, bytes | None]:
    """What to write (None: delete) so that the user's tests and test settings are back.

    Empty if the candidate left them alone. Tests that it added stay.
    """
    scripts = named_scripts(command or "", before)
    originals = {}
    for path in changed:
        old, new = before(path), after(path)
        if old == new:
            continue
        if path in scripts.files or _SETTINGS.fullmatch(path) or _shadows_runner(path, before):
            originals[path] = old
        elif (original := _original(PurePosixPath(path), old, new, scripts.npm)) != new:
            originals[path] = original
    return originals


def _original(
    path: PurePosixPath, old: bytes | None, new: bytes | None, npm_scripts: set[str]
) -> bytes | None:
    if is_test(str(path)):
        # A new __init__.py runs before every test beside it. New tests may need it to exist.
        added = b"" if path.name == "__init__.py" and _has_code(new) else new
        return added if old is None else old
    if path.name in MANIFESTS:
        return with_original_sections(path.name, old, new, npm_scripts)
    if path.suffix == ".rs" and old is not None:
        return with_original_items(old, new)
    if path.match("vite.config.*") and re.search(rb"\btest\s*:", (old or b"") + (new or b"")):
        return old
    return new


def _has_code(source: bytes | None) -> bool:
    return bool(re.sub(rb'(?s:""".*?""")|#.*', b"", source or b"").strip())


def _shadows_runner(path: str, before: Reader) -> bool:
    """A top-level module with the runner's name, unless the project is that runner."""
    if not (found := _RUNNER_MODULE.fullmatch(path)):
        return False
    folder, name = found[1] or "", found[2]
    if folder and is_test(path) and not path.endswith(f"/{name}.py"):
        return False
    in_package = folder and before(f"{folder}__init__.py") is not None
    return not in_package and before(f"{folder}{name}/__init__.py") is None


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
