"""The files of a tree whose contents korg passes to no other machine."""

import os
from collections.abc import Container

from korg.settings.schema import SETTINGS_FILE
from korg.workspace.ignore import Include
from korg.workspace.objects.formats import FILE, FOLDER, TreeEntry
from korg.workspace.objects.store import Store


def withheld_files(
    store: Store, tree: str, include: Include, known: Container[str] = ()
) -> dict[str, TreeEntry]:
    """By path. A file whose id is `known` to the other machine is no secret there."""

    def is_private(path: str, entry: TreeEntry) -> bool:
        if os.path.basename(path) == SETTINGS_FILE and b"api_key" in store.read_blob(entry.oid):
            return True
        return include.takes(os.fsencode(path))

    return {
        path: entry
        for path, entry in store.walk(tree)
        if entry.mode != FOLDER and entry.oid not in known and is_private(path, entry)
    }


def blanked(store: Store, tree: str, files: dict[str, TreeEntry]) -> str:
    """`tree` with an empty file in place of each of `files`."""
    if not files:
        return tree
    return store.edited(tree, dict.fromkeys(files, (FILE, store.write_blob(b""))))
