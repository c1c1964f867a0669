import os
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from korg.errors import Refusal
from korg.workspace.git.checkout import remove_all
from korg.workspace.trees.meta import private_paths
from tests.support.folders import contents
from tests.support.systems import ODD_BYTE
from tests.workspace.support import Space

names = st.sampled_from(["a", "b", ".env", f"{ODD_BYTE}\n"])
paths = st.lists(names, min_size=1, max_size=3).map("/".join)
operations = st.one_of(
    st.tuples(st.just("write"), paths, st.sampled_from([b"", b"1", b"2", b"\0\r\n"])),
    st.tuples(st.just("write"), paths, st.binary(max_size=3)),
    st.tuples(st.sampled_from(["remove", "mkdir"]), paths, st.none()),
    st.tuples(st.sampled_from(["symlink", "move", "hardlink"]), paths, paths),
    st.tuples(st.just("chmod"), paths, st.sampled_from([0o600, 0o644, 0o700, 0o755, 0o1777])),
)
rules = st.sampled_from([b"", b"a", b"b/", b".env", b"a/*\n!a/b", b"/a/a"])
rule_changes = st.tuples(st.just("write"), st.just(".gitignore"), rules)


def histories(step):
    return st.lists(st.lists(step, min_size=1, max_size=6), min_size=2, max_size=4)


def apply(root, kind, name, argument):
    path = root / name
    if kind == "chmod":
        if path.exists():
            path.chmod(argument | 0o700 * path.is_dir())
        return
    for parent in reversed(Path(name).parents[:-1]):
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            remove_all(root / parent)
            (root / parent).mkdir()
    if kind != "write" or path.is_symlink() or path.is_dir():
        remove_all(path)
    if kind == "write":
        path.write_bytes(argument)
    elif kind == "mkdir":
        path.mkdir()
    elif kind == "symlink":
        path.symlink_to(argument)
    elif kind != "remove":
        with suppress(OSError):
            (os.rename if kind == "move" else os.link)(root / argument, path)


def record(space, history):
    for steps in history:
        for step in steps:
            with suppress(OSError):  # Such as a loop of symlinks.
                apply(space.root, *step)
        yield space.snapshot(), contents(space.root)


def files(found):
    return {path: entry for path, entry in found.items() if entry[0] != "folder"}


@settings(max_examples=30)
@given(histories(operations))
def test_a_restore_gives_that_exact_folder_and_back_again(history):
    with tempfile.TemporaryDirectory() as base:
        space = Space(Path(base))
        states = list(record(space, history))
        for snapshot, expected in states:
            before = contents(space.root)
            plan, closing = space.restore_and_close(snapshot)
            assert contents(space.root) == expected
            assert (not plan.paths) == (before == expected)
            assert space.snapshot() == closing == snapshot
            space.restore(plan.present)
            assert contents(space.root) == before


@settings(max_examples=30)
@given(histories(operations | rule_changes | rule_changes))
def test_whatever_the_ignore_rules_do_no_file_is_lost(history):
    with tempfile.TemporaryDirectory() as base:
        space = Space(Path(base))
        for snapshot, expected in list(record(space, history)):
            before = contents(space.root)
            try:
                plan, closing = space.restore_and_close(snapshot)
            except Refusal as refusal:
                assert "no copy" in refusal.message  # noqa: PT017
                assert contents(space.root) == before
                continue
            assert closing == space.snapshot()
            after = contents(space.root)
            for path in space.store.paths(snapshot.tree) + private_paths(space.store, snapshot):
                assert after[path] == expected[path]
            space.restore(plan.present)
            assert files(contents(space.root)) == files(before)
