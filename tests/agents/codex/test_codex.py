import json
import sys

from korg.history.project.stores import open_project
from korg.history.read.descriptions import describe
from korg.ledger.events import INFERENCE, PROMPT
from tests.support import transcripts as t
from tests.support.folders import write
from tests.support.hooking import Agent, entries

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

META = t.codex_row("session_meta", id="t1")


def test_a_commands_output_does_not_pass_for_its_exit_code(folder):
    agent = Agent(folder, "codex")
    agent.post(agent.begin(), "Exit code: 3")
    assert describe(entries(folder)[-1]).trouble == "exit code unknown"


def test_a_codex_exit_code_comes_from_its_rollout(folder, tmp_path):
    agent, rollout = Agent(folder, "codex"), tmp_path / "rollout.jsonl"
    use = agent.begin()
    item = {"type": "CommandExecution", "id": use["tool_use_id"], "exit_code": 3}
    row = {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}
    rollout.write_text(json.dumps(row) + "\n")
    agent.post(use, "boom", transcript_path=str(rollout))
    assert describe(entries(folder, tool="Bash")[0]).trouble == "exit 3"


def test_the_script_around_a_denied_codex_call_is_not_a_second_call(folder, tmp_path):
    write(folder, {"korg.toml": '[policy]\ndeny_commands = ["curl"]'})
    agent = Agent(folder, "codex")
    reason = agent.pre(agent.shell("curl x"))["hookSpecificOutput"]["permissionDecisionReason"]
    rows = [t.codex_row("session_meta", id="s1", cwd=str(folder))]
    for call, error in (("k1", f"Command blocked by PreToolUse hook: {reason}"), ("k2", "Typo")):
        asked = {"type": "custom_tool_call", "name": "exec", "input": call}
        told = {"type": "custom_tool_call_output", "output": f"Script failed\n{error}"}
        rows += [t.codex_row("response_item", call_id=call, **each) for each in (asked, told)]
    with open_project(folder) as project:
        t.imported(project, t.write(tmp_path / "rollout.jsonl", rows))
        assert [e.args for e in t.events(project) if e.tool == "exec"] == [{"input": "k2"}]


def test_a_compressed_rollout_is_the_same_as_a_plain_one(project, tmp_path):
    plain = t.write(tmp_path / "rollout.jsonl", [META, *t.codex_turn()])
    packed, cut = tmp_path / "rollout.jsonl.zst", tmp_path / "cut.zst"
    packed.write_bytes(zstd.compress(plain.read_bytes()))
    cut.write_bytes(packed.read_bytes()[:-9])
    assert t.imported(project, packed).events == 3
    assert (project.ledger.last().success, project.ledger.last().result["exit_code"]) == (False, 2)
    counts = t.imported(project, plain, cut)
    assert counts.events == 0
    assert "compressed data is damaged" in counts.skipped_files[str(cut)]


def test_a_forked_sub_agent_does_not_repeat_its_parents_history(project, tmp_path):
    parent = [META, *t.codex_turn()]
    fork = t.codex_row(
        "session_meta", id="t2", parent_thread_id="t1", subagent_history_start_ordinal=6
    )
    child = [fork, *parent, *t.codex_turn("Shear them", "k2")]
    t.write(tmp_path / "all/rollout-1-t1.jsonl", parent)
    t.write(tmp_path / "all/rollout-2-t2.jsonl", [r | {"ordinal": n} for n, r in enumerate(child)])
    assert t.imported(project, tmp_path / "all").sessions == {"codex-t1"}
    assert t.outline(project)[3:] == [(PROMPT, 1), (INFERENCE, 3), ("shell", 4)]
