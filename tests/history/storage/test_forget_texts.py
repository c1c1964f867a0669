"""`korg forget --text` erases the text of events, and nothing that is left can confirm a guess."""

import hashlib
import json
import subprocess
from dataclasses import replace
from importlib.resources import files

import pytest

from korg.agents.identity import fingerprint, numbered, prompt_key
from korg.history.storage.erasing import forget
from korg.history.storage.leaks import leak_of_text
from korg.home import korg_home
from korg.ledger.certificates.sealing import certificate_of, seal
from korg.ledger.keys import SigningKey, key_path
from korg.ledger.texts import carried
from tests.history.recordings import SHELL
from tests.ledger.stores import call, checked
from tests.release.pinned import FIXTURES, envelopes
from tests.support.programs import needs

SECRET = "plum-9041-violet"
RUN = files("korg.serve.verifier") / "run.mjs"
LONG = f"{SECRET} " + "words " * 300


def holders(text):
    grep = subprocess.run(["grep", "-rlF", text, korg_home()], capture_output=True, text=True)
    names = [path for path in korg_home().rglob("*") if text in path.name]
    return grep.stdout.splitlines() + names


def erase(project, text=SECRET):
    return forget(project, leak_of_text(project, text.encode()))


@pytest.mark.parametrize(
    "value",
    [
        f"echo {SECRET}",
        LONG,
        {SECRET: 1},
        [{"old": "something", "new": SECRET}],
        [SECRET, *["filler"] * 20],
        [LONG, *["filler " * 100] * 3],
        f"\udcff{SECRET}",
    ],
    ids=["short", "long", "key", "nested", "list", "blob in a blob", "not UTF-8"],
)
def test_only_the_text_goes_and_no_line_changes(recorder, value):
    project = recorder.project
    event = recorder.call(
        replace(SHELL, args={"given": value, "why": "to look"}), {"output": "as ever"}
    )
    blobs = [blob["sha256"] for blob in event.body["payload_refs"]]
    lines = project.ledger.path.read_bytes()
    erase(project)
    for trace in (SECRET, SECRET.encode().hex(), *blobs):
        assert not holders(trace)
    after = project.ledger.event(event.seq)
    assert (after.args["why"], after.result) == ("to look", {"output": "as ever"})
    assert project.ledger.path.read_bytes().startswith(lines)
    assert checked(project.path)[-1]["event"]["event_type"] == "Forgotten"


def test_a_secret_that_is_not_ascii_is_found(recorder):
    event = recorder.call(SHELL, {"output": "the word is größenwahn"})
    erase(recorder.project, "größenwahn")
    assert recorder.project.ledger.event(event.seq).absent


def test_a_source_id_hides_its_fingerprint_and_still_counts_once(recorder):
    ledger, source_id = recorder.project.ledger, numbered(prompt_key(SECRET), 1)
    draft = call({"prompt": SECRET}, source_id=source_id, session="s")
    seq = ledger.append(draft).seq
    erase(recorder.project)
    assert ledger.append(draft).seq == ledger.last(source_id=source_id, session="s").seq == seq
    for guess in (SECRET, fingerprint(SECRET), hashlib.sha256(SECRET.encode()).hexdigest()):
        assert not holders(guess)


def test_views_exports_and_certificates_keep_the_rest_and_say_what_is_gone(recorder, korg, folder):
    failed = recorder.call(replace(SHELL, args={"command": f"pytest {SECRET}"}), {}, False)
    recorder.call(replace(SHELL, args={"command": "pytest -q"}), {"output": LONG})
    korg("recall", "pytest")
    korg("forget", "--text", "--yes", input=SECRET)
    assert not holders(SECRET)
    assert "were forgotten" in korg("verify").stdout
    assert "erased by `korg forget`" in korg("verify", "--deep").stdout
    korg("gc")
    korg("export", "copy.jsonl")
    assert "were forgotten" in korg("verify", "copy.jsonl").stdout
    korg("seal", "mint", "-o", "cert.json")
    assert f"failed at seq {failed.seq}" in " ".join(korg("verify", "cert.json").stdout.split())
    assert "A text was forgotten" in korg("log").stdout
    for source in ((), ("copy.jsonl",), ("cert.json",)):
        assert "pytest -q" in korg("log", *source).stdout


def test_a_changed_or_blanked_text_is_caught(recorder, korg):
    event = recorder.call(replace(SHELL, args={"command": "make clean"}), {})
    path = recorder.project.ledger.texts.path
    stored = path.read_bytes()
    path.write_bytes(stored.replace(b"make clean", b"make check"))
    assert f"seq {event.seq}: text hash mismatch" in korg("verify", code=1).stdout
    assert "make check" not in korg("log").stdout
    path.write_bytes(b" " * len(stored))
    assert f"seq {event.seq}: args: text" in korg("verify", "--deep", code=1).stdout
    assert "missing or damaged" in korg("seal", "mint", "-o", "cert.json", code=2).stderr


def test_a_signer_can_neither_change_a_text_nor_leave_one_out_unnoticed(recorder, korg, folder):
    event = recorder.call(replace(SHELL, args={"command": "pytest -q"}), {"exit_code": 1}, False)
    korg("seal", "mint", "-o", "cert.json")
    sound = json.loads((folder / "cert.json").read_text())
    assert len(carried(sound)) == 1

    def verdict(certificate, code):
        (folder / "new.json").write_text(json.dumps(seal(certificate, SigningKey.load(key_path()))))
        return json.loads(korg("verify", "new.json", "--json", code=code).stdout)

    changed = {name: [salt, "pytest -x"] for name, (salt, _) in sound["texts"].items()}
    assert "texts: a text does not match" in verdict(sound | {"texts": changed}, 1)["errors"][0]
    without = verdict(sound | certificate_of(sound["events"], {}) | {"texts": {}}, 0)
    assert without["absent_texts"] == [event.seq]
    assert any(f"failed at seq {event.seq}" in note for note in without["notes"])


@needs("node")
def test_the_javascript_verifier_checks_texts_too(recorder, korg, folder):
    def judged(name):
        done = subprocess.run(["node", RUN, folder / name], capture_output=True)
        return json.loads(done.stdout)

    event = recorder.call(replace(SHELL, args={"command": "make é"}), {"output": SECRET}, False)
    erase(recorder.project)
    korg("export", "copy.jsonl")
    korg("seal", "mint", "-o", "cert.json")
    for name in ("copy.jsonl", "cert.json"):
        verdict = judged(name)
        assert verdict["status"] == "valid"
        assert f"What failed at seq {event.seq}: its text is absent." in verdict["notChecked"]
    for name in ("copy.jsonl.texts", "cert.json"):
        (folder / name).write_text((folder / name).read_text().replace("make ", "fake "))
    resealed = seal(json.loads((folder / "cert.json").read_text()), SigningKey.load(key_path()))
    (folder / "cert.json").write_text(json.dumps(resealed))
    assert [each["seq"] for each in judged("copy.jsonl")["problems"]] == [event.seq]
    assert [each["check"] for each in judged("cert.json")["problems"]] == ["attestation"]


def test_a_store_of_format_1_goes_on_and_names_what_it_cannot_erase(korg, folder, home):
    (home / ".korg").mkdir()
    archive = FIXTURES / "store-format-1.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xzf", archive], cwd=home / ".korg", check=True)
    store = home / ".korg/projects/sample"
    korg("projects", "attach", "sample", folder)
    korg("seal", "key", "--accept", envelopes(store)[0]["signer"])
    assert json.loads((store / "project.json").read_text())["format_version"] == 1
    korg("exec", "--", "echo", SECRET)
    assert json.loads((store / "project.json").read_text())["format_version"] == 2
    korg("forget", "--text", "--yes", input=SECRET)
    assert not holders(SECRET)
    old = korg("forget", "--text", "--yes", input="Fix the failing test", code=1)
    assert "Stays in event" in old.stdout
    korg("verify", "--deep")
