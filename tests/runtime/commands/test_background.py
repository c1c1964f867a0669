import fcntl
import re
import socket

import pytest

from korg.runtime.commands.runner import Runner
from korg.runtime.loop.tools import Toolbox
from tests.support.folders import commit, write
from tests.support.systems import needs_linux

SERVER = """
import fcntl, os, socket, sys
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    client = server.accept()[0]
    print("served one")
    client.sendall(b"hello from %s" % open("name", "rb").read())
    client.close()
"""
CLIENT = """
import socket, sys, time
for _ in range(int(sys.argv[2])):
    try:
        sys.exit(print(socket.create_connection(("127.0.0.1", int(sys.argv[1]))).recv(99)))
    except ConnectionRefusedError:
        time.sleep(0.05)
sys.exit("Connection refused")
"""
FILES = {"server.py": SERVER, "client.py": CLIENT, "name": "a"}


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def run(tools, command, seconds=60, **more):
    return tools.run("run", {"command": command, **more}, seconds)


def is_dead(folder):
    with open(folder / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("form", ["{}", "{} &", "nohup setsid {} &"])
@needs_linux("the programs setsid and flock")
def test_a_server_serves_later_commands_until_it_is_killed(folder, sandbox, port, form):
    write(folder, FILES)
    with Runner(folder, folder, sandbox=sandbox) as runner:
        tools = Toolbox(folder, runner, [], None, 60)
        assert run(tools, form.format(f"python server.py {port}"), background=form == "{}").success
        asked = run(tools, f"python client.py {port} 600")
        assert "hello from a" in asked.output
        assert "served one" in asked.output
        assert asked.result["background"]
        pids = re.findall(r"(\d+) \S*python\S* server.py", asked.output)
        assert run(tools, f"kill {pids[0]} && flock lock true").success
        assert is_dead(folder)


def test_a_server_serves_no_final_check_and_ends_with_the_job(folder, sandbox, port):
    write(folder, FILES)
    with Runner(folder, folder, sandbox=sandbox) as runner:
        tools = Toolbox(folder, runner, [], f"python client.py {port} 1", 60)
        start = f"python server.py {port} & python client.py {port} 600"
        assert run(tools, start).success
        is_shared = not (sandbox and runner.sandbox.has_own_loopback)
        assert ("final check runs without" in tools.run("check", {}, 60).output) == is_shared
        assert not is_dead(folder)
        assert not tools.run("check", {}, 60, by_korg=True).success
        assert ("korg stopped your" in run(tools, start).output) == is_shared
        assert not is_dead(folder)
    assert is_dead(folder)


@pytest.mark.parametrize("sandbox", ["bubblewrap"], indirect=True)
def test_each_sandbox_has_its_own_loopback(folder, tmp_path, sandbox):
    write(folder, FILES)
    write(other := tmp_path / "other", FILES | {"name": "b"})
    with (
        socket.create_server(("127.0.0.1", 0)) as hosts,
        Runner(folder, folder, sandbox="bubblewrap") as a,
        Runner(other, other, sandbox="bubblewrap") as b,
    ):
        port = hosts.getsockname()[1]
        rivals = [Toolbox(each.folder, each, [], None, 60) for each in (a, b)]
        refused = run(rivals[0], f"python client.py {port} 1").output
        assert "Connection refused" in refused
        assert "`network` set to true" in refused
        for tools in rivals:
            run(tools, f"python server.py {port} &")
        for tools, name in zip(rivals, "ab", strict=True):
            assert f"hello from {name}" in run(tools, f"python client.py {port} 600").output


def test_commands_keep_their_codes_their_scratch_space_and_their_time_limit(folder, sandbox):
    with Runner(folder, folder, sandbox=sandbox) as runner:
        tools = Toolbox(folder, runner, [], None, 60)
        assert (
            run(tools, "echo kept > $TMPDIR/a; cat; printf x; exit 3").output == "x\n[exit code 3]"
        )
        assert run(tools, "exit 4", background=True).result["exit_code"] == 4
        assert run(tools, "sleep 100 & sleep 100", 0.5).timed_out
        assert not runner.background()
        assert run(tools, "cat $TMPDIR/a").output == "kept\n[exit code 0]"


def test_a_background_process_never_meets_the_private_files(repo, worktree, sandbox):
    write(repo, {".gitignore": "data.csv\n", "data.csv": "vermilion"})
    commit(repo)
    with Runner(repo, tree := worktree(), sandbox=sandbox) as runner:
        tools = Toolbox(tree, runner, [], "cat data.csv; sleep 0.2", 60)
        run(tools, "while sleep 0.01; do cat dat?.csv 2>/dev/null; echo > alive; done &")
        assert not (tree / "data.csv").exists()
        assert "vermilion" in tools.run("check", {}, 60).output
        after = run(tools, "rm -f alive; until [ -e alive ]; do sleep 0.01; done; cat dat?.csv")
        assert after.result["exit_code"] == 1
        assert "vermilion" not in after.output
