import os

import pytest

from korg.errors import KorgError
from korg.runtime.checks import run_check
from korg.runtime.commands import Runner
from korg.runtime.environment import environment_files
from korg.runtime.sandbox import backend_named, base_request, bubblewrap, choose_sandbox
from korg.settings import Policy, load_settings
from tests.support.folders import write
from tests.support.sandboxes import usual_sandbox

DENIED = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"


@pytest.fixture
def denied_bubblewrap(tmp_path, monkeypatch):
    write(tmp_path, {"bin/bwrap": f"#!/bin/sh\necho '{DENIED}' >&2; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


def test_auto_takes_the_strongest_and_off_takes_none(folder):
    assert choose_sandbox(Policy(), folder) == usual_sandbox()
    assert choose_sandbox(Policy(sandbox="off"), folder) is None


def test_a_back_end_that_cannot_start_is_passed_over_or_an_error(folder, denied_bubblewrap):
    assert choose_sandbox(Policy(), folder) != "bubblewrap"
    with pytest.raises(KorgError, match=f"asks for the bubblewrap sandbox.*{DENIED}"):
        choose_sandbox(Policy(sandbox="bubblewrap"), folder)
    with pytest.raises(KorgError, match=DENIED), Runner(folder, folder, sandbox="bubblewrap"):
        pass


@pytest.mark.parametrize("restricts", [True, False])
def test_apparmor_is_named_where_it_restricts(denied_bubblewrap, tmp_path, monkeypatch, restricts):
    write(tmp_path, {"switch": f"{restricts:d}\n"})
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "switch")
    reason, fix = backend_named("bubblewrap").obstacle()
    assert ("AppArmor" in reason, "bwrap-userns-restrict" in fix) == (restricts, restricts)


@pytest.mark.parametrize(
    ("users", "projects", "chosen"),
    [
        ("off", "landlock", "landlock"),
        ("auto", "require", "require"),
        ("auto", "bubblewrap", "bubblewrap"),
        ("auto", "landlock", "auto"),
        ("auto", "wasm", "wasm"),
        ("require", "bubblewrap", "require"),
        ("bubblewrap", "require", "bubblewrap"),
        ("wasm", "auto", "wasm"),
    ],
)
def test_a_project_cannot_weaken_the_users_choice(folder, home, users, projects, chosen):
    write(home, {".config/korg/korg.toml": f"policy.sandbox = '{users}'"})
    write(folder, {"korg.toml": f"policy.sandbox = '{projects}'"})
    settings = load_settings(folder)
    assert (settings.policy.sandbox, bool(settings.notices)) == (chosen, chosen != projects)


def test_the_environment_names_a_back_end(folder, monkeypatch):
    write(folder, {"korg.toml": "policy.sandbox = 'require'"})
    monkeypatch.setenv("KORG_SANDBOX_MODE", "Landlock")
    assert load_settings(folder).policy.sandbox == "landlock"


def test_a_worktrees_git_file_that_leads_elsewhere_opens_nothing(folder, worktree, home, tmp_path):
    def readable():
        return base_request(folder, tree, tree, environment_files(folder), tmp_path, {}).read

    tree = worktree()
    assert home / ".korg/run/repository/.git" in readable()
    write(tree, {".git": "gitdir: own", "own/HEAD": "", "own/commondir": str(home / ".korg/a")})
    assert not [path for path in readable() if path.is_relative_to(home / ".korg")]


def test_wasm_is_not_taken_for_a_project_that_a_worker_lacks(folder):
    assert backend_named("wasm").cannot_run(folder, "python -m unittest")
    write(folder, {"test_a.py": ""})
    assert not backend_named("wasm").cannot_run(folder, "python -m unittest")


@pytest.mark.parametrize(("more", "verdict"), [("", "unavailable"), ("; echo 1 failed", "failed")])
def test_a_check_is_unavailable_if_only_bubblewrap_spoke(folder, more, verdict):
    with Runner(folder, folder, sandbox=None) as runner:
        assert run_check(runner, f"echo '{DENIED}'{more}; exit 1", 30).verdict == verdict
