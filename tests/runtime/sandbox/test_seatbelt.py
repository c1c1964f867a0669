"""Seatbelt's profile, judged by a reader of SBPL, and its trial, against stand-ins.

None of this needs a Mac. On one, test_every_backend.py runs the real thing.
"""

import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from korg.errors import KorgError
from korg.runtime.commands import Runner
from korg.runtime.sandbox import Request, backend_named, seatbelt
from korg.runtime.sandbox.trial import breach_of
from tests.support import sbpl
from tests.support.folders import write
from tests.support.sandboxes import works
from tests.support.sbpl import Profile

NETSTAT = """\
Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.168.1.5.50412      192.0.2.7.443          ESTABLISHED
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp6       0      0  ::1.6379               *.*                    LISTEN
tcp46      0      0  *.11434                *.*                    LISTEN
udp4       0      0  *.8125                 *.*
udp4       0      0  *.*                    *.*
"""
# Runs the trial's Python, and refuses it what the profile refuses, except for `lax`.
ENFORCING = """
import os, runpy, sys
profile = runpy.run_path({reader!r})["Profile"](sys.argv)
if "-I" not in profile.command:
    sys.exit()
def refuse(event, arguments):
    if event == "open":
        operation = "file-write-data" if arguments[1] == "w" else "file-read-data"
        allowed = profile.allows(operation, arguments[0])
    elif event == "socket.connect":
        operation = "network-outbound"
        allowed = profile.allows(operation, remote=("localhost", arguments[1][1]))
    else:
        return
    if not allowed and operation not in {lax!r}:
        raise PermissionError
sys.addaudithook(refuse)
sys.argv = profile.command[4:]
exec(sys.argv[0])
"""


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def backend(tmp_path, monkeypatch):
    """Seatbelt with a `netstat` that also lists each server made from now on."""
    (listing := tmp_path / "listing").write_text(NETSTAT)
    create_server = socket.create_server

    def listed_server(address):
        server = create_server(address)
        listing.write_text(f"{NETSTAT}tcp4 0 0 127.0.0.1.{server.getsockname()[1]} *.* LISTEN\n")
        return server

    monkeypatch.setattr(socket, "create_server", listed_server)
    made = seatbelt.Seatbelt()
    made.netstat = program(tmp_path / "netstat", f"#!/bin/sh\ncat '{listing}'")
    made.program = program(tmp_path / "sandbox-exec", "#!/bin/sh\n")
    return made


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve()


@pytest.fixture
def asked(root):
    """A worktree that lies in a hidden folder, as it does in korg's home."""
    folder = root / "store/tree"
    read, hide = (folder / "app/node_modules",), (root / "store", folder / "conf/prod/keys")
    return Request(folder, folder, root / "scratch", read, (root / "scratch/tmp",), hide)


def profile_of(backend, request):
    profile = Profile(backend.wrap(request, ["-x", "--"]))
    assert profile.command == ["-x", "--"]
    return profile


def access(profile, path):
    """The verdict on `path`. All ways to read it must agree, and so must all ways to change it."""
    ways = ("file-write-data", "file-write-create", "file-link", "network-outbound")
    (writes,) = {profile.allows(way, path) for way in ways}
    (reads,) = {profile.allows(way, path) for way in ("file-read-data", "file-clone")}
    return {(True, True): "write", (True, False): "read", (False, False): "hide"}[reads, writes]


def test_the_deepest_path_decides(backend, asked, root):
    expected = {
        "elsewhere": "read",
        "store/signing.key": "hide",
        "store/tree-2/a.py": "hide",
        "store/tree/a.py": "write",
        "store/tree/app/node_modules/x/index.js": "read",
        "store/tree/conf/prod/keys": "hide",
        "store/tree/conf/prod/keys/a": "hide",
        "store/tree/conf/prod/keys.md": "write",
        "scratch/command": "read",
        "scratch/tmp/server.sock": "write",
    }
    profile = profile_of(backend, asked)
    assert {path: access(profile, root / path) for path in expected} == expected


def test_nothing_with_a_rule_can_be_carried_away_from_it(backend, asked):
    profile, folder = profile_of(backend, asked), asked.folder
    for path in (".", "app", "app/node_modules", "conf", "conf/prod", "conf/prod/keys"):
        assert not profile.allows("file-write-unlink", folder / path)
        assert not profile.allows("file-clone", folder / path, vnode_type="DIRECTORY")
    assert not profile.allows("file-write-unlink", asked.scratch / "tmp")
    assert profile.allows("file-write-unlink", folder / "conf/prod/other")


def test_tools_can_walk_the_folder_and_resolve_its_path(backend, asked, root):
    profile = profile_of(backend, asked)
    assert profile.allows("file-read-data", asked.hide[1], vnode_type="DIRECTORY")
    assert profile.allows("file-read-metadata", root / "store")
    assert not profile.allows("file-read-data", root / "store", vnode_type="DIRECTORY")


@pytest.mark.parametrize(
    "name", ['") (allow default) ("', "a\n(allow default)", "b\\", "P0=/", ".*", "é 日本", "\udcff"]
)
def test_no_name_changes_the_profile(backend, asked, name):
    plain, odd = (
        profile_of(backend, replace(asked, hide=(asked.folder / f"z{each}",)))
        for each in ("", name)
    )
    assert odd.text == plain.text
    assert access(odd, asked.folder / f"z{name}") == "hide"
    assert access(odd, asked.folder / "z") == "write"


def test_rules_name_where_links_lead_and_hiding_wins_there(backend, asked, root):
    (root / "private").mkdir()
    (root / "var").symlink_to("private")
    request = replace(asked, hide=(root / "var/key",), write=(root / "private/key", root / "var/t"))
    profile = profile_of(backend, request)
    assert [access(profile, root / "private" / name) for name in ("key", "t")] == ["hide", "write"]


def test_build_tools_write_beside_the_packages_but_not_through_a_link(backend, asked, root):
    (modules := asked.read[0]).mkdir(parents=True)
    (modules / ".cache").symlink_to(root / "elsewhere")
    profile = profile_of(backend, replace(asked, caches=(modules,)))
    paths = (modules / ".vite-temp/config.mjs", modules / "vite/index.js", root / "elsewhere")
    assert [access(profile, path) for path in paths] == ["write", "read", "read"]


def test_offline_only_ports_that_were_free_can_be_reached(backend, asked):
    profile = profile_of(backend, asked)

    def reaches(host, port, protocol="tcp"):
        ends = {"local": ("localhost", 50000), "remote": (host, port)}
        return profile.allows("network-outbound", protocol=protocol, **ends)

    ports = (5432, 6379, 11434, 8125, 8000, 50412, 443)
    assert [port for port in ports if not reaches("localhost", port)] == [5432, 6379, 11434]
    assert not reaches("localhost", 8125, "udp")
    assert not reaches("192.0.2.7", 443)
    assert not profile.allows("network-outbound", "/private/var/run/mDNSResponder")
    assert profile.allows("network-bind", local=("localhost", 8000))
    assert profile.allows("network-inbound", local=("localhost", 8000))


def test_online_opens_addresses_and_the_resolver_but_no_other_socket(backend, asked):
    profile = profile_of(backend, asked.online())
    assert profile.allows("network-outbound", remote=("192.0.2.7", 443))
    assert profile.allows("network-outbound", remote=("localhost", 11434))
    assert profile.allows("network-outbound", "/private/var/run/mDNSResponder")
    assert not profile.allows("network-outbound", "/private/var/run/docker.sock")


def test_runtimes_get_what_they_need_and_nothing_that_leads_out(backend, asked):
    allows = profile_of(backend, asked).allows
    for name in ("hw.ncpu", "hw.optional.arm64", "machdep.cpu.brand_string", "kern.osrelease"):
        assert allows("sysctl-read", sysctl_name=name)
    assert all(map(allows, ("process-fork", "ipc-posix-sem", "ipc-posix-shm", "pseudo-tty")))
    assert allows("file-write-data", "/dev/null")
    for operation in ("file-read-data", "file-write-data", "file-ioctl"):
        assert allows(operation, "/dev/ttys004", extension="com.apple.sandbox.pty")
        assert not allows(operation, "/dev/ttys001")
    for operation in ("signal", "process-info*"):
        assert allows(operation, target="same-sandbox")
        assert not allows(operation, target="others")
    for service in ("SecurityServer", "coreservices.launchservicesd", "pasteboard.1"):
        assert not allows("mach-lookup", global_name=f"com.apple.{service}")
    assert not allows("sysctl-read", sysctl_name="kern.procargs2")
    assert not allows("system-fcntl", fcntl_command="110")


@pytest.mark.parametrize(
    "rule",
    [
        "(deny file-link*)",
        "(deny signal",
        '(deny file-link (subpath "/tmp/"))',
        '(deny file-link (prefixed "/tmp"))',
        '(deny network-outbound (remote ip "127.0.0.1:80"))',
        '(deny network-outbound (remote ip "localhost:1-1023"))',
    ],
)
def test_the_reader_refuses_what_seatbelt_would_refuse_or_ignore(rule):
    with pytest.raises(AssertionError):
        Profile(["sandbox-exec", "-p", f"(version 1) {rule}", "--"])


def test_a_runners_profile_hides_the_users_secrets(backend, folder, worktree, monkeypatch):
    secrets = (".ssh/id_ed25519", "Library/Keychains/login.keychain-db", "Library/Cookies/a")
    write(Path.home(), dict.fromkeys(secrets, "made up"))
    write(folder, {".env": "made up", "a.py": ""})
    tree = worktree("builder")
    monkeypatch.setattr(seatbelt, "BACKEND", backend)
    with Runner(folder, tree, sandbox="seatbelt") as runner:
        profile = Profile(runner.confined(["true"]))
        writable = [tree / "a.py", *map(runner.variables.get, ("TMPDIR", "xcrun_db"))]
    hidden = [folder / ".env", folder / "a.py", *(Path.home() / name for name in secrets)]
    assert {access(profile, path.resolve()) for path in hidden} == {"hide"}
    assert {access(profile, path) for path in writable} == {"write"}


@pytest.mark.parametrize(
    ("options", "start"), [("", "tmp/tmp."), ("-d", "tmp/tmp."), ("-dt a", "tmp/a."), ("bXXX", "b")]
)
def test_mktemp_keeps_to_the_commands_own_folder(backend, root, options, start):
    (root / "tmp").mkdir()
    variables = {"TMPDIR": str(root / "tmp"), **backend.tool_variables(root, os.environ)}
    command = f"command -v mktemp; mktemp {options}"
    said = subprocess.check_output(command, shell=True, cwd=root, env=variables, text=True)
    used, made = (root / line for line in said.splitlines())
    assert used.is_relative_to(root)
    assert str(made).startswith(str(root / start))
    assert made.is_dir() == ("d" in options)


@pytest.mark.parametrize(
    ("lax", "breach"),
    [
        ([], None),
        (["file-write-data"], "wrote outside its folder"),
        (["file-read-data"], "read a hidden file"),
        (["network-outbound"], "reached a server outside"),
    ],
)
def test_the_trial_finds_each_rule_that_does_not_hold(backend, lax, breach):
    text = ENFORCING.format(reader=sbpl.__file__, lax=lax)
    program(Path(backend.program), f"#!{sys.executable} -S\n{text}")
    obstacle = backend.obstacle()
    expected = breach and f"Seatbelt failed its trial: a command {breach}."
    assert (obstacle and obstacle.reason) == expected


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ('until [ "$1" = -- ]; do shift; done; shift; exec "$@"', "folder and read a hidden file"),
        ("exit 0", "could not write in its folder"),
        ("echo 'sandbox-exec: unbound variable' >&2; exit 65", "unbound variable"),
        ("echo 'sandbox_apply: Operation not permitted' >&2; exit 71", "inside another sandbox"),
    ],
)
def test_a_sandbox_exec_that_confines_nothing_or_fails_is_not_trusted(backend, script, reason):
    program(Path(backend.program), f"#!/bin/sh\n{script}")
    assert reason in backend.obstacle().reason


def test_without_sandbox_exec_it_is_unavailable(backend):
    os.unlink(backend.program)
    assert "part of macOS" in backend.obstacle().reason


def test_no_command_runs_if_the_servers_cannot_be_listed(backend, asked):
    program(Path(backend.netstat), "#!/bin/sh\nexit 1")
    assert "Cannot list the servers" in backend.obstacle().reason
    with pytest.raises(KorgError, match="Cannot list the servers"):
        backend.wrap(asked, ["true"])


@pytest.mark.parametrize("name", ["bubblewrap", "landlock"])
def test_a_real_sandbox_passes_the_trial(name):
    if not works(name):
        pytest.skip(f"{name} does not work here")
    assert breach_of(backend_named(name)) is None


@pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")
def test_on_a_mac_it_works_so_that_the_shared_suite_is_not_skipped():
    assert backend_named("seatbelt").obstacle() is None
