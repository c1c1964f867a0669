"""A model of a folder's history, and random edits, steps and rewinds that keep it true."""

import os
import random

from korg.history.restore.conflicts import Conflicted
from korg.history.restore.redo import Redo, next_redo
from tests.history.recordings import SHELL, redo, rewind_to
from tests.support.folders import contents, remove
from tests.support.systems import LINUX, ODD_BYTE

NAMES = ["a", "b", "A" if LINUX else "c", "sp ace", "é\n", f"bad{ODD_BYTE}", ".env"]
DATA = [b"", b"one\n", b"two\n", b"one\r\n", b"\0\xff"]


class World:
    """A folder, and what it held at each seq as read without korg."""

    def __init__(self, recorder, seed):
        self.recorder, self.root = recorder, recorder.project.root
        self.dice = random.Random(seed)
        self.states = {}
        # Each rewind that stands, as the folder before and after it.
        self.rewinds = []
        # Each step or restore, with the folder before and after it.
        self.steps = {}
        self.checkpoints = {}
        # The step that wrote each line of the journal. No line is written twice.
        self.authors = {}

    def saw(self, state, through):
        for seq in range(len(self.states) + 1, through + 1):
            self.states[seq] = state

    def catch_up(self):
        """After events that left the folder alone. Only one with a snapshot has looked at it."""
        for event in self.recorder.ledger.find(after=len(self.states)):
            known = contents(self.root) if event.snapshot else self.states[event.seq - 1]
            self.saw(known, event.seq)

    def existing(self, *kinds):
        found = [name for name, entry in sorted(contents(self.root).items()) if entry[0] in kinds]
        return self.root / self.dice.choice(found) if found else None

    def vacated(self):
        """A path with nothing at it, whatever was there."""
        parent = self.dice.choice([self.root, self.existing("folder") or self.root])
        path = parent / self.dice.choice(NAMES)
        remove(path)
        return path

    def restored(self, event, before, expected):
        assert contents(self.root) == expected
        self.saw(before, event.seq - 1)
        self.saw(expected, event.seq)
        self.steps[event.seq] = before, expected


def create(world):
    world.vacated().write_bytes(world.dice.choice(DATA))


def overwrite(world):
    if path := world.existing("file"):
        old = path.stat()
        path.write_bytes(world.dice.randbytes(old.st_size or 1))
        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def make_folder(world):
    world.vacated().mkdir()


def link(world):
    world.vacated().symlink_to(world.dice.choice([*NAMES, "."]))


def delete(world):
    if path := world.existing("file", "link", "folder"):
        remove(path)


def rename(world):
    target, source = world.vacated(), world.existing("file", "link", "folder")
    if source and not target.is_relative_to(source):
        source.rename(target)


def chmod(world):
    if path := world.existing("file", "folder"):
        path.chmod(world.dice.choice([0o700, 0o755] if path.is_dir() else [0o600, 0o664, 0o755]))


EDITS = [create, create, create, overwrite, make_folder, make_folder, link, delete, rename, chmod]


def edit_by_hand(world):
    for edit in world.dice.choices(EDITS, k=world.dice.randint(1, 4)):
        edit(world)


def run_step(world, work=edit_by_hand, recorder=None):
    recorder, before = recorder or world.recorder, contents(world.root)
    step = recorder.start(SHELL)
    world.saw(before, step.start.seq)
    work(world)
    seq = recorder.finish(step, {}, True, 0).seq
    world.saw(contents(world.root), seq)
    world.steps[seq] = before, world.states[seq]
    return seq


def prompt(world):
    world.saw(contents(world.root), world.recorder.prompt("go on").seq)


def rewind(world, seq=None):
    seq, before = seq or world.dice.choice(list(world.states)), contents(world.root)
    world.restored(rewind_to(world.recorder, seq), before, world.states[seq])
    world.rewinds.append((before, world.states[seq]))


def files(state):
    return {path: entry for path, entry in state.items() if entry[0] != "folder"}


def take_back(world):
    """With no work since the rewind it is exact. Else that work stays, or nothing changes."""
    if not (world.rewinds and isinstance(next_redo(world.recorder.project), Redo)):
        return
    (found, left), before = world.rewinds[-1], contents(world.root)
    try:
        event = redo(world.recorder)
    except Conflicted:
        assert contents(world.root) == before != left
        return
    world.restored(event, before, found if before == left else contents(world.root))
    world.rewinds.pop()
    found, left, was, now = map(files, (found, left, before, contents(world.root)))
    rewound = {path for path in {*found, *left} if found.get(path) != left.get(path)}
    if all(was.get(path) == left.get(path) for path in rewound):
        others = {path: entry for path, entry in was.items() if path not in rewound}
        assert now == others | {path: found[path] for path in rewound & found.keys()}


ACTIONS = [run_step, run_step, run_step, edit_by_hand, edit_by_hand, prompt, rewind, take_back]
