import json
from pathlib import Path

from korg.agents.copilot import AGENT
from korg.capture.hooks.handling import handle
from korg.capture.setup.plans import plan_install
from korg.history.events import AgentToolCall
from korg.history.project.enrolment import enrol
from tests.agents.copilot.samples import hooks


def test_equal_calls_of_one_reply_are_two_steps(project, folder):
    enrol(project, "copilot")
    for name in ("edit_start", "edit_start", "edit_end", "edit_end"):
        handle("copilot", json.dumps(hooks(str(folder))[name]).encode())
    assert [call.tool for call in AgentToolCall.find(project.ledger)] == ["edit", "edit"]


def test_it_is_recorded_once_when_it_also_runs_claude_codes_hook(project, folder):
    (AGENT.sessions / "s1").mkdir(parents=True)
    plan_install(AGENT, None).apply()
    own = hooks(str(folder))["prompt"]
    imitated = {"hook_event_name": "UserPromptSubmit", "session_id": "s1", "cwd": str(folder)}
    imitated |= {"timestamp": "2026-12-31T12:58:43.196Z", "prompt": own["prompt"]}
    for name, payload in (("copilot", own), ("claude", imitated)):
        enrol(project, name)
        handle(name, json.dumps(payload).encode())
    assert [call.event.session for call in AgentToolCall.find(project.ledger)] == ["copilot-s1"]


def test_a_stop_waits_until_the_log_has_noted_it(folder):
    sent = {"sessionId": "s1", "stopReason": "end_turn", "timestamp": 1798723877221}
    stop = AGENT.hooks.parse(sent | {"cwd": str(folder)})
    log = Path(stop.transcript_path)
    log.parent.mkdir(parents=True)
    log.write_text("{}\n" * 50_000)
    assert AGENT.hooks.transcript_lags(stop, bool)
    with log.open("a") as file:
        file.write(f'{{"type":"hook.start","data":{{"input":{{"timestamp":{stop.timestamp}}}}}}}\n')
    assert not AGENT.hooks.transcript_lags(stop, bool)
