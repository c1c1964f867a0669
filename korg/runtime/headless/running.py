"""Runs an outside agent's client once, and passes on what it reports.

Its sandbox has what a command's has not: the network, and the client's settings.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from korg.agents.headless import Launch
from korg.agents.protocol import Agent
from korg.agents.registry import all_agents, builders
from korg.errors import KorgError
from korg.policy import Rules
from korg.runtime.commands import Ran, Runner, new_scratch, run_process
from korg.runtime.environment import set_aside
from korg.runtime.headless.streams import Stream
from korg.runtime.protocol import Assignment, ClientMessage, Outcome, OutOfBudget
from korg.runtime.providers import model_of
from korg.runtime.sandbox import Request
from korg.text import one_line

# The prompt may be too long for an argument, and errors must not land inside a line of the stream.
_REDIRECTED = 'exec <"$0/prompt" 2>"$0/errors"; exec "$@"'
_ERROR_BYTES = 2000
# Where a client finds its scratch home, if that can be mounted. Its own sandbox may open /tmp.
_MOUNTED_HOME = Path("/run/client")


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
            scratch = Path(name).resolve()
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
        runner, sandbox = self._runner, self._runner.sandbox
        mounts = sandbox is not None and sandbox.mounts
        seen = _MOUNTED_HOME if mounts else home
        moved = {self._agent.folder_variable: str(seen)} if sandbox else {}
        variables = runner.variables | keys | moved | {"KORG_NO_CAPTURE": "1"}
        model = model_of(self._assignment.settings, self._assignment.persona)[1]
        nests = mounts or not sandbox
        launch = Launch(self._rules.not_allowed, model, home, seen if sandbox else None, nests)
        with self._guarded(home), runner.hiding(self._rules):
            words = [str(program), *self._agent.headless.arguments(launch)]
            allow = partial(client_request, self._agent, program, home, seen)
            argv = ["/bin/sh", "-c", _REDIRECTED, str(scratch), *runner.confined(words, allow)]
            return run_process(argv, runner.folder, variables, seconds, hear)

    def _guarded(self, home: Path) -> AbstractContextManager[None]:
        """Keeps the client from the user's settings, or without a sandbox from what it can."""
        runner = self._runner
        if not runner.sandbox:
            # The user's own files are never moved.
            paths = [] if runner.folder == runner.project else runner.unreadable(self._rules)
            return set_aside(runner.folder, paths, home.parent)
        if not runner.sandbox.runs_programs:
            raise KorgError(f"The {runner.sandbox.name} sandbox cannot run {self._agent.title}.")
        copy_settings(self._agent, home)
        return nullcontext() if runner.sandbox.mounts else _linked_logins(self._agent, home)

    def _outcome(self, ran: Ran | None, errors: str) -> Outcome:
        """`ran` is None if the budget ended the client."""
        stream, confined = self._stream, self._runner.sandbox is not None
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


def client_request(
    agent: Agent, program: Path, home: Path, seen: Path, request: Request
) -> Request:
    """`request` with the network, and with `home`, at the path `seen`, as the client's settings."""
    folders = [each.folder.resolve() for each in all_agents() if each.folder.is_dir()]
    # Some installers put the program in its settings folder.
    real = program.resolve()
    installed = [f / real.relative_to(f).parts[0] for f in folders if real.is_relative_to(f)]
    request = request.hiding(folders).online()
    request = replace(request, read=(*request.read, *installed))
    logins = _logins(agent, seen)
    if seen == home:
        # A login is among the credentials that are hidden, and its folder is hidden anyway.
        hidden = tuple(path for path in request.hide if path not in logins)
        return replace(request, write=(*request.write, home, *logins), hide=hidden)
    moved = ((home, seen), *logins.items())
    return replace(request, moved=moved, nests=agent.headless.has_own_sandbox)


def _logins(agent: Agent, home: Path) -> dict[Path, Path]:
    """Each real login file, and its place in `home`. A token renewed in a copy would be lost."""
    files = (agent.folder / name for name in agent.headless.logins)
    return {file.resolve(): home / agent.below / file.name for file in files if file.is_file()}


@contextmanager
def _linked_logins(agent: Agent, home: Path) -> Iterator[None]:
    logins = _logins(agent, home)
    for real, link in logins.items():
        link.symlink_to(real)
    try:
        yield
    finally:
        for real, link in logins.items():
            # The client renamed a new file over the link. No other link is followed out of `home`.
            if link.is_file() and link.resolve() == link:
                real.write_bytes(link.read_bytes())
