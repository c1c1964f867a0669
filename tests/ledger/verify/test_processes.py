"""Verifying with child processes, on files and chunks that are far smaller than real ones."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from korg.errors import KorgError
from korg.ledger.head import Head
from korg.ledger.verify import stretches
from korg.ledger.verify.chain import ChainCheck
from korg.ledger.verify.files import verify_file, verify_ledger
from tests.ledger.verify.chains import KEY, LEDGER_ID, flat, ledger, save
from tests.support.projects import eventually, processes_of_this_test
from tests.support.systems import needs_proc

# Chunks so small that a child fills its pipe and has to wait. Then the command waits as well.
STALLED = """
import time
from korg.cli.main import verify_main
from korg.ledger.verify import stretches
stretches.CHUNK_BYTES, stretches.SHARE_BYTES, stretches.cores = 5, 1, lambda: 2
stretches._numbered = lambda chunks: (next(chunks), next(chunks), print(flush=True), time.sleep(90))
verify_main()
"""


@pytest.fixture
def split(monkeypatch):
    """Gives the children that are started from then on."""

    def among(processes):
        monkeypatch.setattr(stretches, "CHUNK_BYTES", 2500)
        monkeypatch.setattr(stretches, "SHARE_BYTES", 1)
        monkeypatch.setattr(stretches, "cores", lambda: processes)
        started, popen = [], subprocess.Popen

        def start(*args, **options):
            started.append(child := popen(*args, **options))
            return child

        monkeypatch.setattr(subprocess, "Popen", start)
        return started

    return among


@needs_proc
def test_threads_that_each_have_children_get_the_verdicts_of_one_process(tmp_path, split):
    events = ledger(60)
    head = Head.sign(KEY, LEDGER_ID, 60, events[-1]["entry_hash"])
    sound = save(tmp_path / "sound", events)
    for number in range(3, 60, 7):
        events[number] = [events[number] | {"event_sig": KEY.sign(b"")}, "?"][number % 2]
    damaged = save(tmp_path / "damaged", events)
    runs = [lambda: verify_ledger(sound, sound.stat().st_size, head), lambda: verify_file(damaged)]
    expected = [run() for run in runs]
    assert [verdict.valid for verdict in expected] == [True, False]
    started = split(3)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda run: run(), runs)) == expected
    assert len(started) == 4
    assert processes_of_this_test() == {}


def test_a_child_imports_nothing_from_the_current_folder(tmp_path, split, monkeypatch):
    path, started = save(tmp_path / "input", flat(100)), split(2)
    for name in ("json.py", "pickle.py", "korg.py"):
        (tmp_path / name).write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    # As under `python -c`, or in a notebook.
    monkeypatch.setattr(sys, "path", ["", ".", *sys.path])
    assert verify_file(path).valid
    assert len(started) == 1


@needs_proc
def test_a_child_that_dies_leaves_no_verdict_and_no_process(tmp_path, split, monkeypatch):
    path, started, take = save(tmp_path / "input", flat(100)), split(3), ChainCheck.take
    # More chunks than a pipe holds answers, so the child cannot have finished.
    monkeypatch.setattr(ChainCheck, "take", lambda *args: (started[0].kill(), take(*args)))
    path.write_bytes(path.read_bytes() + b"\n" * 2**25)
    with pytest.raises(KorgError, match="there is no verdict"):
        verify_file(path)
    assert processes_of_this_test() == {}


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@needs_proc
def test_a_command_that_is_stopped_leaves_no_verdict_and_no_process(tmp_path, number, code):
    path = save(tmp_path / "input", flat(1000))
    command = [sys.executable, "-c", STALLED, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(processes_of_this_test()) == 2
        os.kill(process.pid, number)
        printed, complaint = process.communicate()
    assert (process.returncode, printed) == (code, b"")
    assert b"Traceback" not in complaint
    eventually(lambda: not processes_of_this_test())
