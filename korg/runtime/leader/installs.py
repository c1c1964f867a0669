"""Repeats the installs of a cluster's worker on the leader's machine, where its work is judged."""

from korg.history.events import ToolArgs, ToolResult
from korg.policy import Rules
from korg.policy.installs import needs_network
from korg.runtime.commands import Runner
from korg.runtime.leader.tape import ToolUse
from korg.runtime.leader.worktrees import RunWorktrees
from korg.runtime.protocol import Assignment


def repeat_installs(uses: list[ToolUse], assignment: Assignment, worktrees: RunWorktrees) -> None:
    """Run each allowed command that added a package again, on the files that it left."""
    project, settings, known = assignment.project, assignment.settings, list[str]()
    for use in uses:
        installed = use.outcome.result_as(ToolResult).installed
        command = str(ToolArgs.like(use.args).command)
        network = use.args.get("network") is True or needs_network(command)
        is_new, known = installed and installed != known, installed or known
        # The policy's gate has seen the arguments. What a worker says of them grants nothing.
        if not (is_new and use.tool == "run" and network and use.tree) or use.outcome.denied:
            continue
        with (
            worktrees.worktree(f"{assignment.folder.name}-install", use.tree) as folder,
            Runner(
                project,
                folder.root,
                sandbox=assignment.sandbox,
                owner=worktrees.path,
                packages=worktrees.packages,
            ) as runner,
        ):
            rules = Rules(settings.policy, project)
            runner.install(command, settings.check.timeout_seconds, rules, network=True)
