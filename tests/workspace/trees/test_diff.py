import subprocess

from korg.workspace.trees.diff import changes, patch
from tests.support.folders import contents
from tests.workspace.support import loose_file, tree_of


def test_changes_are_sorted_and_cover_swaps_and_modes(store):
    before = tree_of(store, {"swap": "1", "d/gone": "2", "run": "3", "same/x": "4"})
    after = tree_of(store, {"swap/x": "1", "run": ("100755", "3"), "same/x": "4"})
    loose_file(store, store.read_tree(before)["same"].oid).unlink()  # Equal folders are not read.
    assert [
        (c.path, c.status, c.before_mode, c.after_mode) for c in changes(store, before, after)
    ] == [
        ("d/gone", "deleted", "100644", None),
        ("run", "modified", "100644", "100755"),
        ("swap", "deleted", "100644", None),
        ("swap/x", "added", None, "100644"),
    ]


def test_git_applies_the_patches(space):
    old = {"edit": "a\nb\n", "gone": "x\n", "run": "x", "a b": "1\r\n", "link": "x\n", "void": ""}
    first = space.snapshot(old)
    for name in ("gone", "link", "void"):
        (space.root / name).unlink()
    (space.root / "link").symlink_to("edit")
    (space.root / "run").chmod(0o755)
    second = space.snapshot({"edit": "a\nc\nd", 'né\nw"': "new\n", "a b": "2\r\n", "empty": ""})
    expected = {path: entry[-1] for path, entry in contents(space.root).items()}
    patches = {c.path: patch(space.store, c) for c in changes(space.store, first.tree, second.tree)}
    space.restore(first)
    text = "".join(each.text for each in patches.values())
    subprocess.run(["git", "apply"], cwd=space.root, input=text.encode(), check=True)
    assert {path: entry[-1] for path, entry in contents(space.root).items()} == expected
    assert space.snapshot().tree == second.tree
    assert (patches["edit"].added, patches["edit"].removed) == (2, 1)


def test_binary_files_have_no_lines(store):
    (change,) = changes(store, tree_of(store, {"a": b"\0\n"}), tree_of(store, {"a": "text\n"}))
    found = patch(store, change)
    assert (found.binary, found.added, found.removed) == (True, 0, 0)
    assert found.text.endswith("Binary files a/a and b/a differ\n")
