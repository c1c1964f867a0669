"""Tells which files are tests, and restores the user's own tests in a candidate."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from korg.runtime.checks.manifests import MANIFESTS, with_original_sections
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
