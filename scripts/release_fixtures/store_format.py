"""Record tests/fixtures/store-format-N.tar.gz, for the format that this checkout writes.

python -m scripts.release_fixtures.store_format
"""

import json
import shutil
import sys
import tarfile

from korg.ledger.events import FORMAT_VERSION
from scripts.release_fixtures.machine import TOP, Machine, anonymous
from tests.release.pinned import FIXTURES
from tests.support.folders import fingerprints, write
from tests.support.projects import CALCULATOR

TOP.mkdir()
try:
    machine = Machine(sys.executable)
    write(machine.app, CALCULATOR)
    folders = {machine.shell("echo a-secret-to-forget; seq 500"): fingerprints(machine.app)}
    machine.korg("forget", "--text", "--yes", input="a-secret-to-forget")
    check = "python3 -B -m unittest"
    machine.korg("--goal", "Fix the failing test", "--mode", "instant", "--check", check)
    seq = machine.shell("seq 500 | tee numbers.txt")
    folders[seq] = fingerprints(machine.app)
    [store] = machine.home.glob(".korg/projects/*")
    shutil.rmtree(store / "cache")
    (TOP / "folders.json").write_text(json.dumps(folders, indent=1))
    with tarfile.open(FIXTURES / f"store-format-{FORMAT_VERSION}.tar.gz", "x:gz") as archive:
        archive.add(store, "projects/sample", filter=anonymous)
        archive.add(TOP / "folders.json", "folders.json", filter=anonymous)
finally:
    shutil.rmtree(TOP)
