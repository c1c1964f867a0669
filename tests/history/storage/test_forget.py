"""`korg forget` leaves no copy of a leak in the store, and the history stays readable."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from korg.cli.render.patches import write_patch
from korg.errors import KorgError, Refusal
from korg.history.read.dropped import forgotten
from korg.history.read.entries import entry_of
from korg.history.read.states import changes_of
from korg.history.storage import erasing
from korg.history.storage.erasing import forget
from korg.history.storage.leaks import leak_of_id, leak_of_path, leak_of_text
from korg.home import korg_home
from korg.workspace.objects.formats import object_id
from korg.workspace.trees.diff import patch
from tests.history.recordings import SHELL, session, step
from tests.support.folders import write

SECRET = "plumtreeorchard"
CODE = f"def {SECRET}():\n    return 1\n"


def holders(project):
    """Every file of KORG_HOME, and every object as git inflates it."""
    # In another process: closing a database's file here would drop this one's locks on it.
    grep = subprocess.run(["grep", "-rlF", SECRET, korg_home()], capture_output=True, text=True)
    found = map(Path, grep.stdout.splitlines())
    git = ["git", f"--git-dir={project.store.path}", "cat-file", "--batch", "--batch-all-objects"]
    objects = subprocess.run(git, capture_output=True, check=True).stdout
    return {path.relative_to(project.path).parts[0] for path in found} | (
        {"objects"} if SECRET.encode() in objects else set()
    )


def test_no_byte_of_the_secret_remains_and_every_view_still_works(recorder, folder, korg, capfd):
    project = recorder.project
    packed = {f"f{n}": str(n) for n in range(30)} | {"a.py": CODE, ".gitignore": ".env\n"}
    first = step(recorder, packed)
    # Once .env holds the value, it is redacted and reaches no blob.
    output = recorder.call(SHELL, {"output": f"{SECRET} " + "words " * 300})
    # Before `.env` holds the secret, as it is redacted from then on.
    step(recorder, {"a.py": CODE + "# more\n", ".env": f"X={SECRET}\n"})
    korg("index")
    korg("recall", "words")
    write(folder, {"a.py": CODE + "# in no step\n"})
    recorder.folder.snapshot()
    write(folder, {"a.py": "clean\n", ".env": "X=\n"})
    step(recorder)
    assert holders(project) == {"objects", "blobs", "cache"}

    assert "--yes" in korg("forget", "--text", input=SECRET, code=1).stderr
    korg("forget", "--text", "--dry-run", input=SECRET)
    assert forgotten(project.ledger) == (set(), set())
    done = korg("forget", "--text", "--yes", "--json", input=f"\ufeff{SECRET}\r\n")
    assert len(json.loads(done.stdout)["objects"]) == 4
    assert holders(project) == set()

    private = object_id("blob", f"X={SECRET}\n".encode())
    assert private in forgotten(project.ledger)[0]
    assert private not in project.ledger.path.read_text()
    assert "forgotten" in entry_of(project, project.ledger.event(output.seq)).body.result["output"]
    assert "forgotten" in korg("show", first.seq).stdout
    write_patch(project.store, changes_of(project.ledger, first))
    assert "The patch lacks a.py" in capfd.readouterr().err
    assert "korg forget" in korg("rewind", "--seq", first.seq, code=1).stdout
    assert project.store.read_file(first.snapshot["tree"], "f7") == b"7"


def test_a_path_names_one_version_or_all(recorder):
    project = recorder.project
    one, two = (step(recorder, {"key": f"{SECRET}{n}\n"}) for n in "12")
    step(recorder, {"key": ""})
    assert len(leak_of_path(project, "key", None).objects) == 2
    forget(project, leak_of_path(project, "key", one.seq))
    assert patch(project.store, changes_of(project.ledger, one)[0]).absent == "forgotten"
    assert project.store.read_file(two.snapshot["tree"], "key") == f"{SECRET}2\n".encode()
    with pytest.raises(KorgError, match="No snapshot holds"):
        leak_of_path(project, "other", None)


def test_an_id_takes_the_same_bytes_as_a_blob_and_as_a_file(recorder):
    project, text = recorder.project, CODE * 50
    step(recorder, {"a.py": text})
    call = recorder.call(replace(SHELL, args={"content": text}), {})
    last = step(recorder, remove=["a.py"])
    leak = leak_of_id(project, call.body["payload_refs"][0]["sha256"][:12])
    assert leak == leak_of_id(project, object_id("blob", text.encode()))
    forget(project, leak)
    assert holders(project) == set()
    with pytest.raises(Refusal, match="needs it"):
        leak_of_id(project, last.snapshot["meta"])


def test_what_cannot_be_erased_is_named(recorder, tmp_path):
    event = recorder.call(replace(SHELL, args={"path": f'"{SECRET}".txt'}), {})
    step(recorder, {"a": f'"{SECRET}"'})
    write(tmp_path / "other", {"b": f'"{SECRET}"'})
    with session(tmp_path / "other") as other:
        step(other)
    leak = leak_of_text(recorder.project, f'"{SECRET}"'.encode())
    assert (leak.events, leak.in_folder) == ([event.seq], ["a"])
    long = recorder.call(SHELL, {"output": f'"{SECRET}"' + " words" * 300})
    assert leak_of_path(recorder.project, "a", None).in_blobs == [long.seq]
    assert leak.projects == [str(other.project.root)]
    with pytest.raises(KorgError, match="too much"):
        leak_of_text(recorder.project, b"  \n")


def test_running_it_again_finishes_an_interrupted_one(recorder, monkeypatch):
    project = recorder.project
    step(recorder, {"a.py": CODE})
    step(recorder, remove=["a.py"])

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(erasing, "erase_objects", interrupt)
        with pytest.raises(KeyboardInterrupt):
            forget(project, leak_of_path(project, "a.py", None))
    assert forgotten(project.ledger)[0]
    assert holders(project) == {"objects"}
    forget(project, leak_of_path(project, "a.py", None))
    assert holders(project) == set()


def test_a_secret_that_stays_in_the_store_is_erased_only_in_part(recorder, folder, korg):
    step(recorder, {"a.py": CODE})
    step(recorder, {"a.py": "clean\n"})
    write(korg_home(), {"logs/hooks.log": f"failed on {SECRET}\n"})
    said = korg("forget", "--text", "--yes", input=SECRET, code=1).stdout
    assert "hooks.log" in said
    assert "Erased in part" in said
