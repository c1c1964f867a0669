import pytest

from korg.history.project.projects import project_at
from korg.policy.rules import HookedRules
from korg.settings import Policy
from tests.support.folders import write
from tests.support.hooking import Agent, entries, story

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


@pytest.mark.parametrize(("tool", "removal"), [("Monitor", "rm -rf ~"), ("PowerShell", "rd ~")])
def test_every_tool_that_runs_commands_is_ruled_and_is_a_step(folder, tool, removal):
    agent = Agent(folder)
    use = agent.use(tool, {"command": "make"})
    assert agent.pre(use) is None
    write(folder, {"a": "1"})
    agent.post(use, {"taskId": "1"})
    assert story(folder) == [f"{tool} a"]
    assert verdict(agent.pre(agent.use(tool, {"command": removal}))) == "ask"


def test_an_ask_outlasts_no_lock_and_its_step_says_what_is_unknown(folder, monkeypatch):
    monkeypatch.setattr("korg.capture.hooks.session.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("korg.capture.hooks.faults.PATIENCE_SECONDS", 0)
    agent = Agent(folder)
    agent.prompt()
    use = agent.shell("git stash drop")
    with project_at(folder).lock.held():
        assert verdict(agent.pre(use)) == "ask"
    write(folder, {"a": "1"})
    agent.post(use)
    assert sorted(story(folder)[1:]) == ["Bash", "nobody a"]
    assert "busy" in entries(folder)[-1].event.body["no_snapshot"]
    with project_at(folder).ledger.lock.held():
        assert verdict(agent.pre(agent.shell("git stash drop"))) == "ask"


@pytest.mark.parametrize("place", ["project", "user"])
@pytest.mark.parametrize(
    "typo",
    [("[policy]", "[policy"), ('["curl"]', '"curl"'), ("commands", "comands"), ("licy", "lcy")],
)
def test_a_typo_keeps_the_last_good_rules_and_is_told_once(folder, home, place, typo):
    where = folder if place == "project" else home / ".config/korg"
    good = f'openai.api_key = "made-up-key"\n{POLICY}'
    write(where, {"korg.toml": good})
    agent = Agent(folder)
    agent.prompt()
    write(where, {"korg.toml": good.replace(*typo)})
    first, second = (agent.pre(agent.shell("curl x")) for _ in range(2))
    assert (verdict(first), verdict(second)) == ("deny", "deny")
    assert str(where / "korg.toml") in first["systemMessage"]
    assert "systemMessage" not in second
    assert "last good rules" in Agent(folder, session="s2").send("Stop")["systemMessage"]
    assert not [p for p in (home / ".korg/settings").iterdir() if b"made-up" in p.read_bytes()]
    write(where, {"korg.toml": ""})
    assert agent.pre(agent.shell("curl x")) is None


def test_an_old_unknown_key_keeps_no_rule_that_the_user_removes(folder, korg):
    write(folder, {"korg.toml": f"colour = 1\n{POLICY}"})
    agent = Agent(folder)
    agent.prompt()
    write(folder, {"korg.toml": "colour = 1\n"})
    assert agent.pre(agent.shell("curl x")) is None
    assert "`colour`" in korg("status").stdout
