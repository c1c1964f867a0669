"""What the tests of a released korg's files share with scripts/release_fixtures, their maker."""

import hashlib
import json
import tarfile
from pathlib import Path

from tests.support.blobs import with_texts
from tests.support.model_server import call
from tests.support.projects import FIXED
from tests.support.swarm import Swarm, answer, writes

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(path.name for path in FIXTURES.glob("release-*"))
CLIENTS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}

# It answers korg's request for the hashes of the hooks, as `codex app-server` does.
SCRIPTED_CODEX = r"""
import hashlib, json, os, re, sys

path = os.path.expanduser("~/.codex/hooks.json")
hooks = [
    {
        "key": f"{path}:{re.sub('(?<!^)(?=[A-Z])', '_', event).lower()}:{number}:0",
        "currentHash": "sha256:" + hashlib.sha256(json.dumps([event, group]).encode()).hexdigest(),
        "sourcePath": path,
    }
    for event, groups in json.load(open(path))["hooks"].items()
    for number, group in enumerate(groups)
]
for line in sys.stdin:
    if json.loads(line).get("id") == 2:
        print(json.dumps({"id": 2, "result": {"data": [{"hooks": hooks}]}}), flush=True)
"""

NOTES_TURNS = [
    call("write_file", path="notes.txt", content="first\n"),
    call("run", command="echo second >> notes.txt"),
    *writes({"more.txt": "third\n"}),
]


def unpack(name, to, release="release-0.2.0"):
    """Unpack one fixture: `home/` is a HOME, and `app/` the project's folder."""
    with tarfile.open(FIXTURES / release / f"{name}.tar.xz") as archive:
        # Python's default filter would change the permissions, which snapshots hold.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(to)
    return Path(to)


def envelopes(store):
    path = store / "ledger.jsonl"
    return with_texts(path, path.read_bytes().split(b"\n")[:-1])


def install_program(folder, name, source, python):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!{python}\n{source}")
    (folder / name).chmod(0o755)


def fingerprint(value):
    """How `korg setup` names a settings file and a hook in its notes. This is a stored format."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def codex_fingerprints(home):
    """The fingerprint of korg's hook for each of Codex's events, by its placeholder."""
    hooks = json.loads((home / CLIENTS["codex"]).read_text())["hooks"]
    return {
        f"@HOOK_{event}@": fingerprint([event, None, groups[-1]["hooks"][0]])
        for event, groups in hooks.items()
    }


def two_packages(notes_turns):
    """A scripted campaign: the package `fix` mends calc.py, and then `notes` takes these turns."""
    packages = [
        {"id": "fix", "task": "Make add in calc.py add"},
        {"id": "notes", "task": "WRITE-NOTES on add in calc.py", "after": ["fix"]},
    ]
    return Swarm(
        captain=answer(packages=packages, criteria=[{"text": "Notes", "command": "ls notes.txt"}]),
        benjamin=lambda text: notes_turns if "WRITE-NOTES" in text else writes({"calc.py": FIXED}),
    )


def accept_earlier_keys(korg):
    """The upgrade step for a history that another key signed a part of."""
    hint = json.loads(korg("verify", "--json", code=1).stdout)["hint"]
    korg(*hint.split("`")[1].split()[1:])


def as_far_as(expected, found):
    """`found` without the keys that `expected` lacks, since a later korg may print more."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: as_far_as(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(as_far_as, expected, found))
    return found


def of_type(kind, events):
    return [each for each in events if each["event"]["event_type"] == kind]
