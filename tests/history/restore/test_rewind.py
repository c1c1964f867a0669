import threading

import pytest

from korg.errors import Refusal
from korg.history.read.timeline import Timeline
from korg.history.restore.rewind import target_after, target_before
from tests.history.recordings import SHELL, killed, preview, redo, rewind, rewind_to, session, step
from tests.support.folders import commit, contents, git, write


def git_data(root):
    return contents(root / ".git", skip=())


def test_the_live_timeline_follows_nested_rewinds_and_redos(folder, recorder):
    def live():
        timeline = Timeline(recorder.ledger)
        calls = [event.seq for event in timeline.find(tool="Bash")]
        assert calls[::-1] == [event.seq for event in timeline.find(tool="Bash", newest_first=True)]
        assert calls == [
            e.seq for e in recorder.ledger.find(tool="Bash") if timeline.is_live(e.seq)
        ]
        return calls, "".join(sorted(contents(folder)))

    a, b, c = (step(recorder, {name: name}).seq for name in "abc")
    rewind_to(recorder, b)
    d = step(recorder, {"d": "d"}).seq
    assert live() == ([a, b, d], "abd")
    rewind_to(recorder, a)
    assert live() == ([a], "a")
    redo(recorder)
    assert live() == ([a, b, d], "abd")
    redo(recorder)
    assert live() == ([a, b, c, d], "abcd")
    with pytest.raises(Refusal, match="no rewind"):
        redo(recorder)
    rewind_to(recorder, d)
    assert live() == ([a, b, d], "abd")


def test_the_preview_names_other_sessions_and_hand_edits_and_redo_returns_them(folder, recorder):
    base = step(recorder, {"f": "agent"})
    with session(folder) as other:
        step(other, {"g": "other"})
    write(folder, {"f": "by hand"})
    present, tip = contents(folder), recorder.ledger.last().seq
    shown = preview(recorder, target_after(recorder.ledger, base.seq))
    assert [author.agent for author in shown.authors["f"]] == [None]
    assert [author.session for author in shown.authors["g"]] == [other.session]
    assert (contents(folder), recorder.ledger.last().seq) == (present, tip)
    rewind(recorder, target_after(recorder.ledger, base.seq), shown)
    assert (folder / "f").read_text() == "agent"
    redo(recorder)
    assert contents(folder) == present
    assert len(list(recorder.ledger.find(type="LedgerRewind"))) == 2


def test_an_edit_after_the_preview_stops_the_rewind(folder, recorder):
    call = step(recorder, {"f": "1"})
    shown = preview(recorder, target_before(recorder.ledger, call.seq))
    write(folder, {"f": "typed meanwhile"})
    with pytest.raises(Refusal, match="changed after the preview"):
        rewind(recorder, target_before(recorder.ledger, call.seq), shown)
    assert (folder / "f").read_text() == "typed meanwhile"


def test_files_that_a_newer_ignore_rule_shields_survive(repo, recorder):
    call = step(recorder, {".gitignore": "data/\n"})
    write(repo, {"data/x": "precious"})
    rewound = rewind_to(recorder, call.started)
    assert sorted(contents(repo)) == ["data", "data/x"]
    rewind_to(recorder, rewound.seq)
    assert sorted(contents(repo)) == ["data", "data/x"]


def test_an_ignored_file_that_a_rewind_overwrites_comes_back_with_redo(repo, recorder):
    base = step(recorder, {"app.db": "old", ".env": "A=1"})
    step(recorder, {".gitignore": "app.db\n.env\n", "app.db": "precious", ".env": "A=2"})
    present = contents(repo)
    rewind_to(recorder, base.seq)
    assert (repo / "app.db").read_text() == "old"
    redo(recorder)
    assert contents(repo) == present


def test_commits_the_stash_and_what_is_staged_stay_as_they_are(repo, recorder):
    write(repo, {"a": "1\n"})
    commit(repo)
    call = step(recorder, {"a": "2\n"})
    commit(repo)
    for text, command in (("3\n", ["stash"]), ("4\n", ["add", "a"])):
        write(repo, {"a": text})
        git(repo, *command)
    (repo / ".git" / "index.lock").touch()
    before = git_data(repo)
    _, done = rewind(recorder, target_before(recorder.ledger, call.seq))
    assert ((repo / "a").read_text(), git_data(repo)) == ("1\n", before)
    assert [ref.name for ref in done.moved_refs] == ["main"]


def test_deleted_files_return_with_their_bytes_and_modes(repo, recorder):
    git(repo, "config", "core.autocrlf", "true")
    write(repo, {"run.sh": b"a\r\nb\n"})
    (repo / "run.sh").chmod(0o755)
    commit(repo)
    write(repo, {"notes": "caf\xe9\r\n".encode("cp1252")})
    (repo / "notes").chmod(0o600)
    before = contents(repo)
    rewind_to(recorder, step(recorder, remove=["run.sh", "notes"]).started)
    assert contents(repo) == before


def test_an_edit_in_a_submodule_is_restored_and_its_git_data_is_not_touched(
    repo, tmp_path, recorder
):
    write(tmp_path / "lib", {"f": "1"})
    git(tmp_path / "lib", "init")
    commit(tmp_path / "lib")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "lib"))
    before = contents(repo, skip=())
    rewind_to(recorder, step(recorder, {"lib/f": "2", "lib/new": "3"}).started)
    assert contents(repo, skip=()) == before


def test_a_rewind_from_a_subfolder_restores_the_whole_project(folder, recorder, monkeypatch):
    write(folder, {"api/a": "1", "web/b": "2"})
    before = contents(folder)
    call = step(recorder, {"api/a": "changed"})
    monkeypatch.chdir(folder / "web")
    with session(None) as below:
        rewind_to(below, call.started)
    assert contents(folder) == before


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_kill_during_a_snapshot_leaves_every_git_folder_alone(repo, recorder, number):
    write(repo, {"nested/f": "1", "g": "2"})
    git(repo / "nested", "init")
    before = contents(repo, skip=())
    recorder.ledger.prepare()
    killed(repo, f"with session(folder) as r:\n die_at(os, 'fsync', {number})\n r.start(SHELL)")
    assert contents(repo, skip=()) == before
    rewind_to(recorder, step(recorder, {"nested/f": "changed"}).started)
    assert contents(repo, skip=()) == before


def test_the_user_can_commit_while_steps_are_recorded(repo, recorder):
    done, steps = threading.Event(), []

    def record():
        while not done.wait(0.005):
            steps.append(recorder.finish(recorder.start(SHELL), {}, True, 0))

    thread = threading.Thread(target=record)
    thread.start()
    try:
        for n in range(20):
            write(repo, {"a": str(n)})
            commit(repo)
    finally:
        done.set()
        thread.join()
    assert steps
    assert git(repo, "rev-list", "--count", "HEAD") == "20\n"
