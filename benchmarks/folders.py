"""A seeded folder that is shaped like a real project."""

import os
import random
import subprocess
from pathlib import Path

_FILES_PER_FOLDER = 20
_FOLDERS_PER_FOLDER = 8
_IGNORED = "__pycache__/\n*.py[cod]\n*.log\n/build/\n/dist/\nnode_modules/\n.venv/\n.env\n"
_WORDS = ["value", "result", "items", "config", "path", "name", "request", "handler", "error"]


def git(folder: Path, *args: str, **variables: str) -> str:
    """Runs git without the user's settings."""
    clean = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    who = "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"
    env = os.environ | clean | variables
    return subprocess.check_output(["git", *who, *args], cwd=folder, env=env, text=True).strip()


def write_files(path: Path, files: int) -> list[Path]:
    """Distinct source files of 0.2 to 3 KB, about 20 to a folder, and a few ignored ones."""
    rng = random.Random(files)
    lines = ["    {} = {}({}, {})\n".format(*rng.choices(_WORDS, k=4)) for _ in range(2000)]
    folders = [path]
    for number in range(files // _FILES_PER_FOLDER):
        folders.append(folders[number // _FOLDERS_PER_FOLDER] / f"{rng.choice(_WORDS)}_{number}")
    for folder in (*folders, path / "build"):
        folder.mkdir(parents=True, exist_ok=True)
    (path / ".gitignore").write_text(_IGNORED)
    (path / "build/out.bin").write_bytes(rng.randbytes(1000))
    for folder in folders[::25]:
        (folder / "run.log").write_text("ignored\n")
    written = [rng.choice(folders) / f"{rng.choice(_WORDS)}_{n}.py" for n in range(files - 1)]
    for file in written:
        file.write_text(f"def {file.stem}():\n" + "".join(rng.choices(lines, k=rng.randint(5, 80))))
    return written


def make_folder(path: Path, files: int) -> list[Path]:
    """A git repository with one commit of `files` files. Returns all but its `.gitignore`."""
    written = write_files(path, files)
    git(path, "init", "-q", "-b", "main")
    # One pack, as in a clone, and much sooner than a loose object for each file.
    git(path, "-c", "core.bigFileThreshold=1", "-c", "pack.compression=1", "add", "-A")
    git(path, "commit", "-qm", "Start")
    return written
