"""Start the real command as a fork of a process that has done its imports.

Importing takes longer than most commands, and the suite runs about a thousand. Each is still a
process of its own that runs `korg.__main__`, with its own folder, environment and pipes.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from select import select

PRELOADED = ("typer", "rich.live", "rich.table", "rich.progress", "pygit2", "korg.ledger.verify")
# Not korg.cli, which looks at its terminal and environment as it is imported.
PRELOADED_PACKAGES = ("korg.history", "korg.workspace", "korg.runtime.campaign")
_LIBRARY_PATHS = {k: v for k, v in os.environ.items() if k in ("LD_LIBRARY_PATH", "PYTHONPATH")}


@cache
def _parent():
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        # It ends when this process does, and so closes its standard input.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=_LIBRARY_PATHS, **pipes)
    return ours, process


def run_forked(args, cwd, input):
    (out, stdout), (err, stderr), (code, report) = (os.pipe() for _ in range(3))
    with tempfile.TemporaryFile("w+") as request, tempfile.TemporaryFile("w+") as stdin:
        json.dump([args, str(cwd), dict(os.environ)], request)
        stdin.write(input)
        request.seek(0)
        stdin.seek(0)
        theirs = [stdin.fileno(), stdout, stderr, request.fileno(), report]
        socket.send_fds(_parent()[0], [b"run"], theirs)
    for fd in (stdout, stderr, report):
        os.close(fd)
    pool = ThreadPoolExecutor(3)
    printed, complained, ended = pool.map(_read, (out, err, code))
    pool.shutdown()
    return subprocess.CompletedProcess(args, int(ended), printed, complained)


def _read(fd):
    with open(fd, encoding="utf-8") as pipe:
        return pipe.read()


def _serve(control):
    """Returns only in a fork that is to become the command, with its descriptors."""
    while control in select([control, sys.stdin], [], [])[0]:
        *descriptors, report = socket.recv_fds(control, 16, 5)[1]
        if (watcher := os.fork()) == 0:
            control.close()
            if os.fork():
                os._exit(0)
            if (command := os.fork()) == 0:
                os.close(report)
                return descriptors
            os.write(report, b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
            os._exit(0)
        os.waitpid(watcher, 0)
        for fd in (*descriptors, report):
            os.close(fd)
    sys.exit()


def _become_the_command(*descriptors):
    *standard, request = descriptors
    for number, fd in enumerate(standard):
        os.dup2(fd, number)
        os.close(fd)
    args, cwd, variables = json.loads(_read(request))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["korg", *args]
    runpy.run_module("korg", run_name="__main__")


if __name__ == "__main__":
    for name in (*PRELOADED, *PRELOADED_PACKAGES):
        module = importlib.import_module(name)
        if name in PRELOADED_PACKAGES:
            for inner in pkgutil.iter_modules(module.__path__, f"{name}."):
                importlib.import_module(inner.name)
    gc.freeze()
    _become_the_command(*_serve(socket.socket(fileno=int(sys.argv[1]))))
