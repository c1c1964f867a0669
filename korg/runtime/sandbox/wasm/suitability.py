"""Tells from a project's files whether the WASM sandbox can run its check. In doubt, it cannot."""

import ast
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from korg.runtime.environment import describe_python, environment_files, package_folders, walk
from korg.runtime.sandbox.wasm.shell import Call, Shell, Unavailable, is_python
from korg.runtime.sandbox.wasm.version import other_python

_OTHER_LANGUAGES = (".rs", ".go", ".c", ".cc", ".cpp", ".pyx", ".so")
_OTHER_MANIFESTS = ("package.json",)
# These are missing, or of use only with a process, a thread or a socket.
_LACKING = """_thread bz2 concurrent ctypes curses dbm fcntl ftplib grp http imaplib lzma mmap
multiprocessing poplib pty pwd readline resource select selectors shelve signal smtplib socket
socketserver ssl subprocess syslog termios threading tkinter tty urllib.request venv
webbrowser wsgiref xmlrpc zoneinfo
aifc asynchat asyncore audioop cgi cgitb chunk crypt distutils imghdr imp lib2to3 mailcap nis
nntplib ossaudiodev pipes smtpd sndhdr spwd sunau telnetlib uu xdrlib"""
_LACKING_CALLS = re.compile(
    r"system|popen|fork|exec[lv]p?e?|(?:posix_)?spawn\w*|kill|pipe|dup2?|[fl]?ch(?:mod|own)|umask"
    r"|gete?[ug]id|mkfifo|tzset|to_thread|run_in_executor|create_subprocess_\w+|open_connection"
    r"|start_server|capfd(?:binary)?|importorskip|import_module|__import__|which|st_mode"
)


def doubt_about(project: Path, check: str | None) -> str | None:
    """Why the check may not run there. Without a `check`, Python tests are taken to be it."""
    found = environment_files(project)
    entries = walk(project, {*found.ignored, *found.folders})
    files = [Path(path) for path, entry in entries if entry.is_file()]
    sources = [path for path in files if path.suffix == ".py"]
    own = {part for path in sources for part in path.with_suffix("").parts}
    try:
        _Rehearsal(own).check(check or "")
    except Unavailable as error:
        return f"It cannot run the check: {error}."
    if why := other_python(project):
        return f"It cannot run the check: {why}."
    if not files:
        return "There are no files to judge the project by."
    if not (check or any("test" in path.stem for path in sources)):
        return "The project has no Python tests."
    for path in files:
        if path.suffix in _OTHER_LANGUAGES or path.name in _OTHER_MANIFESTS:
            return f"The project is not pure Python: it has {path}."
    for path in sources:
        if need := next(_needs(project / path, own), None):
            return f"{path} uses {need}."
    sites = [site for each in found.virtualenvs for site in package_folders(project / each)]
    if not sites and "pytest" in (check or ""):
        sites = _sites_on_path(project)
    for site in sites:
        for path in Path(site).glob("*/entry_points.txt"):
            if b"[pytest11]" in path.read_bytes():
                return f"The pytest plugin {path.parent.stem} may not run there."
    return None


def _sites_on_path(project: Path) -> list[str]:
    """The package folders of the user's own `python`. None of the project's programs is run."""
    program = shutil.which("python") or shutil.which("python3")
    if not program or Path(program).absolute().is_relative_to(project):
        return []
    python = describe_python([program, "-E"], Path("/"), os.environ)
    return python.sites if python else []


def _needs(source: Path, own: set[str]) -> Iterator[str]:
    try:
        tree = ast.parse(source.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        yield "syntax that korg cannot read"
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names if not _is_there(each.name, own))
            case ast.ImportFrom(str(module), names, 0):
                for name in (each.name for each in names):
                    if not _is_there(f"{module}.{name}", own) or _LACKING_CALLS.fullmatch(name):
                        yield f"{module}.{name}"
            case ast.Attribute(attr=name) | ast.arg(arg=name) if _LACKING_CALLS.fullmatch(name):
                yield name


def _is_there(module: str, own: set[str]) -> bool:
    if any(f"{module}.".startswith(f"{each}.") for each in _LACKING.split()):
        return False
    top = module.partition(".")[0]
    return top in own or top == "pytest" or top in sys.stdlib_module_names


class _Rehearsal:
    """A system for a shell that runs nothing, and refuses a program that it is not sure of."""

    def __init__(self, own: set[str]) -> None:
        self._own, self._code = own, 0

    def check(self, command: str) -> None:
        # What follows `||` runs only after a failure.
        for self._code in (0, 1):
            Shell(self, {"PWD": "."}).run(command)

    def run(self, call: Call) -> int:
        match call.words:
            case [program, *_] if program.endswith((".wasm", "pytest")):
                pass
            case [program, "-m", module, *_] if is_python(program) and _is_there(module, self._own):
                pass
            case [program, script, *_] if is_python(program) and script.endswith(".py"):
                pass
            case words:
                raise Unavailable(f"it runs {' '.join([os.path.basename(words[0]), *words[1:3]])}")
        return self._code

    def enter(self, folder: str, variables: dict[str, str]) -> bool:
        return True

    def matches(self, pattern: str, variables: dict[str, str]) -> list[str]:
        return []
