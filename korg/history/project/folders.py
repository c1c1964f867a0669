"""Keeps the list of a history's folders: its first one, and the other checkouts of its repository.

A folder follows its checkout through a move. A checkout at the path of a removed one goes on with
that one's timeline, as a new clone does in a project's first folder.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from korg.checkouts import MAIN, Checkout, checkout_around, checkout_at, checkouts_of
from korg.durable import Lock, make_folder, replace_file

# In place of the id of the first folder, which is the ledger's.
FIRST = ""
# The file in the store. There is none until the repository has a second checkout.
LIST = "folders/list.json"
# A nested folder that was removed gives its path back to the folder around it, unless a restore
# makes it again.
_REMOVED, _RESTORED = "removed", "restored"


class Listed(NamedTuple):
    root: str
    # That of its checkout.
    key: str = ""
    state: str = ""


class FolderList:
    """The folders of the store at `store`, by id. `first` is the root that its record names."""

    def __init__(self, store: Path, first: Path) -> None:
        self._file, self._first = store / LIST, first
        self._read()

    def _read(self) -> None:
        self.folders: dict[str, Listed] = {}
        # The repository's shared git folder, and the path from a checkout's top to its folder.
        self._common, self._inner = "", "."
        # The root that each checkout has or would have, by its key. `refresh` fills it in.
        self.checkouts: dict[str, Path] = {}
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads(self._file.read_bytes())
            self.folders = {name: Listed(**each) for name, each in stored["folders"].items()}
            # The store's record may not have followed a move yet.
            if str(self._first) in (self.folders[FIRST].root, stored["first"]):
                self._common, self._inner = stored["repository"], stored["inner"]
        if not self._common:
            self.folders[FIRST] = Listed(str(self._first))
        self._saved = self._text()

    def repository(self) -> Path | None:
        """The git folder that the checkouts share."""
        if self._common:
            found = checkout_at(self.top_of(self._first))
        elif found := checkout_around(self._first) if self._first.is_dir() else None:
            self._inner = str(self._first.relative_to(found.top))
        self._common = str(found.common) if found else self._common
        return Path(self._common) if self._common else None

    def refresh(self, seen: Iterable[Checkout] = (), joining: Path | None = None) -> "FolderList":
        """Follows what git has moved or removed, and adds the checkout whose root is `joining`.

        `seen` are checkouts that the caller stands in, which git may list under an earlier path.
        """
        self._follow(seen, joining)
        is_plain = len(self.folders) == 1 and self.checkouts.keys() <= {MAIN}
        if not is_plain and self._text() != self._saved:
            # An id derives from its checkout, so a list that cannot be saved is saved later.
            with suppress(OSError):
                make_folder(self._file.parent)
                with Lock(self._file.parent).held():
                    self._read()
                    self._follow(seen, joining)
                    self._save()
        return self

    def keep(self, folder: str) -> None:
        """Keeps a folder that a restore is about to make again, although git does not list it."""
        if self.folders[folder].state == _REMOVED:
            with Lock(self._file.parent).held():
                self._read()
                self.folders[folder] = self.folders[folder]._replace(state=_RESTORED)
                self._save()

    def roots(self) -> dict[Path, str]:
        """The id of the folder at each path, unless something unrelated stands there."""
        listed = sorted(self.folders.items(), key=lambda each: each[1].key in self.checkouts)
        return {Path(each.root): name for name, each in listed if self._is_ours(each)}

    def _is_ours(self, folder: Listed) -> bool:
        if folder.key in self.checkouts or not os.path.lexists(folder.root):
            return True
        other = checkout_at(self.top_of(Path(folder.root)))
        return folder.state != _REMOVED and not (other and str(other.common) != self._common)

    def top_of(self, root: Path) -> Path:
        """The top of the checkout whose folder is `root`. A project may lie below the top."""
        return [root, *root.parents][min(len(Path(self._inner).parts), len(root.parents))]

    def _follow(self, seen: Iterable[Checkout], joining: Path | None) -> None:
        common = self.repository()
        tops = checkouts_of(common) if common else {}
        for here in seen:
            if here.common == common and not (here.key in tops and checkout_at(tops[here.key])):
                tops[here.key] = here.top
        self.checkouts = {key: top / self._inner for key, top in tops.items()}
        taken = {each.key for each in self.folders.values()}
        free = {str(root): key for key, root in self.checkouts.items() if key not in taken}
        for name, each in self.folders.items():
            if root := self.checkouts.get(each.key):
                # A folder that was moved with its repository is not where git says.
                if root.is_dir():
                    self.folders[name] = Listed(str(root), each.key)
            elif each.root in free:
                self.folders[name] = Listed(each.root, free.pop(each.root))
            elif not (each.state or os.path.lexists(each.root)) and any(
                each.root.startswith(f"{other.root}/") for other in self.folders.values()
            ):
                self.folders[name] = each._replace(state=_REMOVED)
        if key := free.get(str(joining)):
            from uuid import NAMESPACE_URL, uuid5

            new = uuid5(NAMESPACE_URL, ascii((self._file.parts[-3], key, str(joining))))
            self.folders[str(new)] = Listed(str(joining), key)

    def _text(self) -> str:
        folders = {name: each._asdict() for name, each in self.folders.items()}
        place = {"first": str(self._first), "repository": self._common, "inner": self._inner}
        return json.dumps(place | {"folders": folders})

    def _save(self) -> None:
        self._saved = self._text()
        replace_file(self._file, self._saved.encode() + b"\n")
