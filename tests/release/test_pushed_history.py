"""A history that a released korg pushed twice, with its owner's store and a teammate's copy."""

import pytest

from tests.support.folders import contents


@pytest.mark.parametrize(("home_of", "state"), [("stranger", "new"), ("teammate", "unchanged")])
def test_it_is_pulled_restored_and_extended(released, korg, folder, tmp_path, home_of, state):
    old = released("pushed-history")
    remote, theirs = old.top / "remote.git", tmp_path / "theirs"
    theirs.mkdir()
    elsewhere = {"cwd": theirs, "env": {"KORG_HOME": str(old.top / home_of / ".korg")}}

    def pull_and_restore():
        [history] = old.json("sync", "pull", remote, **elsewhere)["histories"]
        korg("verify", "--deep", "--repo", history["name"], **elsewhere)
        korg("sync", "restore", history["name"], "--yes", **elsewhere)
        assert contents(theirs) == contents(folder, skip=[".env"])
        return history["state"], history["events"]

    assert pull_and_restore() == (state, len(old.stored))
    korg("exec", "--", "sh", "-c", "echo later >> notes.txt")
    # Only a first push needs --yes.
    korg("sync", "push", remote)
    assert pull_and_restore() == ("updated", len(old.stored + old.added()))
