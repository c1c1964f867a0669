"""Making folders, and reading them back without any help from korg."""

import hashlib
import os
import shutil
import stat
import subprocess
from pathlib import Path


def write(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def git(root, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *identity, *args], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def commit(root, message="work"):
    git(root, "add", "-A")
    git(root, "commit", "-m", message)


def contents(root, skip=(".git",)):
    """Every path below `root` with its kind, permissions and bytes."""
    found = {}
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in skip]
        for name in {*folders, *files} - set(skip):
            path = Path(parent, name)
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                entry = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                entry = ("file", stat.S_IMODE(mode), path.read_bytes())
            else:
                entry = ("folder" if stat.S_ISDIR(mode) else "special", stat.S_IMODE(mode))
            found[str(path.relative_to(root))] = entry
    return found


def fingerprints(root):
    """`contents`, in a form that JSON can hold."""
    return {
        path: hashlib.sha256(ascii(entry).encode()).hexdigest()[:16]
        for path, entry in sorted(contents(root).items())
    }
