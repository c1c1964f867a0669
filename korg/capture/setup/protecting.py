"""Ignored files that no build would bring back, and adding them to `[snapshot] include`."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from korg.agents.setup.edits import Edit, edited_toml, read_text
from korg.settings import SETTINGS_FILE, SnapshotSettings
from korg.workspace.ignore import Include

MAX_BYTES = 20 * 2**20
# How many files of one ignored folder are looked at.
_LOOKED_AT = 1000

_WORTH_IT = re.compile(
    r".+\.(db|db3|db-wal|sqlite3?(-wal)?|duckdb|tfstate|tfvars)|.+[._-]local\.\w+"
    r"|local[._]settings\.\w+|\.envrc|\.dev\.vars",
    re.IGNORECASE,
)
_REBUILT = re.compile(
    r".*cache.*|.*venv.*|\.?env|node_modules|vendor|target|build|dist|out|coverage|.*\.egg-info"
    r"|\.(git|tox|nox|next|nuxt|gradle|terraform|hypothesis|idea|vs)|thumbs\.db",
    re.IGNORECASE,
)


def worth_protecting(root: Path, ignored: Sequence[str], settings: SnapshotSettings) -> list[str]:
    """Small databases and local settings, among the `ignored` paths or inside them."""
    include = Include(settings.include)
    limit = min(MAX_BYTES, settings.max_file_mb * 2**20)
    return sorted(
        path
        for each in ignored
        for path in islice(_files(root, each), _LOOKED_AT)
        if _WORTH_IT.fullmatch(os.path.basename(path))
        and path.isprintable()
        and not include.takes(os.fsencode(path))
        and _is_small_file(root / path, limit)
    )


def plan_include(root: Path, paths: list[str], settings: SnapshotSettings) -> Edit:
    """The edit of korg.toml that protects `paths`. A new list starts with the one in force."""

    def extend(document: Any) -> None:
        snapshot = document.setdefault("snapshot", {})
        snapshot.setdefault("include", list(settings.include))
        snapshot["include"].extend("/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path) for path in paths)

    before = read_text(root / SETTINGS_FILE)
    return Edit(root / SETTINGS_FILE, before, edited_toml(before or "", extend), 0o644)


def _files(root: Path, path: str) -> Iterator[str]:
    if _REBUILT.fullmatch(os.path.basename(path.rstrip("/"))):
        return
    if not path.endswith("/"):
        yield path
        return
    for parent, folders, names in os.walk(root / path):
        if {"pyvenv.cfg", "CACHEDIR.TAG"} & {*names} or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not _REBUILT.fullmatch(name))
        kept = (name for name in names if not _REBUILT.fullmatch(name))
        yield from (os.path.relpath(os.path.join(parent, name), root) for name in kept)


def _is_small_file(path: Path, limit: int) -> bool:
    try:
        found = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and found.st_size <= limit
