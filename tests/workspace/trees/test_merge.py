import pytest

from korg.workspace.trees.merging import merge, with_tree
from tests.support.folders import contents, write
from tests.workspace.support import files_of, tree_of


def merged(store, *sides):
    return merge(store, *(tree_of(store, side) for side in sides))


def test_separate_edits_merge_byte_for_byte(store, home):
    write(home, {".config/git/attributes": "* merge=binary text"})
    base = {"f": b"1\r\n\xe9\x85\r\n3\r\n4", "gone": "x", "swap": "x", "d/x": "", "run": "1"}
    ours = base | {"f": b"\xff\r\n\xe9\x85\r\n3\r\n4", "mine": "m", "run": "2"}
    theirs = {"f": b"1\r\n\xe9\x85\r\n3\r\nfour", "swap/x": "y", "d": "", "run": ("100755", "1")}
    expected = {"f": b"\xff\r\n\xe9\x85\r\n3\r\nfour", "mine": "m", "run": ("100755", "2")}
    result = merged(store, base, ours, theirs)
    assert result.conflicts == []
    assert result.tree == tree_of(store, expected | {"swap/x": "y", "d": ""})


def test_edits_to_one_line_get_markers(store):
    result = merged(store, {"f": "1\n"}, {"f": "2\n"}, {"f": "3\n"})
    assert result.conflicts == ["f"]
    assert files_of(store, result.tree) == {"f": b"<<<<<<< ours\n2\n=======\n3\n>>>>>>> theirs\n"}


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "conflict"),
    [
        ({"f": b"\0a"}, {"f": b"\0b"}, {"f": b"\0c"}, "f"),
        ({"f": "1"}, {"f": "2"}, {}, "f"),
        ({"f": "1"}, {}, {"f": "2"}, "f"),
        ({"f": "1"}, {"f": "2"}, {"f": ("120000", "1")}, "f"),
        ({}, {"f": "1"}, {"f/x": "2"}, "f/x"),
        ({"f/a": "1"}, {"f/a": "1", "f/b": "2"}, {"f": "3"}, "f"),
    ],
)
def test_other_conflicts_keep_our_side(store, base, ours, theirs, conflict):
    result = merged(store, base, ours, theirs)
    assert result.conflicts == [conflict]
    for path in {conflict, *ours} - {"f/a"}:
        assert store.read_file(result.tree, path) == store.read_file(tree_of(store, ours), path)


def test_landing_a_tree_keeps_what_it_does_not_hold(space):
    write(space.root, {".gitignore": ".env\n*.key", ".env": "k", "keys/a.key": "k", "old/x": ""})
    write(space.root, {"secret": "1", "run": "1", "a": "", "b": ""})
    for name, bits in {"secret": 0o600, "run": 0o640, "keys": 0o700}.items():
        (space.root / name).chmod(bits)
    (space.root / "empty").mkdir()
    (space.root / "taken").mkdir()
    present, before = space.snapshot(), contents(space.root)
    two, rules = space.store.write_blob(b"2"), space.store.write_blob(b".env\n*.key\nold")
    edits = dict.fromkeys(["secret", "taken", "keys/README"], ("100644", two))
    edits |= {"run": ("100755", two), "old": None, ".gitignore": ("100644", rules)}
    tree = space.store.edited(present.tree, edits)
    space.restore(with_tree(space.store, present, tree))
    after = contents(space.root)
    assert space.snapshot().tree == tree
    assert (after["secret"], after["run"]) == (("file", 0o600, b"2"), ("file", 0o750, b"2"))
    assert "old/x" not in after
    for name in (".env", "keys", "keys/a.key", "empty"):
        assert after[name] == before[name]
