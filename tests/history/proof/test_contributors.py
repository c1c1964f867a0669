import pytest

from korg.errors import Refusal
from korg.history.record.calls import Call
from korg.history.restore.rewind import target_before
from tests.history.recordings import redo, rewind
from tests.support.folders import commit, git, write
from tests.support.histories import AGENT, session
from tests.support.pull_requests import agent, base, compare, labels, mint


def take_back(repo, event=None):
    """Rewind to before `event`, or without one redo."""
    with session(repo, "rewind-1") as recorder:
        ledger = recorder.ledger
        rewind(recorder, target_before(ledger, event.seq)) if event else redo(recorder)


def sealed(repo):
    commit(repo)
    certificate = mint(repo)
    assert compare(repo).valid
    return certificate["excerpt"]["sessions"], labels(certificate)


def test_only_sessions_whose_work_is_in_the_diff_are_covered(repo):
    agent(repo, "in-the-base", {"a": "1\n", "b": "1\n"})
    base(repo, {})
    take_back(repo, agent(repo, "rewound", {"a": "2\n"}))
    agent(repo, "checked-out", {"b": "wrong\n"})
    git(repo, "checkout", "b")
    agent(repo, "first", {"a": "2\n"})
    take_back(repo, agent(repo, "redone", {"a": "3\n", "b": "2\n"}))
    take_back(repo)
    agent(repo, "idle", {})
    commit(repo)
    agent(repo, "uncommitted", {"a": "4\n"})
    certificate = mint(repo)
    assert certificate["excerpt"]["sessions"] == ["first", "redone"]
    assert labels(certificate) == {"a": "agent", "b": "agent"}


def test_a_merged_redo_covers_the_redone_and_the_later_session(repo):
    base(repo, {"a": "1\n\n\n1\n"})
    take_back(repo, agent(repo, "redone", {"a": "2\n\n\n1\n"}))
    agent(repo, "later", {"a": "1\n\n\n2\n"})
    take_back(repo)
    commit(repo)
    excerpt = mint(repo)["excerpt"]
    assert (excerpt["sessions"], excerpt["abandoned"]) == (["later", "redone"], [])


def test_edits_that_no_agent_made_are_labelled(repo):
    agent(repo, "one", {"based": "old\n"})
    base(repo, {"between": "1\n", "mode": "a\n"})
    agent(repo, "one", {"between": "2\n", "mode": "b\n", "own": "new\n"})
    write(repo, {"between": "2\n3\n", "based": "by hand\n"})
    (repo / "mode").chmod(0o755)
    agent(repo, "two", {"between": "2\n3\n4\n", "mode": "c\n"})
    assert sealed(repo) == (
        ["one", "two"],
        {"based": "no agent", "between": "mixed", "mode": "mixed", "own": "agent"},
    )


def test_work_under_a_base_that_korg_never_saw_is_not_covered(repo):
    agent(repo, "old", {"a": "1\n"})
    commit(repo)
    base(repo, {"a": "pulled\n"})
    write(repo, {"a": "by hand\n"})
    agent(repo, "new", {"a": "2\n"})
    assert sealed(repo) == (["new"], {"a": "mixed"})


def test_a_mode_that_git_ignores_does_not_hide_the_base(repo):
    git(repo, "config", "core.fileMode", "false")
    write(repo, {"a": "0\n"})
    (repo / "a").chmod(0o755)
    agent(repo, "old", {"a": "1\n"})
    base(repo, {})
    agent(repo, "new", {"a": "2\n"})
    assert sealed(repo) == (["new"], {"a": "agent"})


def test_a_session_that_only_stashes_or_undoes_did_not_contribute(repo):
    base(repo, {"a": "1\n"})
    agent(repo, "author", {"a": "2\n"})
    agent(repo, "stash", lambda: git(repo, "stash"))
    agent(repo, "stash", lambda: git(repo, "stash", "pop"))
    take_back(repo, agent(repo, "wrong", {"a": "3\n"}))
    assert sealed(repo) == (["author"], {"a": "agent"})


def test_overlapping_steps_cover_both_sessions_and_credit_neither(repo):
    base(repo, {"a": "1\n"})
    with session(repo, "slow") as slow:
        step = slow.start(Call(AGENT, "shell", {}))
        agent(repo, "quick", {"a": "2\n"})
        slow.finish(step, {}, True, 5)
    assert sealed(repo) == (["quick", "slow"], {"a": "mixed"})


def test_a_diff_without_recorded_work_is_refused(repo):
    base(repo, {"a": "1\n"})
    agent(repo, "idle", {})
    with pytest.raises(Refusal, match="changes no file"):
        mint(repo)
    write(repo, {"a": "2\n"})
    commit(repo)
    with pytest.raises(Refusal, match="No recorded session contributed"):
        mint(repo)
