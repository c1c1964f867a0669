"""Records korg's own runs, against a scripted model, so that each kind of event occurs."""

from scripts.release_fixtures import agents
from scripts.release_fixtures.machine import TOP
from scripts.release_fixtures.scenes import CHECK, kill_campaign
from tests.release import pinned
from tests.support.folders import write
from tests.support.model_server import ModelServer, call, calls, fail
from tests.support.projects import BUGGY, FIXED, WRONG, eventually, served_by
from tests.support.swarm import Swarm, answer, writes

TASK = "Fix add in calc.py"
GOAL = ("--goal", TASK, *CHECK)
FIX = writes({"calc.py": FIXED})
POLICY = '[policy]\ndeny_write = ["frozen.txt"]\nask_commands = ["touch"]\n'


def record(machine, script, *args, code=0, provider="ollama"):
    """Put the bug back by hand, and run the command."""
    write(machine.app, {"calc.py": BUGGY})
    with ModelServer(script) as server:
        return machine.json(*args, *served_by(server, provider), code=code)


def runs(machine):
    """Returns the sessions that the tests replay."""
    write(machine.app, {"korg.toml": POLICY, "frozen.txt": "ice\n"})
    replayed = [conflicting_packages(machine), recovery(machine)]

    stuck = record(
        machine, Swarm(benjamin=writes({"calc.py": WRONG})), *GOAL, "--mode", "autonomous", code=1
    )
    machine.korg("apply", stuck["candidate"], "--yes")
    record(machine, Swarm(), *GOAL, "--mode", "research", "--max-steps", 2, code=1)
    record(machine, Swarm(benjamin=FIX), *GOAL, "--mode", "instant", "--cluster", "local", "-j", 1)

    write(machine.app, {"calc.py": BUGGY})
    kill_campaign(machine)
    record(machine, pinned.two_packages(pinned.NOTES_TURNS), "resume")

    write(machine.app, {"calc.py": BUGGY})
    machine.korg("run-once", TASK, "--repo", machine.app, *CHECK)
    outside_agent(machine)
    steered(machine)
    return [report["session"] for report in replayed]


def conflicting_packages(machine):
    """The model fails in the middle of the merge, and a resume goes on with it."""
    files = {"a": {"calc.py": FIXED}, "b": {"calc.py": WRONG}, "c": {"c.txt": "c"}}

    def builder(text):
        return next(writes(files[name]) for name in files if f"{name}-SIDE" in text)

    plan = answer(packages=[{"id": name, "task": f"{name}-SIDE"} for name in files])
    record(machine, Swarm(captain=plan, benjamin=builder, lucas=fail(400)), *GOAL, code=1)
    return record(machine, Swarm(lucas=FIX), "resume")


def recovery(machine):
    """The builder meets a busy server, uses each tool, is denied, and is rolled back."""
    looks = calls(
        call("list_files"),
        call("read_file", path="calc.py"),
        call("search", pattern="add"),
        call("write_file", path="frozen.txt", content="water\n"),
        call("write_file", path="test_more.py", content="import nonesuch\n"),
    )
    edits = calls(
        call("edit_file", path="calc.py", old="a - b", new="a + b"),
        call("delete_file", path="c.txt"),
        call("check"),
    )
    script = [fail(503), looks, edits, FIX[-1]]
    swarm = Swarm(benjamin=lambda _: script.pop(0) if script else FIX[-1])
    flags = ("--mode", "recovery", "--speculative")
    machine.env["ANTHROPIC_API_KEY"] = "made-up-key"
    return record(machine, swarm, *GOAL, *flags, provider="anthropic")


def outside_agent(machine):
    """A script stands in for Claude Code. It also writes a protected file, which is put back."""
    rows = [
        {"type": "system", "subtype": "init"},
        {"type": "assistant", "message": agents.anthropic_reply("m1", agents.TOOL_USE)},
        {"type": "user", "message": {"content": [agents.TOOL_RESULT]}},
        {"type": "assistant", "message": agents.anthropic_reply("m2", agents.TEXT)},
        {"type": "result", "result": "Fixed.", "usage": agents.ANTHROPIC_USAGE},
    ]
    stream = agents.lines(row | {"session_id": "outside"} for row in rows)
    source = f"sed -i 's/a - b/a + b/' calc.py; echo water > frozen.txt\ncat <<'END'\n{stream}END\n"
    pinned.install_program(TOP / "bin", "claude", source, "/bin/sh")
    write(machine.app, {"calc.py": BUGGY})
    machine.korg("run-once", TASK, "--repo", machine.app, *CHECK, "--provider", "claude-code")


def steered(machine):
    """Through the HTTP API: appended calls, a mode, answers to questions, an abort and a rewind."""
    write(machine.app, {"calc.py": BUGGY})
    swarm = Swarm(benjamin=[call("run", command="touch held.txt"), *FIX])
    with ModelServer(swarm) as server, machine.api(*served_by(server)) as api:

        def await_end():
            eventually(lambda: machine.json("status")["last_run"]["state"] != "running")

        own = {"source_agent": "agent:http@1", "success": True, "duration_ms": 3, "result": {}}
        root = api("agent/tool-call", **own, tool_name="user_prompt", args={"prompt": "Look."})
        own |= {"triggered_by": root["seq_id"], "source_id": "once"}
        refs = [{"sha256": "0" * 64, "size_bytes": 1, "label": "theirs"}]
        api("agent/tool-call", **own, tool_name="Read", args=["no", "object"], payload_refs=refs)

        api("mode", mode="instant")
        api("campaign", task=TASK, check=CHECK[1])
        api("decide", request=machine.question(0), choice="amend", text="Keep it short")
        api("decide", request=machine.question(1), choice="reject")
        api("decide", request=machine.question(2), choice="approve")
        await_end()
        api("rewind", seq=root["seq_id"])
        api("campaign", task=TASK, check=CHECK[1])
        machine.question(3)
        api("campaign/abort")
        await_end()
