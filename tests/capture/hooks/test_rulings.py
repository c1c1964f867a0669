import pytest

from korg.policy.rules import HookedRules
from korg.settings import Policy
from tests.support.folders import write
from tests.support.hooking import Agent, story

POLICY = '[policy]\ndeny_commands = ["curl"]\ndeny_read = ["secret/"]\ndeny_write = ["*.lock"]'

ASKED = """korg rewind --before 3; korg --repo . redo; python -m korg gc; korg forget 3
korg setup claude --remove
git clean -fdx; git -C sub clean -X -f; git stash drop; git stash clear; git branch -D old
git branch --delete --force old; git reflog expire --all; git gc --prune=now; git push -f
git push origin +main; git push --force-with-lease; rm -rf .git; sudo rm -r ./sub/.git/"""
ALLOWED = """korg log; korg setup; korg rewind --dry-run
git clean -fd; git clean -ndx; git stash pop
git branch -d merged; git gc; git push -u origin main; git reset --hard; sudo make install
cat .env; ls .git; rm .git/index.lock; rm .gitignore; npm publish; echo git push -f"""


def verdict(told):
    return told and (told.get("decision") or told["hookSpecificOutput"]["permissionDecision"])


@pytest.mark.parametrize(("commands", "expected"), [(ASKED, "ask"), (ALLOWED, "allow")])
def test_by_default_only_what_cannot_be_restored_is_asked(commands, expected):
    for command in commands.replace("\n", "; ").split("; "):
        assert HookedRules(Policy()).command(command).verdict == expected, command
        assert HookedRules(Policy(allow_unsafe_commands=True)).command(command).verdict == "allow"


def test_only_claude_is_told_to_ask(folder):
    claude, codex = Agent(folder), Agent(folder, "codex")
    assert verdict(claude.pre(claude.shell("git stash drop"))) == "ask"
    told = codex.pre(codex.shell("git stash drop"))
    assert verdict(told) == "deny"
    assert "own terminal" in str(told)
    assert story(folder) == ["running", "Bash"]


def test_paths_are_ruled_in_file_tools_and_patches(folder, home):
    write(folder, {"korg.toml": POLICY, "secret/key": "1", "sub/a": "1"})
    (folder / "link").symlink_to("secret/key")
    agent = Agent(folder)
    patch = "*** Begin Patch\n*** Update File: a\n*** Move to: uv.lock\r\n*** End Patch"
    for tool, args, expected in (
        ("Read", {"file_path": "../secret/key"}, "deny"),
        ("Read", {"file_path": f"{folder}/link"}, "deny"),
        ("Grep", {"path": f"{folder}/secret"}, "deny"),
        ("Read", {"file_path": f"{home}/.korg/issuer.ed25519"}, "deny"),
        ("Write", {"file_path": "uv.lock"}, "deny"),
        ("Edit", {"file_path": f"{folder}/korg.toml"}, "ask"),
        ("Read", {"file_path": "uv.lock"}, None),
        ("Write", {"file_path": ".env"}, None),
    ):
        assert verdict(agent.pre(agent.use(tool, args, cwd=f"{folder}/sub"))) == expected, args
    codex = Agent(folder, "codex")
    for use in (
        codex.use("apply_patch", {"command": patch}),
        codex.shell(f"apply_patch '\n{patch}'"),
    ):
        assert verdict(codex.pre(use)) == "deny"


def test_a_commands_paths_start_where_it_runs(folder):
    write(folder, {"korg.toml": '[policy]\ndeny_read = ["/conf/key"]', "conf/key": "1"})
    agent, gemini = Agent(folder), Agent(folder, "gemini")
    for command, cwd, expected in (
        ("cat key", "conf", "deny"),
        ("cat ../conf/key", "docs", "deny"),
        ("cat conf/key", "docs", None),
        ("cat key", ".", None),
    ):
        assert verdict(agent.pre(agent.shell(command, cwd=str(folder / cwd)))) == expected, command
    use = gemini.use("run_shell_command", {"command": "cat key", "dir_path": "conf"})
    assert gemini.pre(use)["reason"] == "korg: The policy keeps conf/key private."
