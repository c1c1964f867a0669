"""`Board`, through which the dashboards read a project's history and act on it."""

from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, cast, get_args

from msgspec import Meta, structs

from korg.board import files, rows
from korg.board.chain import ChainWatch
from korg.board.folds import Folds
from korg.board.leading import Campaigns
from korg.board.priority import urgently
from korg.board.prompts import PromptCards
from korg.board.shapes.ledger import (
    Blame,
    Chain,
    CheckpointInfo,
    Detail,
    Diff,
    Files,
    FileText,
    Filter,
    ForkInfo,
    Page,
    SessionInfo,
)
from korg.board.shapes.prompts import Prompts
from korg.board.shapes.swarm import Capabilities, Question, Swarm
from korg.board.source import Source
from korg.board.swarm import Questions, swarm_of
from korg.board.travel import Restore, checkpoint_infos, make_checkpoint, make_fork
from korg.errors import KorgError, Refusal
from korg.history.control import (
    Capability,
    Decision,
    live_leases,
    mode_named,
    record_decision,
    request_abort,
    resolve_mode,
    running_campaign,
    switch_mode,
)
from korg.history.events import Actor, ApprovalRequested, Choice, ModeSwitched, RunStarted
from korg.history.project import Project, is_running, open_project
from korg.history.read import find_session
from korg.history.record import Count
from korg.history.restore import (
    Rewind,
    Undo,
    checkpoint_target,
    next_redo,
    target_after,
    target_before,
    undo_at,
    undo_of_session,
)
from korg.history.sessions import (
    STATUS_EVENTS,
    is_work_session,
    read_outline,
    record_remark,
    title_of,
)
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import PROMPT
from korg.ledger.ledger import Ledger
from korg.runtime.run import Launch, next_mode
from korg.spelling import real_path
from korg.text import one_line

SESSIONS_SHOWN = 50

PageSize = Annotated[int, Meta(ge=1, le=1000)]

_EVERYTHING = Filter()


class Board(AbstractContextManager["Board"]):
    """A project as the dashboards see it. It is safe to use from several threads.

    Calls block, and expected failures raise `KorgError`.
    The folder need have no history yet, and reading starts none.
    The HTTP API routes to some methods directly, so their parameters are its fields.
    """

    def __init__(self, root: Path, launch: Launch | None = None) -> None:
        self.root = real_path(root)
        self.launch = launch or Launch()
        self.source = Source(self.root)
        self._folds = Folds()
        self._prompts = PromptCards(self._folds)
        self._questions = Questions()
        self._chain = ChainWatch(self.source)
        self._campaigns = Campaigns(self.root)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop this board's campaigns, so that `korg resume` can go on, and wait for them."""
        self._campaigns.close()
        self._chain.close()
        self.source.close()

    def tip(self) -> int:
        """The last readable seq, or 0. Damage to the ledger can make it smaller."""
        return self.source.tip()

    def prompts(
        self, session: str | None = None, before: Count | None = None, limit: PageSize = 20
    ) -> Prompts:
        project = self.source.find()
        if project is None:
            return Prompts()
        session = _stored_name(project.ledger, session) if session else None
        return self._prompts.page(project, session, before, limit)

    def steps(self, seq: Count, before: Count | None = None, limit: PageSize = 50) -> Page:
        """The latest steps of the prompt `seq`, without its model turns."""
        return self._prompts.steps(self.source.need(), seq, before, limit)

    def prompt_diff(self, seq: Count) -> Diff:
        """All that the prompt `seq` changed, without the edits of others."""
        return self._prompts.diff(self.source.need(), seq)

    def rows(
        self, filter: Filter = _EVERYTHING, before: int | None = None, limit: int = 200
    ) -> Page:
        project = self.source.find()
        if project is None:
            return Page()
        session = _stored_name(project.ledger, filter.session) if filter.session else None
        with urgently():
            return rows.page(project, structs.replace(filter, session=session), before, limit)

    def sessions(self) -> list[SessionInfo]:
        """Agents' sessions and runs, newest first. A rewind or an undo is none."""
        project = self.source.find()
        if project is None:
            return []
        names = (name for name, _, _ in project.ledger.latest_sessions(MAX_SAFE_INTEGER))
        of_work = (name for name in names if is_work_session(project, name))
        return [_session_info(project, name) for name in islice(of_work, SESSIONS_SHOWN)]

    def swarm(self, session: str | None = None) -> Swarm:
        """Without a session, the run that has waited longest, or else that of the latest prompt."""
        project = self.source.find()
        if project is None:
            return Swarm()
        if not session and (waiting := self.questions()):
            session = waiting[0].session
        if session:
            return swarm_of(project, self._folds, _stored_name(project.ledger, session))
        prompt = project.ledger.last(tool=PROMPT)
        return swarm_of(project, self._folds, prompt.session) if prompt else Swarm()

    def questions(self) -> list[Question]:
        """Those that wait for an answer in any run, oldest first."""
        project = self.source.find()
        return self._questions.waiting(project) if project else []

    def chain(self) -> Chain:
        """Ask again while it is verifying. An edit of the file is noticed at the next call."""
        return self._chain.state()

    def detail(self, seq: Count) -> Detail:
        return rows.detail(self.source.need(), seq)

    def diff(self, a: int, b: int | None = None) -> Diff:
        return files.diff(self.source.need(), a, b)

    def files(self, seq: Count) -> Files:
        return files.files(self.source.need(), seq)

    def file(self, seq: Count, path: str) -> FileText:
        return files.file(self.source.need(), seq, path)

    def blame(self, seq: Count, path: str) -> Blame:
        return files.blame_of(self.source.need(), seq, path)

    def checkpoints(self) -> list[CheckpointInfo]:
        """By the seq that they name."""
        project = self.source.find()
        return checkpoint_infos(project) if project else []

    def checkpoint(self, name: str, seq: Count | None = None) -> CheckpointInfo:
        return make_checkpoint(self.source.need(), name, seq)

    def fork(self, seq: Count, folder: str) -> ForkInfo:
        """A relative `folder` starts in the project."""
        return make_fork(self.source.need(), seq, folder)

    def rewind(self, seq: int, before: bool = False) -> Restore:
        target = target_before if before else target_after
        return Restore(self.source.need, lambda project: Rewind(target(project.ledger, seq)))

    def rewind_to_checkpoint(self, name: str) -> Restore:
        return Restore(self.source.need, lambda project: Rewind(checkpoint_target(project, name)))

    def redo(self) -> Restore:
        return Restore(self.source.need, next_redo)

    def undo(self, seq: int, session: bool = False) -> Restore:
        """Of a step or a whole prompt. With `session`, of every step in that event's session."""

        def of_session(project: Project) -> Undo:
            return undo_of_session(project, project.ledger.event(seq).session)

        def of_one(project: Project) -> Undo:
            return undo_at(project, seq, only_here=True)[1]

        return Restore(self.source.need, of_session if session else of_one)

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

    def resume(self, session: str) -> str:
        """Go on with a campaign that has stopped, and return its session."""
        return self._campaigns.resume(self.launch, session)

    def no_model_notice(self) -> list[str]:
        """What to say before a task is typed, if the builder has no model. It may ask Ollama."""
        from korg.runtime.providers import no_model_notice

        return [] if self.launch.provider else no_model_notice(self.launch.settings(self.root))

    def running(self) -> list[str]:
        """The sessions that this board leads."""
        return self._campaigns.running()

    def decide(self, seq: int, choice: str, text: str = "") -> int:
        """Answers a run in any process, through an event. Returns that event's seq."""
        project = self.source.need()
        if choice not in get_args(Choice):
            raise KorgError(f"`{one_line(choice, 40)}` is no answer.", "Approve, reject or amend.")
        ledger = project.ledger
        with ledger.lock.held():
            event = ledger.event(seq)
            if event.type != ApprovalRequested.TYPE:
                raise KorgError(f"Event {seq} is not a question.")
            state = read_outline(project, event.session, STATUS_EVENTS)
            if not (state.run and any(each.event.seq == seq for each in state.pending)):
                raise Refusal(f"Question {seq} no longer waits for an answer.")
            request = ApprovalRequested.of(event, ledger)
            sends_back = choice == "amend" and request.subject == "landing"
            if sends_back and not state.run.started.takes_remarks:
                raise KorgError(
                    "Without a model, a landing cannot be amended.", "Approve or reject it."
                )
            if choice == "amend" and not text.strip():
                raise KorgError("The amendment is empty.", "Say what should be different.")
            decision = Decision(cast(Choice, choice), text)
            return record_decision(ledger, event, decision, Actor.USER).seq

    def remark(self, session: str, text: str) -> int:
        """Says something to the builder of a run in any process. Returns that event's seq."""
        project = self.source.need()
        return record_remark(project, _stored_name(project.ledger, session), text, Actor.USER).seq

    def abort(self, session: str | None = None) -> str:
        """Asks a run to stop, by default the latest that is under way. Returns its session."""
        if project := self.source.find():
            session = session and _stored_name(project.ledger, session)
            for start in project.ledger.find(type=RunStarted.TYPE, newest_first=True):
                alive = session in (None, start.session) and is_running(project, start.session)
                if alive and read_outline(project, start.session, STATUS_EVENTS).under_way:
                    request_abort(project.ledger, start.session, Actor.USER)
                    return start.session
        why = f"{one_line(session, 80)} is not running." if session else "No run is under way."
        raise Refusal(why)

    def switch_mode(self, name: str) -> int:
        """Returns the seq of the switch. --mode and KORG_MODE still come first."""
        mode = mode_named(name)
        with open_project(self.root) as project:
            return switch_mode(project, mode, Actor.USER).seq

    def capabilities(self) -> Capabilities:
        project, launch = self.source.find(), self.launch
        session = running_campaign(project) if project else None
        entered = (
            ModeSwitched.last(project.ledger, session=session) if project and session else None
        )
        if entered:
            name, active = entered.mode, set(entered.capabilities)
        else:
            name = next_mode(self.root, launch, launch.settings(self.root))
            mode = resolve_mode(name, preview=launch.preview, speculative=launch.speculative)
            active = set(mode.capabilities)
        states = {str(capability): capability in active for capability in Capability}
        return Capabilities(name, states, live_leases(project) if project else [])


def _session_info(project: Project, name: str) -> SessionInfo:
    state = read_outline(project, name, STATUS_EVENTS)
    assert state.first
    title, began = title_of(project, state), one_line(state.first.timestamp or "", 40)
    return SessionInfo(one_line(name), state.first.seq, title, began, state.status)


def _stored_name(ledger: Ledger, shown: str) -> str:
    """The session that is shown as `shown`, though its own name may not be printable."""
    if ledger.last(session=shown):
        return shown
    names = {one_line(name): name for name in ledger.sessions()}
    return names.get(find_session(shown, names) or "", shown)
