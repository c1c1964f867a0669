"""After any history, a rewind to any seq gives that exact folder, and redo gives the present.

To cover a new operation, add a function of a `World` to `EDITS` or `ACTIONS`.
"""

import os
import random
import shutil

import pytest

from tests.history.recordings import SHELL, redo, rewind_to
from tests.support.folders import contents, git

NAMES = ["a", "b", "A", "sp ace", "é\n", "bad\udcff", ".env"]
DATA = [b"", b"one\n", b"two\n", b"one\r\n", b"\0\xff"]


class World:
    """A folder, and what it held at each seq as read without korg."""

    def __init__(self, recorder, seed):
        self.recorder, self.root = recorder, recorder.project.root
        self.dice = random.Random(seed)
        self.states = {}
        self.before_rewinds = []

    def saw(self, state, through):
        for seq in range(len(self.states) + 1, through + 1):
            self.states[seq] = state

    def existing(self, *kinds):
        found = [name for name, entry in sorted(contents(self.root).items()) if entry[0] in kinds]
        return self.root / self.dice.choice(found) if found else None

    def vacated(self):
        """A path with nothing at it, whatever was there."""
        parent = self.dice.choice([self.root, self.existing("folder") or self.root])
        path = parent / self.dice.choice(NAMES)
        clear(path)
        return path

    def restored(self, event, before, expected):
        assert contents(self.root) == expected
        self.saw(before, event.seq - 1)
        self.saw(expected, event.seq)


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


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
        clear(path)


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


def run_step(world):
    step = world.recorder.start(SHELL)
    world.saw(contents(world.root), step.start.seq)
    edit_by_hand(world)
    world.saw(contents(world.root), world.recorder.finish(step, {}, True, 0).seq)


def prompt(world):
    world.saw(contents(world.root), world.recorder.prompt("go on").seq)


def rewind(world, seq=None):
    seq, before = seq or world.dice.choice(list(world.states)), contents(world.root)
    world.restored(rewind_to(world.recorder, seq), before, world.states[seq])
    world.before_rewinds.append(before)


def take_back(world):
    if world.before_rewinds:
        before = contents(world.root)
        world.restored(redo(world.recorder), before, world.before_rewinds.pop())


ACTIONS = [run_step, run_step, run_step, edit_by_hand, edit_by_hand, prompt, rewind, take_back]


@pytest.mark.parametrize("seed", range(int(os.environ.get("KORG_TEST_SEEDS", 4))))
def test_a_rewind_to_any_seq_is_exact_and_redo_returns_the_present(folder, recorder, seed):
    if seed % 2:
        git(folder, "init")
    world = World(recorder, seed)
    for action in [run_step, *world.dice.choices(ACTIONS, k=14)]:
        action(world)
    for seq in world.dice.sample(list(world.states), len(world.states)):
        rewind(world, seq)
        take_back(world)
