"""Tells which of the history's other folders a call may change, so that they are stored first.

To snapshot every worktree around every step would make each hook slower with each worktree.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from korg.checkouts import innermost
from korg.history.project import Project, project_at
from korg.patterns import lazy_regex

_WORD = lazy_regex(r""""([^"\n]+)"|'([^'\n]+)'|([^\s"';&|<>()=]+)""")
_BARE_WORD = lazy_regex(r"""[^\s"';&|<>()=]+""")
_REMOVES_WORKTREE = lazy_regex(r"\bworktree\s+(?:remove|move|prune)\b")
_REMOVES = lazy_regex(r"\b(?:rm|mv|rmtree|rimraf)\b|-delete\b|--delete\b")
_CLEANS = lazy_regex(r"\bgit\b.*\bclean\b")
_WORKS_THERE = lazy_regex(r"\b(?:cd|pushd|rm|mv|cp|sed|tee|touch)\s|\s-C\s|(?<![0-9])>")
_MOST_CHARACTERS = 20_000


def folders_holding(project: Project, paths: Iterable[str]) -> list[Project]:
    """The folders of the history that these absolute paths lie in. The default is `project`."""
    if not (paths := list(paths)) or not (others := project.other_roots()):
        return [project]
    roots = {innermost({project.root, *others}, Path(path)) or project.root for path in paths}
    return list(dict.fromkeys(_opened(project, root) for root in sorted(roots)))


def folders_reached(project: Project, args: Any) -> dict[Project, bool]:
    """The other folders that a call's command may change, and whether it plainly works there."""
    given = args.get("command") or args.get("cmd") if isinstance(args, dict) else None
    if not given or not (others := project.other_roots()):
        return {}
    command = (" ".join(map(str, given)) if isinstance(given, list) else str(given))[
        :_MOST_CHARACTERS
    ]
    words = {*map("".join, _WORD.findall(command)), *_BARE_WORD.findall(command)}
    paths = {_path_of(word, project.root) for word in words if "\0" not in word}
    # A path in another worktree begins with that one's root.
    starts, roots = tuple(map(str, others)), {project.root, *others}
    named = {innermost(roots, Path(path)) for path in paths if path.startswith(starts)} & others
    # git also takes the end of a path, and a script may work the path out.
    removable = others if not named and _REMOVES_WORKTREE.search(command) else set()
    if _CLEANS.search(command):
        removable = removable | {root for root in others if root.is_relative_to(project.root)}
    if _REMOVES.search(command):
        above = tuple(path.partition("*")[0] if "*" in path else f"{path}/" for path in paths)
        removable = removable | {root for root in others if str(root).startswith(above)}
    works = bool(_WORKS_THERE.search(command))
    reached = {
        _opened(project, root): works and root in named
        for root in sorted(others)
        if root in named or root in removable
    }
    return {folder: works for folder, works in reached.items() if folder is not project}


def _path_of(word: str, root: Path) -> str:
    return os.path.normpath(os.path.join(root, os.path.expanduser(word)))


def _opened(project: Project, root: Path) -> Project:
    """The history opened for `root`, or `project` itself if that has another history."""
    found = project if root == project.root else project_at(root, project.home)
    return (
        project.for_folder(found.linked, root) if found and found.path == project.path else project
    )
