import json
import re

from tests.support.folders import write
from tests.support.model_server import ModelServer, call
from tests.support.projects import CALCULATOR, CHECK, FIXED, served_by
from tests.support.swarm import Swarm, writes

INSTANT = ("--mode", "instant")
TRIAL = "from calc import add\nprint(add(2, 3))\n"


def file(path, content):
    return call("write_file", path=path, content=content)


def test_what_only_served_to_try_things_is_left_out_and_named(campaign, korg, folder):
    tool = "import sys\nprint(sys.argv)\n"
    kept = {"NOTES.md": "Adds.\n", "extra.py": "def f(): pass\n", "tool.py": tool}
    turns = [
        file("versuch.py", TRIAL),
        call("run", command="python versuch.py > ausgabe.txt; cp calc.py calc.py.orig"),
        call("run", command="sleep 100 > server.log & echo $! > server.pid"),
        call("run", command="echo 1 > table.txt; python -c 'print(1)' > used.json"),
        *(file(path, text) for path, text in kept.items()),
        call("run", command="python tool.py"),
        *writes({"calc.py": FIXED + "DATA = 'used.json'\n"}),
    ]
    report = campaign(Swarm(benjamin=turns), *INSTANT, task="Fix add, and add some helpers")
    assert set(report["paths"]) == {"calc.py", "table.txt", "used.json", *kept}
    steps = dict(re.findall(r"(\S+) \(step (\d+)\)", " ".join(report["warnings"])))
    assert set(steps) == {"versuch.py", "ausgabe.txt", "calc.py.orig", "server.log", "server.pid"}
    assert not any((folder / path).exists() for path in steps)
    assert "print(add(2, 3))" in korg("show", steps["versuch.py"]).stdout
    assert "did not diverge" in korg("replay", code=1).stdout


def test_a_file_that_the_task_names_stays(campaign):
    turns = [file("demo.py", TRIAL), call("run", command="python demo.py")]
    swarm = Swarm(benjamin=[*turns, *writes({"calc.py": FIXED})])
    report = campaign(swarm, *INSTANT, task="Fix add, and add a demo")
    assert report["paths"] == ["calc.py", "demo.py"]


def test_a_file_that_the_builder_says_to_keep_stays(campaign):
    turns = [file("demo.py", TRIAL), call("run", command="python demo.py"), file("calc.py", FIXED)]
    swarm = Swarm(benjamin=[*turns, call("done", status="done", summary="", keep=["demo.py"])])
    report = campaign(swarm, *INSTANT, task="Fix add, and add an example")
    assert report["paths"] == ["calc.py", "demo.py"]


def test_a_file_that_the_check_needs_stays(campaign):
    swarm = Swarm(benjamin=writes({"calc.py": FIXED, "sample.log": "x\n"}))
    report = campaign(swarm, *INSTANT, check=("--check", "grep x *.log"))
    assert report["paths"] == ["calc.py", "sample.log"]


def test_in_place_it_is_removed(korg, folder):
    write(folder, CALCULATOR)
    with ModelServer(Swarm(benjamin=writes({"calc.py": FIXED, "repro.py": TRIAL}))) as server:
        done = korg("run-once", "Fix add", "--repo", ".", *served_by(server), *CHECK, "--json")
    assert json.loads(done.stdout)["paths"] == ["calc.py"]
    assert not (folder / "repro.py").exists()
    korg("replay")
