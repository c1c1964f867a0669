"""A file as a model sees it, and the way back from that view to its bytes."""

import os
import re
import stat
from codecs import BOM_UTF8
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

from korg.runtime.loop.guard import Rejected
from korg.runtime.loop.persona import say

MAX_BYTES = 2_000_000
_UNDECODABLE = re.compile("[\udc80-\udcff\ufffd]")


def as_shown(text: str) -> str:
    """`text` with no BOM, LF line ends and U+FFFD for each undecodable byte."""
    plain = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return plain if plain.isascii() else _UNDECODABLE.sub("\ufffd", plain)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, this counts them as compilers do."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


class TextFile:
    def __init__(self, root: Path, path: str) -> None:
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

    def changed_to(self, text: str) -> bytes:
        """The bytes that show as `text`. Lines that stay keep theirs; new ones follow suit."""
        stored, old, new = split_lines(self._stored), split_lines(self.text), split_lines(text)
        ends = Counter(re.findall(r"\r\n|\r|\n", self._stored))
        usual = max(ends, key=ends.__getitem__, default="\n")
        head = _common_start(old, new)
        tail = _common_start(old[head:][::-1], new[head:][::-1])
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        parts = stored[:head]
        for kind, old_from, old_to, new_from, new_to in SequenceMatcher(
            None, old, new
        ).get_opcodes():
            was = "".join(stored[head + old_from : head + old_to])
            now = "".join(new[new_from:new_to])
            parts.append(was if kind == "equal" else self._in_style_of(was, now, usual))
        parts += stored[len(stored) - tail :]
        bom = BOM_UTF8 if self.data.startswith(BOM_UTF8) else b""
        return bom + "".join(parts).encode("utf-8", "surrogateescape")

    def _in_style_of(self, was: str, now: str, usual_end: str) -> str:
        end = re.search(r"\r\n|\r|\n", was)
        now = now.replace("\n", end[0] if end else usual_end)
        originals = _UNDECODABLE.findall(was)
        if "\ufffd" not in now or set(_UNDECODABLE.findall(self._stored)) <= {"\ufffd"}:
            return now
        if now.count("\ufffd") != len(originals):
            raise Rejected(say("undecodable", path=self.path))
        return re.sub("\ufffd", lambda _: originals.pop(0), now)


def _common_start(old: list[str], new: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
