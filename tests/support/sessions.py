"""A session that records nothing: real tools, a real provider and a budget of steps."""

import time
from contextlib import contextmanager

from korg.runtime.commands.runner import Runner
from korg.runtime.loop.builder import Builder
from korg.runtime.loop.context import relevant_files
from korg.runtime.loop.conversation import Brief
from korg.runtime.loop.persona import load_persona
from korg.runtime.loop.tools import Toolbox
from korg.runtime.protocol.session import OutOfBudget
from korg.settings import Settings
from tests.support.folders import contents


def files_of(root):
    return sorted(path for path, entry in contents(root).items() if entry[0] != "folder")


@contextmanager
def toolbox(root, check=None, timeout=60, files=None):
    with Runner(root, root, sandbox=None) as runner:
        yield Toolbox(root, runner, files_of(root) if files is None else files, check, timeout)


class PlainSession:
    def __init__(self, tools, model=None, steps=60, seconds=600):
        self.tools, self.model, self.steps = tools, model, steps
        self.deadline = time.monotonic() + seconds
        self.asked = []  # the messages of each request
        self.replies = []
        self.used = []  # (tool, args, outcome)

    def takes_tools(self):
        return self.model.takes_tools()

    def ask(self, messages, tools, sampling):
        self._spend()
        self.asked.append(list(messages))
        self.replies.append(self.model.reply(messages, tools, sampling, deadline=self.deadline))
        return self.replies[-1]

    def use(self, tool, args, by_korg=False):
        if not by_korg:
            self._spend()
        outcome = self.tools.run(tool, args, self.deadline - time.monotonic())
        self.used.append((tool, args, outcome))
        return outcome

    def _spend(self):
        if self.steps <= 0:
            raise OutOfBudget("The steps are used up.")
        self.steps -= 1


def build(root, task, model, check, steps=60):
    """Run the builder in `root`. Returns its stop and its session."""
    files = files_of(root)
    with toolbox(root, check) as tools:
        before = tools.run("check", {}, 60)
        failure = "" if before.success else before.result["output"]
        session = PlainSession(tools, model, steps)
        session.brief = Brief(task, files, relevant_files(root, files, task, failure, 5), before)
        return Builder(load_persona("benjamin", Settings()), session.brief, session).run(), session
