"""The leader holds a run's session, budget and questions, and alone writes its events."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Literal

import msgspec
from msgspec import Struct

from korg.errors import KorgError, Refusal
from korg.history.control.decisions import Decision, Subject, decision_on
from korg.history.control.resolver import enter_mode, resolve_mode
from korg.history.project.projects import Project
from korg.history.read.interrupted import interrupted_restore
from korg.history.read.states import snapshot_of
from korg.history.record.recorder import Call, EventContext, Recorder
from korg.history.runs import ABORT_REQUESTED, APPROVAL_REQUESTED, RUN_STARTED
from korg.history.sessions.campaigns import run_view
from korg.ledger.canonical import Json
from korg.ledger.events import SESSION_COMPLETE, Draft, Event
from korg.runtime.checks.detect import detect_check
from korg.runtime.environment.files import environment_folders
from korg.runtime.leader.budget import RunBudget, Spending
from korg.runtime.leader.report import RunReport
from korg.runtime.leader.tape import fingerprint
from korg.runtime.protocol.jobs import PERSONAS
from korg.runtime.providers.registry import client_of, describe, validate
from korg.runtime.sandbox.bubblewrap import should_confine
from korg.settings import Settings

LEADER = "korg:leader"

_POLL_SECONDS = 0.1


class Order(Struct, frozen=True, kw_only=True):
    task: str
    kind: Literal["campaign", "run-once"] = "campaign"
    mode: str | None = None
    preview: bool = False
    speculative: bool = False
    # Land even when there is no check to run.
    unchecked: bool = False
    # Land even when the check passes only with the changed tests.
    allow_test_changes: bool = False
    # The --provider, --model and --base-url flags.
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None


class Stopped(Exception):
    """The run was told to stop. Whatever it has recorded, a resume goes on from."""


@dataclass(frozen=True)
class RunStart:
    """What a run stands on. `base` is the tree that its worktrees start from."""

    prompt: Event
    base: str
    check: str | None
    limits: Spending
    spent: Spending


def check_order(order: Order, settings: Settings) -> None:
    """Refuse what cannot work before anything is recorded."""
    if not order.task.strip():
        raise KorgError("The task is empty.", 'Say what to do: korg --goal "Fix the failing test"')
    client, model = client_of(settings, "benjamin"), describe(settings, "benjamin")[1]
    if order.model and not (order.provider or client) and model is None:
        raise KorgError(
            f"No provider is set for the model {order.model}.",
            "Add one, such as --provider ollama.",
        )
    if order.base_url and client == settings.default_llm:
        raise KorgError(
            f"--base-url has no effect on {client}.", "Set the address in its own settings."
        )
    resolve_mode(order.mode)
    confined = should_confine(settings.policy)
    if client and order.kind == "run-once" and settings.policy.deny_read and not confined:
        raise KorgError(
            f"Without the sandbox, the paths of `deny_read` cannot be hidden from {client} in "
            "your own folder.",
            "Use `korg --goal`, which works on a copy, or install bubblewrap.",
        )
    for persona in dict.fromkeys(PERSONAS.values()):
        validate(settings, persona)


def without_environment(project: Project, tree: str) -> str:
    """Workers borrow the project's environment, so it is in no worktree, even if not ignored."""
    return project.store.edited(tree, dict.fromkeys(environment_folders(project.root)))


def begin(recorder: Recorder, settings: Settings, order: Order, given: Spending) -> RunStart:
    """Each part of `given` that is not zero replaces the policy's limit."""
    if interrupted_restore(recorder.project):
        raise Refusal(
            "The folder is half restored, so no run can start from it.",
            "Run `korg rewind --continue` or `korg rewind --abort` first.",
        )
    root, policy = recorder.project.root, settings.policy
    check = settings.check.command or detect_check(root)
    details = msgspec.to_builtins(order)
    prompt = recorder.prompt(details.pop("task"), details)
    base = without_environment(recorder.project, snapshot_of(prompt).tree)
    limits = Spending(
        given.steps or policy.max_steps,
        given.tokens or policy.max_tokens,
        given.milliseconds or round(policy.max_seconds * 1000),
    )
    return RunStart(prompt, base, check, limits, Spending())


class Leader:
    """`attended` says that somebody watches the ledger and will answer questions."""

    def __init__(
        self,
        recorder: Recorder,
        settings: Settings,
        order: Order,
        start: RunStart,
        attended: bool,
    ) -> None:
        self.recorder, self.settings, self.order = recorder, settings, order
        self.project, self.store = recorder.project, recorder.project.store
        self.ledger, self.session = recorder.ledger, recorder.session
        self.prompt, self.base, self.check = start.prompt, start.base, start.check
        self.attended = attended
        self.mode = resolve_mode(order.mode, preview=order.preview, speculative=order.speculative)
        self.confine = should_confine(settings.policy)
        self.budget = RunBudget(start.limits, start.spent)
        self.where = EventContext(self.prompt.seq)
        self.stopping = threading.Event()
        self._why: Literal["interrupted", "aborted"] = "interrupted"
        earlier = self.ledger.last(type=RUN_STARTED)
        # Said once for each project, and again if the sandbox goes away.
        self.first_unconfined = not self.confine and (earlier is None or earlier.body["confined"])
        self.started = recorder.record(RUN_STARTED, self._start_fields(start), self.where)
        enter_mode(recorder, self.mode, self.where)

    def _start_fields(self, start: RunStart) -> Json:
        models = {name: describe(self.settings, name) for name in PERSONAS.values()}
        return {
            "base": start.base,
            "check": start.check,
            "confined": self.confine,
            "attended": self.attended,
            "limits": msgspec.to_builtins(start.limits),
            "personas": {name: {"provider": p, "model": m} for name, (p, m) in models.items()},
        }

    def note(self, event_type: str, fields: Json, costly: Callable[[], Json] = dict) -> Event:
        """Record `fields` once: a resume that comes the same way finds the event again.

        `costly` adds what need not, or cannot, be worked out the same way twice.
        """
        source_id = fingerprint(event_type, fields)
        known = self.ledger.last(source_id=source_id, session=self.session)
        return known or self.ledger.append(
            Draft(event_type, fields | costly(), self.session, self.prompt.seq, source_id=source_id)
        )

    def decided(self, subject: Subject, details: Json) -> Decision | None:
        """A decision made before a resume still stands, even if nobody attends now."""
        return decision_on(self.ledger, self.session, fingerprint(subject, details))

    def ask(self, subject: Subject, details: Json) -> Decision:
        """Wait for a decision, unless it has been made."""
        question = fingerprint(subject, details)
        fields = details | {"subject": subject, "question": question}
        if not self.decided(subject, details):
            self.recorder.record(APPROVAL_REQUESTED, fields, self.where)
        with self.budget.paused():
            while not (decision := decision_on(self.ledger, self.session, question)):
                self.pause()
        return decision

    def pause(self) -> None:
        if self.stopping.wait(_POLL_SECONDS):
            raise Stopped

    def raise_if_stopped(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def lead(self, run: Callable[[], RunReport]) -> RunReport:
        """However the run ends, its end is recorded."""
        try:
            with self._following_aborts():
                report = run()
        except Stopped:
            report = self._cut_short(f"The run was {self._why}.", self._why)
        except KorgError as error:
            self._complete(replace(self._cut_short(error.message, "broken"), hint=error.hint))
            raise
        self._complete(report)
        return report

    def _cut_short(self, summary: str, stop: str) -> RunReport:
        best = run_view(self.project, self.session).best
        return RunReport(
            summary,
            stop=stop,
            resumable=self.order.kind == "campaign",
            candidate=best,
            check_command=self.check,
        )

    def _complete(self, report: RunReport) -> None:
        spent = {"steps": self.budget.steps, "tokens": self.budget.tokens}
        call = Call(LEADER, SESSION_COMPLETE, {}, self.where)
        duration_ms = round(self.budget.seconds * 1000)
        self.recorder.call(call, asdict(report) | spent, report.success, duration_ms)

    @contextmanager
    def _following_aborts(self) -> Iterator[None]:
        over = threading.Event()

        def follow() -> None:
            # The run meets a damaged ledger itself, and reports it.
            with suppress(KorgError, OSError):
                while not over.wait(2 * _POLL_SECONDS):
                    aborts = self.ledger.find(type=ABORT_REQUESTED, after=self.started.seq)
                    if any(abort.session == self.session for abort in aborts):
                        self._why = "aborted"
                        self.stopping.set()

        follower = threading.Thread(target=follow)
        follower.start()
        try:
            yield
        finally:
            over.set()
            follower.join()
