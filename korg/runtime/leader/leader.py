"""The leader holds a run's session, budget and questions, and alone writes its events."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from korg.errors import KorgError
from korg.history.control import Decision, decision_on, enter_mode, resolve_mode
from korg.history.events import (
    AbortRequested,
    Actor,
    ApprovalRequested,
    Body,
    Candidate,
    PersonaModel,
    RunLimits,
    RunStarted,
    report_of_check,
)
from korg.history.project import Project
from korg.history.record import Call, EventContext, Recorder
from korg.history.sessions import read_outline
from korg.ledger.events import PROMPT, SESSION_COMPLETE, Event
from korg.ledger.redaction import redact_text
from korg.runtime.environment import environment_folders
from korg.runtime.leader.budget import RunBudget, Spending
from korg.runtime.leader.cost import recorded_prices, unpriced_models
from korg.runtime.leader.order import Order
from korg.runtime.leader.remarks import Remarks
from korg.runtime.leader.report import RunReport
from korg.runtime.leader.tape import fingerprint
from korg.runtime.protocol import PERSONAS, Outcome
from korg.runtime.providers import client_of, model_of
from korg.runtime.sandbox import backend_named, choose_sandbox, confinement
from korg.settings import Settings
from korg.text import count, some

AnyBody = TypeVar("AnyBody", bound=Body)
_POLL_SECONDS = 0.1
_UNHASHED = ("subject", "question", "summary", "check")


class Stopped(Exception):
    """The run was told to stop. A resume goes on from what it has recorded."""


class RunStart(Struct, frozen=True):
    """What a run starts or resumes from. `base` is the tree that its worktrees start with."""

    prompt: Event
    base: str
    check: str | None
    limits: Spending
    spent: Spending
    # In a follow-up: `base` with the earlier work that has not landed, and what that leaves out.
    carried: str | None = None
    warnings: list[str] | None = None
    budget_flags: Spending = Spending()


def without_environment(project: Project, tree: str) -> str:
    """`tree` without installed dependencies, which workers borrow from the project instead."""
    return project.store.edited(tree, dict.fromkeys(environment_folders(project.root)))


class Leader:
    """Leads one run. `attended` says that somebody watches and will answer its questions."""

    def __init__(
        self,
        recorder: Recorder,
        settings: Settings,
        order: Order,
        start: RunStart,
        attended: bool,
    ) -> None:
        if any((secrets := recorder.project.secrets.values()).spans(order.task)):
            # As it is recorded, so that no model gets the value and a resume finds the same work.
            order = msgspec.structs.replace(order, task=redact_text(order.task, secrets))
        self.recorder, self.settings, self.order = recorder, settings, order
        self.project, self.store = recorder.project, recorder.project.store
        self.ledger, self.session = recorder.ledger, recorder.session
        self.prompt, self.base, self.check = start.prompt, start.base, start.check
        self.carried, self._warnings = start.carried, start.warnings or []
        self.is_follow_up = (
            next(self.ledger.find(session=self.session, tool=PROMPT)).seq != self.prompt.seq
        )
        # What the builders are told of earlier prompts, and of work that was sent back.
        self.conversation = ""
        self.remarks = Remarks(recorder, self.prompt.seq)
        self.attended = attended
        self.mode = resolve_mode(order.mode, preview=order.preview, speculative=order.speculative)
        client = client_of(settings, "benjamin")
        self.sandbox = choose_sandbox(settings.policy, self.project.root, self.check, client)
        if self.sandbox:
            backend_named(self.sandbox).ready()
        self.budget = RunBudget(start.limits, start.spent)
        self.where = EventContext(self.prompt.seq)
        self.stopping = threading.Event()
        self._why: Literal["interrupted", "aborted"] = "interrupted"
        models = {name: PersonaModel(*model_of(settings, name)) for name in PERSONAS.values()}
        limits = RunLimits.like(start.limits)
        started = RunStarted(self.base, self.check, bool(self.sandbox), attended, limits, models)
        used = confinement(self.sandbox)
        if client and used.name:
            reach = f"The builder, {client}, and its commands may use the network and its login."
            used = replace(used, gaps=(*(used.gaps or ()), reach))
        started = started.replace(
            carried=start.carried, warnings=start.warnings, sandbox=used.as_json()
        )
        if start.budget_flags != Spending():
            started = started.replace(budget_flags=RunLimits.like(start.budget_flags))
        self.takes_remarks = started.takes_remarks
        self.started = recorder.record(started, self.where)
        enter_mode(recorder, self.mode, self.where)

    def fingerprint(self, *values: object) -> str:
        """A hash by which a resume finds `values` again, and a later prompt does not."""
        return fingerprint(*values, *([self.prompt.seq] if self.is_follow_up else []))

    def record_once(self, body: AnyBody, in_full: Callable[[], AnyBody] | None = None) -> AnyBody:
        """Record `body` unless the run did so before a resume, and return it as recorded.

        `in_full` gives what to record instead, with fields that are slow to work out or may vary.
        """
        source_id = self.fingerprint(body.TYPE, body.fields())
        event = self.ledger.last(source_id=source_id, session=self.session)
        event = event or self.recorder.record(in_full() if in_full else body, self.where, source_id)
        return body.of(event, self.ledger)

    def record_candidate(self, body: Candidate, check: Outcome) -> Candidate:
        """Record a candidate once, with what its check showed of the tests."""
        report = report_of_check(check.result, check.success)
        return self.record_once(body, lambda: body.replace(test_report=report))

    def ask(self, request: ApprovalRequested) -> Decision | None:
        """Wait for a decision. With nobody attending, only one made before a resume is found."""
        details = {k: v for k, v in request.fields().items() if k not in _UNHASHED}
        question = self.fingerprint(request.subject, details)
        if not decision_on(self.ledger, self.session, question):
            if not self.attended:
                return None
            self.recorder.record(
                request.replace(question=self.ledger.disguised(question)), self.where
            )
        with self.budget.paused():
            while not (decision := decision_on(self.ledger, self.session, question)):
                self.pause()
        return decision

    def pause(self, seconds: float = _POLL_SECONDS) -> None:
        if self.stopping.wait(seconds):
            raise Stopped

    def raise_if_stopped(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def run_to_end(self, run: Callable[[], RunReport]) -> RunReport:
        """Call `run`, and record the report, even if the run is stopped or fails."""
        over = threading.Event()
        follower = threading.Thread(target=self._follow_aborts, args=[over])
        follower.start()
        try:
            report = run()
        except Stopped:
            report = self._early_report(f"The run was {self._why}.", self._why)
        except KorgError as error:
            self._record_end(replace(self._early_report(error.message, "broken"), hint=error.hint))
            raise
        finally:
            over.set()
            follower.join()
        return self._record_end(report)

    def _early_report(self, summary: str, stop: str) -> RunReport:
        run = read_outline(self.project, self.session).run
        return RunReport(
            summary,
            stop=stop,
            resumable=self.order.kind == "campaign",
            candidate=run.best if run else None,
            check_command=self.check,
        )

    def cost_warning(self) -> str | None:
        """Says so if a limit on money was asked for, and cannot hold for one of the models."""
        if not (self.budget.limits.microdollars and (names := unpriced_models(self.settings))):
            return None
        tokens = count(self.budget.limits.tokens, "token")
        return (
            f"korg knows no price for {some(names)}, so --max-cost cannot limit what that costs. "
            f"The budget of {tokens} holds, and --max-tokens sets it."
        )

    def _record_end(self, report: RunReport) -> RunReport:
        """Record the report with the run's cost, which is unknown if that of any call is."""
        prices = list(recorded_prices(self.ledger, self.session, self.prompt.seq))
        cost = None if None in prices else sum(filter(None, prices)) / 1e6 or None
        warnings = [*report.warnings, *filter(None, [self.cost_warning()])]
        report = replace(report, cost_usd=cost, warnings=warnings)
        spent = {"steps": self.budget.steps, "tokens": self.budget.tokens}
        call = Call(Actor.LEADER, SESSION_COMPLETE, {}, self.where)
        duration_ms = round(self.budget.seconds * 1000)
        # No remark is accepted between the look at them and the end.
        with self.project.lock.held(), self.ledger.lock.held():
            late = [
                f"The run ended before it dealt with your remark: {text}"
                for text in self.remarks.unheard()
            ]
            report = replace(report, warnings=[*late, *self._warnings, *report.warnings])
            self.recorder.call(call, asdict(report) | spent, report.success, duration_ms)
        return report

    def _follow_aborts(self, over: threading.Event) -> None:
        # The run meets a damaged ledger itself, and reports it.
        with suppress(KorgError, OSError):
            while not over.wait(2 * _POLL_SECONDS):
                aborts = self.ledger.find(type=AbortRequested.TYPE, after=self.started.seq)
                if any(abort.session == self.session for abort in aborts):
                    self._why = "aborted"
                    self.stopping.set()
