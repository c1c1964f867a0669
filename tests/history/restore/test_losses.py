"""What cannot come back is marked on its step, and a restore that leaves it missing says so."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import korg as api
from korg.board import Board
from korg.board.shapes.ledger import Filter
from korg.history.events import Actor, Gap
from korg.history.record import Call
from korg.workspace.restore import Reversal
from korg.workspace.scan import Folder
from tests.cli.test_rewind import DIES_BEFORE_B
from tests.support.folders import write
from tests.support.histories import edit, json_of, session, shell
from tests.workspace.support import Space


@pytest.fixture
def big(folder):
    write(folder, {"big": "", "app": "0", ".gitignore": ".env\nnode_modules/\n", ".env": "0"})
    os.truncate(folder / "big", 20 << 30)
    return folder / "big"


@pytest.mark.parametrize("harm", ["rm big", "echo x >> big", "echo x > big"])
def test_a_loss_is_marked_said_first_and_the_rest_is_restored(korg, folder, big, harm):
    seq = shell(korg, f"{harm}; echo 1 > app")
    assert "cannot come back: big" in korg("log").stdout
    stored = json.loads(korg("log", "--json").stdout.splitlines()[-1])
    assert stored["event"]["lost"] == [{"path": "big", "reason": "too large"}]
    assert json_of(korg, "show", seq)["lost"] == {"big": "too large"}
    for restore in (["undo", seq], ["rewind", "--before", seq, "--", "big", "app"]):
        shown = json.loads(korg(restore[0], "--dry-run", "--json", *restore[1:], code=1).stdout)
        assert (list(shown["unrestored"]), shown["paths"]) == (["big"], ["app"])
    said = korg("rewind", "--before", seq, code=1).stdout
    assert said.startswith("Cannot restore big: never stored (too large).\n")
    assert "✓" not in said
    assert (folder / "app").read_text() == "0"
    korg("rewind", "--before", seq, code=1)


def test_the_dashboards_and_python_tell_the_same(korg, folder, big):
    seq = shell(korg, "rm big; echo 1 > .env")
    board = Board(folder)
    row = board.rows(Filter(changes=True)).rows[-1]
    assert (row.lost, row.private, row.changed) == ("cannot come back: big", ".env", 1)
    with api.open_project(folder) as project:
        assert list(project.undo(seq, dry_run=True).unrestored) == ["big"]
    undo = board.undo(seq)
    assert undo.preview().warnings == undo.apply().warnings != []


def test_a_restore_of_nothing_but_a_loss_is_refused_and_not_recorded(korg, folder, big):
    assert "only what cannot come back" in korg("exec", "rm", "big").stderr
    for restore in (["undo", 4], ["undo", 4], ["rewind", "--before", 4, "--", "big"]):
        said = korg(*restore, code=1)
        assert said.stdout.startswith("Cannot restore big")
        assert "nothing was changed" in said.stderr
    shown = json.loads(korg("undo", 4, "--json", code=1).stdout)
    assert (shown["seq"], list(shown["unrestored"])) == (None, ["big"])
    with api.open_project(folder) as project, pytest.raises(api.KorgError, match="big"):
        project.undo(4)
    assert json_of(korg, "status")["seq"] == 4


@pytest.mark.parametrize("restore", [["undo"], ["rewind", "--before"]])
def test_a_crowded_folder_keeps_its_env_file_and_shows_deletions(korg, folder, home, restore):
    write(folder, {".gitignore": "data/\n"})
    write(home, {".config/korg/korg.toml": "[snapshot]\nmax_ignored_files = 5\n"})
    write(folder, {f"data/{name}": "0" for name in (*range(20), ".env")})
    korg(*restore, shell(korg, "echo 1 > data/.env"))
    assert (folder / "data/.env").read_text() == "0"
    seq = shell(korg, "rm data/7 data/.env")
    assert "cannot come back: data/" in korg("log").stdout
    assert korg(*restore, seq, code=1).stdout.startswith("Cannot restore data/")
    assert (folder / "data/.env").read_text() == "0"


@pytest.mark.parametrize("restore", [["undo"], ["rewind", "--before"]])
def test_a_file_comes_back_though_its_step_put_the_folder_out_of_sight(korg, folder, restore):
    files = {"env/mine": "1", "build/plan.md": "2", "build/sketch": "3"}
    write(folder, {".gitignore": "env\nbuild"} | files)
    seq = shell(korg, "rm env/* build/*.md; touch env/pyvenv.cfg; echo 0 > build/sketch")
    korg(*restore, seq)
    assert {path: (folder / path).read_text() for path in files} == files


@pytest.mark.parametrize("restore", [["undo"], ["rewind", "--before"]])
def test_hand_made_files_come_back_from_among_a_builds_output(korg, folder, restore):
    files = {"build/local.yaml": "1", "build/art/logo.svg": "2"}
    write(folder, {".gitignore": "build", "build/a.o": "", "build/src/b.o": ""} | files)
    for harm in ("rm build/art/*", "echo 3 > build/local.yaml", "rm -rf build"):
        assert "✓" in korg(*restore, shell(korg, harm)).stdout
        assert {path: (folder / path).read_text() for path in files} == files


BUILD = "rm -rf dist; mkdir dist; echo {0} | tee dist/version.json dist/app-4f9a1c2{0}.js"


@pytest.mark.parametrize("later", [BUILD.format(2), "rm -rf dist"])
def test_a_later_build_does_not_stand_in_the_way_of_an_undo(korg, folder, later):
    write(folder, {".gitignore": "dist", "app": "0"})
    shell(korg, BUILD.format(0))
    seq = shell(korg, "printf 1 > app; " + BUILD.format(1))
    subprocess.run(later, shell=True, cwd=folder, check=True)
    done = json_of(korg, "undo", seq)
    assert (done["kept"], done["vanished"]) == (["dist/version.json"], [])
    assert (folder / "app").read_text() == "0"


@pytest.mark.parametrize("harm", ["rm -rf build out dist", "git clean -fdxq"])
def test_hand_written_web_files_come_back_and_a_later_bundle_stays(korg, repo, harm):
    paths = ["build/webpack.config.js", "build/css/site.css", "dist/index.html", "out/index.html"]
    write(repo, {".gitignore": "build\nout\ndist", "build/app.js": "1"} | {p: p for p in paths})
    seq = shell(korg, harm)
    write(repo, {"build/app.js": "2", "build/app.js.map": ""})
    assert "✓" in korg("undo", seq).stdout
    assert [(repo / path).read_text() for path in paths] == paths
    assert (repo / "build/app.js").read_text() == "2"


@pytest.mark.parametrize(
    "later",
    [
        {"dist/app.js": "2"},
        {"build/app.js": "2", "build/index.html": "same"},
        {"build/index.html": "2", "build/app-4f9a1c2e.js": "", "build/site.css": "same"},
    ],
)
def test_an_undo_leaves_all_of_a_later_builds_small_output(korg, folder, later):
    write(folder, {".gitignore": "build\ndist", "app": "0"})
    first = [f"printf {text.replace('2', '1')} > {path}" for path, text in later.items()]
    seq = shell(korg, "; ".join(["mkdir -p build dist", "printf 1 > app", *first]))
    write(folder, later)
    korg("undo", seq)
    assert {path: (folder / path).read_text() for path in [*later, "app"]} == later | {"app": "0"}


@pytest.mark.parametrize("name", ["build", "dist"])
def test_a_later_edit_of_a_hand_written_script_is_merged(korg, folder, name):
    edited, other = f"{name}/make.js", f"{name}/deploy.js"
    write(folder, {".gitignore": name, edited: "a\nb\nc\nd\n", other: "0"})
    seq = shell(korg, f"printf 1 > {other}; sleep 0.3; printf 'A\\nb\\nc\\nd\\n' > {edited}")
    write(folder, {edited: "A\nb\nc\nD\n"})
    korg("undo", seq)
    assert [(folder / path).read_text() for path in (edited, other)] == ["a\nb\nc\nD\n", "0"]


def test_a_script_that_a_later_build_did_not_write_is_restored(tmp_path, monkeypatch):
    monkeypatch.setattr("korg.workspace.restore.builds._SECONDS_OF_A_BUILD", 0.02)
    space = Space(tmp_path)
    before = space.snapshot({".gitignore": "dist", "dist/app.js": "0", "dist/deploy.js": "0"})
    after = space.snapshot({"dist/app.js": "1", "dist/deploy.js": "1"})
    time.sleep(0.05)
    now = space.snapshot({"dist/app.js": "2"})
    reversal = Reversal(Folder(space.root, space.store, space.settings), now)
    assert reversal.take_back(before, after, None) == []
    assert (reversal.kept, [*reversal.revision.files]) == ({"dist/app.js"}, ["dist/deploy.js"])


def test_a_later_edit_by_hand_among_output_is_a_conflict(tmp_path, monkeypatch):
    monkeypatch.setattr("korg.workspace.restore.builds._SECONDS_OF_A_BUILD", 0.02)
    space = Space(tmp_path)
    before = space.snapshot({".gitignore": "dist", "dist/a.o": "", "dist/local.yaml": "0"})
    after = space.snapshot({"dist/local.yaml": "1"})
    time.sleep(0.05)
    now = space.snapshot({"dist/local.yaml": "2"})
    reversal = Reversal(Folder(space.root, space.store, space.settings), now)
    assert [clash.path for clash in reversal.take_back(before, after, None)] == ["dist/local.yaml"]


def test_uncommitted_work_in_an_ignored_repository_comes_back(korg, repo):
    write(repo, {".gitignore": "deps/\n", "deps/a/src/wip": "1"})
    subprocess.run(["git", "init", "-q", "deps/a"], cwd=repo, check=True)
    for harm in ("rm deps/a/src/wip", "rm -rf deps"):
        korg("undo", shell(korg, harm))
        assert (repo / "deps/a/src/wip").read_text() == "1"
        assert (repo / "deps/a/.git/HEAD").exists()


def test_an_old_repository_is_not_said_to_be_rebuilt(korg, repo):
    write(repo, {"a": "1"})
    korg("undo", shell(korg, "rm -rf .git; git init -q"))
    assert list(repo.glob(".git.old-*"))
    assert "rebuild" not in korg("status").stdout


def test_exec_names_a_loss_beside_other_changes(korg, big):
    assert "Cannot come back: big." in korg("exec", "rm", "big", "app").stderr


def test_a_repository_in_an_ignored_folder_comes_back_only_if_a_step_deleted_it(korg, repo):
    write(repo, {".gitignore": "deps/\n", "deps/a/1": "", "deps/b/1": "", "deps/c": ""})
    subprocess.run("git init -q deps/a; git init -q deps/b", shell=True, cwd=repo, check=True)
    seq = shell(korg, "touch x; rm -rf deps/a/.git")
    shutil.rmtree(repo / "deps/b")
    assert json_of(korg, "rewind", "--before", seq)["paths"] == ["deps/a/.git", "x"]
    shutil.rmtree(repo / "deps/a")
    korg("redo")
    assert os.listdir(repo / "deps") == ["c"]


def test_ignored_data_beyond_the_budget_is_marked_only_once_a_step_harms_it(korg, folder, home):
    write(folder, {".gitignore": "data/\n"})
    write(home, {".config/korg/korg.toml": "[snapshot]\nmax_ignored_files = 5\n"})
    write(folder, {f"data/{number}": "0" for number in range(9)})
    first = shell(korg, "touch a")
    assert json_of(korg, "undo", first, "--dry-run")["unrestored"] == {}
    shell(korg, "rm data/[1-8]")
    assert "cannot come back: data/" in korg("log").stdout
    assert korg("rewind", "--before", first, code=1).stdout.startswith("Cannot restore data/")


def test_what_a_tool_rebuilds_is_only_named(korg, folder, big):
    write(folder, {"node_modules/x/index.js": ""})
    seq = shell(korg, "rm -r node_modules")
    assert "cannot come back" not in korg("log").stdout
    assert "node_modules/" in korg("undo", seq).stdout
    assert "node_modules/" in korg("rewind", "--before", seq).stdout


def test_what_the_steps_themselves_made_or_enlarged_is_no_loss(korg, folder, big):
    first = shell(korg, "truncate -s 20G made")
    shell(korg, "rm made")
    korg("rewind", "--before", first)
    seq = shell(korg, "truncate -s 60M app; printf 'x' >> app")
    assert json_of(korg, "undo", seq)["unrestored"] == {}
    assert (folder / "app").read_text() == "0"


def test_a_private_change_is_named_in_local_views_and_in_no_event(korg, folder, big):
    assert (
        "changed 1 file (private: .env)."
        in korg("exec", "--", "sh", "-c", "echo 1 | tee .e*v").stderr
    )
    assert ".env" in korg("log").stdout
    assert ".env (modified)" in korg("show", 4).stdout
    assert ".env" not in korg("log", "--json").stdout


def test_a_restore_says_that_a_step_is_running(korg, folder):
    seq = shell(korg, "touch a")
    with session(folder) as recorder:
        start = recorder.start(Call(Actor.EXEC, "Bash", {"command": "make"})).start.seq
        assert json_of(korg, "undo", seq, "--dry-run")["running"] == [start]
        assert korg("rewind", "--before", seq).stdout.startswith(f"Step {start} is still running")


def test_a_rewind_that_is_finished_after_a_crash_still_names_the_loss(korg, folder, big):
    seq = shell(korg, "rm big; echo 1 > app")
    dies = DIES_BEFORE_B.replace('== "b"', '== "app"')
    command = [sys.executable, "-c", dies, "rewind", "--before", str(seq)]
    assert subprocess.run(command, cwd=folder, input=b"").returncode < 0
    assert korg("rewind", "--continue", code=1).stdout.startswith("Cannot restore big")


def test_a_session_is_undone_but_for_its_step_without_a_snapshot(korg, folder):
    call = Call(Actor.EXEC, "Bash", {"command": "make"})
    with session(folder) as recorder:
        edit(recorder, {"a": "1"})
        blind = recorder.start(call)
        recorder.record(Gap("The disk is full.", paused_until="Make room."))
        seq = recorder.finish(blind, {}, True, 0).seq
    said = korg("undo", "--session", "run-1", code=1).stdout
    assert said.startswith(f"Cannot restore what step {seq} changed")
    assert not (folder / "a").exists()


def test_a_dashboards_checkpoint_holds_edits_by_hand(korg, folder):
    seq = shell(korg, "touch a")
    write(folder, {"a": "by hand"})
    Board(folder).checkpoint("mine", seq)
    shell(korg, "rm a")
    assert Board(folder).checkpoint("earlier", seq).seq == seq
    korg("checkpoints", "restore", "mine")
    assert (folder / "a").read_text() == "by hand"
