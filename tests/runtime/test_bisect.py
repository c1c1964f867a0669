import random

import pytest

from korg.errors import KorgError, Refusal
from korg.history.read.states import changes_of
from korg.runtime.bisect import TrialCommand, bisect, find_passing, narrow
from tests.history.recordings import rewind_to, session, step
from tests.support.folders import contents, write


@pytest.fixture
def recorder(folder):
    with session(folder) as recorder:
        yield recorder


def suspects(recorder, *argv, timeout=30, **options):
    command = TrialCommand(argv, timeout, sandbox=None)
    found = bisect(recorder.project, recorder.folder.snapshot(), command, **options)
    return [state.seq for state in found.suspects]


def test_the_search_finds_the_end_of_any_passing_stretch():
    chance = random.Random(1)
    for _ in range(500):
        bad = chance.randrange(1, 60)
        first, broke = sorted(chance.sample(range(bad + 1), 2))
        skipped = set(chance.sample(range(bad), bad // 4)) - {first}

        def test(at, first=first, broke=broke, skipped=skipped):
            return "skipped" if at in skipped else "passed" if first <= at < broke else "failed"

        low, high = narrow(test, *find_passing(test, bad))
        assert (test(low), test(high)) == ("passed", "failed")
        assert low < broke <= high
        assert skipped.issuperset(range(low + 1, high))


def test_the_search_of_a_thousand_states_takes_ten_runs():
    runs = []
    assert narrow(lambda at: runs.append(at) or ("passed", "failed")[at >= 777], 0, 1000)[1] == 777
    assert len(runs) <= 10


def test_it_searches_the_live_timeline_and_no_run_meets_anothers_files(recorder, folder):
    good = step(recorder, {"a": "ok", ".gitignore": "left\n"}).seq
    abandoned = step(recorder, {"a": "abandoned"}).seq
    rewind_to(recorder, good)
    step(recorder, {"b": "1"})
    broke = step(recorder, {"a": "no"}).seq
    before = contents(folder)
    assert suspects(recorder, "sh", "-c", "mkdir left && grep -q ok a") == [broke]
    assert contents(folder) == before
    assert not any((recorder.project.path / "worktrees").iterdir())
    with pytest.raises(KorgError, match="abandoned"):
        suspects(recorder, "true", bad=abandoned)


def test_skipped_and_dropped_states_leave_several_suspects(recorder, folder):
    write(folder, {"code": "0"})
    steps = [step(recorder, {"code": code}) for code in ("125", "2", "1")]
    (gone,) = changes_of(recorder.ledger, steps[1])
    (recorder.project.store.path / "objects" / gone.after[:2] / gone.after[2:]).unlink()
    assert suspects(recorder, "sh", "-c", "exit $(cat code)") == [each.seq for each in steps]


def test_a_hang_that_is_not_recorded_yet_is_found(recorder, folder):
    good = step(recorder, {"run": "true"}).seq
    write(folder, {"run": "sleep 60"})
    assert suspects(recorder, "sh", "run", timeout=2, good=good) == [None]


def test_both_ends_are_checked(recorder):
    first = step(recorder, {"a": "1"}).seq
    step(recorder, {"a": "2"})
    with pytest.raises(Refusal, match="passes on the files as they are now"):
        suspects(recorder, "true")
    with pytest.raises(Refusal, match=f"already fails at event {first}"):
        suspects(recorder, "false", good=first)
    with pytest.raises(Refusal, match="3 of 3 states"):
        suspects(recorder, "false")


def test_a_missing_program_is_an_error_unless_a_step_deleted_it(recorder, folder):
    write(folder, {"run": "#!/bin/sh\n"})
    (folder / "run").chmod(0o755)
    deleted = step(recorder, remove=["run"]).seq
    assert suspects(recorder, "./run") == [deleted]
    with pytest.raises(KorgError, match="command not found") as raised:
        suspects(recorder, "./nope")
    assert raised.value.exit_code == 2
