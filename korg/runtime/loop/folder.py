"""The project as the file tools know it: the snapshot's files and what the agent has added."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from korg.policy import Rules
from korg.runtime.loop.guard import Denied, Guard, Rejected
from korg.runtime.loop.persona import say
from korg.runtime.loop.textfile import TextFile
from korg.settings import Policy

# A command that makes a folder with more files than this has installed or built something.
MAX_NEW_FILES = 100


class Folder:
    def __init__(self, root: Path, files: Sequence[str], rules: Rules | None = None) -> None:
        """Without `rules`, those of the default policy hold."""
        self.rules = rules or Rules(Policy())
        self._guard = Guard(root, self.rules)
        self.root = self._guard.root
        self._files = set(files)

    def locate(self, path: str, *, write: bool = False) -> str:
        """Where `path` leads. Raises `Denied`.

        A file that no snapshot holds may be private, and a rewind could not bring it back.
        """
        real = self._guard.resolve(path, write=write)
        if real not in self._files and (self.root / real).is_file():
            raise Denied(say("unrecorded", path=path))
        return real

    def read(self, path: str, *, write: bool = False) -> TextFile:
        real = self.locate(path, write=write)
        if not os.path.exists(f"{self.root}/{real}"):
            name = os.path.basename(real)
            similar = [file for file in self.under(".") if os.path.basename(file) == name][:3]
            key = "similar_paths" if similar else "missing"
            raise Rejected(say(key, path=path, paths=", ".join(similar)))
        return TextFile(self.root, real)

    def write(self, real: str, data: bytes) -> None:
        """Write in place, which keeps the file's mode and owner."""
        (self.root / real).parent.mkdir(parents=True, exist_ok=True)
        (self.root / real).write_bytes(data)
        self._files.add(real)

    def delete(self, path: str) -> None:
        """Delete a file, or a symlink and not its target."""
        self.locate(path, write=True)
        parent, name = os.path.split(path)
        (self.root / self._guard.resolve(parent, write=True) / name).unlink()

    def under(self, path: str) -> list[str]:
        """The readable files at or below `path`, sorted."""
        real = self._guard.resolve(path)
        prefix = "" if real == "." else real + "/"
        return sorted(
            file
            for file in self._files
            if (file == real or file.startswith(prefix))
            and os.path.lexists(f"{self.root}/{file}")
            and not self.rules.against_reading(file)
        )

    @contextmanager
    def noting_new_files(self) -> Iterator[None]:
        folders = {""}
        for file in self._files:
            while (file := os.path.dirname(file)) not in folders:
                folders.add(file)
        before = self._entries(folders)
        yield
        for entry in self._entries(folders) - before:
            found = list(islice(self._walk(entry), MAX_NEW_FILES + 1))
            if len(found) <= MAX_NEW_FILES:
                self._files.update(found)

    def _entries(self, folders: set[str]) -> set[str]:
        entries: set[str] = set()
        for folder in folders:
            with suppress(OSError):
                entries.update(os.path.join(folder, n) for n in os.listdir(self.root / folder))
        return entries

    def _walk(self, entry: str) -> Iterator[str]:
        if os.path.islink(self.root / entry) or not os.path.isdir(self.root / entry):
            yield entry
        elif not os.path.basename(entry).startswith((".", "__pycache__")):
            for inner in self._entries({entry}):
                yield from self._walk(inner)
