from korg.history.record.calls import Call
from tests.support.histories import edit, json_of, session
from tests.support.hooking import Agent


def test_sessions_of_every_kind_are_summed_up(folder, korg):
    with session(folder) as recorder:
        edit(recorder, {"x": "1"})
        turn = Call("agent:a", "llm_inference", {"prompt_tokens": 30})
        recorder.call(turn, {"completion_tokens": 12})
    agent = Agent(folder)
    agent.prompt("Tidy [bold]up\x1b[2J")
    agent.step({"a": "1", "b": "1"})
    agent.begin({"a": "2"})
    agent.send("Stop")
    run, hooked = json_of(korg, "sessions")
    assert (run["steps"], run["tokens"], run["prompt"]) == (1, 42, "write_file x")
    expected = {"agent": "agent:claude-code", "steps": 2, "paths": ["a", "b"], "gaps": 1}
    assert hooked.items() >= (expected | {"tokens": None, "recorded_by": ["korg:hook"]}).items()
    shown = korg("sessions", "-n", 1).stdout
    assert "Tidy [bold]up\\x1b[2J" in shown
    assert "claude-code · 2 steps · 2 files · 1 gap" in shown
    assert "run-1" not in shown
