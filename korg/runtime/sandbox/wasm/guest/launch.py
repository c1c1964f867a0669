"""The `python` command inside the sandbox. It runs on Python 3.14 for WASI, and cannot use korg."""

import atexit
import errno
import getopt
import importlib.machinery
import importlib.util
import io
import json
import marshal
import os
import random
import runpy
import site
import struct
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

# WASI cannot duplicate a descriptor, and the host keeps the time.
_PYTEST = "--capture=sys -p no:faulthandler"


def main(text, stop):
    request = json.loads(text)
    sys.path[:], sys.pycache_prefix, sys.dont_write_bytecode = ["/python"], "/bytecode", True
    # No C extension can be loaded, so Python must not find one.
    sources = importlib.machinery.SourceFileLoader, [".py"]
    bytecode = importlib.machinery.SourcelessFileLoader, [".pyc"]
    sys.path_hooks[-1] = importlib.machinery.FileFinder.path_hook(sources, bytecode)
    sys.path_importer_cache.clear()
    random.seed()
    if "compile" in request:
        return _compile(request["compile"])
    os.environ.clear()
    os.environ.update(request["variables"], PYTEST_TIMEOUT="0", PYTHONTZPATH="/zoneinfo")
    os.environ["PYTEST_ADDOPTS"] = f"{_PYTEST} {os.environ.get('PYTEST_ADDOPTS', '')}"
    os.chdir(request["folder"])
    sys.executable = request["arguments"][0]
    sys.stdin = sys.__stdin__ = io.TextIOWrapper(io.BytesIO(request["input"].encode()), "utf-8")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", write_through=True)
    lacking = {}
    with open("/korg/lacking.py") as file:
        exec(compile(file.read(), file.name, "exec"), lacking)
    libraries = ["/python", "/korg", *request["libraries"]]
    watch = lacking["Watch"](stop, libraries, request["modules"], request["names"])
    compiled = _note_compiled()
    watch.start(request["system"], request["uname"])
    _watch_files(tuple(f"{path}/" for path in request["closed"]))
    try:
        _python(request["arguments"][1:], request["sites"], request["safe_path"], stop)
        code = 0
    except BaseException as error:
        watch.judge(error)
        code = _exit_code(error)
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream and not getattr(stream, "closed", False):
            stream.flush()
    with open("/dev/compiled", "w") as file:
        file.write("\n".join(compiled))
    return code


def _python(arguments, sites, safe_path, stop):
    # What follows the argument of -c or -m is the program's.
    end = next((i + 2 for i, word in enumerate(arguments) if _takes_program(word)), len(arguments))
    try:
        found, rest = getopt.getopt(arguments[:end], "c:m:W:X:BbuqsIEPV", ["version"])
    except getopt.GetoptError as error:
        stop(f"it gives Python the option -{error.opt}")
    rest += arguments[end:]
    options = dict(found)
    if {"-V", "--version"} & {*options}:
        return print("Python", sys.version.split()[0])
    variables = {} if {"-I", "-E"} & {*options} else os.environ
    sys.warnoptions += filter(None, variables.get("PYTHONWARNINGS", "").split(","))
    sys.warnoptions += [value for option, value in found if option == "-W"]
    warnings._processoptions(sys.warnoptions)
    sys.path[:0] = map(os.path.abspath, filter(None, variables.get("PYTHONPATH", "").split(":")))
    for folder in sites:
        site.addsitedir(folder)
    site.setquit()
    first = [] if safe_path or {"-I", "-P"} & {*options} else [os.getcwd()]
    _unload_shadowed([*first, *sys.path[: sys.path.index("/python")]])
    main = sys.modules["__main__"] = type(sys)("__main__")
    if "-m" in options:
        sys.argv, sys.path[:0] = ["-m", *rest], first
        return runpy._run_module_as_main(options["-m"])
    if "-c" in options:
        sys.argv, name, source = ["-c", *rest], "<string>", options["-c"]
    elif rest[:1] in ([], ["-"]):
        sys.argv, name, source = rest or [""], "<stdin>", sys.stdin.read()
    elif os.path.isdir(name := os.path.abspath(rest[0])):
        sys.argv, sys.path[:0] = rest, [name]
        return runpy._run_module_as_main("__main__", alter_argv=False)
    elif os.path.isfile(name):
        sys.argv, main.__file__, first = rest, name, first and [os.path.dirname(name)]
        with open(name, "rb") as file:
            source = file.read()
    else:
        print(f"python: can't open file {name!r}: No such file or directory", file=sys.stderr)
        sys.exit(2)
    sys.path[:0] = first
    return exec(compile(source, name, "exec"), vars(main))


def _unload_shadowed(folders):
    """Let a project's `calendar.py` win over the one in the image, as it would in a new Python."""
    files = (name for folder in filter(os.path.isdir, folders) for name in os.listdir(folder))
    own = {name.removesuffix(".py") for name in files if name.endswith(".py")}
    for name, module in list(sys.modules.items()):
        origin = getattr(module.__spec__, "origin", None) or ""
        if name.partition(".")[0] in own and origin.startswith("/python/"):
            del sys.modules[name]


def _takes_program(word):
    return word[:1] == "-" and word[1:].lstrip("BbuqsIEP") in ("c", "m")


def _exit_code(error):
    if not isinstance(error, SystemExit):
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == "<korg>":
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    if isinstance(error.code, int | None):
        return (error.code or 0) & 255
    print(error.code, file=sys.stderr)
    return 1


def _watch_files(closed):
    """Keep /dev/null empty, and fail a write to a `closed` path, which the host would drop."""

    def audit(event, arguments):
        if event != "open" or isinstance(path := arguments[0], int):
            return
        if path == os.devnull:
            # It is a plain file here. Whoever has it open keeps the old one.
            os.unlink(path)
            os.close(os.open("/dev/./null", os.O_CREAT | os.O_WRONLY))
        elif arguments[2] & os.O_WRONLY and f"{abspath(os.fsdecode(path))}/".startswith(closed):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    abspath = os.path.abspath
    sys.addaudithook(audit)


def _note_compiled():
    """A list that gains each file which is imported without its bytecode."""
    compiled, loader = [], importlib.machinery.SourceFileLoader
    to_code, get_code = loader.source_to_code, loader.get_code

    def source_to_code(self, data, path, *rest, **options):
        compiled.append(str(path))
        return to_code(self, data, path, *rest, **options)

    def despite_damage(self, name):
        try:
            return get_code(self, name)
        except (EOFError, ValueError, TypeError):
            return self.source_to_code(self.get_data(self.path), self.path)

    loader.source_to_code, loader.get_code = source_to_code, despite_damage
    return compiled


def _compile(paths):
    """Write bytecode. py_compile cannot, as it takes WASI's short writes for a full disk."""
    warnings.simplefilter("ignore")
    for path in paths:
        with suppress(OSError, SyntaxError, ValueError):
            status, target = os.stat(path), Path(importlib.util.cache_from_source(path))
            code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
            stamp = struct.pack("<III", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size)
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary = target.with_suffix(f".{os.urandom(8).hex()}")
            temporary.write_bytes(importlib.util.MAGIC_NUMBER + stamp + marshal.dumps(code))
            temporary.replace(target)
    return 0
