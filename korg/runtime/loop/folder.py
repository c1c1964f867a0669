"""Gives the file tools a project's files as text, and refuses the paths that are off limits."""

import hashlib
import os
import re
import stat
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from korg.ledger.redaction import PLACEHOLDER, masked
from korg.ledger.secret_values import NO_VALUES, SecretValues
from korg.policy import Rules
from korg.runtime.loop.persona import say
from korg.settings import Policy
from korg.spelling import as_on_disk, real_path

MAX_BYTES = 2_000_000
_UNDECODABLE = re.compile("[\udc80-\udcff\ufffd]")
_MASK = f"{PLACEHOLDER}secret]"
# A command that makes a folder with more files than this has installed or built something.
MAX_NEW_FILES = 100
# Beyond this many lines, an exact comparison of two versions takes too long.
_LONG_FILE = 3000


class Rejected(Exception):
    """What a model asked for was not done. The message tells it why."""


class Denied(Rejected):
    """What a model asked for is not allowed."""


def digest_of(data: bytes) -> str:
    """Names one version of a file, so that a later write can tell whether it has changed."""
    return hashlib.sha256(data).hexdigest()[:12]


def as_shown(text: str) -> str:
    """`text` with no BOM, LF line ends and U+FFFD for each undecodable byte."""
    plain = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return plain if plain.isascii() else _UNDECODABLE.sub("\ufffd", plain)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, this counts them as compilers do."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


class TextFile:
    """A file as a model sees it, without the values of the project's secrets.

    `changed_to` turns an edit of that view back into bytes.
    """

    def __init__(self, root: Path, path: str, secrets: SecretValues = NO_VALUES) -> None:
        """Raises `Rejected` for anything but a text file of a sane size."""
        status = os.stat(f"{root}/{path}")
        if not stat.S_ISREG(status.st_mode):
            raise Rejected(say("not_a_file", path=path))
        if status.st_size > MAX_BYTES:
            raise Rejected(say("huge", path=path, limit=MAX_BYTES))
        self.path = path
        with open(f"{root}/{path}", "rb", buffering=0) as file:
            self.data = file.read()
        if b"\0" in self.data:
            raise Rejected(say("binary", path=path))
        self._stored = self.data.decode("utf-8-sig", "surrogateescape")
        self.text = as_shown(self._stored)
        # The values that the placeholders stand for, by the index of their line.
        self._hidden: dict[int, list[str]] = {}
        if any(secrets.spans(self.text)):
            lines = [masked(line, secrets.spans(line)) for line in split_lines(self.text)]
            self.text = "".join(line for line, _ in lines)
            self._hidden = {at: values for at, (_, values) in enumerate(lines) if values}

    def changed_to(self, text: str, untouched: int = 0) -> bytes:
        """The bytes that show as `text`. Lines that stay keep theirs; new ones follow suit.

        Lines that look alike may differ in their bytes, so an edit says how many lines at the end
        of the file it leaves `untouched`.
        """
        stored, old, new = split_lines(self._stored), split_lines(self.text), split_lines(text)
        ends = Counter(re.findall(r"\r\n|\r|\n", self._stored))
        usual = max(ends, key=ends.__getitem__, default="\n")
        untouched = min(untouched, _common_start(old[::-1], new[::-1]))
        head = _common_start(old[: len(old) - untouched], new[: len(new) - untouched])
        tail = _common_start(old[head:][::-1], new[head:][::-1])
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        parts = stored[:head]
        opcodes = SequenceMatcher(None, old, new, autojunk=len(old) > _LONG_FILE).get_opcodes()
        for kind, old_from, old_to, new_from, new_to in opcodes:
            was = "".join(stored[head + old_from : head + old_to])
            now = "".join(new[new_from:new_to])
            if kind != "equal":
                now = self._unmasked(now, was, range(head + old_from, head + old_to))
            parts.append(was if kind == "equal" else self._in_style_of(was, now, usual))
        parts += stored[len(stored) - tail :]
        bom = BOM_UTF8 if self.data.startswith(BOM_UTF8) else b""
        return bom + "".join(parts).encode("utf-8", "surrogateescape")

    def _unmasked(self, now: str, was: str, lines: range) -> str:
        """`now`, which replaces those lines, with the value in place of each placeholder."""
        if not self._hidden or "REDACTED" not in now.upper():
            return now
        here = {value for at in lines for value in self._hidden.get(at, ())}
        value, *others = here or set[str]().union(*self._hidden.values())
        # A misspelt placeholder would take the value's place for good.
        misspelt = here and now.replace(_MASK, "").count("REDACTED") > was.count("REDACTED")
        if misspelt or (_MASK in now and (others or _MASK in self._stored)):
            raise Rejected(say("hidden_value", path=self.path))
        return now.replace(_MASK, value)

    def _in_style_of(self, was: str, now: str, usual_end: str) -> str:
        # Each line takes the end of the line that it replaces, and the last that of the last.
        *ends, last = re.findall(r"\r\n|\r|\n", was) or [usual_end]
        del ends[max(now.count("\n") - 1, 0) :]
        now = re.sub("\n", lambda _: ends.pop(0) if ends else last, now)
        originals = _UNDECODABLE.findall(was)
        if "\ufffd" not in now or set(_UNDECODABLE.findall(self._stored)) <= {"\ufffd"}:
            return now
        if now.count("\ufffd") != len(originals):
            raise Rejected(say("undecodable", path=self.path))
        return re.sub("\ufffd", lambda _: originals.pop(0), now)


def _common_start(old: list[str], new: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


class ToolFolder:
    """The files that the tools may use: those of the snapshot, and those that the agent added."""

    def __init__(
        self,
        root: Path,
        files: Sequence[str],
        rules: Rules | None = None,
        secrets: SecretValues = NO_VALUES,
    ) -> None:
        """Without `rules`, those of the default policy hold."""
        self.rules, self._secrets = rules or Rules(Policy()), secrets
        self.root = real_path(root)
        # Plain strings: a search resolves every file, and pathlib is several times slower.
        self._prefix = f"{self.root}/"
        self._files = set(files)

    def locate(self, path: str, *, write: bool = False) -> str:
        """Where `path` leads. Raises `Denied`.

        A file that no snapshot holds may be private, and a rewind could not bring it back.
        """
        real = self._resolve(path, write=write)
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
        return TextFile(self.root, real, self._secrets)

    def write(self, real: str, data: bytes) -> None:
        """Write in place, which keeps the file's mode and owner."""
        (self.root / real).parent.mkdir(parents=True, exist_ok=True)
        (self.root / real).write_bytes(data)
        self._files.add(real)

    def delete(self, path: str) -> None:
        """Delete a file, or a symlink and not its target."""
        self.locate(path, write=True)
        parent, name = os.path.split(path)
        (self.root / self._resolve(parent, write=True) / name).unlink()

    def under(self, path: str) -> list[str]:
        """The readable files at or below `path`, sorted."""
        real = self._resolve(path)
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
        after = self._entries(folders)
        # A disk that ignores case still finds what was renamed to another spelling.
        if old := tuple(f"{each}/" for each in before - after if os.path.lexists(self.root / each)):
            self._files -= {file for file in self._files if f"{file}/".startswith(old)}
        for entry in after - before:
            found = list(islice(self._walk(entry), MAX_NEW_FILES + 1))
            if len(found) <= MAX_NEW_FILES:
                self._files.update(found)

    def _resolve(self, path: str, *, write: bool = False) -> str:
        """The project-relative path that `path` really leads to. Raises `Denied`."""
        given = os.path.normpath(os.path.join(self._prefix, path)) + "/"
        real = os.path.realpath(os.path.join(self._prefix, path))
        # Asking the disk for its spelling is slow, and a known file has that already.
        real = (real if real.removeprefix(self._prefix) in self._files else as_on_disk(real)) + "/"
        # At a symlink loop `realpath` stops resolving, and ".." can then lead past it.
        settled = os.path.realpath(real) + "/" == real
        if not (settled and real.startswith(self._prefix)):
            raise Denied(say("outside", path=path))
        against = self.rules.against_writing if write else self.rules.against_reading
        for name in dict.fromkeys((given, real)):
            relative = name.removeprefix(self._prefix)
            if reason := against(relative if os.path.isdir(real) else relative.removesuffix("/")):
                raise Denied(reason.removesuffix("."))
        return real.removeprefix(self._prefix).removesuffix("/") or "."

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
