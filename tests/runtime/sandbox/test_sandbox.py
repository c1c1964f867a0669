import os
import socket
import tempfile

import pytest

from korg.errors import KorgError
from korg.runtime.commands.runner import Runner
from tests.support.folders import commit, contents, write
from tests.support.sandboxes import works

# Most tests run unconfined as well, to show that it is the sandbox that stops the command.


def test_only_the_folder_and_scratch_space_are_writable(folder, worktree, sandbox, home, tmp_path):
    with Runner(folder, tree := worktree(), sandbox=sandbox) as runner:
        assert runner.run("touch inside && mktemp", 30).exit_code == 0
        runner.run(f"touch {home}/outside {tmp_path}/outside", 30)
    assert (tree / "inside").exists()
    assert not (folder / "inside").exists()
    assert (home / "outside").exists() == (tmp_path / "outside").exists() == (not sandbox)


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX], ids=["tcp", "unix"])
def test_a_local_server_is_unreachable(folder, sandbox, family):
    with tempfile.TemporaryDirectory(dir="/tmp") as place, socket.socket(family) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else f"{place}/socket")
        server.listen()
        connect = f"import socket; socket.socket({family.value}).connect({server.getsockname()!r})"
        with Runner(folder, folder, sandbox=sandbox) as runner:
            assert runner.run(f'python -c "{connect}"', 30).exit_code == (1 if sandbox else 0)


def test_keys_settings_and_private_files_are_hidden(folder, sandbox, home):
    secrets = [".korg/issuer.ed25519", ".config/korg/korg.toml", ".ssh/id_ed25519", ".netrc"]
    write(home, dict.fromkeys(secrets, "# secret\n") | {"notes": "plain\n"})
    write(folder, {".gitignore": ".env.local\n", ".env.example": "plain\n", "api/app.py": ""})
    write(folder, {".env": "secret\n", "api/.env.local": "secret\n"})
    names = " ".join(f"~/{name}" for name in [*secrets, "notes"])
    with Runner(folder, folder, sandbox=sandbox) as runner:
        output = runner.run(f"cat {names} .env api/.env.local .env.example", 30).output
    assert (output.count("secret"), output.count("plain")) == (0 if sandbox else 6, 2)


def test_the_users_git_and_settings_are_read_only_in_place(repo, sandbox):
    write(repo, {"korg.toml": ""})
    commit(repo)
    before = contents(repo, skip=())
    with Runner(repo, repo, sandbox=sandbox) as runner:
        assert runner.run("git log --format=%s", 30).output == "work\n"
        runner.run("git tag new; echo >> korg.toml", 30)
    assert (contents(repo, skip=()) == before) == bool(sandbox)


def test_git_can_be_read_in_a_worktree(repo, worktree, sandbox):
    write(repo, {"a": "one\n"})
    commit(repo)
    write(tree := worktree(), {"a": "two\n"})
    with Runner(repo, tree, sandbox=sandbox) as runner:
        ran = runner.run("git status --short && git log --format=%s && git diff | tail -1", 30)
    assert ran.output == " M a\nthe snapshot\n+two\n"


def test_a_toolchain_in_the_home_folder_works(folder, sandbox, home, monkeypatch):
    write(home, {".nvm/bin/tool": "#!/bin/sh\ncat ~/.nvm/lib/data", ".nvm/lib/data": "found"})
    (home / ".nvm/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/.nvm/bin:{os.environ['PATH']}")
    with Runner(folder, folder, sandbox=sandbox) as runner:
        assert runner.run("tool", 30).output == "found"


def test_a_bubblewrap_that_cannot_start_is_an_error_and_not_a_failed_command(
    folder, tmp_path, monkeypatch
):
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert not works("bubblewrap")
    with (
        pytest.raises(KorgError, match="no namespaces"),
        Runner(folder, folder, sandbox="bubblewrap"),
    ):
        pass
