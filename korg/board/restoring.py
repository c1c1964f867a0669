"""Previews and applies a rewind, redo or undo for a dashboard."""

from korg.board.shapes.travel import RewindPath, RewindPreview, Rewound
from korg.history.events import Actor
from korg.history.project.projects import Project
from korg.history.read.authors import Author
from korg.history.read.describe import short_agent
from korg.history.restore.conflicts import Conflicted
from korg.history.restore.flow import apply, preview
from korg.history.restore.operation import TitledOperation
from korg.history.restore.previews import VERBS, ListedPath
from korg.history.restore.session import session_of
from korg.text import one_line

PATHS_SHOWN = 200
REFS_SHOWN = 10


def preview_restore(project: Project, operation: TitledOperation) -> RewindPreview:
    title, seq = operation.title(project)
    try:
        with session_of(project, operation.session_kind, Actor.DASHBOARD) as recorder:
            found = preview(recorder, operation)
    except Conflicted as error:
        conflicts = [str(conflict) for conflict in error.conflicts[:PATHS_SHOWN]]
        more = len(error.conflicts) - len(conflicts)
        return RewindPreview(seq, seq, title, [], more, [error.hint or ""], "", conflicts)
    groups = found.listed_paths(PATHS_SHOWN).values()
    shown = (listed for group in groups for listed in group[:PATHS_SHOWN])
    paths = [_path(listed, found.authors.get(listed.path, [])) for listed in shown]
    more = sum(map(len, groups)) - len(paths)
    notes = [note.sentence for note in found.notes(REFS_SHOWN)]
    return RewindPreview(seq, found.target or seq, title, paths, more, notes, found.digest)


def apply_restore(project: Project, operation: TitledOperation, fingerprint: str | None) -> Rewound:
    with session_of(project, operation.session_kind, Actor.DASHBOARD) as recorder:
        event, done = apply(recorder, operation, Actor.DASHBOARD, fingerprint)
    return Rewound(event.seq, done.target or operation.title(project).seq, len(done.paths))


def _path(listed: ListedPath, authors: list[Author]) -> RewindPath:
    names = dict.fromkeys(short_agent(a.agent) if a.agent else "no agent" for a in authors)
    flag = listed.flag.text if listed.flag else ""
    verb, warning = VERBS[listed.kind], flag.startswith("! ")
    return RewindPath(one_line(listed.path), verb, list(names), flag.removeprefix("! "), warning)
