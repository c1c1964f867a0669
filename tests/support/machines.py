"""Machines that share a bare repository: each a KORG_HOME with its own key, and a folder."""

import subprocess
from contextlib import contextmanager

from korg.history.events import Actor
from korg.history.project.projects import Project, store_paths
from korg.history.project.stores import open_project
from korg.history.record.recorder import recording
from korg.history.sync.pull import pull_histories
from korg.history.sync.push import plan_push, send
from korg.history.sync.remote import open_remote
from korg.history.sync.route import Route
from korg.settings import SnapshotSettings
from tests.support.folders import git, write
from tests.support.histories import call, edit


class Machine:
    def __init__(self, top, remote, korg, files=None):
        self.home, self.folder, self.remote, self._korg = top / "korg", top / "app", remote, korg
        self.env = {"KORG_HOME": str(self.home)}
        self.folder.mkdir(parents=True, exist_ok=True)
        write(self.folder, files or {})

    def korg(self, *args, **how):
        return self._korg(*args, **{"cwd": self.folder, "env": self.env} | how)

    def project(self):
        return open_project(self.folder, self.home)

    @contextmanager
    def recording(self):
        with (
            self.project() as project,
            recording(project, SnapshotSettings(), "work", Actor.CLI) as recorder,
        ):
            yield recorder

    def edit(self, files):
        with self.recording() as recorder:
            return edit(recorder, files).seq

    def say(self, output, **args):
        with self.recording() as recorder:
            recorder.observe()
            return call(recorder, "shell", args, {"output": output}).seq

    def push(self):
        with self.project() as project, open_remote(self.home, Route(str(self.remote)), 60) as copy:
            plan = plan_push(project, copy)
            if plan.sending:
                send(project, copy, plan)
        return plan

    def pull(self, *pins):
        with open_remote(self.home, Route(str(self.remote)), 60) as copy:
            return pull_histories(self.home, copy, pins)

    def pulled(self):
        return [each for each in map(Project, store_paths(self.home)) if each.pulled]


def bare(path):
    git(path.parent, "init", "--bare", "--template=", path.name)
    return path


def everything_in(remote, scratch):
    """The bytes of every object of the remote, and of every object in the packs that it holds."""
    inner = bare(scratch)
    for row in git(remote, "rev-list", "--objects", "--all").splitlines():
        if "/pack." in row:
            _run(inner, "index-pack", "--stdin", input=_run(remote, "cat-file", "blob", row[:40]))
    dump = "cat-file", "--batch-all-objects", "--batch"
    return _run(remote, *dump) + _run(inner, *dump)


def _run(folder, *args, input=None):
    return subprocess.run(
        ["git", *args], cwd=folder, input=input, capture_output=True, check=True
    ).stdout
