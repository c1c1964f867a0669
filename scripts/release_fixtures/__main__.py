"""Record tests/fixtures/release-VERSION/ with a released korg, through its command line.

    python -m scripts.release_fixtures PYTHON [NAME...]

PYTHON is the interpreter in which that release is installed, with the `cluster` extra. This needs
Linux, git and strace. Run it once for each release that stores something new. It replaces no
fixture, because what a release wrote never changes.
"""

import shutil
import sys
import tarfile

from scripts.release_fixtures import scenes
from scripts.release_fixtures.everything import everything
from scripts.release_fixtures.machine import TOP, Machine, anonymous
from tests.release.pinned import FIXTURES

SCENES = {
    "everything": everything,
    "interrupted-restore": scenes.interrupted_restore,
    "unfinished-campaign": scenes.unfinished_campaign,
    "unlanded-campaign": scenes.unlanded_campaign,
    "certificates": scenes.certificates,
    "pushed-history": scenes.pushed_history,
    "installed-hooks": scenes.installed_hooks,
}


python, *names = sys.argv[1:]
for name in names or SCENES:
    TOP.mkdir()
    try:
        machine = Machine(python)
        kept = SCENES[name](machine)
        folder = FIXTURES / f"release-{machine.korg('--version').split()[-1]}"
        folder.mkdir(exist_ok=True)
        with tarfile.open(folder / f"{name}.tar.xz", "x:xz") as archive:
            for path in kept:
                archive.add(TOP / path, path, filter=anonymous)
    finally:
        shutil.rmtree(TOP)
