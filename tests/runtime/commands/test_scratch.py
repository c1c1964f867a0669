import os
import signal

from tests.support.folders import write
from tests.support.projects import CALCULATOR, CHECK, eventually, processes_of_this_test, start_korg
from tests.support.systems import needs_proc


@needs_proc
def test_the_next_run_removes_the_scratch_space_of_a_killed_one(
    korg, folder, tmp_path, monkeypatch
):
    write(folder, CALCULATOR)
    (temporary := tmp_path / "tmp").mkdir()
    (other := temporary / "korg-0123456789-of-another-run").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    goal = ("--goal", "Fix add", "--mode", "instant")
    leader = start_korg(folder, *goal, "--check", "sleep 100")
    eventually(lambda: "sleep 100" in processes_of_this_test().values())
    ours = [pid for pid, line in processes_of_this_test().items() if " -m korg" in line]
    # Stopped first, so that none cleans up after another.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in ours:
            os.kill(pid, number)
    leader.communicate()
    assert len(list(temporary.iterdir())) > 1
    korg(*goal, *CHECK)
    assert list(temporary.iterdir()) == [other]
