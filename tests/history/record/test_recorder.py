import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from korg.errors import KorgError
from korg.history.events import WorkerStarted
from korg.history.project.presence import is_running, present
from korg.history.read.authors import Author, author_of
from korg.history.read.states import state_at
from korg.history.record.calls import Call, EventContext
from korg.history.restore.rewind import target_after
from korg.ledger.lines import DamagedLedger
from korg.settings import SnapshotSettings
from korg.workspace.scan.folder import Folder
from tests.history.recordings import SHELL, changed, killed, rewind_to, session, step
from tests.ledger.stores import checked
from tests.support.folders import contents, write


def test_a_step_is_a_start_and_a_call_with_its_changes(folder, recorder):
    write(folder, {"old": "1", "kept": "2", "edited": "3"})
    call = step(recorder, {"new": "4", "edited": "5"}, remove=["old"])
    types = [event["event"]["event_type"] for event in checked(recorder.project.path)]
    assert types == ["LedgerCreated", "FilesChanged", "StepStarted", "AgentToolCall"]
    assert changed(recorder, call) == {"old": "deleted", "new": "added", "edited": "modified"}
    assert author_of(recorder.ledger, call) == Author(SHELL.agent, recorder.session, 4)
    assert (call.started, recorder.ledger.open_steps()) == (3, [])


def test_an_edit_outside_any_step_goes_to_nobody(folder, recorder):
    step(recorder, {"a": "1"})
    write(folder, {"mine": "by hand"})
    call = step(recorder, {"a": "2"})
    between = recorder.ledger.event(call.started - 1)
    assert changed(recorder, between) == {"mine": "added"}
    assert author_of(recorder.ledger, between) == Author(None, None, between.seq)
    assert changed(recorder, call) == {"a": "modified"}


def test_overlapping_steps_are_shared_and_later_ones_are_not(folder, recorder):
    with session(folder) as other:
        outer = recorder.start(SHELL)
        write(folder, {"a": "1"})
        inner = step(other, {"b": "2"})
        last = recorder.finish(outer, {}, True, 0)
    assert inner.body["shared_with"] == [outer.start.seq]
    assert last.body["shared_with"] == [inner.started]
    assert changed(recorder, inner) == {"b": "added"}
    assert not author_of(recorder.ledger, step(recorder, {"c": "3"})).shared


def test_steps_from_many_threads_leave_no_gap_and_miss_no_file(recorder):
    with ThreadPoolExecutor(4) as pool:
        calls = list(pool.map(lambda n: step(recorder, {f"f{n}": "x"}), range(12)))
    for n, call in enumerate(calls):
        paths = changed(recorder, call)
        assert f"f{n}" in paths
        assert len(paths) == 1 or author_of(recorder.ledger, call).shared
    assert recorder.ledger.last(type="Gap") is None


def test_a_killed_step_becomes_a_gap_with_all_that_it_changed(folder, recorder):
    killed(
        folder,
        """
with session(folder) as recorder:
    recorder.start(SHELL)
    write(folder, {"early": "1"})
    recorder.prompt("a snapshot while the step runs")
    write(folder, {"late": "2"})
    die()
""",
    )
    (start,) = recorder.ledger.open_steps()
    call = step(recorder, {"next": "3"})
    (gap,) = recorder.ledger.find(type="Gap")
    assert (gap.started, gap.session) == (start.seq, start.session)
    assert changed(recorder, gap) == {"early": "added", "late": "added"}
    assert changed(recorder, call) == {"next": "added"}
    assert not author_of(recorder.ledger, call).shared


def test_a_session_runs_until_its_last_process_leaves(recorder):
    project = recorder.project
    with present(project, "shared"):
        with present(project, "shared"):
            pass
        assert is_running(project, "shared")
    assert not is_running(project, "shared")


def test_a_first_snapshot_killed_halfway_is_no_target_and_leaves_no_lock(folder, recorder):
    write(folder, {f"d{n % 10}/f{n}": str(n) for n in range(500)})
    killed(
        folder,
        """
with session(folder, lambda done, total: done == 250 and die()) as recorder:
    recorder.start(SHELL)
""",
    )
    write(folder, {"d0/f0": "edited"})
    present = contents(folder)
    with pytest.raises(KorgError, match="no snapshot"):
        target_after(recorder.ledger, recorder.ledger.last().seq)
    call = step(recorder, {"d1/f1": "edited"})
    rewind_to(recorder, call.started)
    assert contents(folder) == present


def test_a_step_in_a_worktree_is_speculative_and_leaves_the_projects_state(tmp_path, recorder):
    prompt = recorder.prompt("go")
    write(tmp_path / "worktree", {"a": "1"})
    worktree = Folder(tmp_path / "worktree", recorder.project.store, SnapshotSettings())
    branch, _ = recorder.open_branch(worktree, WorkerStarted.like({}), EventContext(prompt.seq))
    begun = recorder.start(Call("agent:a", "Edit", {}, EventContext(prompt.seq, branch)))
    write(worktree.root, {"a": "2"})
    call = recorder.finish(begun, {}, True, 0)
    assert (call.speculative, call.branch) == (True, branch.id)
    assert changed(recorder, call) == {"a": "modified"}
    ledger = recorder.ledger
    assert state_at(ledger, ledger.id) == state_at(ledger, ledger.id, prompt.seq)


def test_a_damaged_ledger_stops_a_rewind_before_any_file_changes(folder):
    with session(folder) as recorder:
        first = step(recorder, {"a": "1"})
        step(recorder, {"a": "2"})
        path = recorder.ledger.path
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
        with pytest.raises(DamagedLedger):
            rewind_to(recorder, first.seq)
    assert (folder / "a").read_text() == "2"


def test_a_secret_is_kept_only_in_the_snapshots(folder, recorder):
    secret = "gh" + "p_" + "aB3" * 12
    recorder.prompt(f"log in with {secret}")
    begun = recorder.start(Call("agent:a", "Write", {"content": f"KEY={secret}\n" * 100}))
    write(folder, {"config": secret})
    written = recorder.finish(begun, {"output": {"echo": [secret]}}, True, 0)
    step(recorder, remove=["config"])
    for path in recorder.project.path.rglob("*"):
        if path.is_file() and "snapshots.git" not in path.parts:
            assert secret.encode() not in path.read_bytes(), path
    rewind_to(recorder, written.seq)
    assert (folder / "config").read_text() == secret


def test_recording_goes_on_without_the_caches(folder):
    with session(folder) as recorder:
        first = step(recorder, {"a": "1"})
    shutil.rmtree(recorder.project.path / "cache")
    with session(folder) as recorder:
        assert changed(recorder, step(recorder, {"a": "2"})) == {"a": "modified"}
        rewind_to(recorder, first.seq)
    assert (folder / "a").read_text() == "1"
