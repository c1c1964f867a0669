"""Lists a folder's files and says which are ignored, without storing or reading them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from korg.errors import KorgError
from korg.workspace.disk import read_optional
from korg.workspace.git import GlobalExcludes
from korg.workspace.ignore import IgnoreRules
from korg.workspace.rebuildable import MARKERS, is_rebuilt_folder
from korg.workspace.scan.surroundings import surroundings_of

# Ignored folders may hold any amount of data, so only so many of their entries are listed.
_MOST_IGNORED, _MOST_IN_ONE = 5000, 500


def list_files(root: Path, barred: Path) -> Iterator[tuple[str, bool]]:
    """Each path, shallowest first, and whether a rule ignores it. Skips what tools rebuild."""
    top, room = os.fsencode(root) + b"/", _MOST_IGNORED
    folders = [(b"", _outer_rules(root), False)]
    for folder, rules, inside in folders:
        with suppress(OSError), os.scandir(top + folder) as listing:
            entries = list(islice(listing, min(room, _MOST_IN_ONE) if inside else None))
            room -= len(entries) * inside
            if folder and any(entry.name in MARKERS for entry in entries):
                continue
            rules = rules.plus(folder, read_optional(top + folder + b".gitignore", follow=False))
            for entry in entries:
                path, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
                ignored = inside or rules.ignores(path, is_folder)
                if not is_folder:
                    yield os.fsdecode(path), ignored
                elif not (
                    entry.name == b".git"
                    or entry.path == os.fsencode(barred)
                    or is_rebuilt_folder(os.fsdecode(entry.name), among_data=not ignored)
                ):
                    folders.append((path + b"/", rules, ignored))


def is_ignored(root: Path, path: str) -> bool:
    """Whether a rule ignores the file at `path`, which need not exist."""
    rules, folder, names = _outer_rules(root), b"", os.fsencode(path).split(b"/")
    for left, name in enumerate(names, 1 - len(names)):
        text = read_optional(os.fsencode(root) + b"/" + folder + b".gitignore", follow=False)
        rules = rules.plus(folder, text)
        if rules.ignores(folder + name, is_folder=bool(left)):
            return True
        folder += name + b"/"
    return False


def _outer_rules(root: Path) -> IgnoreRules:
    with suppress(KorgError, OSError):
        return surroundings_of(root, _excludes_of(root)).rules
    return IgnoreRules()


@lru_cache(maxsize=16)
def _excludes_of(root: Path) -> GlobalExcludes:
    """One for each project, which starts git again only once a setting has changed."""
    return GlobalExcludes()
