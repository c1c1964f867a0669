"""The file that `core.excludesFile` names, or git's default for it."""

import os
from pathlib import Path

from korg.workspace.disk import read_optional
from korg.workspace.git.usergit import Repository, ask_git

_SETTING = "core.excludesfile"
_KEYS = r"^(core\.excludesfile|include\.path|includeif\..*\.path)$"


class GlobalExcludes:
    """Asks git for the file's name again only when a file of git's settings has changed."""

    def __init__(self) -> None:
        self._sources: set[str] = {"/etc/gitconfig"}
        self._asked_with: object = None
        self._named: str | None = None

    def forget(self) -> None:
        self._asked_with = None

    def read(self, repository: Repository | None) -> bytes:
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self._sources |= {f"{config}/git/config", os.path.expanduser("~/.gitconfig")}
        if repository:
            # An include may depend on the branch.
            own = repository.own
            self._sources |= {
                f"{repository.common}/config",
                f"{own}/config.worktree",
                f"{own}/HEAD",
            }
        # Read before git is asked, so that an edit meanwhile makes the next call ask again.
        state = repository, {path: read_optional(path) for path in tuple(self._sources)}
        if state != self._asked_with:
            self._named = self._ask(repository)
            self._asked_with = state
        if self._named is None:
            return read_optional(f"{config}/git/ignore")
        return read_optional(Path(repository.top if repository else "/", self._named))

    def _ask(self, repository: Repository | None) -> str | None:
        where = f"--git-dir={repository.own if repository else os.devnull}"
        listed = ask_git(
            where, "config", "--null", "--show-origin", "--path", "--get-regexp", _KEYS
        )
        fields, named = os.fsdecode(listed or b"").split("\0"), None
        for origin, row in zip(fields[::2], fields[1::2], strict=False):
            source = os.path.join("/", origin.removeprefix("file:"))
            key, _, value = row.partition("\n")
            self._sources.add(source)
            if key == _SETTING:
                named = value
            else:
                self._sources.add(os.path.join(os.path.dirname(source), value))
        return named
