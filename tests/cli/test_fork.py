import json

from korg.history.project.enrolment import enrol, is_enrolled
from korg.history.project.projects import project_at
from tests.history.recordings import session, step
from tests.support.folders import write
from tests.support.histories import json_of
from tests.support.projects import BUGGY, CALCULATOR, CHECK, FIXED


def test_fork_compare_apply_and_discard(korg, folder, tmp_path):
    with session(folder) as recorder:
        first = step(recorder, {"a": "1\n", ".gitignore": ".env\n", ".env": "x"}).seq
        step(recorder, {"later": "2\n"})
        enrol(recorder.project, "claude")
    fork = tmp_path / "try"
    assert "not copied to a fork: .env" in korg("fork", "--seq", first, "../try").stderr
    assert is_enrolled(project_at(fork), "claude")
    write(fork, {"a": "changed\n"})
    assert json.loads(korg("diff", "../try", "--json").stdout)["paths"] == ["a", "later"]
    assert "-1\n+changed" in korg("diff", first, "../try").stdout
    assert json.loads(korg("diff", "--json", cwd=fork).stdout)["paths"] == ["a"]
    assert "korg undo" in korg("apply", cwd=fork).stdout
    assert (folder / "a").read_text() == "changed\n"
    assert "not a fork" in korg("fork", "--discard", ".", "--yes", code=2).stderr
    korg("fork", "--discard", "../try")
    assert [row["state"] for row in json.loads(korg("fork", "--list", "--json").stdout)] == [
        "discarded"
    ]
    assert f"fork of {folder} at event {first}" in korg("projects").stdout


def test_a_goal_is_tried_in_the_fork_alone(korg, folder, tmp_path):
    write(folder, CALCULATOR)
    done = korg("fork", "--goal", "Fix the failing test", "--mode", "instant", *CHECK)
    fork = tmp_path / "project-fork-1"
    assert ((folder / "calc.py").read_text(), (fork / "calc.py").read_text()) == (BUGGY, FIXED)
    assert f"korg apply {fork}\n" in done.stdout


def test_apply_names_the_ignored_work_that_stays_in_the_fork(korg, folder, tmp_path):
    write(folder, {".gitignore": "data/\n.env\n", ".env": "A=1\n", "a.txt": "a\n"})
    korg("fork", fork := tmp_path / "try")
    write(fork, {".env": "A=1\n", "data/result.csv": "42\n"})
    assert "data/result.csv" in korg("apply", fork, code=1).stderr
    write(fork, {"a.txt": "b\n"})
    assert json_of(korg, "apply", fork, code=1)["unrestored"] == {"data/result.csv": "ignored"}
    assert (folder / "a.txt").read_text() == "b\n"


def test_apply_names_a_hand_written_script_that_stays_but_no_bundle(korg, folder, tmp_path):
    write(folder, {".gitignore": "build\ndist\n", "a.txt": "a\n"})
    korg("fork", fork := tmp_path / "try")
    write(fork, {"a.txt": "b\n", "dist/app.js": "", "build/make.js": ""})
    assert json_of(korg, "apply", fork, code=1)["unrestored"] == {"build/make.js": "ignored"}
