import json

from tests.history.recordings import SHELL, session, step
from tests.support.folders import contents, write
from tests.support.histories import json_of


def test_a_conflict_shows_where_and_redo_takes_an_undo_back(korg, folder):
    write(folder, {"f": "a\nb\n"})
    with session(folder) as recorder:
        first, second = (step(recorder, {"f": f"a\n{line}\n"}).seq for line in "cd")
    assert (
        f"f, line 2: it was changed since, by event {second}" in korg("undo", first, code=1).stderr
    )
    done = json_of(korg, "undo", second)
    assert (done["undoes"], done["paths"]) == ([second], ["f"])
    assert (folder / "f").read_text() == "a\nc\n"
    write(folder, {"mine": "x"})
    korg("redo")
    assert ((folder / "f").read_text(), (folder / "mine").exists()) == ("a\nd\n", True)


def test_a_session_that_only_waited_takes_no_other_sessions_edit_back(korg, folder):
    with session(folder) as busy, session(folder) as idle:
        waiting = idle.start(SHELL)
        edit = step(busy, {"a": "work"})
        idle.finish(waiting, {}, True, 0)
    assert "same time" in korg("undo", "--session", idle.session, code=1).stderr
    shown = korg("undo", "--session", idle.session, "--dry-run").stdout
    assert f"Step {edit.seq} ran at the same time" in shown
    assert contents(folder).keys() == {"a"}


def test_a_checkpoints_name_restores_paths_from_a_subfolder(korg, folder):
    write(folder, {"src/a": "old", "b": "old"})
    made = json_of(korg, "checkpoints", "create", "good")
    write(folder, {"src/a": "new", "b": "new"})
    assert "outside" in korg("rewind", "--seq", "good", "--", "../x", code=2).stderr
    done = korg("rewind", "--seq", "good", "--json", "--", "a", cwd=folder / "src")
    assert json.loads(done.stdout)["paths"] == ["src/a"]
    assert [(folder / path).read_text() for path in ("src/a", "b")] == ["old", "new"]
    assert [each["seq"] for each in json_of(korg, "checkpoints")] == [made["target"]]
    korg("undo", made["seq"])
    assert "no checkpoint named" in korg("show", "good", code=2).stderr
