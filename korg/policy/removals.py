"""Works out whether a script deletes, empties or moves away one of a few folders.

It follows `cd` and the variables that the text sets. What only running it would show matches none.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import islice, pairwise
from pathlib import PurePath

from korg.patterns import lazy_regex
from korg.policy.shell import ASSIGN, ENTER, LEAVE, LONGEST_PATH, NEXT, Script, wrapped
from korg.spelling import as_on_disk

# Stands for text that the script does not show. No path holds it.
_UNKNOWN = "\0"
_MOST_READINGS = 64
_REMOVERS = ("rm", "rimraf", "trash", "trash-put", "shred")
# In a pipeline, these hand on all that they get.
_PASSING_ON = ("xargs", "sort", "uniq", "tr", "tac", "tee")
_GLOB = lazy_regex(r"[*?\[]")
# `*`, `.*` and `.[!.]*` leave little or nothing of a folder.
_EVERYTHING = lazy_regex(r"\.?(?:\[[!^]\.\]|\?)*\*+(?:\.\*)?")
_VARIABLE = lazy_regex(r"\$(\w+|[@*])|\$\{(\w+)(?::?([-=?])|([^}]))?([^{}]*)\}")
_SUBSTITUTION = lazy_regex(r"\$\(([^()]*)\)|`([^`]*)`")
_BRACES = lazy_regex(r"\{([^{},]*,[^{}]*)\}")
_NARROWING = lazy_regex(
    r"-(?:i?(?:name|path|wholename|regex|lname)|empty|size|[acm](?:time|min)|newer\w*|xtype|perm)"
)
# With one of these, `git ls-files` leaves out the files that are as they were committed.
_SOME_FILES = lazy_regex(r"-[a-z]*[dikmou]|--(?:deleted|ignored|killed|modified|others|unmerged)")
# A folder's removal in a line of Python, JavaScript or Ruby, with the argument that names it.
_REMOVAL_IN_CODE = lazy_regex(
    r"\b(?:rmtree|rm(?:dir)?Sync|rm_rf?|remove_tree)\(\s*(?:[\w.]*(?:expanduser|Path|resolve)\()?"
    r"""(?:(['"])(?P<path>[^'"\n]*)\1|[\w.]*(?:(?P<here>cwd\(\)|Dir\.pwd)|home(?:dir)?\(\)))"""
    r"\)?\s*[,)]"
)
_INTERPRETER = lazy_regex(r"python[\d.]*|node|bun|deno|ruby|perl")
_VALUED = ("--exclude", "--include", "--filter", "--exclude-from", "-e", "-S", "--suffix")


@dataclass(frozen=True)
class _Shell:
    """What a subshell inherits, and cannot change for its parent."""

    folder: str
    variables: Mapping[str, list[str]] = field(default_factory=dict)
    pushed: tuple[str, ...] = ()
    # Where the shell still is if a `cd` failed, and whether the next command runs regardless.
    stayed: str | None = None
    goes_on: bool = False


class Removals:
    """`guarded` gives the words for each folder, by its real path. In `store`, all is guarded."""

    def __init__(self, guarded: Mapping[str, str], root: str, store: str, folder: str) -> None:
        self._guarded, self._root, self._store = guarded, root, store
        self._shell = _Shell(folder, {"KORG_HOME": [store], "OLDPWD": [_UNKNOWN]})
        self._made: set[str] = set()
        # A variable that nothing sets is empty, unless a command may have set it.
        self._unset = ""

    def first(self, script: Script) -> str | None:
        """The words for the first guarded folder that the script removes."""
        outer: list[_Shell] = []
        feeding: list[str] = []
        for words in script.flow:
            script.keep_time()
            if words is ENTER:
                outer.append(self._shell)
            elif words is LEAVE:
                self._shell = outer.pop()
            elif words is NEXT:
                if self._shell.stayed:
                    self._shell = replace(self._shell, goes_on=True)
            else:
                self._follow(words)
                if words[0] == "read" and (listed := _listed(feeding)):
                    self._follow([ASSIGN, words[-1], *listed])
                # Files that move within the project are still there.
                stays = words[0] == "mv" and any(map(self._in_project, self._paths(words[-1])))
                for word in _removed(words, feeding):
                    script.keep_time()
                    for path in self._paths(word):
                        if name := self._guarded_at(path, self._root if stays else None):
                            return name
                if words[0] not in _PASSING_ON:
                    feeding = words
        return None

    def _follow(self, words: list[str]) -> None:
        program, shell = words[0], self._shell
        if program == ASSIGN:
            values = (value for word in words[2:] for value in self._readings(word))
            assigned = {words[1]: list(islice(values, _MOST_READINGS))}
            self._shell = replace(shell, variables={**shell.variables, **assigned})
        elif program in ("cd", "pushd"):
            target = "$OLDPWD" if words[-1] == "-" else [*_operands(words), "~"][0]
            self._enter(next(self._paths(target), shell.folder))
            if program == "pushd":
                self._shell = replace(self._shell, pushed=(shell.folder, *shell.pushed))
        elif program == "popd" and shell.pushed:
            self._shell = replace(shell, folder=shell.pushed[0], pushed=shell.pushed[1:])
        elif program == "mkdir":
            paths = (path for word in _operands(words) for path in self._paths(word))
            self._made.update(map(os.path.normpath, paths))
        elif program in ("exit", "return"):
            self._shell = replace(shell, stayed=None)
        elif program in ("source", ".", "read"):
            self._unset = _UNKNOWN

    def _enter(self, path: str) -> None:
        shell = self._shell
        folder = f"/{_UNKNOWN}" if _UNKNOWN in path else os.path.normpath(path)
        is_there = _UNKNOWN in folder or folder in self._made or os.path.isdir(folder)
        stayed = None if is_there else shell.stayed or shell.folder
        variables = {**shell.variables, "OLDPWD": [shell.folder]}
        self._shell = _Shell(folder, variables, shell.pushed, stayed)

    def _paths(self, word: str) -> Iterator[str]:
        """Each whole path or glob that `word` may stand for."""
        shell = self._shell
        for reading in filter(None, islice(self._readings(word), _MOST_READINGS)):
            yield os.path.join(shell.folder, reading)
            if shell.stayed and shell.goes_on:
                yield os.path.join(shell.stayed, reading)

    def _readings(self, word: str, depth: int = 0) -> Iterator[str]:
        """`word` with its variables, plain substitutions, braces and tilde expanded."""
        word = re.sub(r"^~(\+?)(?=/|$)", lambda found: "${PWD}" if found[1] else "${HOME}", word)
        if len(word) > LONGEST_PATH or depth > _MOST_READINGS:
            yield _UNKNOWN
            return
        if found := _VARIABLE.search(word):
            values = self._values(found)
        elif found := _SUBSTITUTION.search(word):
            values = [self._output((found[1] or found[2] or "").strip())]
        elif found := _BRACES.search(word):
            values = found[1].split(",")
        else:
            yield os.path.expanduser(word) if re.match(r"~\w+(/|$)", word, re.ASCII) else word
            return
        for value in values:
            yield from self._readings(
                word[: found.start()] + value + word[found.end() :], depth + 1
            )

    def _values(self, found: re.Match[str]) -> list[str]:
        name, operator, trimming, rest = found[1] or found[2], found[3], found[4], found[5]
        if not name.isidentifier() or (trimming and trimming + rest != "%/"):
            return [_UNKNOWN]
        if name == "PWD":
            return [self._shell.folder]
        if values := self._shell.variables.get(name):
            return values
        otherwise = _UNKNOWN if operator == "?" else rest if operator else self._unset
        return [os.environ.get(name) or otherwise]

    def _output(self, command: str) -> str:
        program, _, argument = command.partition(" ")
        match program:
            case "pwd":
                return self._shell.folder
            case "git" if argument == "rev-parse --show-toplevel":
                return self._root if self._in_project(self._shell.folder) else _UNKNOWN
            case "dirname":
                return os.path.dirname(argument.rstrip("/")) or "."
            case "basename":
                return os.path.basename(argument.rstrip("/"))
            case "ls" | "git" | "rg" if listed := _listed(command.split()):
                return listed[0]
            case "realpath" | "readlink" | "echo":
                return argument.removeprefix("-f ")
        return _UNKNOWN

    def _in_project(self, path: str) -> bool:
        return PurePath(os.path.normpath(path)).is_relative_to(self._root)

    def _guarded_at(self, path: str, may_empty: str | None) -> str | None:
        if _UNKNOWN in path:
            return None
        names = _resolved(path)
        if PurePath(*names).is_relative_to(self._store) and not self._in_project(path):
            return self._guarded[self._store]
        emptied = names
        while _EVERYTHING.fullmatch(emptied[-1]):
            emptied = emptied[:-1]
        for folder, name in self._guarded.items():
            parts = PurePath(folder).parts
            reach = names if folder == may_empty else emptied
            if len(reach) <= len(parts) and all(map(_matches, parts, reach)):
                return name
        return None


def _matches(name: str, glob: str) -> bool:
    return name == glob or fnmatchcase(name, glob)


def _resolved(path: str) -> tuple[str, ...]:
    """The names in `path`, past its links. A link at the very end is removed and not followed."""
    folder, name = os.path.split(path)
    return PurePath(
        as_on_disk(os.path.normpath(os.path.join(os.path.realpath(folder), name)))
    ).parts


def _removed(words: list[str], feeding: list[str]) -> list[str]:
    """The words that name what a command removes. `feeding` is the command before it."""
    program, operands = words[0], _operands(words)
    if program in _REMOVERS:
        return operands
    if words[:2] in (["gio", "trash"], ["gio", "remove"]):
        return operands[1:]
    if words[:3] == ["git", "worktree", "remove"]:
        return operands[2:]
    if words[:2] == ["git", "rm"] and {"--cached", "-n", "--dry-run"}.isdisjoint(words):
        return operands[1:]
    if program == "tar" and "--remove-files" in words and "-C" not in words:
        return operands
    if _INTERPRETER.fullmatch(program):
        calls = (call for word in words for call in _REMOVAL_IN_CODE.finditer(word))
        return [call["path"] if call[1] else "." if call["here"] else "~" for call in calls]
    if program == "mv":
        for at, word in enumerate(words[:-1]):
            if re.fullmatch(r"-[a-z]*t|--target-directory", word):
                return _operands(words[: at + 1] + words[at + 2 :])
        has_target = any(word.startswith(("--target-directory=", "-t")) for word in words)
        return operands if has_target else operands[:-1]
    if program == "rsync":
        return _removed_by_rsync(words, operands)
    if program == "find" and ("-delete" in words or _runs_remover(words)):
        return _found(words)
    if program == "xargs" and feeding and _runs_remover(words):
        return _listed(feeding)
    return []


def _listed(words: list[str]) -> list[str]:
    """The words that name what a command lists."""
    match words:
        case ["find", *_]:
            return _found(words)
        case ["ls", *_]:
            listed = _operands(words) or ["."]
            return [word if _GLOB.search(word) else f"{word}/*" for word in listed]
        case ["git", "ls-files", *rest]:
            is_all = {"-c", "--cached", "-co"} & set(rest) or not any(map(_SOME_FILES.match, rest))
            return (_operands(words)[1:] or ["*"]) if is_all else []
        case ["git", "ls-tree", *_]:
            return _operands(words)[2:] or ["*"]
        case ["rg", "--files", *_]:
            return _operands(words) or ["*"]
        case ["echo" | "printf", *_]:
            return _operands(words)
    return []


def _runs_remover(words: list[str]) -> bool:
    while words := wrapped(words):
        if os.path.basename(words[0]) in (*_REMOVERS, "mv"):
            return True
    return False


def _removed_by_rsync(words: list[str], operands: list[str]) -> list[str]:
    if any(re.fullmatch(r"--dry-run|-[a-mo-zA-Z]*n[a-zA-Z]*", word) for word in words):
        return []
    sources = operands[:-1]
    removed = list(sources) if "--remove-source-files" in words else []
    if any(word.startswith("--del") for word in words):
        # `src/` is mirrored in the target itself, and `src` in a folder of that name there.
        names = (os.path.basename(source) for source in sources)
        removed += [f"{operands[-1]}/{name}" for name in names if not _GLOB.search(name)]
    return removed


def _found(words: list[str]) -> list[str]:
    """What `find` picks: its starting folders whole, unless a test narrows that."""
    rest = [word for word in words[1:] if word not in ("-H", "-L", "-P")]
    end = next((at for at, word in enumerate(rest) if word[:1] in "-(!"), len(rest))
    starts, tests = rest[:end] or ["."], ["", *rest[end:], "", ""]
    for at, test in enumerate(tests[:-2]):
        before, value, after = tests[at - 1], tests[at + 1], tests[at + 2 : at + 4]
        if test in ("-delete", "-exec", "-execdir"):
            break
        if before in ("!", "-not") or after == ["-prune", "-o"] or value == "*":
            continue
        if test in ("-name", "-iname") and not _EVERYTHING.fullmatch(value):
            return [f"{start}/{value}" for start in starts]
        if _NARROWING.fullmatch(test) or (test == "-type" and value not in ("f", "d")):
            return []
    return [f"{start}/" for start in starts] if {"-H", "-L"} & set(words) else starts


def _operands(words: list[str]) -> list[str]:
    pairs = pairwise(words)
    return [word for before, word in pairs if not (word.startswith("-") or before in _VALUED)]
