"""Copies a bundled sample project. Each has one bug, and tests that show it."""

import shutil
from pathlib import Path

_IGNORED = {"python": "__pycache__/\n", "rust": "/target\n/Cargo.lock\n"}


def sample_for(task: str) -> str:
    return "rust" if "src/lib.rs" in task else "python"


def copy_sample(name: str, folder: Path) -> None:
    shutil.copytree(
        Path(__file__).with_name("samples") / name,
        folder,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    # The package may be installed read-only, and its copy must not be.
    for path in (folder, *folder.rglob("*")):
        if path.is_dir():
            path.chmod(0o700)
    (folder / ".gitignore").write_text(_IGNORED[name])
