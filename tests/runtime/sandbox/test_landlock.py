"""What is particular to Landlock, on the kernels that users have, and as an ordinary user.

Each system is this kernel with Landlock's later features unused. Every secret is made up, and
every server and process that a probe aims at is the test's own.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from korg.policy import Rules
from korg.runtime.checks import run_check, sandbox_refusal
from korg.runtime.commands import Runner, new_scratch, remove_scratch
from korg.runtime.sandbox import Request
from korg.runtime.sandbox.landlock import BACKEND, Landlock
from korg.runtime.sandbox.landlock_broker.kernel import SYSCALLS
from korg.settings import Policy
from tests.support.folders import write
from tests.support.sandboxes import works

pytestmark = pytest.mark.skipif(not works("landlock"), reason="Landlock does not work here")

# The version of Landlock, and whether user namespaces are allowed.
SYSTEMS = {
    "Ubuntu 22.04": (1, True),
    "Debian 12": (2, True),
    "Ubuntu 24.04": (4, False),
    "Docker": (99, False),
}
# Runs its arguments with pidfd_getfd refused, as Docker's default profile has it.
DOCKER = """
import ctypes, os, struct, sys
steps = (0x20, 0, 0, 0), (0x15, 0, 1, 438), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
PROBES = """
import errno, json, os, sys
from socket import *
def read(path): return open(path).read()
def write(path): open(path, "w").write("changed")
def attempt(probe):
    try:
        result = eval(probe)
    except OSError as error:
        return errno.errorcode[error.errno]
    return result if isinstance(result, (str, list)) else "done"
print(json.dumps({probe: attempt(probe) for probe in sys.argv[1:]}))
"""
ORDINARY_WORK = """
import asyncio, multiprocessing, os, pty, shutil, signal, socket, subprocess, tempfile, threading

def shell(line):
    return subprocess.check_output(["bash", "-ec", line], text=True)

os.makedirs("new/deep")
shutil.copy2("/bin/true", "new/deep/program")
os.rename("new/deep/program", "program")
os.link("program", "new/second")
os.utime("program", (1, 1))
assert os.stat("new/second").st_mtime == 1
assert shell("./program; umask 077; : >private; stat -c %a private") == "600\\n"
assert shell("cat <(echo a) /dev/stdin <<<b; mkfifo f; echo c >f & cat f") == "a\\nb\\nc\\n"
assert shell("mkdir -p $PWD/x/; ln -s x/y z; echo a >z; tar c x | tar xO; rm -r x/ z") == "a\\n"
shell("nice true; renice 19 $$; ionice -c 3 true")
os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0))
shell("echo 1000 >/proc/self/oom_score_adj")
with tempfile.TemporaryFile() as nameless:
    os.fchmod(nameless.fileno(), 0o600)

for family, address in (socket.AF_INET, ("", 0)), (socket.AF_UNIX, "s"), (socket.AF_UNIX, ""):
    with socket.socket(family) as server, socket.socket(family) as client:
        server.bind(address)
        server.listen()
        client.connect(server.getsockname())
        client.send(b"hello")
        assert server.accept()[0].recv(5) == b"hello"
server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in "ab")
server.bind(("127.0.0.1", 0))
client.sendto(b"ask", server.getsockname())
server.sendmsg([b"reply"], [], 0, server.recvfrom(3)[1])
assert client.recv(5) == b"reply"

async def talk():
    server = await asyncio.start_server(lambda _, out: out.write(b"hi\\n"), "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection("localhost", server.sockets[0].getsockname()[1])
    assert await reader.readline() == b"hi\\n"

asyncio.run(talk())
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map(abs, [-1]) == [1]
child, terminal = pty.fork()
if not child:
    os.write(os.open("/dev/tty", os.O_WRONLY), b"typed")
    signal.pause()
assert os.read(terminal, 5) == b"typed"
os.killpg(child, signal.SIGKILL)
print("all done")
"""


class Machine:
    """A home folder that holds a key and a project, on one of the `SYSTEMS`."""

    def __init__(self, system, home):
        self.home, self.project, self.scratch = home, home / "project", home / "scratch"
        self.backend, (version, has_namespaces) = Landlock(), SYSTEMS[system]
        self.backend.version = min(version, BACKEND.version)
        self.backend.has_own_loopback = has_namespaces and BACKEND.has_own_loopback
        self.outer = [sys.executable, "-ISc", DOCKER] if system == "Docker" else []
        secrets = [".ssh/id", "project/.env", "project/keys/a.pem"]
        write(home, dict.fromkeys(secrets, "vermilion"))
        plain = [
            "notes",
            "project/.git/config",
            "project/korg.toml",
            "scratch/tmp/a",
            ".cache/lock",
        ]
        write(home, dict.fromkeys(plain, "plain"))
        self.user = {}
        if os.getuid() == 0:
            self.user = {"user": 65534, "group": 65534, "extra_groups": []}
            for path in (home, *home.rglob("*")):
                os.chown(path, 65534, 65534)
        self.request = Request(
            self.project,
            self.project,
            self.scratch,
            read=(self.scratch, self.project / ".git", self.project / "korg.toml"),
            write=(self.scratch / "tmp",),
            hide=tuple(home / path for path in (".ssh", *secrets[1:])),
            caches=(home / ".cache",),
        )

    def python(self, code, *arguments):
        argv = self.backend.wrap(self.request, [sys.executable, "-ISc", code, *arguments])
        options = {"cwd": self.project, "capture_output": True, "text": True, "timeout": 60}
        done = subprocess.run([*self.outer, *argv], **options, **self.user)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def expect(self, outcomes):
        assert json.loads(self.python(PROBES, *outcomes)) == outcomes


@pytest.fixture(params=SYSTEMS)
def machine(request):
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        machine = Machine(request.param, Path(home).resolve())
        needed = [Path(sys.executable).resolve(), Path(__file__)]
        if machine.user and not all(p.stat().st_mode & 1 for path in needed for p in path.parents):
            pytest.skip("An ordinary user cannot run this Python")
        yield machine
        machine.backend.finish(machine.scratch)


def test_ordinary_work_is_not_hindered(machine):
    assert machine.python(ORDINARY_WORK) == "all done\n"


def test_hidden_files_are_empty_by_any_path(machine):
    machine.expect(
        {
            "read('../notes')": "plain",
            "read('.env')": "",
            "read('../.ssh/id')": "ENOENT",
            "os.listdir('../.ssh')": [],
            "os.symlink('.env', 'link') or read('link')": "",
            "read('/proc/self/cwd/.env')": "",
            "read(f'/proc/self/root{os.getcwd()}/keys/a.pem')": "",
            "read(f'/dev/fd/{os.open(\".env\", os.O_PATH)}')": "",
            "os.link('.env', 'second')": "EXDEV",
            "os.rename('.env', 'moved')": "EROFS",
            "os.rename('keys', 'moved')": "EBUSY",
            "write('.env')": "EROFS",
        }
    )


def test_nothing_read_only_is_changed_in_any_way(machine):
    paths = ["../notes", ".git/config", "korg.toml"]
    changes = ["write(%r)", "os.truncate(%r, 0)", "os.open(%r, os.O_TRUNC)", "os.unlink(%r)"]
    changes += ["os.chmod(%r, 0)", "os.fchmod(os.open(%r, 0), 0)", "os.utime(%r)"]
    changes += ["write('a') or os.rename('a', %r)"]
    before = [(machine.project / path).stat().st_ctime_ns for path in paths]
    probes = [change % path for change in changes for path in paths]
    machine.expect(dict.fromkeys([*probes, "os.mkdir('.git/hooks')", "write('../new')"], "EROFS"))
    assert [(machine.project / path).stat().st_ctime_ns for path in paths] == before


def test_another_process_of_the_user_is_out_of_reach(machine):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **machine.user) as other:
        files = ("environ", "cmdline", "root/etc/passwd", "fd/0")
        refused = {f"read('/proc/{other.pid}/{name}')": "EACCES" for name in files}
        calls = ["os.kill(%d, 15)", "os.setpriority(0, %d, 19)", "os.sched_setaffinity(%d, [0])"]
        machine.expect(refused | {call % other.pid: "EPERM" for call in calls})
        assert other.poll() is None


def test_no_server_that_was_started_outside_is_reached(machine):
    name = f"\0korg-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(machine.home / "agent"), family=socket.AF_UNIX),
        socket.create_server(name, family=socket.AF_UNIX),
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        (machine.home / "agent").chmod(0o777)
        udp.bind(("127.0.0.1", 0))
        probes = [
            f"socket().connect({tcp.getsockname()})",
            f"socket().connect(('0.0.0.0', {tcp.getsockname()[1]}))",
            "socket(AF_UNIX).connect('../agent')",
            "os.symlink('../agent', 'link') or socket(AF_UNIX).connect('link')",
            f"socket(AF_UNIX).connect({name!r})",
        ]
        sends = [".sendto(b'a', %s)", ".sendmsg([b'a'], [], 0, %s)"]
        sends = ["socket(type=SOCK_DGRAM)" + send % (udp.getsockname(),) for send in sends]
        sent = "done" if machine.backend.has_own_loopback else "ECONNREFUSED"
        machine.expect(dict.fromkeys(probes, "ECONNREFUSED") | dict.fromkeys(sends, sent))
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)


def test_without_a_namespace_sockets_are_tied_to_the_loopback(machine):
    device = "" if machine.backend.has_own_loopback else "lo\0"
    machine.expect({"socket().getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).decode()": device})


def test_what_is_written_to_shared_folders_lasts_for_the_run_alone(machine):
    with tempfile.NamedTemporaryFile("w+", dir="/tmp") as users:
        Path(users.name).write_text("vermilion")
        os.chmod(users.name, 0o666)
        new = [f"{users.name}-new", f"{machine.home}/.cache/tool"]
        files = [users.name, "../.cache/lock", *(f"{folder}/a" for folder in new)]
        machine.expect({f"read({files[0]!r})": "ENOENT", f"read({files[1]!r})": "plain"})
        steps = [*(f"os.mkdir({path!r})" for path in new), *(f"write({path!r})" for path in files)]
        machine.expect(dict.fromkeys(steps, "done") | {f"os.unlink({users.name!r})": "EROFS"})
        machine.expect({f"read({path!r})": "changed" for path in files})
        machine.backend.finish(machine.scratch)
        assert (users.read(), (machine.home / ".cache/lock").read_text()) == ("vermilion", "plain")
        assert not any(map(os.path.exists, new))


def test_a_background_server_serves_the_next_command_and_ends_with_the_run(
    folder, monkeypatch, tmp_path_factory
):
    # Unlike /tmp, Landlock does not let a command read this one whole.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    monkeypatch.setattr(BACKEND, "has_own_loopback", False)
    serve = "import socket as s; a = s.create_server(('127.0.0.1', 0)); print(a.getsockname()[1])"
    write(folder, {"serve.py": f"{serve}\nwhile True: a.accept()[0].send(b'served')"})
    start = "mkfifo port; setsid python -S serve.py >port & head -1 port"
    with Runner(folder, folder, sandbox="landlock") as runner:
        port = int(runner.run_for_model(start, 30, Rules(Policy())).output)
        fetch = f"cat </dev/tcp/127.0.0.1/{port}"
        assert runner.run_for_model(fetch, 30, Rules(Policy())).output == "served"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.fixture
def fixed():
    """A free name in /tmp."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.rmdir(name)
        yield Path(name)


def test_the_jobs_of_one_run_share_a_fixed_folder_until_the_last_ends(folder, fixed):
    def job(run):
        return Runner(folder, folder, sandbox="landlock", owner=folder / run)

    command = f"mkdir -p {fixed} && echo a >{fixed}/$$ && cat {fixed}/$$"
    with job("one") as last:
        with job("one") as first, job("another") as stranger:
            assert [each.run(command, 30).exit_code for each in (first, last, stranger)] == [
                0,
                0,
                1,
            ]
        assert len(list(fixed.iterdir())) == 2
    assert not fixed.exists()


@pytest.mark.parametrize("taken_over", [False, True])
def test_what_a_killed_run_added_is_swept_unless_it_changed_later(folder, fixed, taken_over):
    with new_scratch(folder) as scratch:
        request = Request(folder, folder, Path(scratch).resolve())
        subprocess.run(BACKEND.wrap(request, ["mkdir", str(fixed)]), check=True)
        if taken_over:
            os.utime(f"{scratch}/added{fixed}", (1, 1))
        remove_scratch(folder)
    assert fixed.exists() == taken_over


@pytest.mark.parametrize("version", [BACKEND.version, "none"])
def test_a_launcher_that_fails_gives_no_verdict(folder, monkeypatch, version):
    with Runner(folder, folder, sandbox="landlock") as runner:
        monkeypatch.setattr(BACKEND, "version", version)
        monkeypatch.setattr("korg.runtime.commands.runner.shell_program", lambda: "/missing")
        outcome = run_check(runner, "true", 30)
    assert outcome.verdict == "unavailable"
    assert sandbox_refusal(outcome).startswith("korg could not run the check: ")


def test_tools_keep_caches_beside_read_only_packages(folder):
    write(folder, {"package.json": "{}", "node_modules/a/index.js": ""})
    command = "mkdir node_modules/.vite-temp && touch node_modules/.vite-temp/a && echo cached"
    with Runner(folder, folder, sandbox="landlock") as runner:
        assert runner.run(f"{command}; rm -r node_modules/a", 30).output.startswith("cached")
    assert (folder / "node_modules/a/index.js").exists()


@pytest.mark.skipif(not shutil.which("cpp"), reason="needs the kernel's headers")
@pytest.mark.parametrize(
    ("column", "header"), [(0, "asm/unistd_64.h"), (1, "asm-generic/unistd.h")]
)
def test_the_numbers_of_system_calls_are_the_kernels(column, header):
    source = f"#include <{header}>\n" + "".join(f"{name}=__NR_{name}\n" for name in SYSCALLS)
    done = subprocess.run(
        ["cpp", "-P", "-D__ARCH_WANT_RENAMEAT"], input=source, capture_output=True, text=True
    )
    if done.returncode:
        pytest.skip(f"{header} is not installed")
    numbers = {name: int(number) for name, number in re.findall(r"(\w+)= ?(\d+)", done.stdout)}
    assert numbers == {name: pair[column] for name, pair in SYSCALLS.items() if pair[column]}
