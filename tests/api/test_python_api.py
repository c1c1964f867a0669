import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import msgspec
import pytest

import korg
from korg.history.events import Actor
from korg.history.project.projects import find_project
from korg.history.record.outside_calls import OutsideCall, ingest
from korg.settings import SnapshotSettings
from tests.support.folders import contents, write
from tests.support.projects import change_text

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def project(folder):
    write(folder, {"a.txt": "one\n"})
    with korg.open_project(folder) as project:
        yield project


@pytest.fixture
def session(project):
    with project.session("agent:test@1") as session:
        yield session


def python(*args):
    return subprocess.run([sys.executable, "-P", *args], capture_output=True, text=True, check=True)


def test_importing_korg_loads_nothing_else():
    program = "import sys; old = set(sys.modules); import korg; print(*set(sys.modules) - old)"
    assert python("-c", program).stdout.split() == ["korg"]


def test_the_manual_lists_every_public_name():
    named = set(re.findall(r"\w+", (CHECKOUT / "docs" / "python.md").read_text()))
    for name in korg.__all__:
        exported = getattr(korg, name)
        members = [*vars(exported), *getattr(exported, "__dataclass_fields__", ())]
        assert {name, *(member for member in members if member[0] != "_")} <= named


def test_the_example_runs(tmp_path):
    printed = python(CHECKOUT / "examples" / "undo_a_step.py", tmp_path / "new").stdout
    assert "tidy deleted notes.txt\nrestored: notes.txt\n" in printed
    assert printed.endswith("notes.txt: Do not lose this.\nvalid: True\n")


def test_a_conversation_reads_back_with_its_causes(project, session, folder):
    asked = session.prompt("edit it")
    turn = session.model_turn("m", "editing", prompt_tokens=9)
    args = {"text": "x" * 5000, "share": 0.5, "password": "hunter2hunter2"}
    with session.step("edit", args) as step:
        args["text"] = "changed meanwhile"
        write(folder, {"a.txt": "two\n"})
        assert list(project.events())[-1].success is None
        step.result["ok"] = True
    session.prompt("thanks")
    session.model_turn("m")

    events = list(project.events(session=session.name))
    assert [event.parent for event in events] == [None, asked, turn, turn, turn]
    assert events[1].args == {"model": "m", "prompt_tokens": 9}
    edit = events[2]
    assert (edit.seq, edit.agent, edit.success) == (step.seq, "agent:test@1", True)
    assert edit.args == {"text": "x" * 5000, "share": 0.5, "password": "[REDACTED:secret]"}
    assert edit.result == {"ok": True}
    assert edit.changes == (korg.Change(path="a.txt", status="modified"),)
    with find_project(folder) as stored:
        assert stored.ledger.event(step.seq).metadata["actor_id"] == "korg:api"


@pytest.mark.parametrize("error", [ValueError("boom"), KeyboardInterrupt("boom")])
def test_an_exception_fails_the_step_and_propagates(project, session, folder, error):
    def work():
        with session.step("rm"):
            (folder / "a.txt").unlink()
            raise error

    with pytest.raises(type(error), match="boom"):
        work()
    failed = list(project.events())[-1]
    assert (failed.success, failed.result) == (False, {"error": f"{type(error).__name__}: boom"})
    assert project.rewind(failed.seq, before=True).paths == ("a.txt",)
    assert (folder / "a.txt").read_text() == "one\n"


def test_a_step_whose_process_dies_is_a_gap_that_can_be_rewound(project, folder):
    program = (
        "import korg, os, sys\n"
        "with korg.open_project(sys.argv[1]) as p, p.session('agent:a') as s, s.step('rm'):\n"
        "    (p.root / 'a.txt').unlink(); os._exit(0)"
    )
    python("-c", program, folder)
    gap = list(project.events())[-1]
    assert (gap.tool, gap.success) == ("rm", False)
    project.rewind(gap.seq, before=True)
    assert (folder / "a.txt").read_text() == "one\n"


def test_a_result_that_is_not_json_still_closes_its_step(project, session):
    with pytest.raises(korg.KorgError, match="not a JSON value"), session.step("read") as step:
        step.result["path"] = Path()
    assert list(project.events())[-1].success is False


def test_bad_input_records_nothing(project):
    with project.session("agent:test@1") as session:
        for tool, args in [("", {}), ("land", {}), ("edit", {"a": b""}), ("edit", "text")]:
            with pytest.raises(korg.KorgError), session.step(tool, args):
                pytest.fail("The block ran.")
        with pytest.raises(korg.KorgError, match="prompt_tokens"):
            session.model_turn("m", prompt_tokens=-1)
    with pytest.raises(korg.KorgError, match="has ended"):
        session.prompt("late")
    with pytest.raises(korg.Refusal), project.session("korg:leader"):
        pytest.fail("The block ran.")
    with pytest.raises(korg.KorgError, match="no event 9"):
        project.rewind(9)
    with pytest.raises(korg.Refusal, match="no rewind"):
        project.redo()
    assert list(project.events()) == []


def test_a_rewind_can_be_previewed_and_taken_back(project, session, folder):
    write(folder, {".gitignore": "*.db\n*.log\n", "dev.db": "rows", "run.log": "lines"})
    asked = session.prompt("go")
    with session.step("edit") as step:
        write(folder, {"b.txt": "new\n"})
        (folder / "dev.db").unlink()
        (folder / "run.log").unlink()
    write(folder, {"a.txt": "by hand\n"})
    latest = contents(folder)

    planned = project.rewind(asked, dry_run=True)
    assert (planned.seq, planned.target) == (None, asked)
    assert planned.paths == ("a.txt", "b.txt", "dev.db")
    assert "run.log" in planned.notes[0]
    assert contents(folder) == latest

    assert project.rewind(asked).paths == planned.paths
    assert (folder / "dev.db").read_text() == "rows"
    assert ((folder / "a.txt").read_text(), (folder / "b.txt").exists()) == ("one\n", False)
    assert step.seq not in [event.seq for event in project.events()]
    assert step.seq in [event.seq for event in project.events(abandoned=True) if event.abandoned]
    project.redo()
    assert contents(folder) == latest
    assert project.verify()


def test_threads_run_steps_at_once(project, session, folder):
    together = Barrier(4, timeout=30)

    def work(name):
        session.model_turn("m")
        with session.step("write", {"path": name}):
            together.wait()
            write(folder, {name: name})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    steps = [event for event in project.events() if event.tool == "write"]
    assert sorted((step.args["path"], step.success) for step in steps) == [
        (n, True) for n in "abcd"
    ]
    assert project.verify()


def test_an_append_from_outside_cannot_join_the_session(session, folder):
    call = {"source_agent": "a", "tool_name": "t", "args": {}, "result": {}, "success": True}
    call |= {"duration_ms": 0, "triggered_by": session.prompt("go")}
    with find_project(folder) as stored, pytest.raises(korg.Refusal):
        ingest(stored, SnapshotSettings(), msgspec.convert(call, OutsideCall), Actor.API)


def test_tampering_fails_verification_and_reading(project, session, folder):
    session.prompt("the truth")
    with find_project(folder) as stored:
        path = stored.ledger.path
    change_text(b"the truth", b"a big lie")
    assert "seq 3" in project.verify().errors[0]
    assert "a big lie" not in str(list(project.events()))
    path.write_text(path.read_text().replace("user_prompt", "user_prompx"))
    verification = project.verify()
    assert not verification
    assert "seq 3" in verification.errors[0]
    with pytest.raises(korg.KorgError, match="damaged"):
        list(project.events())
