"""Wraps a session, and rolls back each change that makes the check worse."""

from collections.abc import Sequence
from typing import Any

from korg.history.events import CLIENT
from korg.runtime.checks.results import UNCOUNTED, badness
from korg.runtime.loop.clipping import essentials
from korg.runtime.loop.persona import say
from korg.runtime.loop.tool_state import EDITING
from korg.runtime.protocol.session import Outcome, OutOfBudget, Session
from korg.runtime.providers.base import Message, Reply, ToolSpec


class RollbackSession:
    def __init__(self, session: Session, check: Outcome) -> None:
        self._session = session
        self._badness = badness(check)
        # The check's outcome, if it ran since the last command or change that was kept.
        self._checked: Outcome | None = None

    def takes_tools(self) -> bool:
        return self._session.takes_tools()

    def ask(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        return self._session.ask(messages, tools)

    def use(self, tool: str, args: dict[str, Any]) -> Outcome:
        if tool == "check" and self._checked:
            return self._checked
        is_command = tool in ("run", CLIENT)
        if tool not in EDITING and not is_command:
            return self._session.use(tool, args)
        before = self._checkpoint()
        outcome = self._session.use(tool, args)
        if is_command:
            self._checked = None
        changed = self._checkpoint() != before if is_command else outcome.success
        return self._kept_or_undone(before, outcome) if changed else outcome

    def _checkpoint(self) -> str:
        return str(self._session.use("checkpoint", {}).result["tree"])

    def _kept_or_undone(self, before: str, outcome: Outcome) -> Outcome:
        try:
            check = self._session.use("check", {})
        except OutOfBudget:
            self._roll_back(before, "The budget ran out before the change was checked.")
            raise
        if (now := badness(check)) <= self._badness:
            self._badness, self._checked = now, check
            return outcome
        reason = f"The check got worse: from {_in_words(self._badness)} to {_in_words(now)}."
        self._roll_back(before, reason)
        told = say("rolled_back", output=essentials(check.output))
        return Outcome(False, {"output": f"{outcome.output}\n{told}"})

    def _roll_back(self, tree: str, reason: str) -> None:
        self._session.use("rollback", {"tree": tree, "reason": reason})


def _in_words(level: int) -> str:
    if level < UNCOUNTED:
        return f"{level} failing" if level else "passing"
    return "failing" if level == UNCOUNTED else "not running its tests"
