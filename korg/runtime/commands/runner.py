"""Runs shell commands against a worktree, or against the project itself."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from korg.errors import KorgError
from korg.policy import Rules
from korg.policy.rules import path_named
from korg.runtime.commands.process import TAIL_BYTES, Ran, new_scratch, run_process, shell_program
from korg.runtime.commands.setup import Setup
from korg.runtime.commands.shell import Shell
from korg.runtime.environment import lend_history, relative, relocated, set_aside
from korg.runtime.sandbox import (
    Request,
    backend_named,
    forbidden_paths,
    history_paths,
    unreadable_paths,
)

_BUILT_BY_CARGO = re.compile(r"(?<![\w./-])(?:\./)?target(?=/(?:debug|release)\b)")
_NAMES_GIT = re.compile(r"\bgit\b")
# Only an address without a password or a token.
_NPM_REGISTRY = re.compile(r"^\s*registry\s*=\s*(https?://[^@\s]+)\s*$", re.MULTILINE)
# What a command that runs in the background gets to start up in, before its output is shown.
_START_UP_SECONDS = 1

Change = Callable[[Request], Request]


class Runner:
    """Runs commands on the code in `folder`, with the environment of `project`.

    Entering puts `borrowed_paths(project)` in a worktree afresh, so whatever the commands of an
    earlier Runner did to them is gone. `owner` names the scratch space for `remove_scratch`.
    Builds in a worktree start from `cache`; if that does not exist yet, leaving fills it.
    A fork without an environment gets its parent's, and its worktree stands in for the parent.
    `packages` is the folder for what is installed, which other Runners may share.
    `sandbox` names the back end that confines the commands. With None they are unconfined.
    """

    def __init__(
        self,
        project: Path,
        folder: Path,
        *,
        sandbox: str | None,
        owner: Path | None = None,
        cache: Path | None = None,
        packages: Path | None = None,
    ) -> None:
        self.sandbox = backend_named(sandbox) if sandbox else None
        self._runs_programs = not self.sandbox or self.sandbox.runs_programs
        self._setup = Setup(project, folder, sandbox=self.sandbox, packages=packages)
        self.project, self.folder = self._setup.project, self._setup.folder
        self._owner, self._cache = owner, cache
        self._fills_cache = cache is not None and not cache.exists()
        # The shell of a model's commands. It lasts only while they have left something running.
        self._shell: Shell | None = None
        # Keeps the private paths out of a worktree for as long as that shell lasts.
        self._while_shell = ExitStack()
        # Within `hiding`, the rules whose paths are hidden.
        self._hidden_by: Rules | None = None
        self._has_history = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._scratch = Path(stack.enter_context(new_scratch(self._owner))).resolve()
            if self.sandbox:
                stack.callback(self.sandbox.finish, self._scratch)
            # Not in the scratch folder: Landlock shows no new file beside a hidden path.
            self._aside = Path(stack.enter_context(new_scratch(self._owner))).resolve()
            try:
                self._setup.prepare(self._scratch)
                self._prepare_sandbox()
            except OSError as error:
                raise KorgError(
                    f"Cannot set up the project's environment for commands: {error}.",
                    "Check that it is readable, and that the disk has room.",
                ) from error
            self.variables, self.private = self._setup.variables, self._setup.private
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._cleanup, suppress(OSError):  # Without a cache, each worker builds for itself.
            self.stop_background()
            if self._cache and self._fills_cache and not error:
                self._setup.builds.move_to(self._cache)

    def run(
        self, command: str, timeout: float, *, pipefail: bool = False, tail_bytes: int = TAIL_BYTES
    ) -> Ran:
        """With `pipefail` a pipeline fails if any part of it does, where the shell can do that."""
        if pipefail and self._runs_programs:
            command = f"command set -o pipefail 2>/dev/null; {command}"
        with self._showing_private():
            added = self._setup.added_variables()
            return self._run_alone(command, timeout, added, tail_bytes=tail_bytes)

    def run_for_model(
        self, command: str, timeout: float, rules: Rules, *, background: bool = False
    ) -> Ran:
        """Run a model's command, with `rules` hidden. What it leaves running serves the next."""
        if not self._runs_programs:
            with self.hiding(rules):
                return self.run(command, timeout)
        setup = self._setup
        # Without a sandbox, any command may install, as `make deps` does.
        added = setup.added_variables() if self.sandbox else setup.installing_variables()
        added, modules = self._with_history(command, rules, added), self._node_modules_times()
        command = self._readied(command)
        if background:
            pause = min(_START_UP_SECONDS, timeout / 2)
            command = f"{shlex.join([shell_program(), '-c', command])} &\nsleep {pause:f}\n"
            command += "kill -0 $! 2>/dev/null || wait $!"
        exports = "".join(f"export {name}={shlex.quote(text)}; " for name, text in added.items())
        if not self._shell:
            self._while_shell.enter_context(self._setting_aside())
            wrap = partial(self._wrapped, rules=rules, change=self._without_history)
            self._shell = Shell(wrap, self.folder, self.variables, self._scratch)
        with setup.builds.fresh():
            ran = self._shell.run(exports + command, timeout)
        if not self._shell.running():
            self.stop_background()
        if not self.sandbox:
            setup.packages.forget_project(self.folder, setup.seen_at)
            if not setup.in_place and self._node_modules_times() != modules:
                with setup.packages.locked():
                    setup.packages.keep_node_modules(self.project, self.folder, setup.seen_at, "")
        return replace(ran, output=self._relative(ran.output))

    def install(self, command: str, timeout: float, rules: Rules, *, network: bool) -> Ran:
        """Run a model's command so that what it installs goes to the run's own packages."""
        setup = self._setup
        packages, added = setup.packages, setup.installing_variables()

        def installing(request: Request) -> Request:
            request = replace(self._without_history(request), write=(*request.write, packages.path))
            return request.online() if network else request

        with packages.locked():
            added = self._with_history(command, rules, added)
            if not setup.in_place:
                setup.copy_node_modules([*setup.found.node_modules, *packages.node_folders()])
                self._prepare_sandbox()
            if self.sandbox:
                added |= {"CARGO_NET_OFFLINE": "false"} | self._npm_registry()
            with self.hiding(rules):
                ran = self._run_alone(command, timeout, added, installing)
            packages.forget_project(self.folder, setup.seen_at)
            if not setup.in_place:
                packages.keep_node_modules(self.project, self.folder, setup.seen_at, command)
        return ran

    def installed(self) -> list[str]:
        """The commands that install what this run has installed."""
        return self._setup.packages.installed()

    @property
    def uses_own_node_modules(self) -> bool:
        """Whether an install would go to the user's node_modules, and not to a copy."""
        return self._setup.in_place and bool(self._setup.found.node_modules)

    def background(self) -> dict[int, str]:
        """What a model's commands have left running, by process id."""
        running = self._shell.running() if self._shell else {}
        return {pid: self._relative(words) for pid, words in running.items()}

    def background_output(self) -> str:
        """What background processes have printed since the last command."""
        return self._relative(self._shell.unread()) if self._shell else ""

    def stop_background(self) -> None:
        with self._while_shell:
            if self._shell:
                self._shell.close()
            self._shell = None

    def confined(self, argv: Sequence[str], change: Change | None = None) -> list[str]:
        """The arguments that run `argv` in the sandbox, if any. `change` alters what it allows."""
        return self._wrapped(argv, self._hidden_by, change)

    def _wrapped(
        self, argv: Sequence[str], rules: Rules | None, change: Change | None
    ) -> list[str]:
        if not self.sandbox:
            return list(argv)
        request, setup = self._request, self._setup
        if rules is not None:
            private = self.private if setup.in_place else []
            hidden = forbidden_paths(self.project, self.folder, setup.found, rules, private)
            request = request.hiding({*hidden, self._aside})
        return self.sandbox.wrap(change(request) if change else request, argv)

    def _prepare_sandbox(self) -> None:
        if self.sandbox:
            self._request = self.sandbox.prepare(self._setup.request())

    def _run_alone(
        self,
        command: str,
        timeout: float,
        added: dict[str, str],
        change: Change | None = None,
        tail_bytes: int = TAIL_BYTES,
    ) -> Ran:
        argv = self.confined([shell_program(), "-c", self._readied(command)], change)
        variables = self.variables | added
        with self._setup.builds.fresh():
            ran = run_process(argv, self.folder, variables, timeout, tail_bytes=tail_bytes)
        return replace(ran, output=self._relative(ran.output))

    def _readied(self, command: str) -> str:
        """Copy the build cache in, and return `command` with its paths changed to this folder's."""
        setup = self._setup
        command = relocated(command, setup.moves)
        if setup.in_place and setup.found.crates:
            command = _BUILT_BY_CARGO.sub(lambda _: str(setup.builds.target), command)
        if self._cache:  # Not earlier, as most personas run no command.
            setup.builds.copy_from(self._cache)
        return command

    def _relative(self, output: str) -> str:
        return relative(output, self.folder, self._setup.seen_at)

    def _node_modules_times(self) -> dict[str, int]:
        folders = (self.folder / path for path in ("node_modules", *self._setup.found.node_modules))
        return {str(each): each.stat().st_mtime_ns for each in folders if each.is_dir()}

    def _without_history(self, request: Request) -> Request:
        return request.hiding(history_paths(self.project, self.folder, self._setup.found))

    def _with_history(self, command: str, rules: Rules, added: dict[str, str]) -> dict[str, str]:
        """`added` with a `git` that shows the project's history. It is copied at first need."""
        place = self._scratch / "history"
        # A worktree has a repository of its own for the tools that call git.
        if not self._has_history and (self._setup.in_place or _NAMES_GIT.search(command)):
            lend_history(self._setup.own, self.folder, self._setup.seen_at, place, rules)
            self._has_history = True
        return added | {"PATH": f"{place / 'bin'}:{(self.variables | added)['PATH']}"}

    def _npm_registry(self) -> dict[str, str]:
        """The sandbox hides ~/.npmrc for its tokens, and npm still needs the user's registry."""
        settings = (Path.home() / ".npmrc", self.folder / ".npmrc")
        texts = (path.read_text(errors="replace") if path.is_file() else "" for path in settings)
        users, projects = map(_NPM_REGISTRY.search, texts)
        is_set = projects or "npm_config_registry" in map(str.lower, self.variables)
        return {"npm_config_registry": users[1]} if users and not is_set else {}

    @contextmanager
    def hiding(self, rules: Rules) -> Iterator[None]:
        """Within the block, a confined command cannot read what `rules` forbid reading.

        Nor can it the `private` paths. From a worktree they are gone, even without a sandbox.
        """
        with nullcontext() if self._shell else self._setting_aside():
            self._hidden_by = rules
            try:
                yield
            finally:
                self._hidden_by = None

    def _setting_aside(self) -> AbstractContextManager[None]:
        # The user's own files are never moved.
        paths = [] if self._setup.in_place else self.private
        return set_aside(self.folder, paths, self._aside)

    @contextmanager
    def _showing_private(self) -> Iterator[None]:
        """Give the user's check the private paths, while what a model left running stands still."""
        if self._hidden_by or self._setup.in_place or not (self._shell and self.private):
            yield
            return
        with self._shell.paused():
            self._while_shell.close()
            try:
                yield
            finally:
                self._while_shell.enter_context(self._setting_aside())

    def private_named(self, command: str) -> str | None:
        """A `private` path that `command` names. If it is exposed, a glob or folder counts."""
        exposed = self._setup.in_place and not self.sandbox
        folders = self._setup.found.ignored if exposed else None
        return path_named(command, self.project, self.private, folders) if self.private else None

    def unreadable(self, rules: Rules) -> list[str]:
        return list(unreadable_paths(self.folder, self._setup.found, rules))
