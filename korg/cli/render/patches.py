"""Changes as a highlighted diff, as line counts, or as a patch for `git apply`."""

import sys
import zlib
from base64 import b85encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from string import ascii_lowercase, ascii_uppercase

from rich.segment import Segment, Segments
from rich.style import Style

from korg.cli.output import notice, out
from korg.cli.render.words import signed
from korg.cli.styled import Text
from korg.ledger.canonical import Json
from korg.text import count, one_line, printable
from korg.workspace.content import Content
from korg.workspace.objects import LINK, Store
from korg.workspace.trees import Change, Patch, absence, patch

_STYLES = {"+": Style(color="green"), "-": Style(color="red"), "@": Style(color="cyan")}
_NO_BLOB = "0" * 40
# The letter that gives the number of bytes in a line of a binary patch.
_LENGTHS = ascii_uppercase + ascii_lowercase


def show_changes(store: Store, changes: Iterable[Change]) -> None:
    """For reading: whatever a file holds is shown as text."""
    for change in changes:
        found = patch(store, change)
        out.print()
        out.print(
            Text.assemble(signed(change.status, change.path), "  ", _counts(found)), style="bold"
        )
        if change.status == "modified" and change.before_mode != change.after_mode:
            out.print(f"mode {change.before_mode} → {change.after_mode}", style="dim")
        out.print(Segments(_hunks(found.text)), end="")


def show_stat(store: Store, changes: Sequence[Change]) -> None:
    added = removed = 0
    width = min(max((len(change.path) for change in changes), default=0) + 1, 60)
    for change in changes:
        found, name = patch(store, change), signed(change.status, change.path)
        name.append(" " * (width - name.cell_len))
        out.show(name, "  ", _counts(found))
        added, removed = added + found.added, removed + found.removed
    out.print(f"{count(len(changes), 'file')}, {count(added, 'line')} added, {removed:,} removed")


def write_patch(store: Store, changes: Iterable[Change]) -> None:
    """For a pipe: exact to the byte, so a file that is not UTF-8 text goes as a binary patch."""
    # Under PYTHONUNBUFFERED, stdout's own binary layer may write only part of what it is given.
    with open(sys.stdout.fileno(), "wb", closefd=False) as pipe:
        for change in changes:
            if why := absence(store, change):
                notice(f"The patch lacks {one_line(change.path)}: a version of it was {why}.")
                continue
            for part in _parts(change):
                found = patch(store, part)
                exact = not found.binary and "\ufffd" not in found.text
                texts = [found.text] if exact else _binary(store, part, found)
                pipe.writelines(map(str.encode, texts))


def changes_json(store: Store, changes: Iterable[Change], *, patches: bool = True) -> list[Json]:
    described = []
    for change in changes:
        found = patch(store, change)
        counts = {"added": found.added, "removed": found.removed, "binary": found.binary}
        counts |= {found.absent: True} if found.absent else {}
        described.append(asdict(change) | counts | ({"patch": found.text} if patches else {}))
    return described


def _counts(found: Patch) -> Text:
    if found.absent:
        return Text(found.absent, "yellow")
    if found.binary:
        return Text("binary", "dim")
    return Text.assemble((f"+{found.added}", "green"), " ", (f"-{found.removed}", "red"))


def _hunks(text: str) -> Iterator[Segment]:
    in_hunk = False
    for line in text.split("\n")[:-1]:
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff --git"))
        if in_hunk:
            yield Segment(printable(line), _STYLES.get(line[:1]))
            yield Segment.line()


def _parts(change: Change) -> list[Change]:
    """To git, a file that became a symlink, or the reverse, is deleted and then added."""
    if change.status != "modified" or (change.before_mode == LINK) == (change.after_mode == LINK):
        return [change]
    return [
        replace(change, status="deleted", after=None, after_mode=None),
        replace(change, status="added", before=None, before_mode=None),
    ]


def _binary(store: Store, change: Change, found: Patch) -> Iterator[str]:
    yield found.text.partition("\nBinary files " if found.binary else "\n--- ")[0]
    yield f"\nindex {change.before or _NO_BLOB}..{change.after or _NO_BLOB}\nGIT binary patch\n"
    # The second literal lets the patch be applied in reverse.
    for oid in (change.after, change.before):
        content = store.content(oid) if oid else Content.of(b"")
        yield f"literal {content.size}\n"
        deflate, packed = zlib.compressobj(), b""
        for part in content.parts():
            packed += deflate.compress(part)
            full = len(packed) - len(packed) % len(_LENGTHS)
            yield from _base85_lines(packed[:full])
            packed = packed[full:]
        yield from _base85_lines(packed + deflate.flush())
        yield "\n"


def _base85_lines(data: bytes) -> Iterator[str]:
    for at in range(0, len(data), len(_LENGTHS)):
        chunk = data[at : at + len(_LENGTHS)]
        yield f"{_LENGTHS[len(chunk) - 1]}{b85encode(chunk, pad=True).decode()}\n"
