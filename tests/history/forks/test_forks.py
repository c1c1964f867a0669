import os

import pytest

from korg.errors import KorgError, Refusal
from korg.history.authorship.blaming import blame
from korg.history.events import Candidate, RunStarted, WorkerStarted
from korg.history.forks import lifecycle
from korg.history.forks.lifecycle import create_fork, discard_fork, unstored_paths
from korg.history.project.enrolment import enrol, enrolled_clients
from korg.history.project.origins import (
    fork_origin,
    fork_state,
    forks_of,
    open_fork,
    project_with_ledger,
)
from korg.history.project.projects import store_paths
from korg.history.proof.verification import verify_project
from korg.history.read.states import snapshot_of
from korg.history.record.calls import EventContext
from korg.history.restore.session import session_of
from korg.ledger.certificates.attestation import attest
from korg.workspace.objects.formats import FILE, object_id
from korg.workspace.scan.folder import Folder
from tests.history.recordings import (
    SHELL,
    changed,
    land_fork,
    plan_fork_landing,
    rewind_to,
    step,
    undo,
)
from tests.support.folders import contents, git, write
from tests.support.histories import record_raw

LINES = "1\n2\n3\n4\n5\n6\n7\n"


@pytest.fixture
def fork(recorder, tmp_path):
    step(recorder, {"a": LINES, "b": "b", ".gitignore": "data/\n.env\n"})
    with create_fork(recorder.project, None, tmp_path / "try") as made:
        yield made
        assert verify_project(made).valid


def test_a_fork_is_the_folder_as_it_was_without_its_private_files(recorder, folder, tmp_path):
    write(folder, {"src/run": "#!", "key": "k", ".gitignore": ".env\n"})
    (folder / "src/run").chmod(0o750)
    (folder / "key").chmod(0o600)
    (folder / "empty/inner").mkdir(parents=True, mode=0o700)
    (folder / "link").symlink_to("key")
    then, expected = step(recorder, {".env": "SECRET"}), contents(folder, skip=[".env"])
    step(recorder, {"key": "later"})
    with create_fork(recorder.project, then.seq, tmp_path / "deep/try") as fork:
        assert contents(fork.root) == expected
        assert not fork.store.reader().has(object_id("blob", b"SECRET"))
        origin = fork_origin(fork)
        assert (origin.seq, origin.entry_hash) == (then.seq, then.hash)
        assert project_with_ledger(origin.ledger_id).root == folder
        assert recorder.ledger.last().body["fork"] == fork.ledger.id
    assert fork_origin(recorder.project) is None


@pytest.mark.parametrize("place", ["project/inside", "full", "full/file", "project"])
def test_a_bad_place_is_refused_and_left_alone(recorder, tmp_path, place):
    step(recorder, {"a": "a"})
    write(tmp_path, {"full/file": "mine"})
    before = contents(tmp_path)
    with pytest.raises(KorgError):
        create_fork(recorder.project, None, tmp_path / place)
    assert (contents(tmp_path), len(store_paths())) == (before, 1)


@pytest.mark.parametrize("at", ["copy_objects", "reference", "Forked"])
def test_an_interruption_leaves_no_half_fork(recorder, tmp_path, monkeypatch, at):
    def interrupt(*_):
        raise KeyboardInterrupt

    step(recorder, {"d/a": "a"})
    before = contents(tmp_path)
    monkeypatch.setattr(lifecycle, at, interrupt)
    with pytest.raises(KeyboardInterrupt):
        create_fork(recorder.project, None, tmp_path / "new/try")
    assert (contents(tmp_path), len(store_paths())) == (before, 1)


def test_applying_merges_and_later_brings_only_what_is_new(recorder, fork, folder):
    write(fork.root, {"a": LINES.replace("1", "one"), "new": "n"})
    (fork.root / "b").unlink()
    step(recorder, {"a": LINES.replace("7", "seven")})
    first = land_fork(recorder, fork)
    assert changed(recorder, first) == {"a": "modified", "b": "deleted", "new": "added"}
    assert first.args["fork"]["entry_hash"] == fork.ledger.last().hash
    with pytest.raises(Refusal, match=f"since event {first.seq} applied it"):
        land_fork(recorder, fork)
    write(fork.root, {"a": LINES.replace("1", "uno")})
    step(recorder, remove=["new"])
    assert changed(recorder, land_fork(recorder, fork)) == {"a": "modified"}
    assert (folder / "a").read_text() == LINES.replace("1", "uno").replace("7", "seven")


@pytest.mark.parametrize("mover", ["parent", "fork"])
def test_an_edit_follows_a_file_that_the_other_side_renamed(recorder, fork, folder, mover):
    def change(side, recorder, old, new):
        name = "d/moved" if side == mover else "a"
        return step(recorder, {name: LINES.replace(old, new)}, remove={"a"} - {name}).seq

    ours = change("parent", recorder, "1", "one")
    with session_of(fork, "test") as inside:
        theirs = change("fork", inside, "7", "seven")
    land_fork(recorder, fork)
    assert (folder / "d/moved").read_text() == LINES.replace("1", "one").replace("7", "seven")
    assert not (folder / "a").exists()
    first, *_, last = blame(recorder.project, "d/moved")
    assert (first.ledger, first.seq, last.ledger, last.seq) == (None, ours, fork.ledger.id, theirs)


@pytest.mark.parametrize(("old", "new"), [("", {}), (LINES, {"moved": "the fork's own"})])
def test_no_edit_goes_to_a_file_that_may_be_another(recorder, folder, tmp_path, old, new):
    step(recorder, {"a": old})
    with create_fork(recorder.project, None, tmp_path / "try") as fork:
        write(fork.root, {"a": old + "more\n"} | new)
        step(recorder, {"moved": old}, remove=["a"])
        with pytest.raises(Refusal, match="conflicts with edits in a"):
            land_fork(recorder, fork)


@pytest.mark.parametrize("how", ["undo", "rewind"])
def test_what_was_taken_back_can_be_applied_again(recorder, fork, folder, how):
    write(fork.root, {"b": "changed"})
    landing = land_fork(recorder, fork)
    undo(recorder, [landing.seq]) if how == "undo" else rewind_to(recorder, landing.started - 1)
    assert (folder / "b").read_text() == "b"
    land_fork(recorder, fork)
    assert (folder / "b").read_text() == "changed"


def test_a_conflict_or_a_stale_preview_changes_nothing(recorder, fork, folder):
    write(fork.root, {"new": "n"})
    approved = plan_fork_landing(recorder, fork)
    write(fork.root, {"b": "theirs"})
    with pytest.raises(Refusal, match="after the preview"):
        land_fork(recorder, fork, approved)
    write(folder, {"b": "ours"})
    before = contents(folder)
    with pytest.raises(Refusal, match="conflicts with edits in b"):
        land_fork(recorder, fork)
    assert contents(folder) == before


def test_the_parents_git_says_what_is_tracked_and_ignored(recorder, repo, tmp_path):
    write(repo, {".gitignore": ".env*\n*.lock\n", ".env.example": "A=", "x.lock": "1"})
    git(repo, "add", "--force", ".")
    write(repo, {".git/info/exclude": "notes\n"})
    with create_fork(recorder.project, None, tmp_path / "try") as fork:
        write(fork.root, {".env.example": "B=", ".env": "SECRET", "notes": "mine"})
        assert changed(recorder, land_fork(recorder, fork)) == {".env.example": "modified"}
    assert not recorder.project.store.reader().has(object_id("blob", b"SECRET"))


@pytest.mark.parametrize("kind", ["worktree", "candidate"])
def test_a_personas_work_comes_with_the_fork_and_is_applied(recorder, folder, tmp_path, kind):
    store, base = recorder.project.store, snapshot_of(step(recorder, {"a": "old"})).tree
    record_raw(recorder, RunStarted.TYPE, {"base": base}, EventContext())
    if kind == "worktree":
        write(tmp_path / "tree", {"a": "built"})
        worktree = Folder(tmp_path / "tree", store, recorder.folder.settings)
        event = recorder.open_branch(worktree, WorkerStarted.like({}), EventContext())[1]
    else:
        tree = store.edited(base, {"a": (FILE, store.write_blob(b"built"))})
        event = record_raw(recorder, Candidate.TYPE, {"base": base, "tree": tree}, EventContext())
    with create_fork(recorder.project, event.seq, tmp_path / "try") as fork:
        assert (fork.root / "a").read_text() == "built"
        land_fork(recorder, fork)
    assert (folder / "a").read_text() == "built"


def test_a_discarded_fork_comes_back_with_a_rewind(recorder, fork):
    write(fork.root, {"b": "unrecorded", ".env": "mine"})
    before = contents(fork.root)
    event = discard_fork(fork)
    assert os.listdir(fork.root.parent) == ["project"]
    assert [fork_state(each) for each, _ in forks_of(recorder.project)] == ["discarded"]
    with session_of(fork, "rewind") as inside:
        rewind_to(inside, event.seq)
    assert (contents(fork.root), fork_state(fork)) == (before, "open")


def test_discarding_spares_unstored_files_and_running_steps(fork):
    write(fork.root, {"data/x": "x", "data/big": "", ".git/note": "y"})
    os.truncate(fork.root / "data/big", 20 << 30)
    with pytest.raises(Refusal, match=r"No snapshot holds .git/, data/big, so"):
        discard_fork(fork)
    with session_of(fork, "exec") as inside:
        inside.start(SHELL)
        with pytest.raises(Refusal, match="still running"):
            discard_fork(fork, unstored_paths(fork))
    assert (fork.root / "data/x").exists()
    discard_fork(fork, unstored_paths(fork))
    assert not fork.root.exists()


def test_only_a_forks_own_folder_counts_as_one(recorder, fork, folder):
    (fork.root / "sub").mkdir()
    for other in (folder, fork.root / "sub", folder.parent):
        with pytest.raises(KorgError, match="is not a fork"):
            open_fork(other)
    discard_fork(fork)
    fork.root.mkdir()
    with pytest.raises(Refusal, match="was discarded"):
        open_fork(fork.root)
    with create_fork(recorder.project, None, fork.root) as again:
        assert open_fork(fork.root).path == again.path != fork.path


def test_a_certificate_does_not_call_a_forks_edits_an_agents(recorder, fork):
    write(fork.root, {"by_hand.txt": "mine\n"})
    landing = land_fork(recorder, fork)
    (entry,) = attest([landing.envelope], {})["paths"]
    assert (entry["path"], entry["by"], entry["steps"][0]["by"]) == ("by_hand.txt", "mixed", "fork")


def test_the_parents_agents_are_recorded_in_a_fork(recorder, tmp_path):
    enrol(recorder.project, "claude")
    with create_fork(recorder.project, None, tmp_path / "try") as fork:
        assert enrolled_clients(fork) == ["claude"]
