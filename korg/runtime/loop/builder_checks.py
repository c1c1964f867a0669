"""Judges a builder's checks against the one from before its work, and finds flaky tests."""

from korg.runtime.checks import Comparison, compare, is_by_name, unsteady
from korg.runtime.loop.task_scope import FEW_WORDS, asks_only_for_a_fix, may_ask_for_more
from korg.runtime.loop.tool_state import ToolState
from korg.runtime.protocol import Outcome


class BuilderChecks:
    """The checks of one builder. `first` is the one from before its work, if that could run."""

    def __init__(self, tools: ToolState, first: Outcome | None, task: str, plan: str) -> None:
        self.tools, self.first, self.task, self.plan = tools, first, task, plan
        # The check for which the model was last sent back, and the tests that proved flaky.
        self.turned_down: Outcome | None = None
        self.checked_twice: Outcome | None = None
        self.flaky: set[str] = set()

    def compared(self, check: Outcome) -> Comparison:
        return compare(self.first or Outcome(False, {}), check, self.task, self.plan)

    def latest(self) -> Outcome:
        """The check of the present files. It runs again if the model was sent back for it."""
        check = self.tools.check()
        if check is not self.turned_down:
            return check
        self.checked_twice = again = self.tools.use("check", {}, by_korg=True)
        self.flaky |= unsteady(check, again)
        return again

    def leave_a_part_open(self, check: Outcome | None) -> bool:
        """Whether `check` shows a fix, and the task may ask for more than that."""
        fixed = self.compared(check).fixed if check and is_by_name(check) else []
        return bool(fixed) and may_ask_for_more(self.task, fixed)

    def speak_for_the_task(self, check: Outcome, *, native: bool) -> bool:
        """Whether a test is fixed, and the task is unlikely to have a part that it leaves out."""
        task = self.task
        is_unclear = len(task.split()) >= FEW_WORDS and not asks_only_for_a_fix(task)
        # A small model often answers the question with more code, so it is asked less readily.
        has_more = self.leave_a_part_open(check) or (is_unclear and native)
        return bool(self.compared(check).fixed) and not (has_more and is_by_name(check))
