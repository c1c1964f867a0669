"""The small fixtures. Each function records one, and returns the paths that belong in it."""

import os
import signal

from scripts.release_fixtures.machine import TOP
from tests.release import pinned
from tests.support.folders import commit, fingerprints, git, write
from tests.support.model_server import ModelServer, hang
from tests.support.projects import CALCULATOR, eventually, served_by

CHECK = ("--check", "python3 -B -m unittest")


def interrupted_restore(machine):
    write(machine.app, {f"{name}.txt": f"old {name}\n" for name in "abcdef"})
    first = machine.shell("echo kept > kept.txt")
    target = fingerprints(machine.app)
    machine.shell("sed -i s/old/new/ ?.txt; rm f.txt; mkdir sub; echo added > sub/added.txt")
    before = fingerprints(machine.app)
    machine.kill_restore("rewind", "--seq", first)
    assert fingerprints(machine.app) not in (before, target)
    return "home", "app", machine.expect(before=before, target=target, target_seq=first)


def kill_campaign(machine, *flags):
    """Kill the leader once one package is built and the other has taken two steps."""
    swarm = pinned.two_packages([*pinned.NOTES_TURNS[:2], hang()])
    with ModelServer(swarm) as server:
        goal = ("--goal", "Fix add in calc.py, and write notes", *CHECK, *flags)
        leader = machine.start(*goal, *served_by(server))
        eventually(lambda: sum("WRITE-NOTES" in text for text in swarm.told("benjamin")) == 3)
        os.killpg(leader.pid, signal.SIGKILL)
        leader.communicate()


def unfinished_campaign(machine):
    write(machine.app, CALCULATOR)
    kill_campaign(machine)
    return "home", "app"


def unlanded_campaign(machine):
    """It was stopped while it asked whether to land, with all of its work done."""
    write(machine.app, CALCULATOR)
    swarm = pinned.two_packages(pinned.NOTES_TURNS)
    with ModelServer(swarm) as server, machine.api(*served_by(server)) as api:
        api("campaign", task="Fix add in calc.py, and write notes", check=CHECK[1])
        api("decide", request=machine.question(0), choice="amend", text="Keep it short")
        machine.question(1)
    return "home", "app"


def certificates(machine):
    git(machine.app, "init", "--template=", "-b", "main")
    write(machine.app, CALCULATOR)
    commit(machine.app, "base")
    git(machine.app, "checkout", "-b", "work")
    machine.korg("--goal", "Fix the failing test", "--mode", "instant", *CHECK)
    machine.korg("seal", "mint", "-o", TOP / "plain.json")
    machine.shell("echo notes > notes.txt")
    write(machine.app, {"by_hand.txt": "No step wrote this.\n"})
    commit(machine.app)
    machine.korg("seal", "mint", "--against", "main..work", "-o", TOP / "against.json")
    expected = machine.expect(
        key=machine.korg("seal", "key").strip(),
        plain=machine.json("verify", TOP / "plain.json"),
        against=machine.json("verify", TOP / "against.json", "--against", "main..work"),
    )
    return "app", "plain.json", "against.json", expected


def pushed_history(machine):
    git(TOP, "init", "--bare", "--template=", "remote.git")
    write(machine.app, CALCULATOR | {".env": "API_TOKEN=made-up-private-value\n"})
    machine.shell("seq 2000 | tee long.txt")
    machine.korg("checkpoints", "create", "first")
    machine.korg("sync", "push", TOP / "remote.git", "--yes")
    machine.shell("echo notes > notes.txt; cp .env copied.txt")
    machine.shell("rm copied.txt")
    machine.korg("sync", "push", TOP / "remote.git", "--yes")
    machine.env["HOME"] = str(TOP / "teammate")
    machine.korg("sync", "pull", TOP / "remote.git")
    return "home", "teammate", "app", "remote.git"


def installed_hooks(machine):
    """The paths of the installation, and the hashes of them, become placeholders."""
    theirs = '{"hooks": {"%s": [{"hooks": [{"type": "command", "command": "true"}]}]}}\n'
    before = {
        ".claude/settings.json": theirs % "Stop",
        ".codex/config.toml": '# mine\nmodel = "m"\n',
        ".gemini/settings.json": '{\n  // mine\n  "theme": "dark"\n}\n',
    }
    write(machine.home, before)
    write(machine.app, CALCULATOR)
    pinned.install_program(TOP / "bin", "codex", pinned.SCRIPTED_CODEX, machine.python)
    machine.korg("setup", "--yes")
    package = machine.run_python("import korg; print(korg.__path__[0])").strip()
    places = {"@PYTHON@": machine.python, "@PACKAGE@": package, "@HOME@": str(machine.home)}
    places |= pinned.codex_fingerprints(machine.home)
    notes = machine.home / ".korg/setup"
    for client, settings in pinned.CLIENTS.items():
        name = pinned.fingerprint(str(machine.home / settings))
        (notes / f"{client}-{name}.json").rename(notes / f"{client}.json")
    for path in [*notes.glob("*.json"), *machine.home.glob(".[cg]*/*.*")]:
        text = path.read_text()
        for placeholder, value in places.items():
            text = text.replace(value, placeholder)
        path.write_text(text)
    return "home", "app", machine.expect(before=before)
