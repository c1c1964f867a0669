"""Finds the files that a builder made only to try things, from its calls and the trees.

To drop a file that was the point of the work is worse than to land a stray one, so a file goes
only on positive signs, and stays if anything that lands names it.
"""

import re
from contextlib import suppress
from pathlib import PurePosixPath

from korg.history.events import ToolArgs
from korg.policy.shell import Script, TooDeep, TooSlow, read_script
from korg.runtime.checks import is_test
from korg.runtime.leader.tape import ToolUse
from korg.runtime.protocol import Build, Stop
from korg.workspace.content import MOST_IN_MEMORY, windows
from korg.workspace.objects import Store, Tree, TreeEntry
from korg.workspace.trees import changes

# What editors, `patch`, `sed -i` and servers leave behind.
_BACKUP = re.compile(r"(.+?)(?:\.(?:bak|orig|rej|old|backup|save|swp)\d*|~)")
_LEFTOVER = re.compile(r".+\.(?:log(?:\.\d+)?|pid|out|err|tmp|prof|pstats|stackdump)")
_OUTPUT_SUFFIXES = ("", ".txt", ".json", ".jsonl", ".csv", ".html", ".xml", ".diff", ".patch")
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|deno|bun|(?:ba|z|da)?sh|ruby|perl|php")
_PROBES = ("curl", "wget", "pytest", "git", "diff", "grep", "ls", "env", "ps")
# A program for others takes arguments, and a module offers definitions.
_TAKES_ARGUMENTS = re.compile(rb"argv|ARGV|argparse|parseArgs|\b(?:click|typer)\b|\$\{?[1@]")
_DEFINES = re.compile(rb"^(?:(?:async )?(?:def|function)|class|export|module\.exports)\b", re.M)
_ENTRY_POINTS = ("__main__", "main", "setup", "manage", "index", "app")
# One more sign, for names that are a habit among programmers. The others hold in any language.
_THROWAWAY_NAME = re.compile(r"_?(?:repro|debug|scratch|te?mp|try)(?:duce)?(?:[\W_\d].*)?", re.I)
# A command, and what sends its output to a file.
_REDIRECT = r"(?:^|(?<=[;&\n]))([^;&\n]*)(?:&1 *)?(?:&?>|\| *tee(?: -a)?)"
_NAMES_NOTHING_NEEDED = (".gitignore", ".dockerignore")


def scratch_files(
    store: Store,
    base: str,
    tree: str,
    uses: list[ToolUse],
    job: Build,
    check: str | None,
    stop: Stop | None,
) -> dict[str, int]:
    """The new files of `tree` that are scratch, each with the last step that wrote it."""
    changed = changes(store, base, tree)
    texts = {c.path: store.head(c.after, MOST_IN_MEMORY) for c in changed if c.after}
    new = {c.path: texts[c.path] for c in changed if not c.before}
    if not new:
        return {}
    work = _Work(store.paths(base), new, {c.path for c in changed if c.before}, uses)
    scripts = set(filter(work.is_trial, new))
    found = scripts | {p for p in new if work.is_leftover(p) or work.is_output(p, scripts)}
    if not found:
        return {}
    wanted = [job.task, check, *(text for c in job.criteria for text in (c.text, c.command))]
    wanted += stop.findings.get("keep", []) if stop else []
    if package := job.package:
        wanted += [package.task, package.check, *package.files]
    asked = "\n".join(filter(None, wanted)).encode(errors="replace")
    found = {path for path in found if not _mention(path, loosely=True).search(asked)}
    # Code names the log that it writes, and does not need it.
    usable = {p for p in found if not work.is_leftover(p) or work.is_authored(p)}
    readers = [path for path in store.paths(tree) if path not in found] if usable else []
    for reader in readers:
        if usable and PurePosixPath(reader).name not in _NAMES_NOTHING_NEEDED:
            needed = _named_in(store, Tree(store, tree).file(reader), usable)
            usable, found = usable - needed, found - needed
            readers += needed
    if len(found) == len(changed):  # Then a script or its output was the work.
        found = set(filter(work.is_leftover, found))
    return {path: use.seq for use in uses for path in use.changed & found}


def _mention(path: str, *, loosely: bool = False) -> re.Pattern[bytes]:
    """Finds the file's name, and a script's name without its suffix where that is imported."""
    file = PurePosixPath(path)
    name, stem = re.escape(file.name), re.escape(file.stem)
    pattern = rf"(?<![\w-]){name}(?![\w-])"
    if file.suffix in _SCRIPT_SUFFIXES:
        before = r"\b" if loosely else r"""(?:\b(?:import|from)\b[^\n]*\b|-m |['"`/])"""
        if not (loosely and _THROWAWAY_NAME.fullmatch(file.stem)):
            pattern += rf"|{before}{stem}\b"
    return re.compile(pattern.encode(errors="replace"), re.IGNORECASE if loosely else 0)


class _Work:
    """A builder's calls, the `old` paths, the `new` files, and the old ones that it `edited`."""

    def __init__(
        self, old: list[str], new: dict[str, bytes], edited: set[str], uses: list[ToolUse]
    ) -> None:
        self._new, self._uses = new, uses
        self._paths = {*old, *new}
        self._kinds = {(file.parent, file.suffix) for file in map(PurePosixPath, old)}
        self._last_edit = max((use.seq for use in uses if use.changed & edited), default=0)
        self._commands = [(use, _script(_command(use))) for use in uses if use.tool == "run"]

    def is_authored(self, path: str) -> bool:
        """Whether the builder gave the file's text, and no program produced it."""
        return any(path in use.changed for use in self._uses if use.tool not in ("run", "check"))

    def is_leftover(self, path: str) -> bool:
        file = PurePosixPath(path)
        if (file.parent, file.suffix) in self._kinds:  # The project keeps such files here.
            return False
        if (backup := _BACKUP.fullmatch(path)) and backup[1] in self._paths:
            return not (is_test(path) and backup[1] in self._new)
        return bool(_LEFTOVER.fullmatch(file.name)) and not is_test(path)

    def is_trial(self, path: str) -> bool:
        """Whether it is a script that the builder ran to see what the code does."""
        file, text = PurePosixPath(path), self._new[path]
        if file.suffix not in _SCRIPT_SUFFIXES or is_test(path) or file.stem in _ENTRY_POINTS:
            return False
        runs = [use.seq for use, script in self._commands if path in _executed(script)]
        if _THROWAWAY_NAME.fullmatch(file.stem) or _THROWAWAY_NAME.fullmatch(file.parts[0]):
            return bool(runs) or not _DEFINES.search(text)
        if not runs or "/" in path or _TAKES_ARGUMENTS.search(text) or not self._last_edit:
            return False
        # A reproduction is run before the fix and again after it. Any other trial only calls.
        reproduces = runs[0] < self._last_edit <= runs[-1]
        return reproduces or not (_DEFINES.search(text) or text.startswith(b"#!"))

    def is_output(self, path: str, trials: set[str]) -> bool:
        """Whether it holds what a trial wrote, or what a command printed."""
        file = PurePosixPath(path)
        if self.is_authored(path) or is_test(path) or "/" in path:
            return False
        if file.suffix not in _OUTPUT_SUFFIXES or file.name.startswith((".", "requirements")):
            return False
        redirect = rf"{_REDIRECT} *(?:\./)?{re.escape(path)}(?![\w.-])"
        for use, script in self._commands:
            if path not in use.changed:
                continue
            if any(_mention(path).search(self._new[each]) for each in trials & _executed(script)):
                return True
            if not (printed := re.search(redirect, _command(use))):
                continue
            source = _script(printed[1].removesuffix("2>").rstrip(">"))
            programs = {words[0] for words in source.commands}
            is_probe = any(name in _PROBES or _INTERPRETER.fullmatch(name) for name in programs)
            # Other kinds of file may be what one of the project's own generators is for.
            if (is_probe and file.suffix == ".txt") or trials & _executed(source):
                return True
            if _THROWAWAY_NAME.fullmatch(file.stem):
                return True
        return False


def _command(use: ToolUse) -> str:
    return str(ToolArgs.like(use.args).command)


def _script(command: str) -> Script:
    with suppress(TooDeep, TooSlow):
        return read_script(command)
    return Script()


def _executed(script: Script) -> set[str]:
    """The files that `script` runs as programs."""
    found = set()
    for program, *arguments in script.commands:
        named = [word for word in arguments if not word.startswith("-")]
        found |= {*named[:1]} if _INTERPRETER.fullmatch(program) else {program}
    return set(map(_plain, found))


def _plain(path: str) -> str:
    return path.removeprefix("./")


def _named_in(store: Store, file: TreeEntry | None, paths: set[str]) -> set[str]:
    return {
        path
        for text in (windows(store.content(file.oid).parts(), 4096) if file else ())
        for path in paths
        if PurePosixPath(path).stem.encode(errors="replace") in text and _mention(path).search(text)
    }
