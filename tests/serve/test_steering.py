"""Starting, answering and stopping campaigns over HTTP."""

import pytest

from tests.support.folders import contents, write
from tests.support.model_server import ModelServer
from tests.support.projects import CALCULATOR, CHECK, FIXED, eventually, fields, served_by
from tests.support.serving import serving, tool_call
from tests.support.swarm import Swarm, writes

TASK = "Fix add in calc.py"


@pytest.fixture
def swarm():
    return Swarm(benjamin=writes({"calc.py": FIXED}))


@pytest.fixture
def flags(folder, swarm):
    write(folder, CALCULATOR)
    with ModelServer(swarm) as model:
        yield served_by(model)


def question(served):
    return eventually(lambda: served.get("/api/swarm")["pending"])[0]


def ended(served):
    eventually(lambda: not served.get("/api/project")["running"])
    return served.get("/api/projections/campaign")


def test_a_campaign_is_started_amended_and_landed(folder, flags, swarm):
    with serving(folder, *flags) as served:
        assert served.get("/api/projections/campaign")["status"] == "Idle"
        served.post("/api/override", "Approve", 503)
        served.post("/api/campaign", {"task": " "}, 400)
        session = served.post("/api/campaign", {"task": TASK, "check": CHECK[1]})["session"]
        plan = question(served)
        during = served.get("/api/projections/campaign")
        assert (during["status"], during["current_phase"]) == ("Active", "waiting")
        assert served.post("/api/mode", {"mode": "heavy"}, 400).keys() >= {"error", "hint"}
        served.post("/api/agent/tool-call", tool_call(triggered_by=plan["seq"]), 409)

        assert served.post("/api/override", {"Override": ["KEEP-IT-SHORT"]}) is None
        served.post("/api/decide", {"request": plan["seq"], "choice": "reject"}, 409)
        assert question(served)["subject"] == "landing"
        served.post("/api/override", "Force")
        after = ended(served)
        assert (after["status"], after["session"], after["active_workers"]) == (
            "Success",
            session,
            0,
        )
        assert after["latest_clock"]["physical"] > during["latest_clock"]["physical"]
    assert "KEEP-IT-SHORT" in swarm.told("benjamin")[0]
    assert (folder / "calc.py").read_text() == FIXED


def test_an_override_answers_only_when_one_question_waits(folder, flags):
    before = contents(folder)
    with serving(folder, *flags) as served:
        sessions = []
        for _ in range(2):
            sessions.append(served.post("/api/campaign", {"task": TASK})["session"])
            eventually(lambda: served.get("/api/swarm", session=sessions[-1])["pending"])
        assert "Several" in served.post("/api/override", "Approve", 409)["error"]
        aborted = served.post("/api/campaign/abort", {"session": sessions[1]})
        assert aborted == {"status": "aborted", "session_id": sessions[1]}
        eventually(lambda: served.get("/api/projections/campaign")["status"] == "Aborted")
        served.post("/api/override", "Reject")
        ended(served)
        assert served.http.post("/api/campaign/abort").status_code == 404
    assert [decision["choice"] for decision in fields("DecisionMade")] == ["reject"]
    assert contents(folder) == before


def test_ctrl_c_leaves_a_campaign_that_resumes(folder, flags, korg):
    with serving(folder, *flags, *CHECK, command=("campaign", "--web", "--prompt", TASK)) as served:
        question(served)
        [session] = served.get("/api/project")["running"]
        assert f"korg resume {session}" in served.stop()
    korg("resume", session, "--yes")
    assert (folder / "calc.py").read_text() == FIXED


def test_a_mode_outlives_the_server(folder):
    with serving(folder) as served:
        served.post("/api/mode", {"mode": "frantic"}, 400)
        applied = served.post("/api/mode", {"mode": "research"})
        assert applied == {"mode": "research", "status": "applied"}
    with serving(folder) as served:
        found = served.get("/api/capabilities")
    states = found["active_states"]
    assert (states["code_indexer"], states["landing"]) == (
        {"type": "Enabled"},
        {"type": "Disabled"},
    )
    assert [envelope["event"]["mode"] for envelope in found["events"]] == ["research"]
