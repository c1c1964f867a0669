"""Record a small store with this korg, as tests/fixtures/store-format-N.tar.gz.

Run it once for each new format version. A fixture of a released format is never made again.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from korg.ledger.events import FORMAT_VERSION
from korg.runtime.demo.sample import copy_sample
from tests.support.folders import fingerprints

COMMANDS = (
    ("exec", "--", "sh", "-c", "echo .env >> .gitignore; echo COLOUR=red > .env; chmod 600 .env"),
    ("exec", "--", "sh", "-c", r"""printf 'caf\351\r\n' > "$(printf 'odd \377')"; mkdir empty"""),
    ("exec", "--", "sh", "-c", "ln -s math_utils.py link; seq 2000 | tee tool; chmod 750 tool"),
    ("--goal", "Fix the failing test", "--check", "python3 -m unittest"),
    ("exec", "--", "sh", "-c", "mkdir many; for n in $(seq 25); do echo $n > many/$n; done"),
    ("exec", "--", "rm", "-r", "many", "tool", ".env"),
    ("rewind", "--seq", "4"),
    ("redo",),
)


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if Path(member.name).name in ("cache", "running", "worktrees") else member


with tempfile.TemporaryDirectory() as scratch:
    root, home = Path(scratch, "sample"), Path(scratch, "home")
    copy_sample("python", root)
    folders = {}
    for command in COMMANDS:
        subprocess.run(
            [sys.executable, "-P", "-m", "korg", *command],
            cwd=root,
            env={"PATH": os.defpath, "HOME": str(home), "KORG_HOME": str(home / "korg")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        [store] = home.glob("korg/projects/*")
        folders[(store / "ledger.jsonl").read_bytes().count(b"\n")] = fingerprints(root)
    record = json.loads((store / "project.json").read_text())
    (store / "project.json").write_text(json.dumps(record | {"root": "/sample"}))
    (expected := Path(scratch, "folders.json")).write_text(json.dumps(folders, indent=1))
    fixture = Path(__file__).parents[1] / f"tests/fixtures/store-format-{FORMAT_VERSION}.tar.gz"
    with tarfile.open(fixture, "x:gz") as archive:
        archive.add(store, "projects/sample", filter=anonymous)
        archive.add(expected, "folders.json", filter=anonymous)
