"""The work that faults hit. Each sets its scene, runs, and knows what must hold afterwards.

`run` acknowledges what korg said was done. `check` gets those acknowledgements, and goes on to
use the project as a user would next.
"""

import json
import random
import shutil
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import korg
from korg.cli.output import show_error
from korg.history.project.enrolment import enrol
from korg.history.project.stores import open_project
from korg.history.storage.erasing import forget
from korg.history.storage.leaks import leak_of_text
from korg.ledger.keys import own_keys
from korg.settings.last_good import last_good
from tests.faults.scenes import AGENT, files_to_store, stored_files, unreadable_in
from tests.faults.victims import command
from tests.support import transcripts
from tests.support.folders import commit, contents, git, remove, write

# More than fit loose, so that they are written as a pack.
MANY = {f"many/{n}.txt": f"one of many: {n}\n" for n in range(30)}
UNSAVED = {"src/0.txt": "typed by hand\n", "notes/new.txt": "in no snapshot yet\n"}


class Operation:
    changes_files = False

    def __init__(self, scene):
        self.scene, self.folder = scene, scene.folder
        self.prepare()

    def prepare(self):
        self.scene.step({"src/1.txt": "edited\n"})
        write(self.folder, UNSAVED)

    def run(self, acknowledge):
        code, printed = command(*self.words, "--json", "--repo", self.folder)
        if code == 0:
            acknowledge(json.loads(printed))
        elif printed and (unrestored := json.loads(printed).get("unrestored")):
            # With --json, a restore names what it could not do on stdout alone.
            print(f"error: cannot restore {unrestored}", file=sys.stderr)
        return code

    def judge(self, outcome, dice):
        assert outcome.acknowledged or outcome.code != 0
        self.scene.check_history()
        self.check(outcome.acknowledged, dice)
        self.assert_stored(self.scene.step({"next.txt": "the next step\n"}))
        self.scene.check_history()

    def assert_untouched(self):
        assert contents(self.folder) == self.scene.files

    def assert_stored(self, seq, but=()):
        files = files_to_store(self.folder)
        wanted = {path: data for path, data in files.items() if not path.startswith(but)}
        assert stored_files(self.folder, self.scene.events()[seq]["after"]) == wanted


class ThroughApi(Operation):
    def run(self, acknowledge):
        """The API may raise what its manual names, and nothing else."""
        try:
            with korg.open_project(self.folder) as project, project.session(AGENT) as session:
                self.use(session, acknowledge)
        except (korg.KorgError, OSError) as error:
            show_error(str(error))
            return 2
        return 0


class Append(ThroughApi):
    def use(self, session, acknowledge):
        # The long one goes into a blob.
        for number, length in enumerate((1, 2000, 1)):
            acknowledge([session.model_turn(f"model-{number}", "x" * length), f"model-{number}"])

    def check(self, acknowledged, dice):
        self.assert_untouched()
        events = self.scene.events()
        for seq, model in acknowledged:
            assert events[seq]["args"]["model"] == model


class Snapshot(ThroughApi):
    def prepare(self):
        super().prepare()
        write(self.folder, MANY)

    def use(self, session, acknowledge):
        acknowledge(session.prompt("Go."))

    def check(self, acknowledged, dice):
        self.assert_untouched()
        for seq in acknowledged:
            body = self.scene.events()[seq]
            if "MiB free" not in body.get("no_snapshot", ""):
                self.assert_stored(seq, but=unreadable_in(self.folder, body["after"]))


class FirstUse(Snapshot):
    """There is no key, no store and no ledger yet."""

    def prepare(self):
        pass


class FirstUseOfWorktree(Operation):
    """The history's list of folders is yet to be written."""

    def prepare(self):
        super().prepare()
        self.side = self.folder.with_name("side")
        git(self.folder, "worktree", "add", "--detach", str(self.side))

    def run(self, acknowledge):
        code, _ = command("checkpoints", "create", "first", "--repo", self.side)
        if code == 0:
            acknowledge(None)
        return code

    def check(self, acknowledged, dice):
        self.assert_untouched()
        with open_project(self.side) as project:
            branches = {event.branch for event in project.ledger.find()}
            assert branches <= {project.ledger.id, project.linked}
            assert project.linked in branches or not acknowledged


class Hook(Operation):
    """It acknowledges nothing, and must not stop its agent."""

    def prepare(self):
        super().prepare()
        with open_project(self.folder) as project:
            enrol(project, "claude")
        assert hook(self.folder, "PreToolUse") == (0, "")
        write(self.folder, {"src/2.txt": "by the agent\n"})
        # The hook keeps these as the last good rules.
        write(self.folder, {"korg.toml": 'policy.deny_commands = ["curl"]'})

    def run(self, acknowledge):
        assert hook(self.folder, "PostToolUse") == (0, "")
        acknowledge("the agent goes on")
        return 0

    def check(self, acknowledged, dice):
        self.assert_untouched()
        assert hook(self.folder, "Stop") == (0, "")
        assert last_good(self.folder / "korg.toml").rules == {"policy": {"deny_commands": ["curl"]}}
        events = self.scene.events().values()
        closed = [event for event in events if event.get("tool_name") == "Bash"]
        assert len(closed) == 1 or any(event["event_type"] == "Gap" for event in events)


class Restore(Operation):
    """From `scene.files` to `target`. `back` gives the command that reverses it."""

    changes_files = True

    def check(self, acknowledged, dice):
        scene, now = self.scene, contents(self.folder)
        for path in scene.files.keys() | self.target.keys():
            ends = scene.files.get(path), self.target.get(path)
            if ends[0] == ends[1] or all(end and end[0] == "file" for end in ends):
                assert now.get(path) in ends, path
        events = scene.events()
        intents = [seq for seq, body in events.items() if body["event_type"] == "RestoreStarted"]
        if intents:
            before = events[intents[0]]["before"]
            stored = stored_files(self.folder, before)
            for path, entry in scene.files.items():
                if entry[0] == "file" and now.get(path) != entry:
                    assert stored[path] == entry[-1], path
            # What korg could not read it leaves alone, so the folder is at neither end.
            if unreadable_in(self.folder, before):
                return
        for answer in acknowledged:
            assert now == self.target
            assert events[answer["seq"]]["started"] == intents[0]
        if intents and not any(body.get("started") == intents[0] for body in events.values()):
            finish = dice.random() < 0.5
            scene.korg("rewind", "--continue" if finish else "--abort", "--yes")
            assert contents(self.folder) == (self.target if finish else scene.files)
        if contents(self.folder) == scene.files:
            scene.korg(*self.words)
        assert contents(self.folder) == self.target
        scene.korg(*self.back(), "--yes")
        self.assert_untouched()

    def change(self, folder):
        """A change of each kind: bytes, a new folder, a removal, a mode, a link, a file's type."""
        for name in ("src/2.txt", "src/3.txt"):
            (folder / name).unlink()
        write(folder, {"src/1.txt": "other\n", "src/3.txt/inner": "deep\n", "bin/run": "#!\n"})
        (folder / "bin/run").chmod(0o755)
        (folder / "link").symlink_to("src/1.txt")


class Rewind(Restore):
    def prepare(self):
        self.words = "rewind", "--seq", self.scene.step({"src/1.txt": "edited\n"}), "--yes"
        self.target = contents(self.folder)
        self.change(self.folder)
        self.scene.step({})
        write(self.folder, UNSAVED)

    def back(self):
        return ["redo"]


class LargeRewind(Restore):
    """It stores the pieces of one version of a large file, and joins those of another."""

    def prepare(self):
        old, new = (random.Random(seed).randbytes(300_000) for seed in (1, 2))
        self.words = "rewind", "--seq", self.scene.step({"large.bin": old}), "--yes"
        self.target = contents(self.folder)
        write(self.folder, {"large.bin": old[:200_000] + new[:70_000] + old[200_000:]})

    def back(self):
        return ["redo"]


class NamedRewind(Operation):
    """It takes back a file tool's writes to an ignored file, and to two outside the project."""

    changes_files = True

    def prepare(self):
        super().prepare()
        names = "project/data/ignored", "beside/old", "beside/made/new"
        self.paths = [self.scene.place / name for name in names]
        write(self.scene.place, {"beside/old": "mine\n"})
        self.old = self.texts()
        with (
            korg.open_project(self.folder) as project,
            project.session(AGENT) as session,
            session.step("write", {"paths": list(map(str, self.paths))}) as step,
        ):
            write(self.scene.place, dict.fromkeys(names, "theirs\n"))
        self.words = "rewind", "--before", step.seq, "--yes"

    def texts(self):
        return [path.read_text() if path.exists() else None for path in self.paths]

    def check(self, acknowledged, dice):
        new = ["theirs\n"] * 3
        assert all(now in ends for now, *ends in zip(self.texts(), self.old, new, strict=True))
        events = self.scene.events()
        intents = [seq for seq, body in events.items() if body["event_type"] == "RestoreStarted"]
        if intents and not any(body.get("started") == intents[0] for body in events.values()):
            finish = dice.random() < 0.5
            self.scene.korg("rewind", "--continue" if finish else "--abort", "--yes")
            assert self.texts() == (self.old if finish else new)
        if not acknowledged and self.texts() == new:
            self.scene.korg(*self.words)
        assert self.texts() == self.old
        self.scene.korg("redo", "--yes")
        assert self.texts() == new


class DatabaseRewind(NamedRewind):
    """It takes back a row that is only in the log of an ignored database."""

    def prepare(self):
        write(self.folder, {".gitignore": "data/\ndev.db\n"})
        made = self.scene.place / "made.db"
        with closing(sqlite3.connect(made, isolation_level=None)) as db:
            db.executescript("pragma journal_mode = wal; create table t(x)")
            for text in ("mine\n", "theirs\n"):
                db.executescript("pragma wal_checkpoint(truncate); delete from t")
                db.execute("insert into t values (?)", [text])
                files = {f"dev.db{end}": Path(f"{made}{end}").read_bytes() for end in ("", "-wal")}
                seq = self.scene.step(files)
        self.old, self.words = ["mine\n"] * 3, ("rewind", "--before", seq, "--yes")

    def texts(self):
        """Read from a copy, as SQLite changes the files that it opens."""
        with tempfile.TemporaryDirectory() as copy:
            for path in self.folder.glob("dev.db*"):
                shutil.copy(path, copy)
            with closing(sqlite3.connect(f"{copy}/dev.db")) as db:
                return [*db.execute("select x from t").fetchone()] * 3

    def assert_stored(self, seq, but=()):
        assert "dev.db" in stored_files(self.folder, self.scene.events()[seq]["after"])


class Landing(Restore):
    def prepare(self):
        fork = self.scene.place / "fork"
        self.scene.korg("fork", fork)
        self.change(fork)
        write(self.folder, UNSAVED)
        self.words = "apply", fork, "--yes"
        kept = {path: entry for path, entry in contents(self.folder).items() if path != "src/2.txt"}
        changed = ("src/1.txt", "src/3.txt", "src/3.txt/inner", "bin", "bin/run", "link")
        self.target = kept | {path: contents(fork)[path] for path in changed}

    def back(self):
        return ["undo", max(seq for seq, body in self.scene.events().items() if "started" in body)]


class GitComesBack(Operation):
    """A nested repository is deleted. It comes back whole, or not at all."""

    changes_files = True

    def prepare(self):
        self.git = self.folder / "src/.git"
        git(self.git.parent, "init", "-b", "main", "--template=")
        commit(self.git.parent)
        self.words = "rewind", "--seq", self.scene.step({}), "--yes"
        self.whole = contents(self.git)
        remove(self.git)

    def check(self, acknowledged, dice):
        if acknowledged or self.git.exists():
            assert contents(self.git) == self.whole
        self.scene.korg(*self.words)
        assert contents(self.git) == self.whole
        self.assert_untouched()


class Import(Operation):
    CALLS = 12

    def prepare(self):
        super().prepare()
        rows = [transcripts.asks("Count the llamas")]
        for n in range(self.CALLS):
            rows.append(transcripts.uses(f"m{n}", f"u{n}", args={"command": f"count {n}"}))
            rows.append(transcripts.returns(f"u{n}", f"{n} llamas " * (1 if n % 6 else 300)))
        rows.append(transcripts.says("end", "Twelve."))
        self.words = "import", transcripts.write(self.scene.place / "agent/s1.jsonl", rows)

    def check(self, acknowledged, dice):
        self.assert_untouched()
        if not acknowledged:
            self.scene.korg(*self.words)
        calls = (body for body in self.scene.events().values() if body.get("tool_name") == "Bash")
        commands = Counter(body["args"]["command"] for body in calls)
        assert commands == {f"count {n}": 1 for n in range(self.CALLS)}


class Gc(Operation):
    words = ("gc",)

    def prepare(self):
        self.scene.step(MANY)
        super().prepare()
        with open_project(self.folder) as project:
            project.store.write_blob(b"named by no event")

    def run(self, acknowledge):
        """It reports a failure among its results."""
        code, printed = command("gc", "--json", "--repo", self.folder)
        for problem in json.loads(printed)["projects"][0]["problems"] if printed else ():
            show_error(problem)
        if code == 0:
            acknowledge("collected")
        return code

    def check(self, acknowledged, dice):
        self.assert_untouched()
        self.scene.korg("gc")
        assert self.scene.leftovers() == []


class AcceptKey(Operation):
    # Enough work for a kill to hit.
    keys = tuple(f"{n:064x}" for n in range(8))

    def run(self, acknowledge):
        # Kills are timed from the first lock, and this command takes none.
        sys.audit("fcntl.flock")
        code, _ = command("seal", "key", *(f"--accept={key}" for key in self.keys))
        if code == 0:
            acknowledge("accepted")
        return code

    def check(self, acknowledged, dice):
        self.assert_untouched()
        assert not acknowledged or own_keys().keys() >= set(self.keys)


class Forget(Operation):
    """A short text and a blob hold the secret. Running it again finishes the work."""

    secret = "plum-9041-violet"

    def prepare(self):
        with korg.open_project(self.folder) as project, project.session(AGENT) as session:
            for padding in (1, 2000):
                session.prompt(self.secret + "." * padding)

    def run(self, acknowledge):
        try:
            with open_project(self.folder) as project:
                acknowledge(forget(project, leak_of_text(project, self.secret.encode())).seq)
        except (korg.KorgError, OSError) as error:
            show_error(str(error))
            return 2
        return 0

    def check(self, acknowledged, dice):
        self.assert_untouched()
        if not acknowledged:
            assert self.run(id) == 0
        files = (path for path in self.scene.home.rglob("*") if path.is_file())
        assert not [path for path in files if self.secret.encode() in path.read_bytes()]


class Move(Snapshot):
    """The folder was renamed, and the history has yet to follow."""

    def prepare(self):
        Operation.prepare(self)
        with open_project(self.folder) as project:
            self.store = project.path
        away = self.folder.rename(self.folder.with_name("away"))
        open_project(away)
        away.rename(self.folder)

    def judge(self, outcome, dice):
        assert open_project(self.folder).path == self.store
        super().judge(outcome, dice)


def hook(folder, event):
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "u1"}
    payload = {"session_id": "s1", "cwd": str(folder), "hook_event_name": event, **call}
    return command("hook", "claude", stdin=json.dumps(payload | {"tool_response": ""}).encode())


OPERATIONS = (
    Append,
    Snapshot,
    FirstUse,
    FirstUseOfWorktree,
    Hook,
    Move,
    Rewind,
    LargeRewind,
    NamedRewind,
    DatabaseRewind,
    Landing,
    Import,
    Gc,
    Forget,
    GitComesBack,
    AcceptKey,
)
