import json
import re
import signal
import sysconfig
import venv

from tests.history.recordings import session, step
from tests.support.folders import contents, write
from tests.support.model_server import ModelServer
from tests.support.projects import CALCULATOR, FIXED, eventually, ledger_path, served_by, start_korg
from tests.support.swarm import Swarm, writes


def test_blame_shows_each_prompt_once_and_no_escape_code(korg, folder):
    write(folder, {"src/a": "old\n"})
    with session(folder) as recorder:
        recorder.prompt("Paint [/it] \x1b[2J")
        one = step(recorder, {"src/a": "\x1b[31mred\nold\n"}).seq
        two = step(recorder, {"src/a": "\x1b[31mred\nold\nend"}).seq
    assert korg("blame", "a", cwd=folder / "src").stdout.splitlines() == [
        f"{one} test   1 │ \\x1b[31mred",
        "  before 2 │ old",
        f"{two} test   3 │ end",
        "",
        f"{one}, {two} test  2 lines",
        "  Paint [/it] \\x1b[2J",
        "before: from before recording began",
    ]
    lines = json.loads(korg("blame", "src/a", "--seq", one, "--json").stdout)
    assert [(line["line"], line["seq"]) for line in lines] == [(1, one), (2, None)]


def test_blame_shows_only_the_lines_asked_for(korg, folder):
    write(folder, {"a": "old\n" * 9})
    with session(folder) as recorder:
        seq = step(recorder, {"a": "old\n" * 9 + "new\nend\n"}).seq
    assert korg("blame", "a", "-L", "9,10").stdout.splitlines()[:3] == [
        "  before  9 │ old",
        f"{seq} test   10 │ new",
        "",
    ]
    for span, numbers in (("10", [10]), ("10,99", [10, 11])):
        lines = json.loads(korg("blame", "a", "-L", span, "--json").stdout)
        assert [line["line"] for line in lines] == numbers
    for span in ("0", "12", "3,2", "x"):
        assert "which has 11 lines" in korg("blame", "a", "-L", span, code=2).stderr


def test_a_landed_line_is_the_personas_and_the_landing_can_be_undone(korg, folder):
    write(folder, CALCULATOR)
    with ModelServer(Swarm(benjamin=writes({"calc.py": FIXED}))) as server:
        check = ("--check", "grep -q + calc.py")
        report = korg("--goal", "Fix the sum", *served_by(server), *check)
    *others, last = json.loads(korg("blame", "calc.py", "--json").stdout)
    assert {line["origin"] for line in others} == {"before"}
    assert (last["prompt"], last["action"]) == ("Fix the sum", "write_file calc.py")
    assert last["agent"].startswith("agent:benjamin")
    assert " · korg · " in korg("sessions").stdout
    assert re.search(r"arena 1 candidate: \d+\n", report.stderr)
    korg("undo", re.search(r"korg undo (\d+)", report.stdout)[1])
    assert (folder / "calc.py").read_text() == CALCULATOR["calc.py"]


def test_bisect_tests_old_code_through_an_editable_install(korg, folder):
    venv.create(folder / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": folder / ".venv"})
    write(packages, {"calc.pth": f"{folder / 'src'}\n"})
    write(folder, {".gitignore": ".venv\n", "src/calc.py": "x = 1\n"})
    with session(folder) as recorder:
        recorder.prompt("Tidy up")
        broke = step(recorder, {"src/calc.py": "x = 2\n"}).seq
        step(recorder, {"notes": "later"})
    before, events = contents(folder), ledger_path().read_bytes()
    shown = korg("bisect", "--", "python", "-c", "import calc; assert calc.x == 1").stdout
    for part in (f"Step {broke} broke it", "Tidy up", "-x = 1\n+x = 2", f"korg undo {broke}"):
        assert part in shown
    assert (contents(folder), ledger_path().read_bytes()) == (before, events)


def test_bisect_offers_no_undo_of_an_edit_by_nobody(korg, folder):
    write(folder, {"sub/a": "ok"})
    with session(folder) as recorder:
        step(recorder)
        write(folder, {"sub/a": "no"})
        edit = step(recorder).started - 1
    found = json.loads(korg("bisect", "--json", "grep", "ok", "a", cwd=folder / "sub").stdout)
    assert (found["seq"], found["origin"], found["undo"]) == (edit, "outside", None)


def test_ctrl_c_leaves_the_folder_alone_and_no_scratch(folder):
    with session(folder) as recorder:
        step(recorder, {"a": "1"})
    before, worktrees = contents(folder), recorder.project.path / "worktrees"
    process = start_korg(folder, "bisect", "--", "sh", "-c", "mv a began; sleep 60")
    eventually(lambda: any(worktrees.glob("*/trees/bisect/began")))
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    assert process.returncode == 130
    assert (contents(folder), list(worktrees.iterdir())) == (before, [])
