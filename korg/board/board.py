"""`Board`, through which the dashboards read a project's history and act on it."""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Self

from korg.board import files, rows, steering
from korg.board.chain import ChainWatch
from korg.board.leading import Campaigns
from korg.board.priority import urgently
from korg.board.shapes.contents import Blame, Detail, Diff, Files, FileText
from korg.board.shapes.ledger import Chain, Filter, Page, SessionInfo
from korg.board.shapes.swarm import Capabilities, Swarm
from korg.board.shapes.travel import CheckpointInfo, ForkInfo, RewindPreview, Rewound
from korg.board.source import Source
from korg.board.swarm import Swarms, no_swarm
from korg.board.travel import (
    apply_restore,
    checkpoint_infos,
    make_checkpoint,
    make_fork,
    preview_restore,
)
from korg.history.control import mode_named, switch_mode
from korg.history.events import Actor, ApprovalRequested
from korg.history.project import Project, open_project
from korg.history.restore import (
    Rewind,
    Undo,
    checkpoint_target,
    next_redo,
    target_after,
    target_before,
    undo_of_session,
)
from korg.history.sessions import STATUS_EVENTS, latest_sessions, read_outline, title_of
from korg.ledger.canonical import Json
from korg.ledger.events import PROMPT
from korg.ledger.ledger import Ledger
from korg.runtime.run import Launch, order_for
from korg.text import one_line

_EVERYTHING = Filter()


class Board:
    """A project as the dashboards see it. It is safe to use from several threads.

    Calls block, and expected failures raise `KorgError`.
    The folder need have no history yet, and reading starts none.
    """

    def __init__(self, root: Path, launch: Launch | None = None) -> None:
        self.root = Path(os.path.realpath(root))
        self.launch = launch or Launch()
        self._source = Source(self.root)
        self._swarms = Swarms()
        self._chain = ChainWatch(self._source)
        self._campaigns = Campaigns(self.root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop this board's campaigns, so that `korg resume` can go on, and wait for them."""
        self._campaigns.close()
        self._chain.close()
        self._source.close()

    def tip(self) -> int:
        """The last readable seq, or 0. Damage to the ledger can make it smaller."""
        return self._source.tip()

    def events(self, after: int = 0, limit: int = 200) -> list[Json]:
        """As stored, so their text is not made printable."""
        project = self._source.find()
        found = project.ledger.find(after=after) if project else ()
        return [event.envelope for event in islice(found, max(limit, 0))]

    def rows(
        self, filter: Filter = _EVERYTHING, before: int | None = None, limit: int = 200
    ) -> Page:
        project = self._source.find()
        if project is None:
            return Page()
        session = _stored_name(project.ledger, filter.session) if filter.session else None
        with urgently():
            return rows.page(project, replace(filter, session=session), before, limit)

    def sessions(self, limit: int = 50) -> list[SessionInfo]:
        project = self._source.find()
        if project is None:
            return []
        return [_session_info(project, name) for name in latest_sessions(project, max(limit, 0))]

    def swarm(self, session: str | None = None) -> Swarm:
        """Without a session, a run that waits for an answer, or else that of the latest prompt."""
        project = self._source.find()
        if project and session:
            return self._swarms.of(project, _stored_name(project.ledger, session))
        asked = project.ledger.last(type=ApprovalRequested.TYPE) if project else None
        if project and asked and (asking := self._swarms.of(project, asked.session)).pending:
            return asking
        prompt = project.ledger.last(tool=PROMPT) if project else None
        return self._swarms.of(project, prompt.session) if project and prompt else no_swarm()

    def chain(self) -> Chain:
        """Ask again while it is verifying. An edit of the file is noticed at the next call."""
        return self._chain.state()

    def detail(self, seq: int) -> Detail:
        return rows.detail(self._source.need(), seq)

    def diff(self, a: int, b: int | None = None) -> Diff:
        return files.diff(self._source.need(), a, b)

    def files(self, seq: int) -> Files:
        return files.files(self._source.need(), seq)

    def file(self, seq: int, path: str) -> FileText:
        return files.file(self._source.need(), seq, path)

    def blame(self, seq: int, path: str) -> Blame:
        return files.blame_of(self._source.need(), seq, path)

    def checkpoints(self) -> list[CheckpointInfo]:
        """By the seq that they name."""
        project = self._source.find()
        return checkpoint_infos(project) if project else []

    def decide(self, request_seq: int, choice: str, text: str = "", by: Actor = Actor.USER) -> int:
        """Returns the seq of the decision."""
        return steering.decide(self._source.need(), request_seq, choice, text, by)

    def abort(self, session: str | None = None, by: Actor = Actor.USER) -> str:
        """Returns the session that was asked to stop."""
        return steering.abort(self._source.find(), session, by)

    def preview(self, seq: int, before: bool = False) -> RewindPreview:
        return preview_restore(self._source.need(), self._rewind(seq, before))

    def rewind(self, seq: int, before: bool = False, fingerprint: str | None = None) -> Rewound:
        return apply_restore(self._source.need(), self._rewind(seq, before), fingerprint)

    def preview_redo(self) -> RewindPreview:
        project = self._source.need()
        return preview_restore(project, next_redo(project))

    def redo(self, fingerprint: str | None = None) -> Rewound:
        project = self._source.need()
        return apply_restore(project, next_redo(project), fingerprint)

    def preview_undo(self, seq: int, session: bool = False) -> RewindPreview:
        """With `session`, of every step in that event's session."""
        return preview_restore(self._source.need(), self._undo(seq, session))

    def undo(self, seq: int, session: bool = False, fingerprint: str | None = None) -> Rewound:
        return apply_restore(self._source.need(), self._undo(seq, session), fingerprint)

    def checkpoint(self, name: str, seq: int) -> CheckpointInfo:
        return make_checkpoint(self._source.need(), name, seq)

    def preview_checkpoint(self, name: str) -> RewindPreview:
        project = self._source.need()
        return preview_restore(project, Rewind(checkpoint_target(project, name)))

    def restore_checkpoint(self, name: str, fingerprint: str | None = None) -> Rewound:
        project = self._source.need()
        return apply_restore(project, Rewind(checkpoint_target(project, name)), fingerprint)

    def fork(self, seq: int, folder: str) -> ForkInfo:
        """A relative `folder` starts in the project."""
        return make_fork(self._source.need(), seq, folder)

    def start(
        self,
        task: str,
        mode: str | None = None,
        check: str | None = None,
        preview: bool = False,
        attended: bool = True,
    ) -> str:
        """Begin a campaign, and return its session. What is given here comes before the flags."""
        flags = self.launch
        launch = replace(
            flags,
            mode=mode or flags.mode,
            check=check or flags.check,
            preview=preview or flags.preview,
        )
        return self._campaigns.start(launch, task, attended and not flags.unattended)

    def check_launch(self) -> None:
        """Refuse flags with which no campaign could start, before the user has typed a task."""
        order_for(self.root, self.launch, self.launch.settings(self.root), "any task")

    def running(self) -> list[str]:
        """The sessions that this board leads."""
        return self._campaigns.running()

    def switch_mode(self, name: str, by: Actor = Actor.USER) -> int:
        """Returns the seq of the switch. --mode and KORG_MODE still come first."""
        mode = mode_named(name)
        with open_project(self.root) as project:
            return switch_mode(project, mode, by).seq

    def capabilities(self) -> Capabilities:
        return steering.capabilities(self._source, self.launch)

    def _rewind(self, seq: int, before: bool) -> Rewind:
        return Rewind((target_before if before else target_after)(self._source.need().ledger, seq))

    def _undo(self, seq: int, session: bool) -> Undo:
        project = self._source.need()
        return undo_of_session(project, project.ledger.event(seq).session) if session else Undo(seq)


def _session_info(project: Project, name: str) -> SessionInfo:
    state = read_outline(project, name, STATUS_EVENTS)
    assert state.first
    title, began = title_of(project, state), one_line(state.first.timestamp or "", 40)
    return SessionInfo(one_line(name), state.first.seq, title, began, state.status)


def _stored_name(ledger: Ledger, shown: str) -> str:
    """The session that is shown as `shown`, though its own name may not be printable."""
    if "\\" not in shown or ledger.last(session=shown):
        return shown
    names = ledger.sessions(shown.partition("\\")[0])
    return next((name for name in names if one_line(name) == shown), shown)
