import hashlib
import json
import random
import stat
import zipfile
from codecs import BOM_UTF8
from html import unescape
from io import BytesIO

import pytest

from korg.history.project.stores import open_project
from korg.history.proof import exporting
from korg.history.record.calls import Call, EventContext
from korg.history.restore.rewind import target_after
from korg.ledger.verify.files import verify_file
from korg.ledger.verify.verdict import Options
from korg.serve.report import contents, diffs, page
from tests.history.recordings import rewind
from tests.support.blobs import put_blob
from tests.support.folders import write
from tests.support.histories import AGENT, call, edit, json_of, session
from tests.support.projects import change_text, ledger_path, recorded

LONG = "a long result " * 200
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def history(folder):
    with session(folder) as recorder:
        recorder.prompt("Fix the sum")
        edit(recorder, {"calc.py": "a + b\n"})
        call(recorder, "Bash", {"command": "pytest -q"}, {"output": LONG, "stderr": "1 passed"})


def report(folder, name=None):
    with open_project(folder) as project:
        return unescape(page.render(contents.gather(project, name)))


def test_the_ledger_verifies_as_told_and_says_what_it_holds(korg, folder, history):
    said = korg("export").stdout
    exported = folder / "korg-ledger.jsonl"
    assert exported.read_bytes() == ledger_path().read_bytes()
    assert stat.S_IMODE(exported.stat().st_mode) == 0o600
    assert "Private: it holds every session's prompts" in said
    assert "matches the given tip" in korg(*said.split("with: korg ")[1].split()).stdout


def test_an_archive_has_the_head_and_only_the_blobs_that_events_name(korg, folder, history):
    with open_project(folder) as project:
        put_blob(project.ledger, b"named by no event")
    told = json_of(korg, "export", "--blobs")
    sha256 = hashlib.sha256(LONG.encode()).hexdigest()
    blob = f"blobs/{sha256[:2]}/{sha256}"
    with zipfile.ZipFile(told["path"]) as archive:
        assert archive.namelist() == ["ledger.jsonl", "ledger.jsonl.texts", "head.json", blob]
        assert archive.read("ledger.jsonl") == ledger_path().read_bytes()
        assert archive.read(blob).decode() == LONG
        assert json.loads(archive.read("head.json"))["entry_hash"] == told["tip"]
    (ledger_path().parent / blob).write_text("damaged")
    told = json_of(korg, "export", "--blobs", "--force", code=1)
    assert (told["blobs"], told["missing_blobs"], told["valid"]) == (0, [sha256], True)


def test_a_refusal_writes_nothing(korg, folder, history):
    write(folder, {"mine": "keep"})
    before = sorted(folder.iterdir()), ledger_path().read_bytes()
    for words, cause in [
        (["mine"], "--force"),
        (["out.html"], "Use --html"),
        (["--html", "--session", "other"], "No session starts with"),
        (["--session", "run-1"], "would not verify"),
        (["--force", ledger_path()], "korg's own folder"),
    ]:
        assert cause in korg("export", *words, code=2).stderr
    assert (sorted(folder.iterdir()), ledger_path().read_bytes()) == before
    assert (folder / "mine").read_text() == "keep"


def test_a_file_that_appears_meanwhile_is_kept(folder):
    path = folder / "out"
    with pytest.raises(FileExistsError), exporting.whole_file(path, overwrite=False):
        path.write_text("theirs")
    assert [each.read_text() for each in folder.iterdir()] == ["theirs"]


def test_a_copy_ends_where_the_ledger_did_when_it_began(folder, history, tmp_path):
    class Busy(BytesIO):
        def write(self, line):
            call(recorder, "meanwhile")
            return super().write(line)

    with session(folder, "run-2") as recorder:
        tip = recorded()[-1]["entry_hash"]
        with ledger_path().open("ab") as file:
            file.write(b'{"torn')
        target = Busy()
        assert exporting.copy_ledger(recorder.project.ledger, target).tip == tip
    (tmp_path / "copy").write_bytes(target.getvalue())
    assert verify_file(tmp_path / "copy", Options(tip=tip)).valid
    assert recorded("meanwhile")


def test_a_step_that_ends_during_a_report_is_shown_as_running(folder, monkeypatch):
    with session(folder) as recorder:
        step = recorder.start(Call(AGENT, "shell", {"command": "make"}, EventContext()))
        find = recorder.project.ledger.find

        def finish_first(**where):
            if set(where) == {"through"}:
                recorder.finish(step, {}, True, 1)
            return find(**where)

        monkeypatch.setattr(recorder.project.ledger, "find", finish_first)
        last = contents.gather(recorder.project, None).entries[-1]
    assert (last.tool, last.unclosed, len(recorded("shell"))) == ("shell", "running", 1)


def test_a_ledger_that_does_not_verify_is_exported_with_a_warning(korg, folder, history):
    change_text(b"pytest -q", b"pytest -x")
    assert "does not verify" in korg("export", code=1).stderr
    assert (folder / "korg-ledger.jsonl").read_bytes() == ledger_path().read_bytes()
    assert json_of(korg, "export", "--html", code=1)["valid"] is False
    assert "The ledger does not verify" in (folder / "korg-report.html").read_text()


def test_a_report_tells_the_whole_story(folder, history):
    with session(folder, "run-2") as recorder:
        kept = recorded()[-1]["seq_id"]
        edit(recorder, {"calc.py": "a * b\n"})
        rewind(recorder, target_after(recorder.project.ledger, kept))
        recorder.abandon(recorder.start(Call(AGENT, "shell", {"command": "make"})), "It was lost.")
    whole, one = report(folder), report(folder, "run-1")
    for part in ("Fix the sum", "pytest -q", ">passed<", LONG, "+a + b", page.HOLDS):
        assert part in whole
        assert part in one
    for part in ("+a * b", ">undone<", f"<b>rewind</b> to {kept}", "It was lost.", "run-2"):
        assert part in whole
        assert part not in one


def test_a_report_has_no_secret_and_no_private_file(repo):
    lines = [random.Random(n).randbytes(32).hex() for n in range(12)]

    def key():
        return "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----\n"])

    with session(repo) as recorder:
        recorder.prompt(f"Use {TOKEN}")
        edit(recorder, {"app.py": f"client('{TOKEN}')\n", "id.pem": key(), ".env": "early=1\n"})
        # The hunk of this edit has neither the key's first line nor its last.
        lines[6] = lines[6][::-1]
        edit(recorder, {"id.pem": key(), ".gitignore": ".env\n"})
        edit(recorder, {".env": "colour=mauve\n"})
        call(recorder, "Read", {"file_path": str(repo / ".env")}, {"text": "colour=mauve"})
    html = report(repo)
    assert "+client('[REDACTED:token]')" in html
    assert [secret for secret in (TOKEN, "mauve", "early=1", *lines) if secret in html] == []


def test_a_report_says_where_it_was_cut(folder, history, monkeypatch):
    with session(folder) as recorder:
        recorder.prompt("Add four files")
        files = {
            "a": "line\n" * (diffs.MAX_LINES + 1),
            "b": "\0",
            "c": "x" * 2**20 + "x",
            "d": "",
        }
        edit(recorder, files)
    monkeypatch.setattr(contents, "MAX_ENTRIES", 2)
    monkeypatch.setattr(diffs, "MAX_FILES", 3)
    monkeypatch.setattr(page, "DETAIL_BYTES", 1)
    html = report(folder)
    for note in ("earlier ones are left out", "no room", "Cut short after", "A binary file"):
        assert note in html
    assert "Too large to show" in html
    assert "1 more file" in html
    assert "Fix the sum" in html
    assert "+a + b" not in html
    assert LONG not in html


@pytest.mark.parametrize("resave", [lambda b: b.replace(b"\n", b"\r\n"), lambda b: BOM_UTF8 + b])
def test_texts_that_were_saved_again_fail_with_the_cause(korg, folder, history, resave):
    korg("export", "out.jsonl")
    texts = folder / "out.jsonl.texts"
    texts.write_bytes(resave(texts.read_bytes()))
    assert "converted line ends" in " ".join(korg("verify", "out.jsonl", code=1).stdout.split())
    refused = korg("seal", "mint", "out.jsonl", "--claim", "Done", code=2).stderr
    assert "converted line ends" in " ".join(refused.split())


def test_a_cut_text_is_left_out_of_a_certificate(korg, folder, history):
    korg("export", "out.jsonl")
    mint = "seal", "mint", "out.jsonl", "--claim", "Done"
    whole = json.loads(korg(*mint).stdout)["texts"]
    texts = folder / "out.jsonl.texts"
    texts.write_bytes(texts.read_bytes()[:-3])
    kept = json.loads(korg(*mint).stdout)["texts"]
    assert len(kept) == len(whole) - 1
    assert kept.keys() < whole.keys()
