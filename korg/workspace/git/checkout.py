"""Writes a tree out as a linked git worktree. Git is not run, so no hook or setting can act."""

import hashlib
import os
import stat
import struct
from pathlib import Path

from korg.durable import replace_file
from korg.workspace.content import Content
from korg.workspace.objects import EXECUTABLE, FOLDER, LINK, Store, TreeEntry

_CONFIG = b"""\
[core]
\trepositoryformatversion = 0
\tbare = true
\tfilemode = true
\tautocrlf = false
\tprotectNTFS = false
\tfsmonitor = false
\thooksPath = /dev/null
[gc]
\tauto = 0
"""
_ATTRIBUTES = b"* -text -eol -ident -filter -working-tree-encoding\n"
_COMMIT = """\
tree {}
author korg <korg@localhost> 0 +0000
committer korg <korg@localhost> 0 +0000

The project at the start of this work
"""


def prepare_repository(path: Path) -> Store:
    """Make the repository, or take back what was done to it that could redirect our writes."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    for parent, folders, files in os.walk(path):
        for entry in (Path(parent, name) for name in folders + files):
            if entry.is_symlink() or entry.is_fifo():
                entry.unlink()
    repository = Store.create(path)
    replace_file(path / "config", _CONFIG)
    replace_file(path / "info/attributes", _ATTRIBUTES)
    return repository


def check_out(store: Store, tree: str, repository: Store, root: Path) -> int:
    """Writes the worktree with copies of its objects, and returns its largest file's size."""
    rows, largest = {}, 0
    root.mkdir(parents=True)
    with repository.batch() as batch:
        batch.add("tree", store.read(tree, "tree") if store.read_tree(tree) else b"")
        for path, entry in store.walk(tree):
            if entry.mode == FOLDER:
                batch.add("tree", store.read(entry.oid, "tree"))
                (root / path).mkdir()
            else:
                content = store.content(entry.oid)
                batch.add_for_git(entry.oid, content)
                _write(root / path, entry.mode, content)
                rows[os.fsencode(path)] = _index_row(path, entry, (root / path).lstat())
                largest = max(largest, content.size)
        commit = batch.add("commit", _COMMIT.format(tree).encode())
    header = struct.pack(">4sII", b"DIRC", 2, len(rows))
    index = header + b"".join(rows[path] for path in sorted(rows))
    own = repository.path / "worktrees" / root.name
    replace_file(own / "index", index + hashlib.sha1(index).digest())
    replace_file(own / "HEAD", f"{commit}\n".encode())
    replace_file(own / "commondir", b"../..\n")
    replace_file(own / "gitdir", os.fsencode(f"{root}/.git\n"))
    replace_file(root / ".git", os.fsencode(f"gitdir: {own}\n"))
    return largest


def _write(path: Path, mode: str, content: Content) -> None:
    if mode == LINK:
        os.symlink(content.whole(), path)
        return
    permissions = 0o777 if mode == EXECUTABLE else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
        file.writelines(content.parts())


def _index_row(path: str, entry: TreeEntry, status: os.stat_result) -> bytes:
    """One entry of gitformat-index, version 2."""
    name = os.fsencode(path)
    times = *divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9)
    place = status.st_dev, status.st_ino
    numbers = *times, *place, int(entry.mode, 8), status.st_uid, status.st_gid, status.st_size
    fields = *(n % 2**32 for n in numbers), bytes.fromhex(entry.oid), min(len(name), 0xFFF)
    row = struct.pack(">10I20sH", *fields) + name
    return row + bytes(8 - len(row) % 8)


def remove_all(path: Path) -> None:
    """Remove whatever is at `path`, read-only folders too, and follow no symlink."""
    pending, folders = [path] if os.path.lexists(path) else [], []
    while pending:
        entry = pending.pop()
        if stat.S_ISDIR(entry.lstat().st_mode):
            entry.chmod(0o700)
            folders.append(entry)
            pending += entry.iterdir()
        else:
            entry.unlink()
    for folder in reversed(folders):
        folder.rmdir()
