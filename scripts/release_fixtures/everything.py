"""Records the store that has every type of event, and what the release printed about it."""

import json
import signal
import time

from scripts.release_fixtures import agents
from scripts.release_fixtures.machine import TOP
from scripts.release_fixtures.runs import runs
from tests.support.folders import fingerprints, git, write
from tests.support.projects import CALCULATOR


def everything(machine):
    write(machine.app, CALCULATOR | {".gitignore": "__pycache__/\n.env\n"})
    folders, replayed = {}, []
    for part in (
        erasing,
        odd_files,
        agents.hooks,
        agents.proxy,
        lambda machine: machine.run_python(agents.PYTHON_AGENT),
        agents.imports,
        time_travel,
        lambda machine: replayed.extend(runs(machine)),
        crashes,
        other_folders,
    ):
        part(machine)
        folders[machine.shell("true")] = fingerprints(machine.app)
    machine.korg("recall", "llamas")
    machine.korg("verify", "--deep")

    last_of_each_kind = {
        (each["event"]["event_type"], each["event"].get("tool_name")): each["seq_id"]
        for each in machine.events()
    }
    shown = ("LedgerRewind", "StepUndone", "Gap", "Candidate", "land", "llm_inference", "Bash")
    commands = [
        *(f"show {seq}" for kind, seq in last_of_each_kind.items() if {*kind} & {*shown}),
        *("blame calc.py", "blame herd.txt", "checkpoints"),
    ]
    log = [json.loads(line) for line in machine.korg("log", "--all", "--json").splitlines()]
    # It prints stored lines, so their seqs say all of it.
    stored = machine.events()
    assert log == [stored[each["seq_id"] - 1] for each in log]
    expected = machine.expect(
        folders=folders,
        replayed={session: machine.json("replay", session) for session in replayed},
        printed={command: machine.json(*command.split()) for command in commands},
        log=[each["seq_id"] for each in log],
        sessions=machine.json("sessions"),
    )
    return "home/.korg/projects", "home/.korg/issuer.ed25519", "app", "transcripts", expected


def erasing(machine):
    """This comes first, so that the snapshots of the later parts stay whole."""
    machine.shell("echo dropped > old.txt")
    machine.shell("rm old.txt")
    time.sleep(2)
    machine.korg("gc", "--older-than", "1s", "--yes")
    write(machine.app, {"leak.txt": "a made-up leak\n" * 100})
    machine.shell("cat leak.txt; rm leak.txt")
    machine.korg("forget", "--text", "--yes", input="a made-up leak")
    (machine.home / ".korg/issuer.ed25519").unlink()


def odd_files(machine):
    machine.shell(
        "echo COLOUR=red > .env; chmod 600 .env; ln -s calc.py link; mkdir empty many;"
        r"""printf 'caf\351\r\n' > "$(printf 'odd \377')"; seq 500 | tee tool; chmod 750 tool;"""
        "for n in $(seq 25); do echo 1 > many/$n; done"
    )


def time_travel(machine):
    machine.korg("checkpoints", "create", "kept")
    machine.korg("checkpoints", "create", "deleted")
    machine.korg("checkpoints", "delete", "deleted")
    removal = machine.shell("rm -r many tool .env")
    machine.korg("undo", removal)
    machine.korg("redo")
    machine.korg("rewind", "--before", removal, "--", "tool")
    machine.korg("checkpoints", "restore", "kept")
    machine.korg("redo")
    machine.korg("undo", "--session", "gemini-hooked")
    machine.korg("redo")


def crashes(machine):
    first = machine.shell("for name in a b c d; do echo old > $name.txt; done")
    machine.shell("sed -i s/old/new/ ?.txt")
    for ending in ("--abort", "--continue"):
        machine.kill_restore("rewind", "--seq", first)
        machine.korg("rewind", ending)
    machine.shell("echo half > gap.txt; kill -KILL $PPID", code=-signal.SIGKILL)
    machine.shell("false", code=1)
    [ledger] = machine.home.glob(".korg/projects/*/ledger.jsonl")
    with open(ledger, "a") as file:
        file.write('{"entry_hash":"torn')
    machine.shell("true")
    settings = machine.home / ".config/korg/korg.toml"
    write("/", {settings: "[store]\nmin_free_mb = 1000000000\n"})
    machine.shell("echo unseen > paused.txt")
    settings.unlink()


def other_folders(machine):
    fork, remote = TOP / "fork", TOP / "remote.git"
    machine.korg("fork", fork)
    machine.shell("echo fork >> herd.txt", cwd=fork)
    machine.korg("apply", fork, "--yes")
    machine.korg("fork", "--discard", fork, "--yes")

    git(TOP, "init", "--bare", "--template=", remote.name)
    (theirs := TOP / "theirs").mkdir()
    write(theirs, {name: (machine.app / name).read_bytes() for name in ("calc.py", ".gitignore")})
    machine.env["KORG_HOME"] = str(TOP / "their-store")
    machine.shell("echo theirs > theirs.txt", cwd=theirs)
    machine.korg("sync", "push", remote, "--yes", cwd=theirs)
    del machine.env["KORG_HOME"]
    [pulled] = machine.json("sync", "pull", remote)["histories"]
    machine.korg("undo", machine.json("sync", "restore", pulled["name"], "--yes")["seq"])
