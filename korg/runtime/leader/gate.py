"""Checks a worker's command against the policy before it runs, and its changes afterwards.

The file tools check their paths themselves, before they act.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from korg.history.control import Decision
from korg.history.events import ToolArgs
from korg.home import user_config_dir
from korg.ledger.canonical import Json
from korg.ledger.redaction import PLACEHOLDER
from korg.policy import Rules
from korg.policy.installs import needs_network
from korg.runtime.leader.worktrees import put_back
from korg.runtime.loop import say
from korg.runtime.protocol import Outcome
from korg.settings import SETTINGS_FILE
from korg.workspace.content import windows
from korg.workspace.scan import Folder
from korg.workspace.trees import Change, changes
from korg.workspace.worktrees import Worktree

_NEEDS_NETWORK = (
    "It needs the network, and would also reach this machine's own services. "
    "What pip or npm installs stays out of your environment."
)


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
        if ruling.verdict == "deny":
            return denial(ruling.reason)
        # Whatever the worker could read as a yes counts as one.
        asked = args.get("network") not in (None, False, "false")
        held = tool == "run" and self.rules.network != "allow" and (asked or needs_network(command))
        if ruling.verdict == "allow" and not held:
            return args
        if held and self.rules.network == "deny":
            return _network_denial('the policy says `network = "deny"`')
        reason = f"{ruling.reason} {_NEEDS_NETWORK}".strip() if held else ruling.reason
        if (decision := self.ask(command, reason)) is None:
            nobody = denial(f"{ruling.reason} Nobody could be asked.")
            return _network_denial("nobody could be asked") if held else nobody
        if decision.choice == "amend" and tool == "run":
            return args | {"command": decision.text}
        if decision.choice != "approve":
            rejected = denial("The user rejected the command.")
            return _network_denial("the user said no") if held else rejected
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
        parts, mark = folder.store.content(oid).parts() if oid else (), PLACEHOLDER.encode()
        return sum(each.count(mark) for each in windows(parts, len(mark) - 1))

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


def _network_denial(why: str) -> Outcome:
    denied = denial(
        f"The command needs the network, and {why}. To allow that, approve it in a run that asks "
        f'(`korg "TASK"`), or set `network = "allow"` under [policy] in {_own_settings()}.'
    )
    return Outcome(False, denied.result | {"network": True})


def _own_settings() -> str:
    path = user_config_dir() / SETTINGS_FILE
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def denial(reason: str) -> Outcome:
    output = say("denied", reason=reason.removesuffix("."))
    return Outcome(False, {"denied": reason, "output": output})
