"""How a row names its worktree and branch."""

from korg.history.read.places import Place


def test_a_name_that_worktree_and_branch_share_is_said_once():
    places = Place("/w/s", "s"), Place("/w/s", "t"), Place(None, "s"), Place("/w/s"), Place()
    assert [each.label() for each in places] == ["s", "s on t", "on s", "s", ""]
