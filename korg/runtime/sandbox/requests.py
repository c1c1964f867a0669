"""Decides what a command may read and write, and what is hidden from it, for every back end."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from korg.agents.registry import all_agents
from korg.home import korg_home, user_config_dir
from korg.policy import Rules
from korg.runtime.environment import EnvironmentFiles, walk
from korg.runtime.sandbox.protocol import Request
from korg.settings import SETTINGS_FILE, load_settings

_CREDENTIALS = (
    *(".korg", ".config/korg", ".ssh", ".gnupg", ".password-store", ".local/share/keyrings"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".terraform.d", ".vault-token"),
    *(".netrc", ".pgpass", ".git-credentials", ".config/git/credentials", ".config/gh"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".ollama", ".cache/huggingface/token"),
    *(".bash_history", ".zsh_history", ".mozilla", ".config/google-chrome", ".config/chromium"),
    *(".zsh_sessions", ".bash_sessions", "Library/Keychains", "Library/Cookies", "Library/Safari"),
    *("Library/Mail", "Library/Messages", "Library/Containers", "Library/Group Containers"),
    *(
        f"Library/Application Support/{name}"
        for name in ("Google/Chrome", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge")
    ),
    *("Library/Application Support/pypoetry/auth.toml", "Library/Preferences/pnpm/rc"),
)
_TOOL_VARIABLES = ("PATH", "PYTHONPATH", "HOME", "RUSTUP_HOME", "CARGO_HOME", "GOROOT", "GOPATH")


def base_request(
    project: Path,
    folder: Path,
    seen_at: Path,
    found: EnvironmentFiles,
    scratch: Path,
    variables: Mapping[str, str],
) -> Request:
    """What any command in `folder` may do. `found` is what it uses of the project's environment."""
    # Other programs keep their sockets and their temporary files in these.
    common = [path.resolve() for path in map(Path, ("/tmp", "/run")) if path.is_dir()]
    # The temporary folder also holds the private files that were set aside for any command.
    if scratch.parent not in (*common, *_homes()):
        common.append(scratch.parent)
    hidden = [*_secrets(), *_private(project, folder, found)]
    if folder != project:
        # The worktree stands in for the project, and may hold a copy of what is hidden there.
        inside = (path.relative_to(project) for path in hidden if path.is_relative_to(project))
        copies = [folder / path for path in inside if os.path.exists(folder / path)]
        hidden += [project, *(copy for copy in copies if copy.resolve() == copy)]
    tools = _tools(project, found, variables, common)
    caches = [Path.home().resolve() / ".cache", *(project / path for path in found.node_modules)]
    return Request(
        folder,
        seen_at,
        scratch,
        read=(*tools, scratch, *_protected(project, folder, found)),
        write=(scratch / "tmp", scratch / "cache"),
        hide=(*common, *hidden),
        caches=tuple(path for path in caches if path.is_dir() and not path.is_symlink()),
    )


def history_paths(project: Path, folder: Path, found: EnvironmentFiles) -> set[Path]:
    """The user's own git folders."""
    own = git_folders(folder) if folder != project else []
    return {*_repositories(project, folder, found)} - {*own}


def forbidden_paths(
    project: Path, folder: Path, found: EnvironmentFiles, rules: Rules, private: Iterable[str]
) -> set[Path]:
    """What to hide so that no command reads a `private` path, or one that `rules` forbid."""
    unreadable = list(unreadable_paths(folder, found, rules))
    hidden = {(folder / path).resolve() for path in unreadable if (folder / path).exists()}
    # What a link leads to may be the project's code, or a tool.
    places = (folder / path for path in private)
    hidden.update(place for place in places if os.path.exists(place) and place.resolve() == place)
    if any(path not in found.ignored for path in unreadable):
        # `git show` would print the file all the same.
        hidden.update(_repositories(project, folder, found))
    return hidden


def unreadable_paths(folder: Path, found: EnvironmentFiles, rules: Rules) -> Iterator[str]:
    # The project's environment stays whole, even a virtualenv that is called `.env`.
    closed = set(found.folders)
    for path, entry in walk(folder, closed):
        if entry.name == ".git" or path in closed:
            continue
        if rules.against_reading(path + "/" * entry.is_dir()):
            closed.add(path)
            yield path


def git_folders(folder: Path) -> list[Path]:
    """Where the `.git` file of a linked worktree leads: its own git folder, then the shared one."""
    if not (folder / ".git").is_file():
        return []
    pointer = os.fsdecode((folder / ".git").read_bytes()).removeprefix("gitdir:").strip()
    own = (folder / pointer).resolve()
    if not (own / "HEAD").exists():
        return []
    common = own / "commondir"
    shared = [own / os.fsdecode(common.read_bytes()).strip()] if common.exists() else []
    return [own, *(path.resolve() for path in shared)]


def _homes() -> list[Path]:
    home = Path.home().resolve()
    return [home, *home.parents]


def _secrets() -> list[Path]:
    names = [*_CREDENTIALS, *(name for agent in all_agents() for name in agent.credentials)]
    paths = [korg_home(), user_config_dir(), *(Path.home() / name for name in names)]
    return sorted({path.resolve() for path in paths if os.path.isdir(path) or os.path.isfile(path)})


def _private(project: Path, folder: Path, found: EnvironmentFiles) -> Iterator[Path]:
    patterns = load_settings(project).snapshot.include
    for path in sorted({".env", *found.ignored} - {*found.folders}):
        if any(PurePosixPath("/", path).match(pattern) for pattern in patterns if pattern):
            places = {folder / path, project / path}
            yield from sorted(place.resolve() for place in places if os.path.exists(place))


def _protected(project: Path, folder: Path, found: EnvironmentFiles) -> Iterator[Path]:
    """What belongs to the folder and stays read-only."""
    paths = [*found.virtualenvs, *found.node_modules]
    if folder == project:
        paths += [*found.git, *found.in_crates("target"), SETTINGS_FILE]
    elif _is_registered(folder, git := git_folders(folder)):
        yield from (folder / ".git", *git)
    for path in paths:
        if (project / path).exists() and not (folder / path).is_symlink():
            yield project / path


def _is_registered(folder: Path, git: list[Path]) -> bool:
    """Whether `git` holds this worktree. Not every back end keeps commands off its `.git` file."""
    if len(git) != 2 or git[0].parent != git[1] / "worktrees":
        return False
    back = git[0] / "gitdir"
    named = os.fsdecode(back.read_bytes()).strip() if back.is_file() else ""
    return (git[0] / named).resolve() == folder / ".git"


def _tools(
    project: Path, found: EnvironmentFiles, variables: Mapping[str, str], common: list[Path]
) -> list[Path]:
    """What the project and its tools need from the `common` folders."""
    named = [Path(path) for name in _TOOL_VARIABLES for path in variables.get(name, "").split(":")]
    named += [project, *git_folders(project), *(project / path for path in found.folders)]
    named += [project / path / "bin" for path in found.virtualenvs]
    named = [path for path in set(named) if path.is_absolute() and os.path.exists(path)]
    named += [path / name for path in named for name in ("python", "python3", "node")]
    needed = {step for path in named for step in _link_chain(path)}
    places = set()
    for top in common:
        below = [path for path in needed if top in path.parents]
        if top.name != "run":
            places |= {top / path.relative_to(top).parts[0] for path in below}
        else:
            places |= {path for path in below if path.is_dir() and project not in path.parents}
    return sorted(places)


def _link_chain(path: Path) -> Iterable[Path]:
    """`path` and each path that leads from it to a real file, if there is one."""
    if os.path.exists(path):
        yield from (Path(os.path.normpath(path)), path.resolve())
        if path.is_symlink():
            yield from _link_chain(path.parent / path.readlink())


def _repositories(project: Path, folder: Path, found: EnvironmentFiles) -> Iterator[Path]:
    """The git folders that a command can see and that may hold the project's files."""
    nested = [(project / path).parent for path in found.git]
    for place in {folder, project, *nested, *project.parents}:
        yield from git_folders(place)
        # From a worktree the whole project is hidden, with the repositories in it.
        covered = folder != project and place.is_relative_to(project)
        if (place / ".git").is_dir() and not covered:
            yield (place / ".git").resolve()
