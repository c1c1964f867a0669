"""A project folder with its store, and ways to hurt them."""

import itertools
import os
import signal
import warnings

from korg.settings import SnapshotSettings
from korg.workspace.objects.store import Store
from korg.workspace.restore.planner import plan_restore
from korg.workspace.restore.recovery import plan_recovery
from korg.workspace.restore.writer import restore
from korg.workspace.scan.folder import Folder
from korg.workspace.trees.meta import read_meta
from tests.support.folders import write

CHANGING_CALLS = ("replace", "unlink", "rmdir", "mkdir", "symlink", "fchmod", "fsync")


class Space:
    def __init__(self, base, root="project"):
        self.root = base / root
        self.root.mkdir(parents=True, exist_ok=True)
        self.store = Store.create(base / "store")
        self.cache = base / "cache"
        self.settings = SnapshotSettings()

    @property
    def folder(self):
        """A new one each time, as each command is a new process."""
        return Folder(self.root, Store(self.store.path), self.settings, self.cache)

    def snapshot(self, files=None):
        write(self.root, files or {})
        return self.folder.snapshot()

    def paths(self):
        return self.store.paths(self.snapshot().tree)

    def meta(self):
        return read_meta(self.store, self.snapshot())

    def plan(self, target):
        return plan_restore(self.folder, self.snapshot(), target)

    def plan_recovery(self, leaving, wanted):
        return plan_recovery(self.folder, self.snapshot(), leaving, wanted)[0]

    def restore_and_close(self, target):
        """With the snapshot that closes the restore, which enters only what it altered."""
        folder = self.folder
        plan = plan_restore(folder, folder.snapshot(), target)
        restore(folder, plan)
        return plan, folder.snapshot_after(plan.present, plan.work.altered_folders())

    def restore(self, target):
        plan = self.plan(target)
        restore(self.folder, plan)
        return plan


def tree_of(store, files):
    return store.edited(
        store.edited("4b825dc642cb6eb9a060e54bf8d69288fbee4904", {}),
        {path: _entry(store, content) for path, content in files.items()},
    )


def _entry(store, content):
    mode, data = content if isinstance(content, tuple) else ("100644", content)
    return mode, store.write_blob(data.encode() if isinstance(data, str) else data)


def files_of(store, tree):
    return {path: store.read_file(tree, path) for path in store.paths(tree)}


def loose_file(store, oid):
    return store.path / "objects" / oid[:2] / oid[2:]


def interrupt_at(step, interrupt, patch=setattr):
    """Call `interrupt` just before the system call number `step` that changes the disk."""
    calls = itertools.count()

    def wrapped(real):
        def call(*args, **options):
            if next(calls) == step:
                interrupt()
            return real(*args, **options)

        return call

    for name in CHANGING_CALLS:
        patch(os, name, wrapped(getattr(os, name)))


def killed_at(step, work):
    """Run `work` in a child that gets SIGKILL at `step`. False if it finished first."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        code = 1
        try:
            interrupt_at(step, lambda: os.kill(os.getpid(), signal.SIGKILL))
            work()
            code = 0
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0
