"""Campaigns on one real scheduler and two workers that share no folder with the leader."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter
from pathlib import Path

import psutil
import pytest
from distributed import Client

from korg.ledger.keys import key_path
from korg.runtime.cluster.exchange import PART_BYTES, TreePack
from korg.runtime.commands.process import _prefix
from tests.support.clusters import Machines
from tests.support.folders import git, write
from tests.support.forks import Forked
from tests.support.model_server import ModelServer, call, fail, hang
from tests.support.projects import (
    BUGGY,
    CALCULATOR,
    CHECK,
    FIXED,
    eventually,
    fields,
    ledger_path,
    recorded,
    served_by,
)
from tests.support.sandboxes import usual_sandbox
from tests.support.settings import write_accepted
from tests.support.swarm import Swarm, answer, writes

GOAL = ("--goal", "Fix add in calc.py", *CHECK, "--json")
INSTANT = (*GOAL, "--mode", "instant")
FIX = writes({"calc.py": FIXED})
NOTE = call("write_file", path="notes.txt", content="first\n")
APPEND = call("run", command="echo second >> notes.txt")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with (
        Machines(tmp_path_factory.mktemp("cluster")) as machines,
        Client(machines.address, set_as_default=False) as machines.client,
    ):
        yield machines


@pytest.fixture
def machines(shared, folder):
    write(folder, CALCULATOR)
    shared.add_workers(2 - len(shared.workers))
    shared.traffic()
    yield shared
    shared.await_idle(shared.client)


@pytest.fixture
def patched(machines):
    """Set an attribute of a module on some workers, for one test."""
    undo = []

    def patch(target, value, workers=None):
        def start(dask_worker):
            from unittest.mock import patch

            # A module that is None cannot be imported.
            absent = patch.dict("sys.modules", {target: None})
            dask_worker.patch = patch(target, value) if value else absent
            dask_worker.patch.start()

        machines.client.run(start, workers=workers)
        undo.append(workers)

    yield patch
    for workers in undo:
        machines.client.run(lambda dask_worker: dask_worker.patch.stop(), workers=workers)


@pytest.fixture
def run(korg, machines):
    def run(swarm, *words, code=0):
        with ModelServer(swarm) as server:
            return korg(*words, *served_by(server), "--cluster", machines.address, code=code)

    return run


def _places():
    placed = recorded("WorkerPlaced")
    return [(each["metadata"]["tags"]["worker"], each["event"]["address"]) for each in placed]


def _with_packs_opened(data):
    if data.startswith(b"["):
        pack = data.partition(b"\n")[2]
    else:
        sent = pickle.loads(data)
        packed = sent if isinstance(sent, TreePack) else getattr(sent, "start", None) or sent.packed
        pack = packed and packed.pack
    return data + (zlib.decompress(pack) if pack else b"")


def test_a_run_lands_through_two_workers_and_no_secret_travels(korg, machines, folder, monkeypatch):
    git(folder, "init")
    private = {
        ".env": "A=ignored-secret",
        ".env.test": "B=unignored-secret",
        "korg.toml": '[grok]\napi_key = "secret-in-settings"\n[policy]\ndeny_read = ["plans/"]',
        "plans/merger.txt": "denied words",
    }
    write_accepted(folder, private | {".gitignore": ".env\n", ".git/info/exclude": "*.log\n"})
    write(folder, {"README": "in the base pack"})
    monkeypatch.setenv("OPENAI_API_KEY", "secret-of-the-leader")
    monkeypatch.setenv("MACHINE", "leader")
    on_disk = []

    def look():
        files = (path for path in machines.top.glob("worker*/**/*") if path.is_file())
        on_disk.extend(path.read_bytes() for path in files)

    both = threading.Barrier(2, look)
    notes = [call("run", command="echo $MACHINE | tee made.log > notes.txt"), FIX[-1]]

    def benjamin(text):
        if not on_disk:
            both.wait(60)
        return notes if "Write the notes" in text else FIX

    packages = [{"id": "fix", "task": "Fix add"}, {"id": "notes", "task": "Write the notes"}]
    swarm = Swarm(benjamin=benjamin, captain=answer(packages=packages, criteria=[]))
    with ModelServer(swarm) as server:
        address = f'[openai]\nbase_url = "{server.openai_url}"'
        for worker in machines.workers.values():
            write(worker.folder / "home", {".config/korg/korg.toml": address})
        check = ("--check", "echo on $MACHINE; python -m unittest")
        model = ("--provider", "openai", "--model", "m", "--base-url", server.openai_url)
        done = korg(*GOAL, *check, *model, "--cluster", machines.address)

    assert json.loads(done.stdout)["paths"] == ["calc.py", "notes.txt"]
    assert (folder / "calc.py").read_text() == FIXED
    assert (folder / "notes.txt").read_text().startswith("worker")
    assert {name: (folder / name).read_text() for name in private} == private
    assert {at for name, at in _places() if "benjamin" in name} == set(machines.workers)
    assert {"harper", "captain", "lucas"} < {name for name, _ in _places()}

    final = [e for e in recorded("check") if e["metadata"]["tags"]["worker"] == "candidate"]
    assert [e["event"]["result"]["output"].split("\n")[0] for e in final] == ["on leader"]

    keys = Counter(headers["authorization"].split()[1] for headers in server.headers)
    assert keys.pop("secret-of-the-leader") == len(swarm.told("opinion"))
    assert set(keys) == {f"key-of-{each.folder.name}" for each in machines.workers.values()}

    sent = [_with_packs_opened(data) for _, data in machines.traffic()]
    assert sum(b"in the base pack" in data for data in sent) == 2 < len(_places())
    assert b"in the base pack" in on_disk
    signing_key = key_path().read_bytes()
    secrets = [b"ignored-secret", b"secret-in-settings", b"secret-of-the-leader", signing_key]
    secrets += [b"unignored-secret", b"denied words"]
    assert [s for s in secrets if any(s in data for data in (*sent, *on_disk))] == []
    assert not list(machines.top.glob("worker*/**/korg/*/store"))
    korg("verify")


def test_a_killed_workers_package_is_retried_elsewhere_and_the_run_replays(
    korg, run, machines, folder
):
    def benjamin(text):
        if "exit" in text.rpartition("notes.txt")[2].lower() and len(machines.workers) == 2:
            machines.kill(_places()[-1][1])
            return hang()
        return [NOTE, APPEND, *FIX]

    write(folder, {".env.example": "A="})
    run(Swarm(benjamin=benjamin), *INSTANT)
    assert (folder / "notes.txt").read_text() == "first\nsecond\n"
    (_, first), (_, second) = _places()
    [retry] = fields("EffectRetrying")
    assert first in retry["reason"]
    assert [second] == list(machines.workers)
    assert len(fields("run")) == 1
    assert [event["args"]["path"] for event in fields("write_file")] == ["notes.txt", "calc.py"]
    machines.traffic()
    korg("replay")
    assert machines.traffic() == []


def test_a_step_that_moves_a_private_file_is_taken_back_and_the_model_is_told(korg, run, folder):
    private = {"korg.toml": '[snapshot]\ninclude = ["keys.json"]', "conf/keys.json": "{}"}
    write(folder, private | {"conf/a": "a"})
    swarm = Swarm(benjamin=[call("run", command="mv conf etc"), call("run", command="ls"), *FIX])
    assert json.loads(run(swarm, *INSTANT).stdout)["paths"] == ["calc.py"]
    assert {name: (folder / name).read_text() for name in private} == private
    moved, listed = (event["result"]["output"] for event in fields("run"))
    assert "empty stand-in for the private conf/keys.json" in moved
    assert "conf" in listed.split()
    assert "etc" not in listed.split()
    korg("replay")


def test_large_files_travel_in_parts_both_ways(run, machines, folder):
    def benjamin(text):
        # The next worker then needs a large file that the base lacks.
        if fields("run") and len(machines.workers) == 2:
            machines.kill(_places()[-1][1])
            return hang()
        commands = ("tail -c +2 given.bin > made.bin", "tail -c +2 made.bin > last.bin")
        return [*(call("run", command=command) for command in commands), *FIX]

    (folder / "given.bin").write_bytes(given := os.urandom(2 * PART_BYTES))
    run(Swarm(benjamin=benjamin), *INSTANT)
    assert (folder / "last.bin").read_bytes() == given[2:]
    assert len({address for _, address in _places()}) == 2
    assert PART_BYTES < max(len(data) for _, data in machines.traffic()) < 1.5 * PART_BYTES


def test_no_prompt_quotes_a_private_file_or_a_key_that_the_check_prints(run, machines, folder):
    settings = '[snapshot]\ninclude = ["hidden.py"]\n[grok]\napi_key = "key-in-settings"\n'
    write_accepted(
        folder, {"korg.toml": settings, "hidden.py": "def add_in_calc_quietly():\n    pass\n"}
    )
    check = "echo printed: $(tail -1 korg.toml | cut -c11-); python -m unittest"
    swarm = Swarm(harper=fail(400), captain=fail(400), benjamin=fail(400))
    run(swarm, *GOAL, "--check", check, "--mode", "research", code=2)
    assert 'printed: "[REDACTED:secret]"' in swarm.told("harper")[0]
    assert "calc.py:1-2 add" in swarm.told("harper")[0]
    sent = b"".join(_with_packs_opened(data) for _, data in machines.traffic())
    assert [s for s in (b"key-in-settings", b"add_in_calc_quietly") if s in sent] == []


def test_a_bug_in_a_task_is_named_and_not_retried(run, patched):
    patched("korg.runtime.cluster.task.with_own_keys", lambda *_: 1 / 0)
    done = run(Swarm(benjamin=FIX), *INSTANT, code=2)
    assert "korg has a bug: ZeroDivisionError" in done.stdout + done.stderr
    assert fields("EffectRetrying") == []


def test_a_frozen_worker_is_given_up_and_adds_nothing_when_it_wakes(run, machines, folder):
    frozen = []

    def benjamin(_):
        if not frozen:
            frozen.append(machines.workers[_places()[-1][1]])
            frozen[0].send_signal(signal.SIGSTOP)
        elif len(_places()) > 1:
            frozen[0].send_signal(signal.SIGCONT)
        return [APPEND, *FIX]

    write(folder, {"korg.toml": "[resilience]\nsilence_seconds = 5"})
    run(Swarm(benjamin=benjamin), *INSTANT)
    assert ["silent" in retry["reason"] for retry in fields("EffectRetrying")] == [True]
    assert (folder / "notes.txt").read_text() == "second\n"


@pytest.mark.parametrize("skew", [8, 10**9])
def test_a_skewed_clock_is_merged_within_a_bound(run, machines, patched, skew):
    def now():
        from datetime import UTC, datetime, timedelta

        return datetime.now(UTC) + timedelta(seconds=skew)

    skewed = next(iter(machines.workers))
    patched("korg.ledger.clock.now", now, [skewed])
    both = threading.Barrier(2)
    waiting = [both, both]

    def benjamin(_):
        if waiting:
            waiting.pop().wait(60)
        return FIX

    done = run(Swarm(benjamin=benjamin), *GOAL, "--mode", "heavy")
    seen = {event["address"]: round(event["skew_ms"] / 1000) for event in fields("WorkerPlaced")}
    assert skew - 3 <= seen.pop(skewed) <= skew
    assert -3 <= seen.popitem()[1] <= 0
    stamps = [each["metadata"] for each in recorded()]
    ticks = [(m["emitted_at"]["physical"], m["emitted_at"]["logical"]) for m in stamps]
    assert ticks == sorted(set(ticks))
    after_the_workers = {
        tick > tuple(map(int, m["tags"]["worker_clock"].split(".")))
        for tick, m in zip(ticks, stamps, strict=True)
        if "worker_clock" in m["tags"]
    }
    assert after_the_workers == ({True} if skew == 8 else {True, False})
    assert ticks[-1][0] / 1000 < time.time() + 10
    assert ("far ahead" in done.stderr) == (skew != 8)


def test_a_tree_that_reaches_outside_is_refused(run, folder, patched):
    def pack(self, _):
        import struct

        from korg.workspace.objects.formats import encode_tree, object_id

        tree = encode_tree({"../escaped": ("100644", object_id("blob", b"x"))})
        plain = struct.pack(">?Q", False, 1) + b"x" + struct.pack(">?Q", True, len(tree)) + tree
        return TreePack(object_id("tree", tree), zlib.compress(plain))

    patched("korg.runtime.cluster.exchange.TreeExchange.pack", pack)
    write(folder, {"korg.toml": "[resilience]\nmax_retries = 1"})
    done = run(Swarm(benjamin=FIX), *INSTANT, code=2)
    assert "sent files that were refused: a tree is not safe" in done.stderr
    assert len({address for _, address in _places()}) == 2
    assert (folder / "calc.py").read_text() == BUGGY
    assert not list(Path(os.environ["HOME"]).rglob("escaped"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_leader_leaves_no_task_running(machines, folder, number):
    def sleepers():
        below = (psutil.Process(w.pid).children(True) for w in machines.workers.values())
        return [child for children in below for child in children if child.name() == "sleep"]

    slow = call("run", command="sleep 200")
    with ModelServer(Swarm(benjamin=[NOTE, slow, *FIX])) as server:
        leader = Forked([*INSTANT, *served_by(server), "--cluster", machines.address], folder)
        [sleeper] = eventually(sleepers, 60)
        leader.send_signal(number)
        out, _ = leader.communicate(30)
    if number == signal.SIGKILL:
        machines.await_idle(machines.client)
    else:
        assert json.loads(out)["stop"] == "interrupted"
        assert not any(machines.client.processing().values())
    assert not sleeper.is_running()


@pytest.mark.parametrize(
    ("target", "value", "said"),
    [("korg.__version__", "0.0.1", "has korg 0.0.1"), ("korg", None, "has no korg")],
)
def test_a_worker_needs_the_same_korg(run, machines, patched, target, value, said):
    odd = next(iter(machines.workers))
    patched(target, value, [odd])
    done = run(Swarm(), *INSTANT, code=2)
    assert f"{odd} {said}" in " ".join(done.stderr.split())
    assert "pip install" in done.stderr
    assert _places() == []


def test_an_unreachable_scheduler_is_named_and_a_resume_goes_on_in_a_local_cluster(korg, folder):
    write(folder, CALCULATOR | {"korg.toml": "[resilience]\nsilence_seconds = 1"})
    listening, swept = [], []

    def benjamin(_):
        # As the next run would find it, were this one killed.
        [site] = ledger_path().parent.glob("worktrees/*")
        swept[:] = Path(tempfile.gettempdir()).glob(f"{_prefix(site)}*/dask-scratch-space/*")
        connections = psutil.Process(leader.pid).net_connections()
        listening[:] = [each.laddr.ip for each in connections if each.status == "LISTEN"]
        return FIX

    with socket.socket() as unused, ModelServer(Swarm(benjamin=benjamin)) as server:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = korg(*INSTANT, *served_by(server), "--cluster", address, code=2)
        assert f"Cannot connect to a Dask scheduler at {address}" in done.stderr
        (folder / "korg.toml").write_text("")
        leader = Forked(["resume", "--cluster", "local", "--jobs", "2"], folder)
        _, errors = leader.communicate(120)
    assert leader.returncode == 0, errors
    assert "Traceback" not in errors
    assert (folder / "calc.py").read_text() == FIXED
    # The scheduler and two workers, and no web server.
    assert listening == ["127.0.0.1"] * 3
    assert sorted(p.name.split("-")[0] for p in swept if "." not in p.name) == [
        "scheduler",
        "worker",
        "worker",
    ]
    assert not any(path.exists() for path in swept)
    assert _places()[0][1].startswith("tls://127.0.0.1:")


def _certificate(folder, name, *signer):
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    files = ("-keyout", f"{name}.key", "-out", f"{name}.pem")
    command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", *files, *signer]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def _tls(folder, name, *roles):
    prefix = "DASK_DISTRIBUTED__COMM__TLS__"
    files = {"CERT": f"{name}.pem", "KEY": f"{name}.key"}
    own = {
        f"{prefix}{r}__{part}": str(folder / file) for r in roles for part, file in files.items()
    }
    return own | {f"{prefix}CA_FILE": str(folder / "ca.pem")}


def test_a_cluster_under_tls_from_its_empty_start_to_its_death(korg, folder, tmp_path):
    write(folder, CALCULATOR | {"korg.toml": "[resilience]\nsilence_seconds = 3"})
    for name in ("ca", "stranger"):
        _certificate(tmp_path, name, "-addext", "keyUsage=keyCertSign,digitalSignature")
    _certificate(tmp_path, "member", "-CA", "ca.pem", "-CAkey", "ca.key")
    variables = _tls(tmp_path, "member", "SCHEDULER", "WORKER")
    member, stranger = (_tls(tmp_path, name, "CLIENT") for name in ("member", "stranger"))
    with (
        Machines(tmp_path / "cluster", "tls", variables) as machines,
        ModelServer(Swarm(benjamin=FIX)) as server,
    ):
        words = (*INSTANT, *served_by(server), "--cluster", machines.address)
        assert "Cannot connect" in korg(*words, env=stranger, code=2).stderr
        assert "has no workers" in korg(*words, env=member, code=2).stderr
        machines.add_workers(1)
        korg(*words, env=member)
        assert (folder / "calc.py").read_text() == FIXED
        server.script = lambda _: machines.scheduler.kill() or hang()
        errors = korg(*words, env=member, code=2).stderr
    assert "does not answer" in errors
    assert "distributed" not in errors
    assert _places()[0][1].startswith("tls://")


@pytest.mark.skipif(not usual_sandbox(), reason="no sandbox works here")
def test_a_worker_without_a_sandbox_runs_a_model_only_if_that_is_switched_off(
    run, patched, folder, monkeypatch
):
    patched(
        "korg.runtime.sandbox.choosing.BACKENDS",
        ["seatbelt" if sys.platform == "linux" else "landlock"],
    )
    swarm = Swarm(benjamin=FIX)
    assert "No sandbox works on the worker" in run(swarm, *INSTANT, code=2).stderr
    assert recorded("llm_inference") == recorded("WorkerPlaced") == []
    monkeypatch.setenv("KORG_SANDBOX_MODE", "off")
    run(swarm, *INSTANT)
    assert fields("WorkerPlaced")[0]["sandbox"] == {"name": None, "gaps": []}
