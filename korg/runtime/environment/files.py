"""Finds what a project needs in order to run, and a snapshot does not hold.

That is its installed dependencies, some of its ignored files, and environment variables.
"""

import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath

from korg.errors import KorgError
from korg.ledger.redaction import redact_text
from korg.policy import Rules
from korg.settings import load_settings
from korg.workspace.git import has_git
from korg.workspace.ignore import Include
from korg.workspace.rebuildable import MARKERS, is_rebuilt_file, is_rebuilt_folder, shows_data

LITTER = (
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    ".tox/",
    ".nox/",
    ".coverage",
    ".coverage.*",
    "htmlcov/",
    "*.egg-info/",
    "node_modules/",
    ".nyc_output/",
    ".eslintcache",
    "*.tsbuildinfo",
    "npm-debug.log*",
)

# Ignored files and folders that code cannot run without, borrowed whatever their size.
_PRODUCTS = (
    *("*.so", "*.so.[0-9]*", "*.dylib", "*.node", "*.wasm"),
    *("_version.py", "version.py", "__version__.py", "*.egg-info"),
    *("*_pb2.py", "*_pb2_grpc.py", "*.pb.go", "generated", "__generated__"),
    *("Cargo.lock", ".python-version", ".tool-versions"),
)
MAX_LOOSE_FILE_BYTES = 1 << 20
MAX_LOOSE_BYTES = 16 << 20
MAX_LOOSE_FILES = 2_000
# Each hidden path is a mount, which slows the start of every command.
_MOST_HIDDEN_SINGLY = 200

CREDENTIAL_NAMES = (
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("*.gpg", "*.asc", "*.age", "*.ovpn", "*.env", "*.tfvars*", "*.tfstate*", "id_*"),
    *("*kubeconfig*", "*service?account*", "*.local", "*.local.*", "local[._]*"),
)
_SECRET_WORD = re.compile(
    r"secret|credential|passw|(?<![a-z])(?:(?:api)?key|token|auth|cookie|private)s?(?![a-z])"
)
# The user's data, and leftovers that could stand in for source.
_UNWANTED = (".*", "*.db", "*.db-*", "*.sqlite*", "*.log", "*.pyc", "*~", "*.bak", "*.orig")
_SECRET = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?:_|$)"
    r"|(?:^|_)(?:AUTH|PASS|PAT|DSN)(?:_|$)|_PWD$",
    re.IGNORECASE,
)
# Each would send a tool to files outside the folder that is being tested, or, when make
# started korg, give the check that make's flags.
_MISLEADING = re.compile(
    r"GIT_|(?:PWD|OLDPWD|CDPATH|PYTHONPYCACHEPREFIX|MAKELEVEL|M(?:AKE)?FLAGS)$"
)


@dataclass
class EnvironmentFiles:
    """Where a project's environment lies, as relative paths with the shallowest first."""

    ignored: frozenset[str]
    virtualenvs: list[str] = field(default_factory=list)
    node_modules: list[str] = field(default_factory=list)
    crates: list[str] = field(default_factory=list)
    products: list[str] = field(default_factory=list)
    # Whatever else is ignored in a folder that is not.
    others: list[str] = field(default_factory=list)
    git: list[str] = field(default_factory=list)

    def in_crates(self, name: str) -> list[str]:
        return [str(PurePosixPath(crate, name)) for crate in self.crates]

    @property
    def folders(self) -> list[str]:
        return [*self.virtualenvs, *self.node_modules, *self.in_crates("target")]


def environment_folders(project: Path) -> list[str]:
    """The project's virtualenvs, node_modules and cargo target folders, ignored or not."""
    return sorted(path for path in environment_files(project).folders if (project / path).exists())


def borrowed_paths(project: Path) -> list[str]:
    """All that a Runner may put in a worktree of `project`, its environment folders included."""
    found = environment_files(project)
    # Cargo writes a lock file where there is none, and that is no part of anyone's change.
    locks = [lock for lock in found.in_crates("Cargo.lock") if not (project / lock).exists()]
    return sorted({*found.folders, *copied_paths(project, found), *locks})


def copied_paths(project: Path, found: EnvironmentFiles) -> list[str]:
    """The ignored paths that a worktree gets a copy of."""
    settings = load_settings(project)
    rules, private = Rules(settings.policy, project), Include(settings.snapshot.include)

    def is_open(path: str) -> bool:
        folder = (project / path).is_dir()
        denied = rules.against_reading(path + "/" * folder)
        return not (denied or private.takes(os.fsencode(path), folder))

    others = (path for path in found.others if not any(map(PurePosixPath(path).match, LITTER)))
    return [*filter(is_open, found.products), *loose_files(project, filter(is_open, others))]


def private_paths(project: Path, found: EnvironmentFiles) -> list[str]:
    """The ignored paths that no tool rebuilds, which a model must not see.

    A small folder is given file by file, so that a model can keep files of its own there.
    """
    ignored = set(found.ignored)
    for nested in filter(None, map(os.path.dirname, found.git)):
        ignored.update(f"{nested}/{path}" for path in _ignored(project / nested))
    paths: list[str] = []
    lent = {*found.folders, *found.products}
    for path in sorted(ignored):
        room = max(_MOST_HIDDEN_SINGLY - len(paths), 0)
        files = list(islice(_data_files(project, path, lent), room + 1))
        paths += files if len(files) <= room else [path]
    return paths


def _data_files(
    project: Path, path: str, lent: Container[str], *, among_data: bool = False
) -> Iterator[str]:
    place, name = project / path, os.path.basename(path)
    if path in lent or is_rebuilt_folder(name, among_data=True):
        return
    if os.path.islink(place) or not os.path.isdir(place):
        if not is_rebuilt_file(name, among_data=among_data):
            yield path
        return
    try:
        entries = list(os.scandir(place))
    except OSError:  # No command could list it either.
        return
    if any(os.fsencode(entry.name) in MARKERS for entry in entries):
        return
    if not is_rebuilt_folder(name, among_data=among_data) or any(
        shows_data(name, entry.name, is_folder=entry.is_dir()) for entry in entries
    ):
        for entry in entries:
            yield from _data_files(project, f"{path}/{entry.name}", lent, among_data=True)


def environment_files(project: Path) -> EnvironmentFiles:
    found = EnvironmentFiles(_ignored(project))
    closed = set(found.ignored)
    for path, entry in walk(project, closed):
        parent = os.path.dirname(path)
        if entry.name == ".git":
            found.git.append(path)
        elif entry.name == "Cargo.toml":
            found.crates.append(parent)
            closed.add(os.path.join(parent, "target"))
        elif entry.name == "node_modules" and os.path.isdir(entry):
            found.node_modules.append(path)
        elif os.path.isdir(entry) and is_virtualenv(entry.path):
            found.virtualenvs.append(path)
            closed.add(path)
        elif path in found.ignored:
            products = _products(project, PurePosixPath(path))
            found.products += products
            found.others += [] if products else [path]
    return found


def walk(root: Path, closed: Container[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Entries with their relative paths, breadth first. `closed` folders are not entered."""
    folders = [""]
    for folder in folders:
        if folder in closed:
            continue
        try:
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        except OSError:  # Unreadable or just removed: no command could use it either.
            continue
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            yield path, entry
            if entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "node_modules"):
                folders.append(path)


def is_virtualenv(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


def _products(project: Path, path: PurePosixPath) -> list[str]:
    if path.name == "build":  # setuptools keeps a strict editable install here.
        return [str(path / tree.name) for tree in (project / path).glob("__editable__.*")]
    in_workspace = len(path.parts) > 1 and (project / path.parent / "package.json").exists()
    patterns = (*_PRODUCTS, "dist") if in_workspace else _PRODUCTS
    return [str(path)] if any(fnmatchcase(path.name, pattern) for pattern in patterns) else []


def _ignored(project: Path) -> frozenset[str]:
    """Untracked paths that git ignores. An ignored folder stands for all that is in it."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    done = _git(project, *listing)
    if done.returncode or done.stdout == b"./\0":
        with tempfile.TemporaryDirectory(prefix="korg-") as empty:
            _git(project, "init", "--bare", "--template=", empty)
            done = _git(project, f"--git-dir={empty}", "--work-tree=.", *listing)
    return frozenset(path.rstrip("/") for path in os.fsdecode(done.stdout).split("\0") if path)


def _git(project: Path, *args: str) -> subprocess.CompletedProcess[bytes]:
    if not has_git():
        raise KorgError("Running commands needs git.", "Install git and try again.")
    return subprocess.run(
        ["git", "-C", project, "-c", "core.fsmonitor=", *args],
        env=inherited_variables(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )


def loose_files(project: Path, ignored: Iterable[str]) -> list[str]:
    """Those of `ignored` that are fit to copy into a worktree, in order, up to the limits."""
    chosen, room = [], MAX_LOOSE_BYTES
    for path, size in islice(_small_files(project, ignored), MAX_LOOSE_FILES):
        if (room := room - size) < 0:
            break
        if not _holds_a_secret(project / path):
            chosen.append(path)
    return chosen


def _small_files(project: Path, paths: Iterable[str]) -> Iterator[tuple[str, int]]:
    for path in paths:
        name = os.path.basename(path).casefold()
        unwanted = any(fnmatchcase(name, pattern) for pattern in (*CREDENTIAL_NAMES, *_UNWANTED))
        # Hidden folders hold the settings of the user's tools.
        if unwanted or _SECRET_WORD.search(name) or "/." in f"/{path}":
            continue
        try:
            status = (project / path).lstat()
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_LOOSE_FILE_BYTES:
            yield path, status.st_size


def _holds_a_secret(path: Path) -> bool:
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return True
    return "\0" not in text and redact_text(text) != text


def inherited_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not _SECRET.search(name) and not _MISLEADING.match(name)
    }
