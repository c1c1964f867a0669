"""A hook does the same through the resident as it does alone."""

import json
import mmap
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from korg.agents.registry import agent_named
from korg.capture.hooks.faults import log_path, recent_faults
from korg.durable import Lock
from korg.history.project.projects import project_at
from korg.ledger.keys import key_path
from tests.support.folders import contents, git, write
from tests.support.hooking import Agent, entries, story
from tests.support.residents import until
from tests.support.watchers import WATCHERS

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc or prlimit")
SECRET = "ghp_" + "a1B2" * 9
BUSY_ONCE = """
def deliver(*args, deliver=deliver, seconds=[1.5]):
    from time import monotonic
    end = monotonic() + (seconds.pop() if seconds else 0)
    while monotonic() < end:
        pass
    return deliver(*args)
"""


def work(agent):
    folder = agent.folder
    write(folder, {"src/a.py": "1", ".gitignore": "*.log\n"})
    agent.send("SessionStart")
    agent.prompt(f"Use {SECRET}", prompt_id="p1")
    agent.step({"src/a.py": "2", "new/deep/b.py": "é", "x.log": ""})
    write(folder, {"by-hand": ""})
    use = agent.begin()
    (folder / "new").rename(folder / "moved")
    agent.post(use, "output\n" * 100_000, duration_ms=5)
    agent.step({"korg.toml": '[policy]\ndeny_commands = ["curl"]\n[snapshot]\ninclude = ["*.log"]'})
    answers = [agent.pre(agent.shell(command)) for command in ("curl x", "git clean -fdx")]
    agent.step({"x.log": "now included"})
    agent.send("Stop")
    agent.send("SessionEnd")
    with project_at(folder) as project:
        events = list(project.ledger.find(after=1))
    # Private parts are salted by their store, so they are compared by their order of appearance.
    numbers = {}
    for snapshot in filter(None, (e.body.get(key) for e in events for key in ("before", "after"))):
        snapshot["private"] = numbers.setdefault(snapshot["private"], len(numbers))
    assert len(numbers) == 3
    timeless = {"duration_ms": 0, "timestamp": 0}
    told = [(e.type, e.session, e.tag("source_id"), e.body | timeless) for e in events]
    return answers, told


@pytest.mark.parametrize("watcher", WATCHERS)
def test_both_paths_give_the_same_answers_and_events(hooked, tmp_path, monkeypatch, watcher):
    monkeypatch.setenv("KORG_TEST_WATCHER", watcher)
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
    agent = hooked(tmp_path / "one").warm()
    answers, events = work(agent)
    assert (answers, events) == work(Agent(tmp_path / "other"))
    assert agent.direct == 0
    verdicts = [answer["hookSpecificOutput"]["permissionDecision"] for answer in answers]
    assert verdicts == ["deny", "ask"]
    assert "nobody by-hand" in story(agent.folder)
    assert SECRET not in json.dumps(events)


def test_each_hook_has_its_own_environment(agent, monkeypatch, tmp_path):
    strict = {"korg/korg.toml": '[policy]\ndeny_commands = ["curl"]', "git/ignore": "*.tmp"}
    write(tmp_path / "config", strict)
    agent.step({"a": ""})
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", "../config")
        assert agent.pre(agent.shell("curl x"))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        agent.step({"b": "", "b.tmp": ""})
        patch.setenv("KORG_ALLOW_UNSAFE_COMMANDS", "1")
        agent.step({}, command="git clean -fdx")
    assert story(agent.folder)[-2] == "Bash b"
    agent.step({}, command="curl x")
    assert agent.pre(agent.shell("git clean -fdx"))
    assert agent.direct == 0

    before = len(entries(agent.folder))
    monkeypatch.setenv("KORG_NO_CAPTURE", "1")
    agent.prompt()
    assert len(entries(agent.folder)) == before


def test_what_is_not_its_own_goes_to_the_direct_hook(agent, tmp_path):
    (tmp_path / "other").mkdir()
    pid, other = agent.pid(), Agent(tmp_path / "other")
    assert agent.send("KorgProbe") == {"korg": "ok"}
    agent.send("PreToolUse")
    assert "names no tool" in recent_faults(project_at(agent.folder))[0].message
    agent.send("SessionEnd", cwd=str(other.folder), session_id="s2")
    assert entries(other.folder)
    assert (agent.direct, agent.pid()) == (3, pid)


def test_a_stop_finds_a_write_that_no_watcher_sees(agent):
    agent.step({"mapped": "0"})
    with open(agent.folder / "mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        agent.step({})
        memory[:] = b"1"
        agent.send("Stop")
        until(lambda: story(agent.folder)[-1] == "nobody mapped")
    assert agent.direct == 0


@linux
def test_other_commands_change_the_store_while_it_runs(agent, korg):
    folder = agent.folder
    agent.step({"a": "1"})
    first, seq = contents(folder), entries(folder)[-1].event.seq
    agent.step({"a": "2", "leak.txt": "hunter2-hunter2"})
    korg("gc")
    agent.step({"b": "1"})
    korg("rewind", "--seq", seq, "--yes")
    assert contents(folder) == first
    korg("forget", "leak.txt", "--yes")
    held = []
    for fd in list(os.scandir(f"/proc/{agent.pid()}/fd")):
        # The connection that asked for the pid is being closed.
        with suppress(FileNotFoundError):
            held.append(os.readlink(fd))
    with open(f"/proc/{agent.pid()}/maps") as maps:
        assert not [line for line in [*held, *maps] if "snapshots.git" in line]
    agent.step({"b": "1"})
    assert story(folder)[-1] == "Bash b"

    key_path().unlink()
    agent.step({"c": "1"})
    project = project_at(folder)
    shutil.rmtree(project.path / "cache")
    agent.step({"d": "1"})
    with project:
        lost_key = project.ledger.last(type="SignerChanged").body["previous"]
    assert (story(folder)[-1], agent.direct) == ("Bash d", 0)
    assert f"--accept {lost_key}" in korg("verify", code=1).stdout
    korg("seal", "key", "--accept", lost_key)
    korg("verify")


@pytest.mark.parametrize("moment", ["before", "after"])
def test_killed_before_or_after_it_records_a_prompt_counts_once(agent, moment):
    # With a fault to log, the resident takes the lock of the logs after it has recorded.
    write(agent.folder, {"korg.toml": "[broken"})
    log_path().parent.mkdir()
    lock = project_at(agent.folder).lock if moment == "before" else Lock(log_path().parent)
    pid = agent.pid()
    with lock.held():
        hook = agent.launch("UserPromptSubmit", prompt="Go. " * 100_000)
        agent.wait_until_blocked()
        assert ("user_prompt" in story(agent.folder)) == (moment == "after")
        os.kill(pid, signal.SIGKILL)
    agent.finish(hook)
    assert (story(agent.folder).count("user_prompt"), agent.direct) == (1, 1)


def test_one_that_hangs_is_killed_and_the_denial_holds(agent):
    agent.step({"korg.toml": '[policy]\ndeny_commands = ["curl"]'})
    pid = agent.pid()
    os.kill(pid, signal.SIGSTOP)
    told = agent.pre(agent.shell("curl x"))
    assert told["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert story(agent.folder) == ["Bash korg.toml", "Bash"]
    assert agent.pid() != pid


def test_one_that_is_busy_is_waited_for_also_by_the_next_hook(hooked, repo, installed):
    handling, client = (
        installed / "capture/hooks/handling.py",
        installed / "capture/resident/client.py",
    )
    sources = {path: path.read_text() for path in (handling, client)}
    client.write_text(sources[client].replace("LOOKS = 1.5", "LOOKS = 0.4"))
    handling.write_text(sources[handling] + BUSY_ONCE)
    try:
        agent = hooked(repo).warm()
        pid = agent.pid()
        for hook in [agent.launch("PreToolUse", **agent.shell()) for _ in range(2)]:
            agent.finish(hook)
        assert (agent.direct, agent.pid()) == (0, pid)
    finally:
        for path, source in sources.items():
            path.write_text(source)


@pytest.mark.parametrize("client", ["claude", "gemini"])
def test_a_denial_does_not_wait_for_the_lock_of_a_rewind(hooked, repo, client):
    agent = hooked(repo, client).warm()
    agent.step({"korg.toml": '[policy]\ndeny_commands = ["curl"]'})
    with project_at(repo).lock.held():
        assert "deny" in str(agent.pre(agent.shell("curl x")))
        assert entries(repo)[-1].event.body["result"].keys() == {"denied"}
    assert agent.direct == 0


@linux
def test_a_fault_in_the_resident_is_left_to_the_direct_hook(agent):
    agent.step({"a": "1"})
    use = agent.begin({"a": "2"})
    resource.prlimit(agent.pid(), resource.RLIMIT_FSIZE, (0, 0))
    agent.post(use)
    assert (story(agent.folder), agent.direct) == (["Bash a", "Bash a"], 1)


def test_an_ask_does_not_wait_for_the_lock_of_a_rewind(agent):
    with project_at(agent.folder).lock.held():
        assert "'ask'" in str(agent.pre(agent.shell("git stash drop")))


@pytest.mark.parametrize("way", ["resident", "module", "command"])
def test_a_hook_answers_though_its_input_stays_open(agent, way):
    words = {"module": ["korg.capture.hooks"], "command": ["korg", "hook"]}.get(way)
    command = [sys.executable, "-P", "-m", *words, "claude"] if words else agent.command
    use = agent.shell("git stash drop # " + '}\\"{é\\' * 30_000)
    data = json.dumps(json.loads(agent.payload("PreToolUse", **use)), indent=2).encode()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=agent.folder, bufsize=0, **pipes) as hook:
        for at in range(0, len(data), 997):
            hook.stdin.write(data[at : at + 997])
        assert hook.wait(60) == 0
        assert b'"ask"' in hook.stdout.read()


def test_one_resident_records_every_worktree(agent, hooked):
    git(agent.folder, "commit", "--allow-empty", "-m", "first")
    git(agent.folder, "worktree", "add", "--detach", "side")
    other = hooked(agent.folder / "side")
    other.session = "s2"
    other.prompt()
    for each, name in ((agent, "a"), (other, "b"), (agent, "c")):
        each.step({name: "1"})
    steps = entries(agent.folder, tool="Bash")
    assert [[change.path for change in step.changed_files] for step in steps] == [
        ["a"],
        ["b"],
        ["c"],
    ]
    assert steps[0].event.branch == steps[2].event.branch != steps[1].event.branch
    assert (agent.direct, other.direct) == (0, 1)


def guarded(agent):
    """Has the agent run the whole installed line, with its guard."""
    words = shlex.split(agent_named("claude", "setup").setup.command(everywhere=False))
    agent.command[:0] = words[: words.index(sys.executable)]
    return agent


def test_its_answer_passes_the_guard(hooked, folder):
    write(folder, {"korg.toml": '[policy]\ndeny_commands = ["curl"]'})
    agent = guarded(hooked(folder).warm())
    call = {"tool_name": "Bash", "tool_input": {"command": "curl x"}, "tool_use_id": "c"}
    told = agent.send("PreToolUse", **call)
    assert told["hookSpecificOutput"]["permissionDecision"] == "deny"


@linux
def test_a_hook_ends_when_the_client_kills_its_guard(hooked, folder, monkeypatch):
    monkeypatch.setenv("KORG_RESIDENT", "0")
    agent = guarded(hooked(folder))
    with project_at(folder) as project, project.lock.held():
        guard = agent.launch("UserPromptSubmit", prompt="Hello")
        children = Path(f"/proc/{guard.pid}/task/{guard.pid}/children")
        hook = until(children.read_text).strip()
        until(
            lambda: (
                f"-> FLOCK ADVISORY WRITE {hook} "
                in " ".join(Path("/proc/locks").read_text().split())
            )
        )
        guard.kill()
        # The pipes close only once the hook, which waits for the lock, has ended too.
        assert guard.communicate(timeout=60)[0] == b""


@linux
def test_so_does_one_that_waits_for_the_resident(agent):
    pid = agent.pid()
    with project_at(agent.folder) as project, project.lock.held():
        guard = guarded(agent).launch("UserPromptSubmit", prompt="Hello")
        agent.wait_until_blocked()
        guard.kill()
        assert guard.communicate(timeout=60)[0] == b""
    # A hook that stayed would have taken the resident for stuck.
    assert agent.pid() == pid


def test_the_direct_hook_takes_over_behind_the_guard(agent):
    os.kill(agent.pid(), signal.SIGSTOP)
    assert not guarded(agent).send("UserPromptSubmit", prompt="Hello")
    assert story(agent.folder).count("user_prompt") == 1


def test_an_input_beyond_a_limit_is_refused_and_the_resident_stays(agent):
    pid, deep = agent.pid(), json.loads("[" * 300 + "]" * 300)
    told = agent.pre(agent.use("Bash", {"command": "true", "pad": deep}))
    assert "levels deep" in told["hookSpecificOutput"]["permissionDecisionReason"]
    assert (entries(agent.folder)[-1].is_gap, agent.pid()) == (True, pid)


def test_a_step_right_after_a_prompt_gets_no_unreported_write_from_before(agent, tmp_path):
    agent.step({"d/shared": "old"})
    os.link(agent.folder / "d/shared", tmp_path / "link")
    (tmp_path / "link").write_text("mine")
    agent.prompt()
    agent.step({"d/new": ""})
    assert (story(agent.folder)[-2:], agent.direct) == (["nobody d/shared", "Bash d/new"], 0)
