"""Rewind and redo, after a preview that the folder must still match."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from korg.board.shapes.travel import RewindPath, RewindPreview, Rewound
from korg.errors import Refusal
from korg.history.project.projects import Project
from korg.history.read.authors import Author
from korg.history.read.describe import describe, short_agent
from korg.history.read.entries import entry_of
from korg.history.read.interrupted import interrupted_restore
from korg.history.record.recorder import Recorder, new_session, recording
from korg.history.restore import previews
from korg.history.restore.rewind import Preview, RewindTarget, preview, rewind, snapshot_settings
from korg.ledger.events import Event
from korg.text import count, one_line
from korg.workspace.restore.plan import RestorePlan

PATHS_SHOWN = 200
REFS_SHOWN = 10


def preview_of(project: Project, target: RewindTarget, words: str) -> RewindPreview:
    """`words` lead the title, as in "Rewind to before"."""
    with restoring(project, "rewind") as recorder:
        found = preview(recorder, target)
    paths, more = paths_of(found.plan, previews.path_flags(found), found.authors)
    heading, notes = title(project, words, target.named), list(_notes(found))
    return RewindPreview(
        target.named.seq, target.seq, heading, paths, more, notes, _fingerprint(found)
    )


def go_to(project: Project, target: RewindTarget, approved: str | None) -> Rewound:
    with restoring(project, "rewind") as recorder, project.lock.held():
        found = None if approved is None else preview(recorder, target)
        if found and _fingerprint(found) != approved:
            raise outdated()
        event, done = rewind(recorder, target, found)
    return Rewound(event.seq, target.seq, len(previews.plan_paths(done.plan)))


@contextmanager
def restoring(project: Project, kind: str) -> Iterator[Recorder]:
    if intent := interrupted_restore(project):
        raise Refusal(
            f"The restore that began at event {intent.seq} was interrupted.",
            "`korg rewind --continue` finishes it; `korg rewind --abort` undoes it.",
        )
    with recording(project, snapshot_settings(project)[0], new_session(kind)) as recorder:
        yield recorder


def outdated() -> Refusal:
    return Refusal(
        "The folder changed after the preview, so nothing was restored.", "Look at a new preview."
    )


def title(project: Project, words: str, event: Event) -> str:
    return f"{words} {event.seq}: {describe(entry_of(project, event))}"


def paths_of(
    plan: RestorePlan, flags: dict[str, previews.Remark], authors: dict[str, list[Author]]
) -> tuple[list[RewindPath], int]:
    """As many as are shown, and the number of the others."""
    groups = previews.listed_paths(plan, flags, PATHS_SHOWN).values()
    shown = (listed for group in groups for listed in group[:PATHS_SHOWN])
    paths = [_path(listed, authors.get(listed.path, [])) for listed in shown]
    return paths, sum(map(len, groups)) - len(paths)


def digest(plan: RestorePlan, *aim: object) -> str:
    work = aim, plan.changes, plan.private, plan.adjusted
    return hashlib.sha256(ascii(work).encode()).hexdigest()[:24]


def _path(listed: previews.Listed, authors: list[Author]) -> RewindPath:
    names = dict.fromkeys(short_agent(a.agent) if a.agent else "no agent" for a in authors)
    flag = listed.flag.text if listed.flag else ""
    verb, warning = previews.VERBS[listed.kind], flag.startswith("! ")
    return RewindPath(one_line(listed.path), verb, list(names), flag.removeprefix("! "), warning)


def _notes(found: Preview) -> Iterator[str]:
    yield from (remark.text for remark in previews.ignored_remarks(found.plan))
    for ref in found.moved_refs[:REFS_SHOWN]:
        yield " ".join(remark.text.strip() for remark in previews.ref_remarks(ref))
    if (more := len(found.moved_refs) - REFS_SHOWN) > 0:
        yield f"… and {count(more, 'more git ref')}."
    yield from (remark.text.replace("\n", " ") for remark in previews.branch_remarks(found))


def _fingerprint(found: Preview) -> str:
    return digest(found.plan, found.target.seq, found.target.redoes)
