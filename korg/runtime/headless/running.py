"""Runs an outside agent's client once, and passes on what it reports.

Its sandbox has what a command's has not: the network, and the client's settings.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from korg.agents.headless import CONFINED_HOME, Launch
from korg.agents.protocol import Agent
from korg.agents.registry import all_agents, builders
from korg.errors import KorgError
from korg.policy import Rules
from korg.runtime.commands import Ran, Runner, new_scratch, run_process
from korg.runtime.environment import set_aside
from korg.runtime.headless.streams import Stream
from korg.runtime.protocol import Assignment, ClientMessage, Outcome, OutOfBudget
from korg.runtime.providers import model_of
from korg.text import one_line

# The prompt may be too long for an argument, and errors must not land inside a line of the stream.
_REDIRECTED = 'exec <"$0/prompt" 2>"$0/errors"; exec "$@"'
_ERROR_BYTES = 2000


class ClientRun:
    """`report` passes on what the client did, and says whether the budget lets it go on."""

    def __init__(
        self, assignment: Assignment, runner: Runner, report: Callable[[ClientMessage], bool]
    ) -> None:
        assert assignment.client
        self._assignment, self._runner, self._report = assignment, runner, report
        self._agent = builders()[assignment.client]
        self._rules = Rules(assignment.settings.policy, assignment.project)
        self._stream = Stream(self._agent.headless)

    def run(self, prompt: str, seconds: float) -> Outcome:
        with new_scratch(self._assignment.scratch_owner) as name:
            scratch = Path(name)
            (scratch / "prompt").write_text(prompt, "utf-8", "replace")
            (scratch / "errors").touch()
            try:
                ran = self._listen(scratch, seconds)
            except OutOfBudget:
                ran = None
            except OSError as error:
                raise KorgError(f"Cannot set up {self._agent.title}: {error}.") from error
            errors = (scratch / "errors").read_bytes()[-_ERROR_BYTES:].decode(errors="replace")
        for heard in self._stream.close():
            self._report(heard)
        return self._outcome(ran, errors)

    def _listen(self, scratch: Path, seconds: float) -> Ran:
        def hear(chunk: bytes) -> None:
            go_on = [self._report(heard) for heard in self._stream.feed(chunk)]
            if not all(go_on):
                raise OutOfBudget

        home, program = scratch / "home", self._agent.headless.locate()
        (home / self._agent.below).mkdir(parents=True)
        keys = {name: os.environ[name] for name in self._agent.headless.keys if name in os.environ}
        moved = {self._agent.folder_variable: str(CONFINED_HOME)} if self._runner.confine else {}
        variables = self._runner.variables | keys | moved | {"KORG_NO_CAPTURE": "1"}
        with self._confined(program, home) as prefix:
            model = model_of(self._assignment.settings, self._assignment.persona)[1]
            launch = Launch(self._rules.not_allowed, model, home, self._runner.confine)
            command = [*prefix, str(program), *self._agent.headless.arguments(launch)]
            argv = ["/bin/sh", "-c", _REDIRECTED, str(scratch), *command]
            return run_process(argv, self._runner.folder, variables, seconds, hear)

    @contextmanager
    def _confined(self, program: Path, home: Path) -> Iterator[list[str]]:
        """The words before the client's command."""
        runner = self._runner
        if runner.confine:
            copy_settings(self._agent, home)
            with runner.hiding(self._rules):
                yield [*runner.prefix, *client_options(self._agent, program, home)]
        else:
            # The user's own files are never moved.
            paths = [] if runner.folder == runner.project else runner.unreadable(self._rules)
            with set_aside(runner.folder, paths, home.parent), runner.hiding(self._rules):
                yield []

    def _outcome(self, ran: Ran | None, errors: str) -> Outcome:
        """`ran` is None if the budget ended the client."""
        stream, confined = self._stream, self._runner.confine
        failure = self._failure(ran, errors) if ran and not ran.timed_out else None
        cut_short = ran is None or ran.timed_out or failure is not None
        result = {
            "output": failure or stream.claim,
            "claim": stream.claim,
            "failure": failure,
            "cut_short": cut_short,
            "exit_code": ran.exit_code if ran else None,
            "timed_out": bool(ran and ran.timed_out),
            "sandbox": "files" if confined else "none",
            "rules_not_passed": self._agent.headless.unpassed(self._rules.not_allowed, confined),
        }
        return Outcome(not cut_short, result)

    def _failure(self, ran: Ran, errors: str) -> str | None:
        stream, title = self._stream, self._agent.title
        if stream.failure:
            return f"{title} failed: {one_line(stream.failure, 600)}"
        if ran.exit_code == 0 and stream.ended:
            return None
        how = f"exited with code {ran.exit_code}" if ran.exit_code else "ended without a result"
        said = " ".join((errors.strip() or ran.output[-300:]).split())[-600:]
        return f"{title} {how}: {one_line(said, 600) or 'it gave no reason.'}"


def copy_settings(agent: Agent, home: Path) -> None:
    """Copies the user's settings to `home`, so that no command plants a hook in the real ones."""
    folder = home / agent.below
    for source in agent.headless.settings_paths():
        if source.is_dir():
            shutil.copytree(
                source, folder / source.name, ignore_dangling_symlinks=True, dirs_exist_ok=True
            )
        elif source.is_file():
            shutil.copyfile(source, folder / source.name)


def client_options(agent: Agent, program: Path, home: Path) -> list[str]:
    """Options of bwrap, to follow a command's, that show `home` as the client's settings."""
    options: list[str | Path] = ["--share-net", "--bind", home, CONFINED_HOME]
    if agent.headless.has_own_sandbox and os.getuid() == 0:
        # It starts a sandbox of its own inside ours, which root without capabilities cannot.
        options += ["--uid", "1000", "--gid", "1000"]
    for name in agent.headless.logins:
        # The real file: a renewed token that was lost with a copy would log the user out.
        if (login := agent.folder / name).is_file():
            options += ["--bind", login, CONFINED_HOME / agent.below / name]
    for folder in (each.folder.resolve() for each in all_agents() if each.folder.is_dir()):
        options += ["--tmpfs", folder]
        # Some installers put the program in its settings folder.
        if (real := program.resolve()).is_relative_to(folder):
            installed = folder / real.relative_to(folder).parts[0]
            options += ["--ro-bind", installed, installed]
    resolver = Path("/etc/resolv.conf").resolve()
    if resolver.is_relative_to("/run") and resolver.exists():
        options += ["--ro-bind", resolver, resolver]
    return list(map(str, options))
