"""A project with a history, work that is in no snapshot yet, and what must hold of it always."""

import gc
import json
import os
import shutil
from pathlib import Path

import korg
from korg.history.project.projects import find_project
from korg.history.read.dropped import forgotten
from korg.workspace.objects.formats import FOLDER
from korg.workspace.trees.meta import private_files, read_meta
from korg.workspace.trees.snapshot import Snapshot
from tests.faults.victims import succeeds
from tests.support.blobs import unpack, with_texts
from tests.support.folders import commit, contents, git, remove, write

AGENT = "agent:test@1"
# With the usual floor, korg would stop taking snapshots long before a small disk is full.
SETTINGS = {".config/korg/korg.toml": "[store]\nmin_free_mb = 0\n"}


class Scene:
    """All that a fault can touch is in `place`: the project's folder, its fork and korg's home."""

    def __init__(self, place, monkeypatch):
        self.place, self.folder, self.home = place, place / "project", place / "korg"
        self.folder.mkdir(parents=True)
        self.home.mkdir(exist_ok=True)
        write(Path.home(), SETTINGS)
        monkeypatch.setenv("KORG_HOME", str(self.home))
        monkeypatch.chdir(place)
        write(self.folder, {".gitignore": "data/\n", "data/ignored": "in no snapshot"})
        write(self.folder, {"data/CACHEDIR.TAG": ""})
        write(self.folder, {f"src/{n}.txt": f"file {n}\n" * 20 for n in range(4)})
        git(self.folder, "init", "-b", "main", "--template=")
        commit(self.folder)

    def korg(self, *words):
        return succeeds(*words, "--repo", self.folder)

    def step(self, files):
        with (
            korg.open_project(self.folder) as project,
            project.session(AGENT) as session,
            session.step("edit") as step,
        ):
            write(self.folder, files)
        return step.seq

    def save(self, copy):
        self._copy = copy
        shutil.copytree(self.place, copy, symlinks=True)
        self.files, self._ledger = contents(self.folder), self.ledger_bytes()
        self._git = contents(self.folder / ".git")

    def reset(self):
        # No database that this process has dropped may still be open when it forks.
        gc.collect()
        for old in self.place.iterdir():
            # korg's home may be a mount point.
            for path in old.iterdir() if old == self.home else [old]:
                remove(path)
        shutil.copytree(self._copy, self.place, symlinks=True, dirs_exist_ok=True)
        # A copied ledger is indexed anew, which is not the work to be hit.
        if self._ledger:
            with find_project(self.folder) as project:
                project.ledger.last()

    def ledger_path(self):
        for record in self.home.glob("projects/*/project.json"):
            path = record.with_name("ledger.jsonl")
            if json.loads(record.read_bytes())["root"] == str(self.folder) and path.exists():
                return path
        return None

    def ledger_bytes(self):
        return path.read_bytes() if (path := self.ledger_path()) else b""

    def events(self):
        """The body of each event by its seq, with its texts, read without korg."""
        lines = self.ledger_bytes().split(b"\n")[:-1]
        envelopes = with_texts(self.ledger_path(), lines) if lines else []
        return {envelope["seq_id"]: envelope["event"] for envelope in envelopes}

    def check_history(self):
        """No event is gone, the ledger verifies, all that it names reads back, git is as it was."""
        assert self.ledger_bytes().startswith(self._ledger)
        assert contents(self.folder / ".git") == self._git
        if self.events():
            check_store(self.folder)

    def leftovers(self):
        found = (os.path.join(at, n) for at, _, names in os.walk(self.place) for n in names)
        return [path for path in found if "/.korg-tmp-" in path or "/staging/" in path]


def _readable(ledger, event):
    """Its whole body, which raises if a text or blob is gone, unless that was forgotten."""
    erased = event.absent and event.absent.keys() <= forgotten(ledger)[1]
    return event.body if erased else unpack(ledger, event.body)


def check_store(folder):
    with korg.open_project(folder) as project:
        verdict = project.verify()
        assert verdict.valid, verdict.errors
    with find_project(folder) as project:
        bodies = [_readable(project.ledger, event) for event in project.ledger.find()]
        named = (body.get(field) for body in bodies for field in ("before", "after", "target"))
        trees = {tree for snapshot in named if snapshot for tree in snapshot.values()}
        entries = {entry for tree in trees for _, entry in project.store.walk(tree)}
        for oid in {entry.oid for entry in entries if entry.mode != FOLDER}:
            project.store.read_blob(oid)


def stored_files(folder, snapshot):
    with find_project(folder) as project:
        store = project.store
        trees = snapshot["tree"], private_files(store, Snapshot(**snapshot))
        entries = (pair for tree in trees for pair in store.walk(tree) if pair[1].mode != FOLDER)
        return {path: store.read_blob(entry.oid) for path, entry in entries}


def unreadable_in(folder, snapshot):
    """The files and folders that a snapshot says it could not read."""
    with find_project(folder) as project:
        skipped = read_meta(project.store, Snapshot(**snapshot)).skipped
    return tuple(path for path, reason in skipped.items() if reason == "unreadable")


def files_to_store(folder):
    """What a snapshot must hold, read without korg: each file's bytes and each link's target."""
    return {
        path: os.fsencode(entry[-1])
        for path, entry in contents(folder, skip=(".git", "data")).items()
        if entry[0] in ("file", "link")
    }
