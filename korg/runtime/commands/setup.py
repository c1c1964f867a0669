"""Sets a folder up for commands: its Python, packages, variables and sandbox."""

import os
import shlex
import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from korg.runtime.environment import (
    AddedPackages,
    BuildCaches,
    Interpreter,
    borrow,
    chosen_environment,
    copied_paths,
    describe_python,
    environment_files,
    inherited_variables,
    is_virtualenv,
    lender_of,
    make_room,
    make_shadow,
    private_paths,
    read_virtualenv,
    relocated,
)
from korg.runtime.sandbox import Backend, Request, base_request
from korg.workspace.rebuildable import is_rebuilt_file


class Setup:
    """Gives the code in `folder` the environment of `project`, for one `Runner`."""

    def __init__(
        self, project: Path, folder: Path, *, sandbox: Backend | None, packages: Path | None
    ) -> None:
        self.own, self.folder = project.resolve(), folder.resolve()
        self._lender = lender_of(self.own)
        self._sandbox = sandbox
        # Whether commands see the folder at the project's path.
        self._mounted = sandbox is not None and sandbox.mounts
        self._has_own_python = sandbox is not None and not sandbox.runs_programs
        self.in_place = self.folder == self.own
        # For a worktree of a fork without an environment this is the parent, and `own` the fork.
        self.project = self.own if self.in_place else self._lender
        self._project_as_given = project.absolute()
        # Paths that commands must find elsewhere, because the worktree is not mounted over them.
        self.moves: dict[Path, Path] = {}
        # The user's ignored paths in the folder that no tool rebuilds. Only their check sees them.
        self.private: list[str] = []
        self._packages_path = packages

    def prepare(self, scratch: Path) -> None:
        """Ready the folder and `scratch`, which must last as long as commands run."""
        self._scratch = scratch
        for name in ("bin", "tmp", "cache"):
            (self._scratch / name).mkdir()
        self.found = found = environment_files(self.project)
        self.variables = inherited_variables()
        self.seen_at = self.project if self._mounted or self.in_place else self._plain_path()
        self.packages = AddedPackages((self._packages_path or self._scratch / "added").resolve())
        self.packages.path.mkdir(parents=True, exist_ok=True)
        self._copied_modules: set[str] = set()
        self._choose_python()
        if self._sandbox:
            self.variables |= self._sandbox.tool_variables(scratch, self.variables)
        if self.in_place:
            self.private = private_paths(self.project, found)
        else:
            self._lend_environment()
            if self.packages.node_folders():
                with self.packages.locked():
                    self.copy_node_modules(self.packages.node_folders())
        self._lent = self._lend_python() if self.in_place and self._lender != self.own else []
        self._direct_tools()

    def request(self) -> Request:
        """What a sandbox lets any command here do."""
        lent = [p for p in self.found.node_modules if p not in self._copied_modules]
        found = replace(self.found, node_modules=lent)
        # The sandbox shows what PATH leads to, even in /tmp.
        tools = self.variables | {"PATH": ":".join([self.variables["PATH"], *self._lent])}
        request = base_request(self.project, self.folder, self.seen_at, found, self._scratch, tools)
        shadows = [] if self._mounted else [self.folder / path for path in found.virtualenvs]
        request = replace(request, read=(*request.read, *shadows, self.packages.path))
        if self._has_own_python:
            sites = tuple(self._lent or (self._python.sites if self._python else ()))
            python_path = self.variables.get("PYTHONPATH", "")
            request = replace(request, sites=sites, python_path=python_path)
        # The worktree stands in for the parent, and the fork's own files are hidden as well.
        return request if self.project == self.own else request.hiding([self.own])

    def copy_node_modules(self, paths: list[str]) -> None:
        """Give the worktree a fresh copy of each of `paths`, with the packages that were added."""
        added = self.packages.node_folders()
        for path in dict.fromkeys(paths):
            source = self.packages.node_root if path in added else self.project
            borrow(source, path, self.folder, self.seen_at)
            self._copied_modules.add(path)

    @cached_property
    def _python(self) -> Interpreter | None:
        return self._describe("python", self._scratch)

    def _describe(self, python: Path | str, place: Path) -> Interpreter | None:
        """Start `python` in `place`. It may have come with the project, so it is confined too."""
        argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(place), str(python)]
        if self._has_own_python:
            # Nothing can confine it, so only one from elsewhere is started.
            if not (found := shutil.which(python, path=self.variables["PATH"])):
                return None
            if is_virtualenv(str(prefix := Path(found).absolute().parent.parent)):
                return read_virtualenv(prefix)
            if any(prefix.is_relative_to(top) for top in (self._lender, self.own)):
                return None
        elif self._sandbox:
            project, empty = self.project, self._scratch / "tmp"
            usual = base_request(
                project, project, project, self.found, self._scratch, self.variables
            )
            shown = (*usual.read, project, self._lender, self.own, self.folder)
            request = replace(usual, folder=empty, seen_at=empty, read=shown, caches=())
            argv = self._sandbox.wrap(self._sandbox.prepare(request), argv)
        return describe_python(argv, place, self.variables)

    def added_variables(self) -> dict[str, str]:
        """The variables with which a command finds what the run has installed."""
        has_python = self.packages.has_python()
        return self.packages.variables(self._python if has_python else None, self.variables)

    def installing_variables(self) -> dict[str, str]:
        """The variables that make pip, uv and `npm --global` install to the run's packages."""
        added = self.packages.variables(self._python, self.variables)
        return added | {"npm_config_prefix": str(self.packages.node_prefix)}

    def _plain_path(self) -> Path:
        """A path of the folder that can stand unquoted in a command or a `#!` line."""
        if shlex.quote(str(self.folder)) == str(self.folder):
            return self.folder
        (alias := self._scratch / "worktree").symlink_to(self.folder)
        return alias

    def _choose_python(self) -> None:
        path = self.variables.get("PATH", os.defpath)
        self.variables["PATH"] = f"{path}:{self._scratch / 'bin'}"
        if prefix := chosen_environment(self.project, self.found.virtualenvs):
            self._activate(prefix)
        elif not shutil.which("python", path=path) and shutil.which("python3", path=path):
            (shim := self._scratch / "bin/python").write_text('#!/bin/sh\nexec python3 "$@"\n')
            shim.chmod(0o755)

    def _activate(self, prefix: Path) -> None:
        self.variables["PATH"] = f"{prefix / 'bin'}:{self.variables['PATH']}"
        self.variables.pop("VIRTUAL_ENV", None)
        if (prefix / "pyvenv.cfg").exists():
            self.variables["VIRTUAL_ENV"] = str(prefix)

    def _lend_environment(self) -> None:
        """Give the worktree what a snapshot lacks. The large parts are mounted, if they can be."""
        for path in (*self.found.virtualenvs, *self.found.node_modules):
            make_room(self.folder, path)
        copied = copied_paths(self.project, self.found)
        loose = {*copied} - {*self.found.products}
        if self.project != self.own:
            self.moves = {self.own: self.seen_at}
            copied = [path for path in copied if not os.path.lexists(self.own / path)]
            own = environment_files(self.own)
            loose.intersection_update(copied)
            for path in copied_paths(self.own, own):
                borrow(self.own, path, self.folder, self.seen_at)
                loose |= {path} - {*own.products}
        self.private = sorted(p for p in loose if not is_rebuilt_file(os.path.basename(p)))
        for path in copied + ([] if self._mounted else self.found.node_modules):
            borrow(self.project, path, self.folder, self.seen_at)
        if not self._mounted:
            self.moves |= {self.project: self.seen_at, self._project_as_given: self.seen_at}
            self._shadow_pythons()
            self.variables = {k: relocated(v, self.moves) for k, v in self.variables.items()}

    def _shadow_pythons(self) -> None:
        for path in self.found.virtualenvs:
            program = self.project / path / "bin/python"
            python = self._describe(program, self.project)
            if python and make_room(self.folder, path):
                make_shadow(python, self.seen_at / path, self.moves)
        # Debian has only `python3`, and elsewhere the two may differ.
        found = (shutil.which(name, path=self.variables["PATH"]) for name in ("python", "python3"))
        for program in map(Path, filter(None, found)):
            if program.is_relative_to(self.project):
                return
            python = self._describe(program, self.project)
            if python and python.points_into(self.project):
                make_shadow(python, shadow := self._scratch / "python", self.moves)
                self._activate(shadow)
                if is_virtualenv(python.prefix):
                    self.moves[Path(python.prefix, "bin")] = shadow / "bin"
                return

    def _lend_python(self) -> list[str]:
        """Give a fork's own folder its parent's Python. Returns where the packages are."""
        prefix = chosen_environment(self._lender, environment_files(self._lender).virtualenvs)
        program = prefix / "bin/python" if prefix else "python"
        python = self._describe(program, self.own)
        if not (python and (prefix or python.points_into(self._lender))):
            return []
        # The environment itself stays where it is, though it may lie in the parent.
        moves = {self._lender: self.own, Path(python.prefix): Path(python.prefix)}
        make_shadow(python, shadow := self._scratch / "python", moves)
        self._activate(shadow)
        return python.sites

    def _direct_tools(self) -> None:
        """Give tools their own places to write. Cargo never builds in the user's target folder."""
        cache, found = self._scratch / "cache", self.found
        target = seen = cache / "target"
        if found.crates and not self.in_place:
            path = found.in_crates("target")[0]
            target, seen = self.folder / path, self.seen_at / path
        closed = {*found.ignored, *found.folders}
        self.builds = BuildCaches(self.folder, closed, target, cache / "go")
        offline = {
            "CARGO_NET_OFFLINE": "true",
            "GOCACHE": str(self.builds.go_cache),
            "UV_CACHE_DIR": str(cache / "uv"),
            "npm_config_cache": str(cache / "npm"),
        }
        self.variables |= (offline if self._sandbox else {}) | {
            "CARGO_TARGET_DIR": str(seen),
            "CARGO_BUILD_BUILD_DIR": str(seen),
            "TMPDIR": str(self._scratch / "tmp"),
            "PYTHONDONTWRITEBYTECODE": "1",
            # What a command printed before its time ran out is the best clue to why.
            "PYTHONUNBUFFERED": "1",
            "NO_COLOR": "1",
            # `uv run` would reinstall the project, and point the environment at this folder.
            "UV_NO_SYNC": "1",
            "npm_config_update_notifier": "false",
        }
