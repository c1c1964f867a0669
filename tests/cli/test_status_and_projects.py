import shlex
import shutil

from korg.history.record.calls import EventContext
from tests.support.folders import contents, write
from tests.support.histories import call, json_of, record_raw, session, shell
from tests.support.projects import ledger_path, recorded
from tests.support.terminals import finish, spawn_korg


def test_without_history_nothing_is_created(korg, folder, home):
    assert "recorded nothing" in korg("status").stdout
    status = json_of(korg, "status")
    assert (status["root"], status["ledger"], status["events"]) == (str(folder), None, 0)
    assert json_of(korg, "projects") == []
    assert contents(home) == contents(folder) == {}


def test_status_gives_the_tip_and_what_is_not_protected(korg, folder):
    write(folder, {".gitignore": "*.o\n.env\n", ".env": ""} | {f"{n}.o": "" for n in range(50)})
    shell(korg, "true")
    status = json_of(korg, "status")
    assert (status["events"], status["seq"], status["tip"]) == (4, 4, recorded()[-1]["entry_hash"])
    assert status["ledger"] == str(ledger_path())
    assert status["disk_bytes"] > ledger_path().stat().st_size
    assert status["coverage"]["private"] == [".env"]
    assert "0.o, 1.o, 10.o, 11.o, 12.o and 45 more (not stored" in korg("status").stdout


def test_status_names_ignored_paths_near_the_top_first(korg, folder):
    write(folder, {".gitignore": "*.o\n", "a/kept": "", "a/deep.o": "", "top.o": ""})
    shell(korg, "true")
    assert "top.o, a/deep.o (not stored" in korg("status").stdout


def test_status_follows_the_last_run(korg, folder):
    with session(folder, "run-1") as recorder:
        record_raw(
            recorder, "RunStarted", {"attended": False}, EventContext(recorder.prompt("First").seq)
        )
        assert json_of(korg, "status")["last_run"]["state"] == "running"
    assert json_of(korg, "status")["last_run"]["state"] == "interrupted"
    with session(folder, "run-2") as recorder:
        prompt = recorder.prompt("Second")
        record_raw(recorder, "RunStarted", {"attended": False}, EventContext(prompt.seq))
        candidate = record_raw(recorder, "Candidate", {"check": "failed"}, EventContext(prompt.seq))
        result = {"summary": "It failed.", "landed": False, "check": "failed", "stop": "finished"}
        call(recorder, "session_complete", result=result | {"paths": ["a"]}, under=prompt)
    shown = korg("status").stdout
    for part in ("Second", "check failed: It failed.", f"korg apply {candidate.seq}"):
        assert part in shown
    korg("rewind", "--before", prompt.seq)
    assert json_of(korg, "status")["last_run"]["state"] == "rewound"


def test_a_moved_folder_is_attached_again(korg, folder, tmp_path):
    seq = shell(korg, "touch a")
    ledger_path().with_name("folder.json").unlink()
    moved = shutil.move(folder, tmp_path / "moved")
    [listed] = json_of(korg, "projects", cwd=moved)
    assert (listed["state"], listed["root"], listed["events"]) == ("missing", str(folder), 4)
    korg("projects", "attach", listed["name"], cwd=moved)
    korg("rewind", "--before", seq, cwd=moved)
    assert contents(moved) == {}


def test_a_moved_folder_is_told_where_its_history_is(korg, folder, tmp_path):
    seq = shell(korg, "touch a b")
    ledger_path().with_name("folder.json").unlink()
    moved = shutil.move(folder, tmp_path / "moved here")
    for command, code in (("status", 0), ("log", 2), ("doctor", 0)):
        said = korg(command, cwd=moved, code=code)
        assert f"may have moved from {folder}," in said.stdout + said.stderr
    said = korg("exec", "true", cwd=moved).stderr
    assert "A new one starts here" in said
    for command in said.partition("instead: ")[2].splitlines()[0].split(" && "):
        korg(*shlex.split(command)[1:], cwd=moved)
    assert "may have moved" not in korg("rewind", "--before", seq, cwd=moved).stderr
    assert contents(moved) == {}


def test_a_copy_or_a_stranger_is_not_taken_for_a_moved_folder(korg, folder, tmp_path):
    shell(korg, "touch a b")
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert "may have moved" not in korg("log", cwd=copy, code=2).stderr
    shutil.rmtree(folder)
    (copy / "b").unlink()
    assert "may have moved" not in korg("exec", "true", cwd=copy).stderr


def test_detached_and_damaged_records_are_listed_and_mended(korg, folder):
    shell(korg, "true")
    store = ledger_path().parent
    korg("projects", "detach", store.name)
    assert "detached" in korg("projects").stdout
    (store / "project.json").write_text("{")
    assert "damaged" in korg("projects").stdout
    korg("projects", "attach", store.name, folder)
    assert json_of(korg, "status")["events"] == 4


def test_erasing_needs_a_yes(korg, folder):
    shell(korg, "touch a")
    store = ledger_path().parent
    assert "--yes" in korg("projects", "remove", store.name, code=1, input="y\n").stderr
    korg("projects", "remove", "..", "--yes", code=2)
    for answer, code in (("n", 1), ("y", 0)):
        assert store.exists()
        child = spawn_korg(folder, "projects", "remove", store.name)
        child.expect("for good")
        child.sendline(answer)
        finish(child, code)
    assert not store.exists()
    assert (folder / "a").exists()
