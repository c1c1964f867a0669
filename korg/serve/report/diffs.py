"""The files of a report: their diffs, and their names as a tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from xml.etree.ElementTree import Element

import pygit2

from korg.errors import KorgError
from korg.history.read import changes_by
from korg.history.sessions import PromptFile
from korg.ledger.events import Event
from korg.ledger.redaction import redact_text
from korg.ledger.secret_values import SecretValues
from korg.serve.report.contents import ReportContents
from korg.serve.report.markup import Child, badge, fold, note, tag
from korg.text import count, one_line
from korg.workspace.objects import Store
from korg.workspace.trees import Change, absence

MAX_FILES = 50
MAX_FILE_BYTES = 2**20
MAX_LINES = 500
MAX_LINE_CHARACTERS = 1000
# Diffs are open until they have shown this many lines, so that the next prompt stays near.
OPEN_LINES = 120
OPEN_TREE_FILES = 30

_TONES = {"+": "div.good", "-": "div.bad", " ": "div"}
_STATUS_TONES = {"added": "good", "deleted": "bad"}


def files_of(contents: ReportContents, event: Event) -> list[PromptFile]:
    """The files that one event changed or proposes, apart from private ones."""
    changes = changes_by(contents.project, event)
    return [PromptFile(change.path, change.status, changes=[change]) for change in changes]


def patches(contents: ReportContents, files: Sequence[PromptFile]) -> Iterator[Element]:
    """A private file is named without its contents."""
    lines = 0
    for file in files[:MAX_FILES]:
        path = tag("code.grow", one_line(contents.redacted(file.path)))
        status = badge(_STATUS_TONES.get(file.status, "idle"), file.status)
        if file.private or not all(map(contents.may_show, file.changes)):
            why = tag("span.faint.small", "contents not shown")
            yield tag("div.patch", tag("p.title", path, why, status))
            continue
        store, known = contents.project.store, contents.secrets
        try:
            body = [part for change in file.changes for part in _diff(store, change, known)]
        except KorgError as error:
            body = [tag("p.problem", f"The diff cannot be shown. {error.message}")]
        title = [path, line_counts(file.added, file.removed), status]
        size = sum(map(len, body))
        yield fold("patch", title, *body, opened=lines + size <= OPEN_LINES or not lines)
        lines += size
    if files[MAX_FILES:]:
        yield note(f"… and {count(len(files) - MAX_FILES, 'more file')}.")


def line_counts(added: int, removed: int) -> Child:
    if not (added or removed):
        return None
    plus, minus = tag("span.good.toned", f"+{added:,}"), tag("span.bad.toned", f"-{removed:,}")
    return tag("span.lines", plus, " ", minus)


def file_tree(files: Mapping[str, tuple[str, int]]) -> Element:
    """`files` gives each path's status, and the prompt that changed it last."""

    def level(paths: Iterable[str], top: str, depth: int) -> Element:
        folders, leaves = defaultdict(list), []
        for path in sorted(paths):
            folder, slash, _ = path.removeprefix(top).partition("/")
            # Folders that lie very deep stay in the file's name.
            if slash and depth < 12:
                folders[folder].append(path)
                continue
            status, seq = files[path]
            link = tag("a", one_line(path.removeprefix(top)), href=f"#prompt-{seq}", title=status)
            tone = _STATUS_TONES.get(status, "idle")
            leaves.append(tag("li.file", link, tag(f"span.{tone}.toned", status[:1].upper())))
        opened = len(files) <= OPEN_TREE_FILES
        inner = {name: level(each, f"{top}{name}/", depth + 1) for name, each in folders.items()}
        above = (fold("folder", [f"{one_line(n)}/"], inner[n], opened=opened) for n in inner)
        return tag("ul.tree", *(tag("li", each) for each in above), *leaves)

    return level(files, "", 0)


def _diff(store: Store, change: Change, known: SecretValues) -> Iterator[Element]:
    if why := absence(store, change):
        yield note(f"A version of this file was {why}.")
        return
    sides = [
        store.head(oid, MAX_FILE_BYTES + 1) if oid else b"" for oid in (change.before, change.after)
    ]
    if change.status == "modified" and change.before_mode != change.after_mode:
        yield note(f"Mode {change.before_mode} → {change.after_mode}.")
    if change.before == change.after or not any(sides):
        return
    if any(b"\0" in side for side in sides):
        yield note("A binary file.")
    elif any(len(side) > MAX_FILE_BYTES for side in sides):
        yield note("Too large to show.")
    else:
        # Each side is redacted whole: a hunk may lack the line that gives a secret away.
        old, new = (redact_text(side.decode(errors="replace"), known).encode() for side in sides)
        lines = _lines(pygit2.Patch.create_from(old, new))
        shown = list(islice(lines, MAX_LINES))
        hidden = "Only redacted or unreadable text differs."
        yield tag("div.code", *shown) if shown else note(hidden)
        if next(lines, None) is not None:
            yield note(f"Cut short after {MAX_LINES} lines.")


def _lines(patch: pygit2.Patch) -> Iterator[Element]:
    for hunk in patch.hunks:
        yield tag("div.idle", hunk.header.rstrip())
        for line in hunk.lines:
            if line.origin in _TONES:
                text = line.origin + line.content.removesuffix("\n").removesuffix("\r")
                cut = "…" * (len(text) > MAX_LINE_CHARACTERS)
                number = {"data-number": str(line.new_lineno)} if line.origin != "-" else {}
                yield tag(_TONES[line.origin], text[:MAX_LINE_CHARACTERS], cut, **number)
