"""A rewind that a released korg had half done when it was killed."""

import pytest

from tests.support.folders import fingerprints


@pytest.fixture
def old(released, folder):
    old = released("interrupted-restore")
    assert fingerprints(folder) not in (old.expected["before"], old.expected["target"])
    return old


@pytest.mark.parametrize("continued", [True, False])
def test_a_rewind_finishes_it_and_redo_takes_that_back(old, korg, folder, continued):
    half_done = {
        path: mark for path, mark in fingerprints(folder).items() if "korg-tmp" not in path
    }
    korg("rewind", *(["--continue"] if continued else ["--seq", old.expected["target_seq"]]))
    assert fingerprints(folder) == old.expected["target"]
    assert old.added()[-1]["event"]["target_seq_id"] == old.expected["target_seq"]
    korg("redo")
    # A new rewind starts from the folder as the crash left it.
    assert fingerprints(folder) == (old.expected["before"] if continued else half_done)
    korg("verify", "--deep")


@pytest.mark.parametrize("command", ["redo", "rewind --abort"])
def test_it_can_be_taken_back_unfinished(old, korg, folder, command):
    korg(*command.split())
    assert fingerprints(folder) == old.expected["before"]
    assert old.added()[-1]["event"]["event_type"] == "RestoreUndone"
    korg("verify", "--deep")
