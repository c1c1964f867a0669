"""When a resident starts and ends, and who can reach it."""

import marshal
import os
import shutil
import socket
import subprocess
import sys
from contextlib import chdir, suppress

import psutil
import pytest

from korg.capture.resident.client import proof_for
from korg.capture.resident.sockets import socket_path
from korg.history.project.projects import project_at
from korg.runtime.commands import Runner
from tests.support.hooking import entries, story
from tests.support.residents import confinement, parent_of, residents, stop_residents, until
from tests.support.sandboxes import works


def test_racing_hooks_start_one_resident_under_a_long_home(hooked, repo, home, monkeypatch):
    monkeypatch.setenv("KORG_HOME", str(home / ("long " * 40)))
    agent = hooked(repo)
    for hook in [agent.launch("PreToolUse", **agent.shell()) for _ in range(3)]:
        agent.finish(hook)
    pid = until(agent.pid)
    assert set(residents()) == {pid, parent_of(pid)}
    assert (psutil.Process(pid).cwd(), os.getsid(pid)) == ("/", pid)
    agent.direct = 0
    for hook in [agent.launch("PreToolUse", **agent.shell()) for _ in range(8)]:
        agent.finish(hook)
    with project_at(repo) as project:
        assert (len(project.ledger.open_steps()), agent.direct) == (11, 0)
    assert psutil.Process(pid).cwd() == "/"


def test_switched_off_it_is_neither_asked_nor_started(agent, monkeypatch):
    monkeypatch.setenv("KORG_RESIDENT", "0")
    agent.prompt()
    assert agent.direct == 1
    stop_residents()
    agent.prompt()
    assert (story(agent.folder), residents()) == (["user_prompt"] * 2, [])


def test_it_ends_when_idle_and_leaves_nothing(hooked, repo, monkeypatch):
    monkeypatch.setenv("KORG_RESIDENT_IDLE_SECONDS", "1")
    hooked(repo).warm()
    until(lambda: not residents())
    assert not list(socket_path(project_at(repo)).parent.iterdir())


def test_it_ends_with_its_store_and_its_parent_with_the_home(agent, korg):
    agent.step({"a": ""})
    store, parent = project_at(agent.folder).path, parent_of(agent.pid())
    korg("projects", "remove", store.name, "--yes")
    until(lambda: residents() == [parent])
    agent.prompt()
    assert (store.exists(), residents()) == (False, [parent])
    shutil.rmtree(store.parents[1])
    until(lambda: not residents())


@pytest.mark.parametrize("in_place", [False, True])
def test_an_upgrade_replaces_it(agent, installed, in_place):
    pid, rulings = agent.pid(), installed / "capture/hooks/handling.py"
    source = rulings.read_text()
    if not in_place:
        rulings.unlink()
    rulings.write_text(source.replace('f"korg: ', 'f"new korg: '))
    try:
        if in_place:
            # That is noticed only after a caller has been served.
            until(lambda: agent.pid() != pid)
        assert "new korg" in str(agent.pre(agent.shell("git clean -fdx")))
        assert until(agent.pid) != pid
        assert "new korg" in str(agent.pre(agent.shell("git clean -fdx")))
        assert agent.direct == 1
        until(lambda: len(residents()) == 2)
    finally:
        rulings.write_text(source)


def test_a_hook_whose_korg_is_gone_denies_nothing(hooked, repo):
    *program, folder, client = hooked(repo).command
    done = subprocess.run([*program, f"{folder}-gone", client], input=b"", capture_output=True)
    assert done.returncode == 1


def test_a_hook_that_was_killed_while_it_waited_is_not_recorded(agent):
    proof = proof_for(agent.pid())
    with project_at(agent.folder).lock.held():
        first = agent.launch("UserPromptSubmit", prompt="First")
        agent.wait_until_blocked()
        with socket.socket(socket.AF_UNIX) as gone:
            connect(gone, agent)
            gone.sendall(request(agent, "Second", proof))
    agent.finish(first)
    agent.prompt("Third")
    assert [entry.call.args["prompt"] for entry in entries(agent.folder)[2:]] == ["First", "Third"]


def connect(connection, agent):
    path = socket_path(project_at(agent.folder))
    with chdir(path.parent):
        connection.connect(path.name)


def request(agent, prompt, proof):
    caller = (sys.executable, f"{agent.command[-2]}/client.py"), "utf-8", dict(os.environb)
    payload = agent.payload("UserPromptSubmit", prompt=prompt)
    return marshal.dumps((*caller, bytes(agent.folder), 0o22, ["claude"], prompt, payload, proof))


def test_only_the_user_is_answered(agent):
    path = socket_path(project_at(agent.folder))
    assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o700, 0o600]
    if os.geteuid() or sys.platform != "linux":
        pytest.skip("only root can be another user")
    path.chmod(0o666)
    proof = proof_for(agent.pid())
    fd = os.open(path, os.O_PATH)
    for uid in (65534, 0):
        with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError):
            os.seteuid(uid)
            try:
                connection.connect(f"/proc/self/fd/{fd}")
            finally:
                os.seteuid(0)
            connection.sendall(request(agent, f"By {uid}", proof))
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(100):
                pass
    os.close(fd)
    assert [entry.call.args["prompt"] for entry in entries(agent.folder)[2:]] == ["By 0"]


def test_a_request_without_the_secret_is_not_answered(agent):
    with socket.socket(socket.AF_UNIX) as connection:
        connect(connection, agent)
        connection.sendall(request(agent, "Unproven", "/dev/null"))
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(100) == b""
    agent.prompt("Proven")
    assert (story(agent.folder), agent.direct) == (["user_prompt"], 0)


def test_a_confined_hook_records_for_itself(agent):
    confined = confinement()
    if sys.platform == "linux":
        secret = [*confined, shutil.which("readlink"), f"/proc/{agent.pid()}/fd/0"]
        assert subprocess.run(secret, capture_output=True).stdout == b""
    agent.command[:0] = confined
    agent.prompt()
    assert (story(agent.folder), agent.direct) == (["user_prompt"], 1)


def test_the_sandbox_does_not_reach_it(agent):
    if not works("bubblewrap"):
        pytest.skip("bubblewrap does not start here")
    folder = agent.folder
    path = socket_path(project_at(folder))
    look = ["sh", "-c", 'test -d "$HOME" && echo home; test -S "$0" && echo socket', path]
    assert subprocess.run(look, capture_output=True).stdout == b"home\nsocket\n"
    with Runner(folder, folder, sandbox="bubblewrap") as runner:
        assert subprocess.run(runner.confined(look), capture_output=True).stdout == b"home\n"


def test_a_hook_that_sees_other_mounts_records_for_itself(agent):
    if not works("bubblewrap"):
        pytest.skip("bubblewrap does not start here")
    agent.command[:0] = [shutil.which("bwrap"), "--dev-bind", "/", "/"]
    agent.prompt()
    assert (story(agent.folder), agent.direct) == (["user_prompt"], 1)
