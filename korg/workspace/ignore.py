"""Matches paths against gitignore(5) patterns and `[snapshot] include`, as bytes like git does."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from msgspec import Struct

from korg.spelling import Folding, composed, folded

_NEVER = b"(?!)"
_TOKEN = re.compile(
    rb"\\.|\*+|\[[!^]?+(?>\[:[^\]]*:\]|\\.|.)(?>\[:[^\]]*:\]|\\.|[^\]])*+\]|.", re.DOTALL
)
_SET_ITEM = re.compile(rb"\[:([^\]]*):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_TRAILING_SPACES = re.compile(rb"(\\.)| +\Z", re.DOTALL)
_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"\x21-\x7e",
    b"lower": rb"a-z",
    b"print": rb"\x20-\x7e",
    b"punct": rb"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}


class Pattern(Struct, frozen=True):
    # A regex for each part between slashes; None for `**`.
    parts: tuple[bytes | None, ...]
    negated: bool
    folders_only: bool
    anchored: bool

    def regex(self) -> bytes:
        *folders, last = self.parts
        leading = (b"(?:[^/]+/)*" if part is None else part + b"/" for part in folders)
        return b"".join(leading) + (b".+" if last is None else last)

    def reaches_into(self, folder: bytes) -> bool:
        """Whether the pattern spells out a way to something below `folder`."""
        if self.negated or not self.anchored or self.parts[0] is None:
            return False
        names = folder.split(b"/")
        for part, name in zip(self.parts, names, strict=False):
            if part is None:
                return True
            if not re.fullmatch(part, name):
                return False
        return len(self.parts) > len(names)


class Patterns:
    """The patterns of one file. The last one that matches a path decides."""

    def __init__(self, patterns: list[Pattern]) -> None:
        self.patterns = patterns
        self._matchers = {
            is_folder: [self._matcher(is_folder, anchored) for anchored in (False, True)]
            for is_folder in (False, True)
        }

    def _matcher(self, is_folder: bool, anchored: bool) -> tuple[re.Pattern[bytes], list[int]]:
        chosen = [
            number
            for number, pattern in reversed(list(enumerate(self.patterns)))
            if pattern.anchored == anchored and (is_folder or not pattern.folders_only)
        ]
        # The empty group comes last in each branch, so a branch that fails costs little.
        regex = b"|".join(self.patterns[number].regex() + rb"\Z()" for number in chosen)
        return re.compile(regex or _NEVER, re.DOTALL), chosen

    def verdict(self, path: bytes, is_folder: bool) -> bool | None:
        """True if `path` is matched, False if a `!` takes it back, None if nothing applies."""
        (by_name, name_numbers), (by_path, path_numbers) = self._matchers[is_folder]
        last = -1
        if found := by_name.match(path, path.rfind(b"/") + 1):
            last = name_numbers[(found.lastindex or 0) - 1]
        if found := by_path.match(path):
            last = max(last, path_numbers[(found.lastindex or 0) - 1])
        return None if last < 0 else not self.patterns[last].negated


@lru_cache(maxsize=1024)
def parse_patterns(text: bytes) -> Patterns:
    lines = (line.removesuffix(b"\r") for line in text.removeprefix(b"\xef\xbb\xbf").split(b"\n"))
    trimmed = (_TRAILING_SPACES.sub(rb"\1", line.partition(b"\0")[0]) for line in lines)
    return Patterns([_pattern(line) for line in trimmed if line and not line.startswith(b"#")])


def _pattern(line: bytes) -> Pattern:
    glob = line.removeprefix(b"!").removesuffix(b"/")
    anchored = b"/" in glob
    groups: list[list[bytes]] = [[]]
    for token in _TOKEN.findall(glob.removeprefix(b"/")):
        if token in (b"/", b"\\/"):
            groups.append([])
        else:
            groups[-1].append(token)
    parts: list[bytes | None] = []
    for tokens in groups:
        if not (anchored and len(tokens) == 1 and tokens[0].startswith(b"**")):
            parts.append(_name_regex(tokens))
        elif parts[-1:] != [None]:
            parts.append(None)
    return Pattern(tuple(parts), line.startswith(b"!"), line.endswith(b"/"), anchored)


def _name_regex(tokens: list[bytes]) -> bytes:
    runs = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            runs.append(b"")
        else:
            runs[-1] += _byte_regex(token)
    if len(runs) == 1:
        return runs[0]
    # Between two stars the first fit is as good as any, so matching never backtracks there.
    middle = b"".join(b"(?>[^/]*?%s)" % run for run in runs[1:-1])
    return runs[0] + middle + b"[^/]*" + runs[-1]


def _byte_regex(token: bytes) -> bytes:
    if token == b"?":
        return b"[^/]"
    if token in (b"[", b"\\"):  # Left open: git matches nothing.
        return _NEVER
    if not token.startswith(b"["):
        return re.escape(token[-1:])
    negated = token[1] in b"!^"
    members = b""
    for item in _SET_ITEM.finditer(token[1 + negated : -1]):
        name, low, high = item.groups()
        if name is None:
            members += rb"\x%02x-\x%02x" % (low[0], max(low, high or low)[0])
        elif name in _CLASSES:
            members += _CLASSES[name]
        else:
            return _NEVER
    return b"(?!/)[%s%s]" % (b"^" * negated, members)


def fold(path: bytes, folding: Folding | None) -> bytes:
    return os.fsencode(folding(os.fsdecode(path))) if folding else path


@dataclass(frozen=True)
class IgnoreRules:
    """The ignore files that apply in one folder. Paths are relative to the project."""

    # Where the project lies in its repository: b"" or, say, b"packages/web/".
    prefix: bytes = b""
    # Strongest first, each with the length of its folder's path in the repository.
    layers: tuple[tuple[int, Patterns], ...] = field(default=(), compare=False)
    # Equal digests give equal answers.
    digest: bytes = b""
    # How the disk compares names, and how the rules do.
    folding: Folding | None = None
    matching: Folding | None = None

    @classmethod
    def none(cls, folding: Folding | None, ignores_case: bool | None = None) -> "IgnoreRules":
        """Rules follow git's `ignores_case` where that is known, and else the disk."""
        matching = folding
        if ignores_case is not None:
            matching = folded if ignores_case else folding and composed
        digest = " ".join(each.__name__ for each in (folding, matching) if each)
        return cls(digest=digest.encode(), folding=folding, matching=matching)

    def plus(self, folder: bytes, text: bytes) -> "IgnoreRules":
        """These rules and a file that overrides them. `folder` is b"" or ends in a slash."""
        if not text:
            return self
        start, text = len(fold(self.prefix + folder, self.matching)), fold(text, self.matching)
        digest = hashlib.sha1(b"%d %s %s" % (start, self.digest.hex().encode(), text)).digest()
        return replace(self, layers=((start, parse_patterns(text)), *self.layers), digest=digest)

    def inside(self, folder: bytes) -> "IgnoreRules":
        """The same rules, for a project at `folder`."""
        return replace(self, prefix=self.prefix + folder, digest=self.digest + folder)

    def ignores(self, path: bytes, is_folder: bool) -> bool:
        """Whether a rule ignores `path` itself, whatever holds for the folders above it."""
        path = fold(self.prefix + path, self.matching)
        for start, patterns in self.layers:
            if (verdict := patterns.verdict(path[start:], is_folder)) is not None:
                return verdict
        return False


class Include:
    """The `[snapshot] include` patterns, which name ignored files to store always, or never."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._files = parse_patterns(os.fsencode("\n".join(patterns)))
        # Only a pattern with a slash takes a whole folder: `.env` is also a name for virtualenvs.
        self._folders = Patterns(
            [p for p in self._files.patterns if p.anchored or p.folders_only or p.negated]
        )

    def takes(self, path: bytes, is_folder: bool = False) -> bool:
        return bool(self.verdict(path, is_folder))

    def verdict(self, path: bytes, is_folder: bool = False) -> bool | None:
        """True if `path` is included, False if a `!` excludes it, None if no pattern applies."""
        patterns = self._folders if is_folder else self._files
        while path:
            if (verdict := patterns.verdict(path, is_folder)) is not None:
                return verdict
            path, patterns, is_folder = path.rpartition(b"/")[0], self._folders, True
        return None

    def enters(self, folder: bytes) -> bool:
        """Whether an ignored folder must be opened for something that is named inside it."""
        return self.takes(folder, is_folder=True) or any(
            pattern.reaches_into(folder) for pattern in self._files.patterns
        )
