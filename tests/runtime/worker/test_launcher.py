import os
import re
import signal
from contextlib import closing

import pytest

from korg.errors import KorgError
from korg.runtime.protocol.jobs import Build
from korg.runtime.protocol.messages import Assignment
from korg.runtime.worker.process import Launcher, WorkerLost, WorkerProcess
from korg.settings import Settings
from tests.support.projects import eventually, processes_of_this_test
from tests.support.systems import needs_proc

pytestmark = needs_proc


def crash(process):
    """The worker's last words on being given something that is no assignment."""
    with pytest.raises(WorkerLost) as lost:
        process.serve("nonsense", lambda _: None)
    return lost.value.message


def test_a_crash_is_reported_with_its_code_and_last_words():
    with WorkerProcess(60) as process:
        assert "The worker exited with code 1: AttributeError" in crash(process)
    assert not processes_of_this_test()


def test_a_bug_in_a_job_is_named_and_is_no_lost_worker(folder):
    # No check's outcome is None.
    job = Build("Fix it", None, 0)
    assignment = Assignment("benjamin", job, folder, folder, [], "false", False, Settings(), False)
    with WorkerProcess(60) as process, pytest.raises(KorgError) as broken:
        process.serve(assignment, lambda _: None)
    assert not isinstance(broken.value, WorkerLost)
    assert re.fullmatch(r"korg has a bug: AttributeError.*, at \w+\.py:\d+\.", broken.value.message)


def test_a_killed_worker_takes_no_other_with_it():
    with closing(Launcher(60)) as launcher, WorkerProcess(60, launcher=launcher) as first:
        before = set(processes_of_this_test())
        with WorkerProcess(60, launcher=launcher) as second:
            [pid] = set(processes_of_this_test()) - before
            os.kill(pid, signal.SIGKILL)
            assert crash(second) == "The worker was killed by signal 9."
        assert "AttributeError" in crash(first)


def test_the_workers_parent_is_replaced_when_it_dies():
    with closing(Launcher(60)) as launcher:
        [pid] = eventually(processes_of_this_test)
        os.kill(pid, signal.SIGKILL)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        with WorkerProcess(60, launcher=launcher) as process:
            assert "AttributeError" in crash(process)
