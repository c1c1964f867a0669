"""The values of a project's secret files reach no event, through any door."""

import shutil

import pytest

from korg.capture.hooks.faults import Faults, log_path
from korg.history.project import secrets as module
from korg.history.record.calls import Call, EventContext
from korg_bridge import Bridge
from tests.support.folders import write
from tests.support.machines import Machine

VALUE, OTHER = "plum-tractor-9041-violet", "amber-walrus-7712-quartz"


@pytest.fixture
def ann(tmp_path, korg):
    return Machine(tmp_path / "ann", None, korg, {".gitignore": ".env\n*.key\nlocal/\n"})


def stored(machine):
    return b"".join(path.read_bytes() for path in machine.home.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a/b/.env", f"DOOR={VALUE}\n"),
        ("api/.env.production", f"DOOR={VALUE}\n"),
        ("config/master.key", VALUE),
        ("local/db.yml", f"password: {VALUE}\n"),
    ],
)
def test_a_call_without_a_snapshot_is_redacted(ann, path, content):
    ann.edit({"app.py": "x = 1\n"})
    write(ann.folder, {path: content})
    with ann.recording() as recorder:
        where = EventContext(tags={"title": f"about {VALUE}"})
        event = recorder.call(Call("me", "shell", {"command": VALUE}, where), {"output": VALUE})
    assert event.body["redacted"] == ["args.command", "result.output"]
    assert VALUE.encode() not in stored(ann)


@pytest.mark.parametrize(
    "args",
    [
        {"file_path": "api/.env", "content": f"DOOR={VALUE}\n"},
        {"file_path": "new.key", "content": VALUE},
        {"command": f"echo DOOR={VALUE} >> .env && make"},
        {"command": f"printf '%s' '{VALUE}' > new.key"},
        {"command": f"cat > .env <<EOF\ndoor = {VALUE}\nEOF"},
        {"command": f"*** Begin Patch\n*** Add File: .env\n+DOOR={VALUE}\n*** End Patch"},
    ],
)
def test_a_value_that_is_about_to_be_written_is_redacted(ann, args):
    with ann.recording() as recorder:
        assert recorder.start(Call("me", "write", args)).start.body["redacted"]
    assert VALUE.encode() not in stored(ann)


@pytest.mark.parametrize("cached", [True, False])
def test_a_replaced_value_stays_secret(ann, cached):
    ann.edit({"api/.env": f"DOOR={VALUE}\n"})
    ann.edit({"api/.env": f"DOOR={OTHER}\n"})
    shutil.rmtree(ann.folder / "api")
    if not cached:
        shutil.rmtree(next(ann.home.glob("projects/*/cache")))
    ann.say(f"{VALUE} and {OTHER}")
    assert b"[REDACTED:secret] and [REDACTED:secret]" in stored(ann)


def test_the_projects_name_is_public_and_a_copied_value_is_not(ann):
    write(ann.folder, {"README.md": "# corner-shop\n", "app.py": "NAME = 'corner-shop'\n"})
    ann.say("hello")
    ann.edit({".env": "BRAND=corner-shop\nDOOR=open-sesame\n", "copy.txt": "open-sesame\n"})
    ann.say("corner-shop says open-sesame")
    assert b"corner-shop says [REDACTED:secret]" in stored(ann)


def test_a_folder_of_data_is_not_read(ann):
    write(ann.folder, {f"local/{n}.json": f'{{"password": "row-{n}-of-data"}}' for n in range(50)})
    with ann.recording() as recorder:
        recorder.observe()
        assert recorder.project.secrets.values().sources == {}


def test_unchanged_files_are_not_read_again(ann, monkeypatch):
    write(ann.folder, {".env": f"DOOR={VALUE}\n"})
    with ann.recording() as recorder:
        recorder.observe()
        recorder.project.secrets.may_walk = False
        known = recorder.project.secrets.values()
        monkeypatch.setattr(module, "read_optional", pytest.fail)
        write(ann.folder, {"app.py": "x = 1\n"})
        recorder.observe()
        assert recorder.project.secrets.values() is known


def test_the_bridge_redacts_the_values_of_the_project_around_it(ann, monkeypatch):
    ann.edit({".env": f"DOOR={VALUE}\n"})
    monkeypatch.setenv("KORG_HOME", str(ann.home))
    Bridge(ann.folder / "journal.json").record_user_prompt(f"try {VALUE}")
    assert "try [REDACTED:secret]" in (ann.folder / "journal.json").read_text()


def test_a_hooks_fault_is_logged_without_the_value(ann):
    ann.edit({"api/.env": f"DOOR={VALUE}\n"})
    faults = Faults("claude")
    with ann.project() as faults.project:
        faults.note(f"Cannot read {VALUE}.")
        faults.settle()
    assert "Cannot read [REDACTED:secret]." in log_path().read_text()
