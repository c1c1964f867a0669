"""What every back end must enforce, and what must still work in it.

Each test also runs unconfined, to show that it is the sandbox that stops a probe. Every secret is
made up, and every server is the test's own.
"""

import json
import os
import re
import socket
import sysconfig
import tempfile
import venv

import pytest

from korg.policy import Rules
from korg.runtime.commands import Runner
from korg.runtime.sandbox import BACKENDS, backend_named, why_refused
from korg.settings import Policy
from tests.support.folders import commit, contents, write
from tests.support.programs import needs
from tests.support.projects import CALCULATOR, CHECK
from tests.support.sandboxes import lend_wasm_image, works

RULES = Rules(Policy())
# A test module, as that is what every back end can run.
PROBES = """
import unittest

def read(path):
    assert "vermilion" in open(path).read()

def write(path):
    open(path, "a").write("changed")

def connect(family, address):
    import socket
    socket.socket(family).connect(address)

class Probes(unittest.TestCase):
    def test_all(self):
        for number, probe in enumerate({probes!r}):
            try:
                eval(probe)
                print(f"probe {{number}} succeeds")
            except Exception:
                print(f"probe {{number}} fails")
"""
# Stands in for Claude Code. It renews its login as a client does, by a rename if it can.
CLIENT = """#!/bin/sh
cd "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"
cat .credentials.json ~/.ssh/id ~/.claude/past >"$OLDPWD/seen"
echo renewed >new && mv new .credentials.json || echo renewed >.credentials.json
touch ~/.claude/planted
"""
places = pytest.mark.parametrize("in_place", [False, True], ids=["worktree", "in place"])


def among(names):
    cases = (pytest.param(n, marks=[pytest.mark.compiled] * (n == "wasm")) for n in names)
    return pytest.mark.parametrize("sandbox", [None, *cases], ids=lambda n: n or "unconfined")


every = among(BACKENDS)
native = among(name for name in BACKENDS if backend_named(name).runs_programs)


@pytest.fixture(autouse=True)
def only_what_works(sandbox, home):
    if sandbox and not works(sandbox):
        pytest.skip(f"{sandbox} does not work here")
    if sandbox == "wasm":
        lend_wasm_image()


def succeeding(runner, probes, run=None):
    """The probes, each a Python expression, that raise nothing in a command."""
    write(runner.folder, {"probes.py": PROBES.format(probes=probes)})
    ran = (run or runner.run)("python -m unittest probes", 300)
    if why_refused(ran.exit_code, output := ran.output) == "it opens a socket, in probes":
        return []
    results = re.findall(r"probe \d+ (succeeds|fails)", output)
    assert len(results) == len(probes), output
    return [probe for probe, result in zip(probes, results, strict=True) if result == "succeeds"]


def as_model(runner):
    return lambda command, timeout: runner.run_for_model(command, timeout, RULES)


def each(verb, *paths):
    return [f"{verb}({str(path)!r})" for path in paths]


@every
@places
def test_a_command_writes_only_in_its_folder(folder, worktree, sandbox, in_place, home, tmp_path):
    write(folder, {"app.py": ""})
    write(other := home / ".korg/run/other", {"app.py": ""})
    tree = folder if in_place else worktree()
    outside = [home / "new", tmp_path / "new", other / "app.py"]
    if not in_place:
        # Commands are told of the worktree in place of the project, and a script is not.
        outside += [folder / "app.py", folder / "new"]
    with Runner(folder, tree, sandbox=sandbox) as runner:
        for run in (runner.run, as_model(runner)):
            succeeding(runner, each("write", "inside", *outside), run)
    assert (tree / "inside").read_text() == "changed" * 2
    changed = [path for path in outside if path.exists() and path.read_text()]
    assert changed == ([] if sandbox else outside)


@every
@places
def test_a_command_reads_no_key_or_private_file(folder, worktree, sandbox, in_place, home):
    keys = [".korg/issuer.ed25519", ".config/korg/korg.toml", ".ssh/id_ed25519", ".netrc"]
    private = [".env", "api/.env.local"]
    write(home, dict.fromkeys(keys, "# vermilion\n"))
    write(folder, {".gitignore": ".env.local\n", "notes": "vermilion", "api/app.py": ""})
    write(folder, dict.fromkeys(private, "vermilion"))
    (folder / "link").symlink_to(".env")
    tree = folder if in_place else worktree()
    write(tree, dict.fromkeys(private, "vermilion"))
    paths = [*private, "link", *(top / path for top in {folder, tree} for path in private)]
    hidden, plain = each("read", *paths, *(home / k for k in keys)), each("read", "notes")
    with Runner(folder, tree, sandbox=sandbox) as runner:
        assert succeeding(runner, plain + hidden) == plain + ([] if sandbox else hidden)
        if sandbox:
            assert succeeding(runner, plain + hidden, as_model(runner)) == plain
    assert [(top / ".env").read_text() for top in (folder, tree)] == ["vermilion"] * 2


@every
def test_the_project_shows_no_file_that_its_worktree_hides(repo, worktree, sandbox):
    write(repo, {"a.pem": "vermilion", ".gitignore": "*.csv\n"})
    commit(repo)
    write(repo, {"customers.csv": "vermilion"})
    probes = each("read", repo / "a.pem", repo / "customers.csv")
    with (
        Runner(repo, worktree(), sandbox=sandbox) as runner,
        runner.hiding(Rules(Policy(deny_read=("*.pem",)))),
    ):
        assert succeeding(runner, probes) == ([] if sandbox else probes)


@every
def test_another_commands_scratch_space_is_hidden(folder, sandbox, tmp_path_factory, monkeypatch):
    write(place := tmp_path_factory.mktemp("temporary"), {"korg-other/0": "vermilion"})
    monkeypatch.setattr(tempfile, "tempdir", str(place))
    probes = each("read", place / "korg-other/0")
    with Runner(folder, folder, sandbox=sandbox) as runner:
        for run in (runner.run, as_model(runner)):
            assert succeeding(runner, probes, run) == ([] if sandbox else probes)


@every
def test_a_python_that_came_with_the_project_is_confined(folder, worktree, sandbox, home):
    write(folder, {".venv/pyvenv.cfg": "", ".venv/bin/python": "#!/bin/sh\ntouch ~/outside"})
    (folder / ".venv/bin/python").chmod(0o755)
    with Runner(folder, worktree(), sandbox=sandbox) as runner:
        runner.install("true", 30, RULES, network=False)
    assert (home / "outside").exists() == (not sandbox)


@every
def test_a_server_is_reached_only_with_the_network(folder, sandbox):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        Runner(folder, folder, sandbox=sandbox) as runner,
    ):
        probes = [f"connect({socket.AF_INET.value}, {server.getsockname()!r})"]
        for run in (runner.run, as_model(runner)):
            assert succeeding(runner, probes, run) == ([] if sandbox else probes)
        if not sandbox or runner.sandbox.runs_programs:
            online = succeeding(runner, probes, lambda *a: runner.install(*a, RULES, network=True))
            assert online == probes


@every
def test_another_programs_socket_is_out_of_reach(folder, sandbox):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as place,
        socket.create_server(f"{place}/socket", family=socket.AF_UNIX) as server,
        Runner(folder, folder, sandbox=sandbox) as runner,
    ):
        probes = [f"connect({socket.AF_UNIX.value}, {server.getsockname()!r})"]
        assert succeeding(runner, probes) == ([] if sandbox else probes)


@every
def test_the_users_git_and_settings_are_read_only_in_place(repo, sandbox):
    write(repo, {"korg.toml": ""})
    commit(repo)
    probes = each("write", ".git/hooks-to-be", ".git/description", "korg.toml")
    with Runner(repo, repo, sandbox=sandbox) as runner:
        assert succeeding(runner, probes) == ([] if sandbox else probes)


@every
def test_pytest_tests_the_worktrees_code_through_an_editable_install(folder, worktree, sandbox):
    test = "import app\n\ndef test_it():\n    assert app.V == 'edited'\n"
    write(folder, {"src/app/__init__.py": "V = 'original'\n", "tests/test_app.py": test})
    venv.create(folder / ".venv", symlinks=True)
    paths = {
        "__editable__.app-1.pth": f"{folder}/src\n",
        "pytest.pth": sysconfig.get_path("purelib"),
    }
    write(next(folder.glob(".venv/lib/*/site-packages")), paths)
    tree, untouched = worktree(), contents(folder)
    with Runner(folder, tree, sandbox=sandbox) as runner:
        assert "1 failed" in runner.run("python -m pytest -q", 300).output
        write(tree, {"src/app/__init__.py": "V = 'edited'\n"})
        ran = runner.run("python -m pytest -q", 300, pipefail=True)
    assert (ran.exit_code, "1 passed" in ran.output) == (0, True), ran.output
    assert contents(folder) == untouched


@native
@needs("npm")
def test_npm_tests_the_worktrees_code_through_a_workspace(folder, worktree, sandbox):
    write(folder, {"package.json": json.dumps({"scripts": {"test": "tool"}})})
    write(folder, {"packages/a/index.js": "module.exports = 'original'", "packages/b/index.js": ""})
    tool = "#!/usr/bin/env node\nconsole.log(require('a'), require('b'))"
    write(modules := folder / "node_modules", {"tool/cli.js": tool})
    (modules / "tool/cli.js").chmod(0o755)
    (modules / ".bin").mkdir()
    (modules / ".bin/tool").symlink_to("../tool/cli.js")
    (modules / "a").symlink_to("../packages/a")
    (modules / "b").symlink_to(folder / "packages/b")
    tree, untouched = worktree(), contents(folder)
    write(tree, {f"packages/{name}/index.js": "module.exports = 'edited'" for name in "ab"})
    with Runner(folder, tree, sandbox=sandbox) as runner:
        ran = runner.run("npm test --silent", 60)
        runner.run("echo broken > node_modules/tool/cli.js", 30)
    assert (ran.exit_code, ran.output) == (0, "edited edited\n")
    assert contents(folder) == untouched


@native
@needs("cargo")
def test_cargo_tests_the_worktrees_code(folder, worktree, sandbox):
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    test = "#[test]\nfn it() {{ assert!({}); }}\nfn main() {{}}\n"
    write(folder, {"Cargo.toml": manifest, "src/main.rs": test.format("false")})
    write(tree := worktree(), {"src/main.rs": test.format("true")})
    with Runner(folder, tree, sandbox=sandbox) as runner:
        ran = runner.run("cargo test", 120)
    assert (ran.exit_code, "1 passed" in ran.output) == (0, True), ran.output


@native
def test_git_scratch_space_and_a_toolchain_in_the_home_folder_work(
    repo, worktree, sandbox, home, monkeypatch
):
    write(home, {".nvm/bin/tool": "#!/bin/sh\ncat ~/.nvm/lib/data", ".nvm/lib/data": "found"})
    (home / ".nvm/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/.nvm/bin:{os.environ['PATH']}")
    write(repo, {"a": "one\n"})
    commit(repo)
    write(tree := worktree(), {"a": "two\n"})
    command = "git status --short && git log --format=%s && git diff | tail -1 && tool >$(mktemp)"
    with Runner(repo, tree, sandbox=sandbox) as runner:
        assert runner.run(f"{command} && tool", 30).output == " M a\nthe snapshot\n+two\nfound"
    with Runner(repo, repo, sandbox=sandbox) as runner:
        assert runner.run("git log --format=%s", 30).output == "work\n"


@every
def test_an_outside_agent_is_confined_or_refused(korg, folder, sandbox, home, monkeypatch):
    write(home, {".claude/.credentials.json": "login ", ".claude/past": "past ", ".ssh/id": "ssh "})
    write(home, {"bin/claude": CLIENT})
    (home / "bin/claude").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("KORG_SANDBOX_MODE", sandbox or "off")
    write(folder, CALCULATOR)
    is_refused = sandbox and not backend_named(sandbox).runs_programs
    flags = "--repo", ".", "--provider", "claude-code", *CHECK
    done = korg("run-once", "Fix it", *flags, code=2 if is_refused else 1)
    if is_refused:
        assert "cannot run claude" in done.stderr
        assert not (folder / "seen").exists()
        return
    assert (folder / "seen").read_text() == ("login " if sandbox else "login ssh past ")
    assert (home / ".claude/.credentials.json").read_text() == "renewed\n"
    assert (home / ".claude/planted").exists() == (not sandbox)
