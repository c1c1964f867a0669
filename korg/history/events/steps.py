"""The events that record calls, steps and what changed in a folder."""

from functools import cached_property
from typing import Any

from msgspec import field

from korg.history.events.fields import AnyFields, Body, Fields
from korg.history.events.tools import CHECK, RunnerReport, ToolArgs, ToolResult
from korg.history.events.usage import Usage
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, NO_SESSION, Draft
from korg.ledger.untrusted import as_object
from korg.workspace.trees import Change, Snapshot

# A command without any of these starts no test runner, and its hook need not load their rules.
_TEST_WORDS = ("test", "spec", "jest", "mocha", "tox", "nox", "check", "npm t", "cargo t")


class NamedChange(Fields, frozen=True):
    """An untracked path that a file tool named and changed. Outside the project it is absolute."""

    path: str
    # `added`, `modified` or `deleted`.
    status: str
    # Why korg has no copy of one side, so that it cannot be restored.
    unstored: str | None = None


class Loss(Fields, frozen=True):
    """A path that a step deleted or changed, and why no snapshot held it. Folders end in "/"."""

    path: str
    reason: str


class Closing(Body, frozen=True, kw_only=True):
    """The base of the events that can end a step or a restore, and say what changed."""

    # The seq of the `StepStarted` or `RestoreStarted` that this closes.
    started: int | None = None
    after: Snapshot | None = None
    changes: list[Change] | None = None
    # Why `after` and `changes` are missing.
    no_snapshot: str | None = None
    # The starts of whatever else ran in the folder meanwhile, and may have made the changes.
    shared_with: list[int] | None = None
    named_changes: list[NamedChange] | None = None
    # The ids of the private copies of those, unless the snapshots hold them all.
    named_before: str | None = None
    named_after: str | None = None
    # Each `.git` that went, and each that was gutted or gave way to another.
    git_deleted: list[str] | None = None
    git_replaced: list[str] | None = None
    # Git wrote its index meanwhile, so it may have made the changes.
    index_written: bool | None = None
    # What the step destroyed, or the restore left missing, because no snapshot held it.
    lost: list[Loss] | None = None


class ToolCallBody(Body, frozen=True):
    """The base of a call's start and its end, which gives typed views of the arguments."""

    def args_as(self, kind: type[AnyFields]) -> AnyFields:
        return self._member_as("args", kind)

    @cached_property
    def tool_args(self) -> ToolArgs:
        return self.args_as(ToolArgs)


class StepStarted(ToolCallBody, frozen=True):
    """A call that may write begins."""

    # Not stored under the names of a call's fields, so that other readers count the step once.
    agent: str
    tool: str
    args: Any = field(name="input")
    before: Snapshot | None = None
    no_snapshot: str | None = None
    # No process owns the step, and it is a gap after this time.
    lapses_after_secs: int | None = None
    # The id of the private copies of the untracked paths that the call names.
    named_before: str | None = None
    # For a hook's call of a file tool: the tracked paths that it names.
    writes: list[str] | None = None


class BlobReference(Fields, frozen=True):
    """A blob that an event lists."""

    sha256: str
    size_bytes: int
    label: str


class AgentToolCall(Closing, ToolCallBody, frozen=True):
    """A call ended. Prompts, model replies and the end of a run are calls too."""

    agent: str = field(name="source_agent")
    tool: str = field(name="tool_name")
    # Any JSON, or a class of `tools` when writing. Reading one of these reads all of its blobs.
    args: Any
    result: Any
    success: bool = True
    duration_ms: int = 0
    # The format that it was read from. korg did not see it happen.
    imported: str | None = None
    # The blobs that an outside client named, which korg does not hold.
    source_refs: list[BlobReference] | None = None
    # A landing has its candidate's. For a check or a test command, `to_draft` works it out.
    test_report: RunnerReport | None = None
    # Where `korg apply` ran the check of a landing, as in `RunStarted`.
    sandbox: dict[str, Any] | None = None

    def to_draft(self, session: str = NO_SESSION, parent: int | None = None, **more: Any) -> Draft:
        draft = super().to_draft(session, parent, **more)
        args, result = as_object(draft.fields.get("args")), draft.fields.get("result")
        is_check = self.tool == CHECK and self.started and "check" in as_object(result)
        command = str(args.get("command", args.get("cmd")))
        if is_check or any(word in command for word in _TEST_WORDS):
            from korg.history.events.runner_calls import report_of_call, report_of_check

            if is_check:
                report: RunnerReport | None = report_of_check(as_object(result), self.success)
            else:
                report = report_of_call(args, result, self.success)
            if report:
                draft.fields["test_report"] = report.fields()
        return draft

    def result_as(self, kind: type[AnyFields]) -> AnyFields:
        return self._member_as("result", kind)

    @cached_property
    def tool_result(self) -> ToolResult:
        return self.result_as(ToolResult)

    @property
    def usage(self) -> Usage:
        """The tokens of a model call. Any other call reports none."""
        members, reader = self._stored()
        if members.get("tool_name") != INFERENCE:
            return Usage()
        outline = event.outline if (event := self.__dict__.get("_event")) else members

        def counts(key: str) -> Json:
            # A count is no text, so the texts are needed only if the whole object is one.
            found = as_object(outline.get(key))
            return as_object(reader.top(members[key] if "_ref" in found else found))

        return Usage.from_fields(counts("args"), counts("result"), self.imported)


class FilesChanged(Closing, frozen=True):
    """Files changed outside any step, or the first snapshot was taken."""

    first: bool | None = None
    # The seq of the `Gap` that began the pause which this snapshot ends.
    ends_gap: int | None = None
    # They were found after a hook had answered, and count as made before the event with this seq.
    as_of: int | None = None


class Gap(Closing, frozen=True):
    """Something was not captured."""

    reason: str
    # When a hook failed.
    at: str | None = None
    # Snapshots have stopped. This is a sentence on what would end the pause.
    paused_until: str | None = None
    ends_gap: int | None = None
    # The time at which its step stopped was known, so files saved later are not among its changes.
    timed: bool | None = None
