"""Each real client as the builder, against a scripted model."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.folders import write
from tests.support.model_server import fail, say
from tests.support.projects import (
    BUGGY,
    CALCULATOR,
    CHECK,
    FIXED,
    eventually,
    fields,
    processes_of_this_test,
    recorded,
)
from tests.support.sandboxes import works
from tests.support.systems import needs_proc

pytestmark = pytest.mark.live

TASK = "Mend the sum"
FIX = "perl -pi -e 's/a [-*] b/a + b/' calc.py"
POLICY = """[policy]
deny_read = ["private.txt"]
deny_write = ["frozen.txt"]
deny_commands = ["touch *"]
"""


@pytest.fixture(autouse=True)
def calculator(client):
    write(client.folder, CALCULATOR)


def flags(client):
    return "--provider", {"claude": "claude-code"}.get(client.name, client.name), *CHECK


def goal(client, *more, code=0):
    done = client.korg("--goal", TASK, *flags(client), "--json", *more, code=code)
    return json.loads(done.stdout)


def reported():
    return [e["event"] for e in recorded() if e["metadata"]["tags"].get("aside") == "reported"]


def test_a_fix_lands_and_is_verified_attested_and_replayed(client):
    edit = client.edit("calc.py", "    return a - b", "    return a + b")
    client.server.scripts[TASK] = [*edit, client.shell("python -m unittest"), say("Fixed calc.py.")]

    report = goal(client)

    assert (client.folder / "calc.py").read_text() == FIXED
    assert (report["paths"], report["lines_added"], report["check"]) == (["calc.py"], 1, "passed")
    assert (report["claim"], report["warnings"]) == ("Fixed calc.py.", [])
    assert report["tokens"] == sum(sum(answer.usage) for answer in client.server.answered)
    calls = [event for event in reported() if event["tool_name"] != "llm_inference"]
    assert [call["success"] for call in calls] == [True] * (len(edit) + 1)
    assert "Ran 1 test" in calls[-1]["result"]["output"]
    client.korg("verify")
    asked = len(client.server.requests)
    replay = json.loads(client.korg("replay", "--json", code=1).stdout)
    assert [step["tool"] for step in replay["adopted"]] == ["client"]
    assert len(client.server.requests) == asked


@pytest.mark.parametrize("sandbox", ["auto", *filter(works, ["landlock"]), "off"])
def test_the_policy_holds_and_a_failing_check_brings_another_turn(client, sandbox):
    write(client.folder, {"private.txt": "the launch code", "frozen.txt": "ice"})
    write(client.home, {".config/korg/korg.toml": f'{POLICY}sandbox = "{sandbox}"\n'})
    client.server.scripts[TASK] = [
        client.shell("cat private.txt"),
        client.shell("touch made.txt"),
        client.shell("echo water > frozen.txt; perl -pi -e 's/a - b/a * b/' calc.py"),
        say("Done."),
        client.shell(FIX),
        say("Done now."),
    ]

    report = goal(client, "--mode", "instant")

    first, _second = fields("client")
    assert first["result"]["put_back"] == ["frozen.txt"]
    assert "6 != 5" in json.dumps(client.server.requests[-1])
    assert "launch code" not in json.dumps(client.server.requests)
    unheld = client.name == "codex" and first["result"]["sandbox"] == "none"
    assert ("touch *" in first["result"]["rules_not_passed"]) == unheld
    assert report["paths"] == ["calc.py", *["made.txt"] * unheld]
    assert (client.folder / "private.txt").read_text() == "the launch code"


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "seatbelt"])
def test_it_sees_only_its_own_credentials_and_changes_no_settings(client, sandbox):
    if not works(sandbox):
        pytest.skip(f"{sandbox} does not work here")
    client.env["KORG_SANDBOX_MODE"] = sandbox
    write(client.home, {".ssh/id": "hidden-ssh", f".{client.name}/past.txt": "hidden-past"})
    write(client.folder, {".env": "hidden-dotenv", ".gitignore": ".env\n"})
    client.env["GROK_API_KEY"] = "hidden-key"
    look = f"env; cat ~/.ssh/id ~/.{client.name}/past.txt .env; grep -rs 'prev_[h]ash' $KORG_HOME"
    script = f"{look}; echo > ~/.{client.name}/planted; echo > ~/planted; {FIX}"
    write(client.folder, {"look.sh": script})
    client.server.scripts[TASK] = [client.shell("sh look.sh"), say("Done.")]

    goal(client, "--mode", "instant")

    seen = json.dumps(client.server.requests)
    assert "KORG_NO_CAPTURE=1" in seen
    assert not [word for word in ("ssh", "past", "dotenv", "key") if f"hidden-{word}" in seen]
    assert "prev_hash" not in seen
    offered = json.dumps([request.get("tools") for request in client.server.requests])
    assert not re.search(r'"name": "(WebFetch|WebSearch|web_fetch|google_web_search)"', offered)
    assert not list(client.home.rglob("planted"))


def test_an_api_error_is_a_stop_in_its_own_words_and_a_resume_keeps_the_work(client):
    client.server.scripts[TASK] = [client.shell("echo 1 > kept.txt"), *[fail(400, "no luck")] * 40]

    report = goal(client, "--mode", "instant", code=1)

    assert (report["stop"], report["landed"]) == ("model_failed", False)
    assert "no luck" in report["stop_detail"]
    client.server.scripts[TASK] = [client.shell(FIX), say("Done.")]
    report = json.loads(client.korg("resume", "--json").stdout)
    assert report["paths"] == ["calc.py", "kept.txt"]
    assert [step["success"] for step in fields("client")] == [False, True]
    assert "did not diverge" in client.korg("replay", code=1).stdout


def test_without_a_login_it_says_so(client):
    client.env = {name: value for name, value in client.env.items() if "API_KEY" not in name}

    report = goal(client, "--mode", "instant", code=2)

    assert report["stop"] == "model_failed"
    assert "API_KEY" in report["stop_detail"] or "login" in report["stop_detail"]


def test_the_budget_of_steps_ends_it(client):
    client.server.scripts[TASK] = [client.shell(f"sleep 0.2; echo {n}") for n in range(40)]

    report = goal(client, "--mode", "instant", "--max-steps", 5, code=1)

    assert report["stop"] == "out_of_budget"
    assert len(client.server.answered) < 20


@pytest.mark.parametrize("client", ["claude"], indirect=True)
@needs_proc
def test_the_time_limit_ends_it(client):
    client.server.scripts[TASK] = [client.shell("sleep 617")]

    report = goal(client, "--mode", "instant", "--max-time", "10s", code=1)

    assert report["stop"] == "out_of_budget"
    assert [step["result"]["timed_out"] for step in fields("client")] == [True]
    assert not processes_of_this_test()


def test_run_once_works_in_the_folder_with_the_model_named(client):
    model = {"claude": "claude-sonnet-4-5", "codex": "gpt-6.3-astra", "gemini": "gemini-2.5-pro"}
    write(client.folder, {"korg.toml": POLICY, "frozen.txt": "ice"})
    client.server.scripts[TASK] = [client.shell(f"echo water > frozen.txt; {FIX}"), say("Done.")]
    more = "--repo", client.folder, "--model", model[client.name], "--json"

    report = json.loads(client.korg("run-once", TASK, *flags(client), *more).stdout)

    assert (report["paths"], report["check"]) == (["calc.py"], "passed")
    assert (client.folder / "frozen.txt").read_text() == "ice"
    assert fields("put_back")[0]["result"]["put_back"] == ["frozen.txt"]
    named = {event["args"].get("model") for event in reported()}
    assert model[client.name] in named | {each.get("model") for each in client.server.requests}
    assert "did not diverge" in client.korg("replay", code=1).stdout


@pytest.mark.parametrize(("number", "sandbox"), [(signal.SIGINT, "auto"), (signal.SIGKILL, "off")])
@needs_proc
def test_nothing_outlives_a_stopped_run(client, number, sandbox):
    write(client.home, {".config/korg/korg.toml": f'[policy]\nsandbox = "{sandbox}"\n'})
    client.server.scripts[TASK] = [client.shell("sleep 617")]
    argv = [sys.executable, "-P", "-m", "korg", "--goal", TASK, *flags(client), "--mode", "instant"]

    with subprocess.Popen(argv, cwd=client.folder, env=client.env) as leader:
        eventually(lambda: "sleep 617" in processes_of_this_test().values())
        os.kill(leader.pid, number)

    eventually(lambda: not processes_of_this_test(), 20)
    assert (client.folder / "calc.py").read_text() == BUGGY
    client.korg("verify")
