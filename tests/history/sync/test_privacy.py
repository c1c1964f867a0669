"""Secret values and the contents of included files reach no object of the remote."""

import base64

import pytest

from korg.errors import Refusal
from korg.history.forks.lifecycle import create_fork
from korg.history.sync.push import plan_push
from korg.history.sync.remote import open_remote
from korg.history.sync.route import Route
from tests.support.folders import write
from tests.support.histories import call
from tests.support.machines import everything_in
from tests.support.memory import peak_under

VALUE = "ultramarine-77"
ENV = f"NODE_ENV=development\nCOLOUR={VALUE}\n"


@pytest.mark.parametrize("ignored", [True, False])
def test_copies_and_long_output_are_withheld(ann, bob, remote, tmp_path, ignored):
    write(ann.folder, {".env": ENV, ".gitignore": ".env\n" * ignored, "old.txt": f"{VALUE}\n"})
    (ann.folder / "wide.txt").write_text(ENV, encoding="utf-16")
    ann.say("-" * 2000 + "it will be vermilion-88")
    ann.edit({"copy.txt": ENV, "config.py": f"colour = '{VALUE}'\n", "app.py": "public text\n"})
    ann.edit({".env": "COLOUR=vermilion-88\n"})
    ann.say("harmless " * 200)
    sending = ann.push().sending
    ann.edit({"later.txt": "it was vermilion-88\n"})
    ann.push()
    everything = everything_in(remote, tmp_path / "inner.git")
    assert b"public text" in everything
    assert b"harmless harmless" in everything
    with ann.project() as project:
        salt = project.store.salt()
    for secret in (VALUE.encode(), b"vermilion-88", salt):
        assert secret not in everything
    assert len(sending.withheld_blobs) == 1
    bob.pull()
    create_fork(bob.pulled()[0], None, tmp_path / "fork")
    assert sorted(each.name for each in (tmp_path / "fork").iterdir()) == [".gitignore", "app.py"]


@pytest.mark.parametrize(
    "line", ["cat .env", "cut -d= -f2 .env", "base64 .env", "echo SHADE=vermilion-88 >> .env"]
)
def test_a_command_that_prints_or_writes_one_does_not_stop_the_push(ann, remote, tmp_path, line):
    write(ann.folder, {".env": ENV + ORDINARY})
    ann.korg("exec", "--", "sh", "-c", line)
    ann.push()
    everything = everything_in(remote, tmp_path / "inner.git")
    assert b"[REDACTED:secret]" in everything
    for secret in (VALUE.encode(), b"vermilion-88", base64.b64encode(ENV.encode())[40:56]):
        assert secret not in everything


def test_forgetting_the_file_stops_only_events_that_may_not_have_been_redacted(ann):
    write(ann.folder, {".env": ENV})
    ann.say(ENV, command="cat ./.env")
    (ann.folder / ".env").unlink()
    ann.korg("forget", ".env", "--yes")
    with ann.project() as project, open_remote(ann.home, Route(str(ann.remote)), 60) as copy:
        assert plan_push(project, copy).sending
        (project.path / "cache/secret-files").unlink()
    with pytest.raises(Refusal, match="cannot tell"):
        ann.push()


def test_the_lines_of_another_included_file_are_withheld(ann, bob, remote, tmp_path):
    settings = '[snapshot]\ninclude = ["people.csv"]\n'
    write(ann.folder, {"korg.toml": settings, "people.csv": "Ada Byron,London\n"})
    ann.korg("exec", "--", "cat", "people.csv")
    assert ann.push().sending.withheld_blobs
    assert b"Ada Byron" not in everything_in(remote, tmp_path / "inner.git")
    bob.pull()
    shown = bob.korg("log", "--repo", bob.pulled()[0].name).stdout
    assert "cat people.csv" in shown
    bob.korg("verify", "--deep", "--repo", bob.pulled()[0].name)


@pytest.mark.parametrize("form", ["text", "utf-16", "binary", "one line", "symlink"])
def test_a_large_included_file_is_searched_without_holding_it_whole(ann, remote, tmp_path, form):
    size, ending = 17 << 20, {"binary": "\0", "one line": " "}.get(form, "\n")
    row, encoding = "-" * 1023 + ending, "utf-16" if form == "utf-16" else "utf-8"
    rows = row * (size >> 10 + (form == "utf-16"))
    # The first lies across the place at which the first stretch is full.
    at, first, last = (2 << 20) - 9, "Ada Byron,London " * 9, "Grace Hopper,Arlington " * 9
    if form != "one line":
        first, last = first[:16], last[:22]
    place = tmp_path / "people" if form == "symlink" else ann.folder / "people"
    place.write_text(ending.join([rows[: at - 1], first, rows[at:], last]), encoding=encoding)
    if form == "symlink":
        (ann.folder / "people").symlink_to(place)
    write(ann.folder, {"korg.toml": '[snapshot]\ninclude = ["people"]\n'})
    ann.edit({"app.py": "public text\n"})
    ann.edit({"first.txt": first, "last.txt": last})
    with peak_under(size):
        withheld = ann.push().sending.withheld_files.values()
    assert set(withheld) - {"people"} == {"first.txt", "last.txt"}
    assert b"public text" in everything_in(remote, tmp_path / "inner.git")


def test_a_file_that_no_snapshot_has_seen_yet_counts(ann):
    ann.say(f"use {VALUE}")
    write(ann.folder, {".env": ENV})
    assert ann.push().sending.withheld_blobs


def test_redacted_secrets_and_common_words_do_not_stop_it(ann):
    write(ann.folder, {"run.sh": "NODE_ENV=development node .\n"})
    write(ann.folder, {".env": "NODE_ENV=development\nHOST=localhost\nAPI_KEY=a1b2c3d4e5\n"})
    ann.say("NODE_ENV=development on localhost, API_KEY=a1b2c3d4e5")
    assert not ann.push().sending.withheld_files


ORDINARY = (
    "# Database\nDB_PASSWORD=postgres\n\nDEBUG=true\nexport PORT=3000\n"
    'API_URL="http://localhost:3000"\nOPENAI_API_KEY=\n'
)


@pytest.mark.parametrize("saved", [ORDINARY, "\ufeff" + ORDINARY.replace("\n", "\r\n")])
def test_commonplace_settings_stop_no_push(ann, saved):
    write(ann.folder, {".env": saved})
    ann.say("postgres is up", command="export PORT=3000; DEBUG=true OPENAI_API_KEY= npm test")
    ann.edit({"README.md": '# Database\nSet API_URL="http://localhost:3000" for postgres.\n'})
    assert not ann.push().sending.withheld_files
    ann.say(saved, command="cat .env")
    assert ann.push().sending


@pytest.mark.parametrize("target", ["../shared.txt", "settings.txt"])
def test_the_file_behind_a_private_symlink_is_private(ann, remote, tmp_path, target):
    (ann.folder / target).write_text(ENV)
    (ann.folder / ".env").symlink_to(target)
    ann.say(f".env -> {target}")
    ann.edit({"copy.txt": ENV})
    ann.push()
    ann.say(ENV)
    ann.push()
    assert VALUE.encode() not in everything_in(remote, tmp_path / "inner.git")


def test_a_restore_keeps_private_files_that_git_does_not_ignore(ann, bob):
    ann.edit({"lib": "a file\n"})
    ann.push()
    bob.pull()
    mine = {".env": "A=1\n", "api/.env.local": "B=2\n", "lib/.env": "C=3\n"}
    write(bob.folder, mine | {".gitignore": ""})
    restore = "sync", "restore", bob.pulled()[0].name, "--yes"
    assert "replace lib/.env" in bob.korg(*restore, code=1).stderr
    (bob.folder / "lib/.env").unlink()
    del mine["lib/.env"]
    bob.korg(*restore)
    assert (bob.folder / "lib").read_text() == "a file\n"
    assert {path: (bob.folder / path).read_text() for path in mine} == mine


def test_what_a_call_shows_of_an_ignored_file_is_in_no_push_certificate_or_report(
    ann, bob, remote, tmp_path
):
    row = "Alice Wonderly owes 4417"
    write(ann.folder, {".gitignore": "data/\n", "data/my rows.csv": row, "data/notes.md": row})
    ann.edit({"notes.md": "ours\n"})
    ann.say(row, file_path=f"{ann.folder}/data/notes.md", content=row)
    ann.say(row * 100, command="cat 'data/my rows.csv'")
    ann.say(row, cmd="cd data && head *.csv #" + "-" * 2000)
    ann.say(row, command=["bash", "-c", "grep -r owes ./data/"])
    ann.say("a public answer", command="cat notes.md")
    ann.push()
    ann.korg("seal", "mint", "-o", tmp_path / "cert.json")
    ann.korg("verify", tmp_path / "cert.json")
    ann.korg("export", "--html", tmp_path / "report.html")
    shared = [(tmp_path / name).read_bytes() for name in ("cert.json", "report.html")]
    for data in (everything_in(remote, tmp_path / "inner.git"), *shared):
        assert b"Wonderly" not in data
        assert b"a public answer" in data
        assert b"grep -r owes" in data
    bob.pull()
    bob.korg("--repo", bob.pulled()[0].name, "verify", "--deep")


def test_ignored_data_that_is_echoed_found_or_quoted_is_not_shared(ann, remote, tmp_path):
    rows = "name,mail,number\nAda Quill,ada@q.example,078-05-1120\nimport os, sys, time\n"
    files = {"data/rows.csv": rows, "data/plan.txt": "We merge on Friday.\n", "data/n": ""}
    write(ann.folder, files | {".gitignore": "data/\n*.log\n", "a.py": "import os, sys, time\n"})
    for line in ("echo 'the door code' > data/n", "printf 'a logged line' | tee x.log"):
        ann.korg("exec", "--", "sh", "-c", line)
    ann.say(rows, command="cat data/rows.csv")
    ann.say("./data/plan.txt:We merge on Friday.", command="grep -r merge .")
    for quote in ("It is Ada Quill.", "-" * 2000 + "078-05-1120", "Ask ada@q.example"):
        ann.say(quote)
    ann.say("Harmless: import os, sys, time")
    ann.push()
    ann.korg("seal", "mint", "-o", tmp_path / "cert.json")
    ann.korg("verify", tmp_path / "cert.json")
    ann.korg("export", "--html", tmp_path / "report.html")
    shared = [(tmp_path / name).read_bytes() for name in ("cert.json", "report.html")]
    for data in (everything_in(remote, tmp_path / "inner.git"), *shared):
        private = (b"door code", b"logged line", b"Friday", b"Quill", b"078-05-1120", b"ada@q")
        assert [each for each in private if each in data] == []
        assert b"Harmless: import os, sys, time" in data


def test_a_copy_of_ignored_data_reaches_no_remote_or_report(ann, remote, tmp_path):
    files = {"data/people.csv": "Ada Byron,London\n", "data/n": "1\n", "app.py": "public text\n"}
    write(ann.folder, files | {".gitignore": "data/\n*.bak\n", "app.bak": files["app.py"]})
    ann.korg("exec", "--", "sh", "-c", "cp data/people.csv copy.csv; echo 1 > VERSION")
    sending = ann.push().sending
    assert set(sending.withheld_files.values()) == {"copy.csv"}
    assert "data/people.csv" in sending.private
    assert b"Ada Byron" not in everything_in(remote, tmp_path / "inner.git")
    ann.korg("export", "--html", report := tmp_path / "report.html")
    assert "Ada Byron" not in report.read_text()


def test_an_ignored_file_that_no_snapshot_holds_is_private_too(ann):
    write(ann.folder, {".gitignore": "*.csv\n", "rows.csv": "Alice Wonderly"})
    with ann.recording() as recorder:
        call(recorder, "shell", {"command": "cat rows.csv"}, {"output": "Alice Wonderly"})
    assert "Wonderly" not in ann.korg("seal", "mint").stdout
