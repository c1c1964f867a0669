"""No model is sent a secret that a command or a check prints, and none writes its placeholder."""

import json
from contextlib import nullcontext

import pytest

from korg.ledger.secret_values import SecretValues
from korg.runtime.leader.gate import without_placeholders
from korg.runtime.loop.file_tools import write_file
from korg.runtime.loop.folder import Rejected, ToolFolder
from korg.runtime.protocol import Outcome
from tests.support.folders import write
from tests.support.histories import session
from tests.support.model_server import ModelServer, call
from tests.support.projects import CALCULATOR, FIXED, ledger_path, recorded, served_by
from tests.support.swarm import Swarm, writes

VALUE, TOKEN = "plum-tractor-9041-violet", "ghp_" + "aB3" * 12
MASK = "[REDACTED:secret]"


def test_a_run_tells_no_secret_and_still_resumes_and_replays(korg, folder):
    show = f"echo {'~'.join(f'{VALUE} {TOKEN}')} | tr -d '~'\n".replace("~ ~", " ")
    write(folder, CALCULATOR | {".gitignore": ".env\n", ".env": f"DOOR={VALUE}\n", "show.sh": show})
    turns = [call("run", command="for n in $(seq 400); do . ./show.sh; done")]
    swarm = Swarm(benjamin=[*turns, *writes({"calc.py": FIXED})])
    goal = "--goal", f"Fix add in calc.py, for {VALUE}", "--mode", "instant"
    with ModelServer(swarm) as server:
        check = "--check", "sh show.sh; python -m unittest"
        korg(*goal, *check, *served_by(server), "--max-steps", 3, code=1)
        korg("resume", "--max-steps", 50)
    told = json.dumps(swarm.told("benjamin"))
    assert "[REDACTED:secret] [REDACTED:token]" in told
    for part in (VALUE[5:17], TOKEN[4:12]):
        assert part not in told
        assert part not in ledger_path().read_text()
    assert len(recorded("run")) == 1
    assert (folder / "calc.py").read_text() == FIXED
    assert "did not diverge" in korg("replay", code=1).stdout


def test_a_placeholder_that_an_outside_agent_wrote_is_put_back(folder):
    write(folder, {"config.py": "KEY = 'real'\n"})
    with session(folder) as recorder:
        before = recorder.observe().tree
        write(folder, {"config.py": "KEY = '[REDACTED:secret]'\n", "work.py": "x = 1\n"})
        outcome = without_placeholders(recorder.folder, before, Outcome(True, {"output": ""}))
    assert "config.py got the placeholder" in outcome.output
    assert (folder / "config.py").read_text() == "KEY = 'real'\n"
    assert (folder / "work.py").exists()


def test_a_value_in_a_tracked_file_reaches_no_model_and_outlives_its_edit(korg, folder):
    private = {".gitignore": ".env\n", ".env": f"DOOR={VALUE}\n"}
    write(folder, CALCULATOR | private | {"calc.py": f"KEY = '{VALUE}'\n{CALCULATOR['calc.py']}"})
    turns = [call("read_file", path="calc.py"), call("search", pattern="KEY")]
    swarm = Swarm(benjamin=[*turns, *writes({"calc.py": f"DOOR = '{MASK}'\n{FIXED}"})])
    with ModelServer(swarm) as server:
        korg("--goal", "Fix add in calc.py", *served_by(server))
    told = json.dumps([swarm.told(name) for name in ("harper", "captain", "benjamin", "evaluator")])
    assert f"KEY = '{MASK}'" in told
    assert VALUE not in told
    assert (folder / "calc.py").read_text() == f"DOOR = '{VALUE}'\n{FIXED}"
    assert "did not diverge" in korg("replay", code=1).stdout


@pytest.mark.parametrize(
    ("text", "becomes"),
    [
        (f"a = {MASK}\nmore\nb = {MASK}\n", f"a = {VALUE}\r\nmore\r\nb = {TOKEN}\r\n"),
        (f"a = {MASK}\nc = {MASK}\n", f"a = {VALUE}\r\nc = {TOKEN}\r\n"),
        (f"a = getenv()\nb = {MASK}\n", f"a = getenv()\r\nb = {TOKEN}\r\n"),
        (f"d = {MASK}\nc = {MASK}\n", None),
        (f"a = [REDACTED]\nb = {MASK}\n", None),
        (f"a = {MASK}\nb = {MASK}\nc = {MASK}\n", None),
    ],
)
def test_a_placeholder_never_takes_the_place_of_a_value(folder, text, becomes):
    was = f"a = {VALUE}\r\nb = {TOKEN}\r\n"
    (folder / "keys").write_bytes(was.encode())
    files = ToolFolder(folder, ["keys"], None, SecretValues({VALUE: ".env", TOKEN: ".env"}))
    with nullcontext() if becomes else pytest.raises(Rejected):
        write_file(files, "keys", text)
    assert (folder / "keys").read_bytes().decode() == (becomes or was)
