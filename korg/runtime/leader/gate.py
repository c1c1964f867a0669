"""Checks a worker's command against the policy before it runs, and its changes afterwards.

The file tools check their paths themselves, before they act.
"""

from collections.abc import Callable
from dataclasses import dataclass

from korg.history.control import Decision
from korg.history.events import ToolArgs
from korg.ledger.canonical import Json
from korg.ledger.redaction import PLACEHOLDER
from korg.policy import Rules
from korg.runtime.leader.worktrees import put_back
from korg.runtime.loop import say
from korg.runtime.protocol import Outcome
from korg.workspace.scan import Folder
from korg.workspace.trees import Change, changes
from korg.workspace.worktrees import Worktree


@dataclass
class PolicyGate:
    rules: Rules
    # Puts a command and the rule that holds it to the user. Gives None if nobody can be asked.
    ask: Callable[[str, str], Decision | None]
    # The worker's check, if a model wrote it.
    foreign_check: str | None = None

    def admit(self, tool: str, args: Json) -> Json | Outcome:
        """The arguments that the call may go ahead with, or its denial."""
        command = self.foreign_check if tool in ("check", "try_edit") else None
        if tool == "run":
            command = ToolArgs.like(args).command
        if not isinstance(command, str):
            return args
        if PLACEHOLDER in command:
            return denial("The command holds the placeholder of a redacted secret.")
        ruling = self.rules.command(command)
        if ruling.verdict == "allow":
            return args
        if ruling.verdict == "deny":
            return denial(ruling.reason)
        if (decision := self.ask(command, ruling.reason)) is None:
            return denial(f"{ruling.reason} Nobody could be asked.")
        if decision.choice == "amend" and tool == "run":
            return args | {"command": decision.text}
        if decision.choice != "approve":
            return denial("The user rejected the command.")
        if command == self.foreign_check:
            self.foreign_check = None
        return args

    def review(self, tool: str, folder: Folder, before: str, outcome: Outcome) -> Outcome:
        """Put back what a command may not write, since its paths cannot be checked beforehand."""
        # In the user's own folder, a change during their own check may well be theirs.
        if tool != "run" and not isinstance(folder, Worktree):
            return outcome
        forbidden = self.forbidden(changes(folder.store, before, folder.snapshot().tree))
        if not forbidden:
            return outcome
        put_back(folder, before, forbidden)
        return with_denial(outcome, put_back_denial(forbidden), keep_success=tool != "run")

    def forbidden(self, changed: list[Change]) -> list[str]:
        """The changed paths that the policy protects, and new names of unreadable files."""
        unreadable = {c.before for c in changed if c.before and self.rules.against_reading(c.path)}
        return [
            c.path for c in changed if c.after in unreadable or self.rules.against_writing(c.path)
        ]


def without_placeholders(folder: Folder, before: str, outcome: Outcome) -> Outcome:
    """Put back each file into which an outside agent copied the placeholder of a secret."""

    def held(oid: str | None) -> int:
        return folder.store.read_blob(oid).count(PLACEHOLDER.encode()) if oid else 0

    changed = changes(folder.store, before, folder.snapshot().tree)
    if not (paths := [each.path for each in changed if held(each.after) > held(each.before)]):
        return outcome
    put_back(folder, before, paths)
    reason = f"{', '.join(paths)} got the placeholder of a redacted secret, so korg put that back."
    return with_denial(outcome, denial(reason), keep_success=True)


def with_denial(outcome: Outcome, denied: Outcome, *, keep_success: bool) -> Outcome:
    """The outcome of a call that ran, and whose changes were then refused."""
    result = outcome.result | denied.result | {"output": f"{outcome.output}\n{denied.output}"}
    return Outcome(outcome.success and keep_success, result)


def put_back_denial(paths: list[str]) -> Outcome:
    denied = denial(f"The policy protects {', '.join(paths)}, so korg put that back.")
    return Outcome(False, denied.result | {"put_back": paths})


def denial(reason: str) -> Outcome:
    output = say("denied", reason=reason.removesuffix("."))
    return Outcome(False, {"denied": reason, "output": output})
