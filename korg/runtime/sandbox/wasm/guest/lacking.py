"""Ends a Python program that needs what WASI lacks, before it can fail or skip a test over it.

A library may try a C extension and fall back to Python, or probe the system as it is set up.
So a lack counts once it reaches the project's code or a test runner, whether they catch it or not.
"""

import _thread
import asyncio.selector_events
import errno
import os
import platform
import shutil
import subprocess
import sys
import threading

_PYTHON = f"Python 3.{sys.version_info.minor} for WASI"
_WINDOWS_AND_MAC = "nt msvcrt winreg winsound _winapi _overlapped _wmi _msi msilib _scproxy"
# Where pytest and unittest turn an exception into a result.
_JUDGES = {
    *("importorskip", "from_call", "_multicall", "import_plugin", "load_setuptools_entrypoints"),
    *("testPartExecutor", "_find_test_path", "loadTestsFromName"),
}
# WASI has no users or permissions. Libraries ask in passing, and get these answers.
_ANSWERS = {"umask": lambda _: 0o022, "getuid": int, "geteuid": int, "getgid": int, "getegid": int}
_PATCHERS = ("unittest/mock.py", "_pytest/monkeypatch.py")
_NETWORK = {"__new__", "getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo"}
_BUILT_IN = ("/python/", "/korg/", "<frozen ", "<korg>")
_SETTING_UP = ("pytest_addoption", "pytest_configure")
_SYSTEM_FOLDERS = ("/bin/", "/dev/", "/etc/", "/proc/", "/sys/", "/usr/")
_TOO_WIDE = ("C ssize_t", "C long", "index-sized integer")


class Watch:
    """`libraries` are the folders of code that is not the project's. `stop` does not return.

    `modules` is the host's standard library, and `names` what its system modules hold.
    """

    def __init__(self, stop, libraries, modules, names):
        self._stop, self._names = stop, names
        self._libraries = (*(f"{path}/" for path in libraries), "<frozen ", "<korg>")
        self._modules = {*modules, *sys.stdlib_module_names} - {*_WINDOWS_AND_MAC.split()}
        # Modules that did without a C extension, and so may be without some of their names.
        self._reduced = {"http.client": "_ssl", "urllib.request": "_ssl"}

    def start(self, system, uname):
        """`system` and `uname` are the host's `sys.platform` and `os.uname()`."""
        _pose_as(system, uname)
        sys.meta_path.append(self)
        for name in self._names:
            __import__(name).__getattr__ = self._missing_from(name)
        os.chmod, shutil.which = self._chmod, self._which
        os.stat_result.st_mode = property(self._mode)
        subprocess.Popen.__init__ = self._refusal("it starts a subprocess", OSError)
        thread = self._refusal("it starts a thread", RuntimeError)
        threading.Thread.start = _thread.start_new_thread = thread
        # Only threads and signals wake an event loop through its socket.
        loop = asyncio.selector_events.BaseSelectorEventLoop
        loop._make_self_pipe = loop._close_self_pipe = loop._write_to_self = lambda _: None
        sys.addaudithook(self._audit)
        sys.monitoring.use_tool_id(4, "korg")
        sys.monitoring.register_callback(4, sys.monitoring.events.RAISE, self._raised)
        sys.monitoring.set_events(4, sys.monitoring.events.RAISE)

    def find_spec(self, name, path=None, target=None):
        """The last finder, so it sees only what no other found."""
        if name in self._modules:
            what = f"it needs the module {name}, which {_PYTHON} lacks"
        elif not (what := _out_of_reach(name, sys.path if path is None else path)):
            return
        for frame in _callers():
            if frame.f_code.co_name == "<module>" or self._is_projects(frame.f_code):
                if not self._is_projects(frame.f_code) and name not in self._modules:
                    self._reduced[frame.f_globals.get("__name__", "").partition(".")[0]] = name
                break
            if frame.f_code.co_qualname == "find_spec" and "importlib.util" in str(frame.f_code):
                # The caller only asks whether the module exists.
                if self._is_projects(frame.f_back.f_code):
                    self._stop(what)
                return
        raise _marked(ModuleNotFoundError(f"No module named {name!r}", name=name), what)

    def judge(self, error, *, uncaught=True):
        """Stop if `error`, or one that led to it, comes from a lack."""
        seen = set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            if what := self._lack_in(error) or (uncaught and _limit_in(error)):
                self._stop(what)
            error = error.__cause__ or error.__context__

    def _lack_in(self, error):
        if isinstance(error, OSError) and error.errno in (errno.ENOSYS, errno.ENOTSUP):
            return f"it makes a system call that WASI lacks ({error})"
        if isinstance(error, PermissionError) and error.errno == errno.EPERM and error.filename2:
            return "it makes a link to an absolute path, which WASI forbids"
        module = name = None
        if isinstance(error, AttributeError) and isinstance(error.obj, type(sys)):
            module, name = error.obj.__name__, error.name
        elif type(error) is ImportError:
            module, name = error.name, error.name_from
        if name in self._names.get(module, ()):
            return f"it needs {module}.{name}, which {_PYTHON} lacks"
        if module in self._reduced and name:
            return f"it needs the C extension {self._reduced[module]}"
        return vars(error).get("_korg_lack")

    def _raised(self, code, offset, error):
        if code.co_name in _JUDGES or self._is_projects(code):
            self.judge(error, uncaught=code.co_name in _JUDGES)

    def _is_projects(self, code):
        return not code.co_filename.startswith(self._libraries)

    def _missing_from(self, module):
        def missing(name):
            error = AttributeError(f"module {module!r} has no attribute {name!r}")
            if name not in self._names[module]:
                raise error
            what, caller = (
                f"it needs {module}.{name}, which {_PYTHON} lacks",
                sys._getframe(1).f_code,
            )
            if caller.co_filename.endswith(_PATCHERS) and name.islower():
                # A test may replace the function, and then never needs the real one.
                return _ANSWERS.get(name) or self._refusal(what, OSError)
            if self._is_projects(caller) or caller.co_filename.endswith(_PATCHERS):
                self._stop(what)
            if name in _ANSWERS:
                return _ANSWERS[name]
            raise _marked(error, what)

        return missing

    def _chmod(self, *_, **__):
        """Copying a file sets its mode too, which matters only to code that sets one itself."""
        caller = sys._getframe(1)
        while "/pathlib/" in caller.f_code.co_filename:
            caller = caller.f_back
        if self._is_projects(caller.f_code):
            self._stop("it sets a file's permissions, which WASI lacks")

    def _mode(self, status):
        if self._is_projects(sys._getframe(1).f_code):
            self._stop("it reads a file's mode, which WASI lacks")
        return status[0]

    def _which(self, cmd, mode=None, path=None):
        if self._is_projects(sys._getframe(1).f_code):
            self._stop(f"it looks for the program {cmd}")

    def _refusal(self, what, kind):
        def refuse(*_, **__):
            outside = (f for f in _callers() if not f.f_code.co_filename.startswith(_BUILT_IN))
            by = next((each.f_globals.get("__name__") for each in outside), None)
            reason = f"{what}, in {by}" if by else what
            for frame in _callers():
                if self._is_projects(frame.f_code):
                    break
                name, module = frame.f_code.co_name, frame.f_globals.get("__name__")
                if name in _SETTING_UP or (name == "<module>" and module != "__main__"):
                    raise _marked(kind(what), reason)
            self._stop(reason)

        return refuse

    def _audit(self, event, arguments):
        if event.startswith("socket.") and event[7:] in _NETWORK:
            self._refusal("it opens a socket", OSError)()


def _pose_as(system, uname):
    """Name the host's system, so that tests skip and code branches as they do outside.

    Only the standard library is told the truth, as it was built for WASI.
    """

    def attribute(name):
        if name != "platform":
            raise AttributeError(f"module 'sys' has no attribute {name!r}")
        caller = sys._getframe(1).f_code.co_filename
        is_standard = caller.startswith(_BUILT_IN) and not caller.endswith(_PATCHERS)
        return "wasi" if is_standard else system

    del sys.platform
    sys.__getattr__ = attribute
    platform._uname_cache = platform.uname_result(*uname)
    platform._uname_cache.processor = ""
    platform.libc_ver = lambda *_, **__: ("", "")
    os.uname = lambda: os.uname_result(uname)


def _limit_in(error):
    """The sandbox's limit that `error` tells of. Tests also provoke these, and then catch them."""
    if type(error) is MemoryError:
        return "it needs more memory than the sandbox has"
    if type(error) is OverflowError and str(error).endswith(_TOO_WIDE):
        return "it needs a 64-bit Python"
    if type(error) is FileNotFoundError and str(error.filename).startswith(_SYSTEM_FOLDERS):
        return f"it needs {error.filename}, which is outside the project"
    return None


def _marked(error, what):
    error._korg_lack = what
    return error


def _callers():
    frame = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


def _out_of_reach(module, folders):
    """Why a module that Python did not find is there all the same, or None."""
    name = module.rpartition(".")[2]
    for folder in folders:
        for entry in list(os.scandir(folder)) if os.path.isdir(folder) else ():
            if entry.name.startswith(f"{name}.") and entry.name.endswith(".so"):
                return f"it needs the C extension {module}"
            if entry.name in (name, f"{name}.py") and entry.is_symlink():
                return f"it needs {module}, which is a link that leads out of the sandbox"
    return None
