"""Compares two trees, and gives their differences as paths and as patches."""

import os
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from korg.patterns import lazy_regex
from korg.workspace.content import TELLING_BYTES, is_binary
from korg.workspace.objects import (
    EMPTY_FILE,
    EMPTY_TREE,
    FOLDER,
    LINK,
    Store,
    TreeEntry,
    is_erased,
    is_withheld,
)
from korg.workspace.trees.excerpts import excerpts
from korg.workspace.trees.snapshot import Change

Absence = Literal["forgotten", "withheld"]

_HUNK = lazy_regex(r"\n@@ -(\d+)(,\d+)? \+(\d+)")
_NEEDS_QUOTES = lazy_regex(r'["\\\x00-\x1f\x7f-\x9f\ud800-\udfff]')


class Patch(Struct, frozen=True):
    """One file's diff. In `text`, bytes that are not UTF-8 appear as U+FFFD."""

    text: str
    added: int
    removed: int
    binary: bool
    # One side was erased, so `text` only says so.
    absent: Absence | None = None


def changes(store: Store, before_tree: str, after_tree: str) -> list[Change]:
    found = []
    pending = [("", before_tree, after_tree)] if before_tree != after_tree else []
    while pending:
        prefix, *trees = pending.pop()
        before, after = map(store.read_tree, trees)
        for name in {name for name, _ in before.items() ^ after.items()}:
            old_file, old_tree = _file_and_tree(before.get(name))
            new_file, new_tree = _file_and_tree(after.get(name))
            if old_file != new_file:
                found.append(change_of(prefix + name, old_file, new_file))
            if old_tree != new_tree:
                pending.append((f"{prefix}{name}/", old_tree, new_tree))
    return sorted(found, key=lambda change: change.path)


def change_of(path: str, before: TreeEntry | None, after: TreeEntry | None) -> Change:
    status: Literal["added", "modified", "deleted"]
    status = "modified" if before and after else "added" if after else "deleted"
    before_mode, before_id = before or (None, None)
    after_mode, after_id = after or (None, None)
    return Change(path, status, before_id, after_id, before_mode, after_mode)


def _file_and_tree(entry: TreeEntry | None) -> tuple[TreeEntry | None, str]:
    return (None, entry.oid) if entry and entry.mode == FOLDER else (entry, EMPTY_TREE)


def is_forgotten(store: Store, oid: str | None) -> bool:
    """Whether `korg forget` erased the object and no later snapshot stored it again."""
    return oid is not None and is_erased(store.path, oid) and not store.reader().has(oid)


def absence(store: Store, change: Change) -> Absence | None:
    """Whether a side of the change was forgotten or withheld, and so cannot be shown."""
    sides = [oid for oid in (change.before, change.after) if oid]
    if any(is_forgotten(store, oid) for oid in sides):
        return "forgotten"
    return "withheld" if any(is_withheld(store.path, oid) for oid in sides) else None


def patch(store: Store, change: Change) -> Patch:
    import pygit2

    a, b = _quoted(f"a/{change.path}"), _quoted(f"b/{change.path}")
    text = f"diff --git {a} {b}\n{_mode_lines(change)}"
    if why := absence(store, change):
        return Patch(f"{text}@@ a version of this file was {why} @@\n", 0, 0, False, why)
    if change.status == "modified" and (change.before_mode == LINK) != (change.after_mode == LINK):
        return _type_change(store, change)
    if (change.before or EMPTY_FILE) == (change.after or EMPTY_FILE):
        return Patch(text, 0, 0, binary=False)
    a, b = a if change.before else "/dev/null", b if change.after else "/dev/null"
    starts = (store.head(oid, TELLING_BYTES) for oid in (change.before, change.after) if oid)
    # Git also takes a text that is too large to compare for binary.
    if any(map(is_binary, starts)) or not (found := excerpts(store, change.before, change.after)):
        return Patch(f"{text}Binary files {a} and {b} differ\n", 0, 0, binary=True)
    old, new, skipped = found
    lines = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT)
    hunks = lines.data[lines.data.index(b"\n@@") :].decode(errors="replace")
    if skipped:
        hunks = _HUNK.sub(
            lambda at: f"\n@@ -{int(at[1]) + skipped}{at[2] or ''} +{int(at[3]) + skipped}", hunks
        )
    _, added, removed = lines.line_stats
    return Patch(f"{text}--- {a}\n+++ {b}{hunks}", added, removed, binary=False)


def _type_change(store: Store, change: Change) -> Patch:
    """Git writes a file that became a symlink, or the reverse, as a deletion and an addition."""
    old = patch(store, replace(change, status="deleted", after=None, after_mode=None))
    new = patch(store, replace(change, status="added", before=None, before_mode=None))
    return Patch(old.text + new.text, new.added, old.removed, old.binary or new.binary)


def _mode_lines(change: Change) -> str:
    if change.status == "added":
        return f"new file mode {change.after_mode}\n"
    if change.status == "deleted":
        return f"deleted file mode {change.before_mode}\n"
    if change.before_mode != change.after_mode:
        return f"old mode {change.before_mode}\nnew mode {change.after_mode}\n"
    return ""


def _quoted(path: str) -> str:
    escaped = _NEEDS_QUOTES.sub(lambda c: "".join(f"\\{n:03o}" for n in os.fsencode(c[0])), path)
    return path if escaped == path else f'"{escaped}"'
