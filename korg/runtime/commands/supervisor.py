"""Runs one command and sees to it that nothing the command started outlives it.

Usage: python -I -S supervisor.py MEMORY_BYTES PROGRAM ARGUMENT...

Standard input is a pipe from korg. It closes when korg gives up or dies, even by SIGKILL.
This starts once per command, so it imports only a little of the standard library.
"""

import ctypes
import os
import select
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
LINUX = sys.platform == "linux"
# Without /proc, each look at the memory in use starts a program.
MEMORY_SECONDS = 0.2 if LINUX else 1


def main(memory_limit: int, argv: list[str]) -> int:
    if LINUX:
        # Orphans become our children, so even a daemon in a session of its own can be found.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    else:
        os.environ[mark(os.getpid())] = "1"
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    child = start(argv)
    try:
        return wait(child, signalled, memory_limit)
    finally:
        # Before the group dies, as its orphans could no longer be told by their parents.
        while not LINUX and [pid for pid in descendants() if kill(pid)]:
            time.sleep(0.01)
        kill(-child)
        while has_children() and [pid for pid in descendants() if kill(pid)]:
            os.wait()


def start(argv: list[str]) -> int:
    if child := os.fork():
        return child
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if os.access("/proc/self/oom_score_adj", os.W_OK):
            # If memory runs out all the same, the kernel picks the command and not the editor.
            os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
        os.execv(argv[0], argv)
    except OSError as error:
        os.write(2, f"korg: cannot start the command: {error.strerror}\n".encode())
    os._exit(126)


def wait(child: int, signalled: int, memory_limit: int) -> int:
    """The child's exit code as a shell would give it, or that of a kill if it has to stop."""
    measured = time.monotonic()
    while True:
        ready = select.select([0, signalled], [], [], 0.2)[0]
        if 0 in ready or (ready and signal.SIGTERM in os.read(signalled, 4096)):
            break
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
        if time.monotonic() - measured < MEMORY_SECONDS:
            continue
        measured = time.monotonic()
        if memory_in_use() > memory_limit:
            print(f"\nkorg: stopped at its memory limit of {memory_limit >> 20:,} MiB", flush=True)
            break
    return 128 + signal.SIGKILL


def has_children() -> bool:
    """Whether a child is left. It is much quicker than `descendants`, which reads all of /proc."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def descendants(root: int | None = None) -> list[int]:
    if not LINUX:
        return list(listed_descendants(root or os.getpid()))
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := read(f"/proc/{name}/stat").rpartition(b")")[2].split():
            children.setdefault(int(fields[1]), []).append(int(name))
    found = [root or os.getpid()]
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found[1:]


def mark(supervisor: int) -> str:
    """The variable that all of a command's processes inherit, on a system without a subreaper."""
    return f"KORG_SUPERVISOR_{supervisor}"


def listed_descendants(root: int) -> dict[int, int]:
    """The resident bytes of each living process that `ps` shows to stem from the supervisor `root`.

    An orphan is known by its process group, or by the `mark` among its variables.
    """
    led: dict[int, list[int]] = {}
    sizes, found, marked = {}, [root], f" {mark(root)}=1"
    for row in ps("axeww", "pid", "ppid", "pgid", "rss", "state", "command"):
        pid, parent, group, kibibytes = map(int, row[:4])
        if group != root and not row[4].startswith("Z"):  # In that group is `ps` itself.
            sizes[pid] = kibibytes << 10
            for leader in (parent, group, *[root] * (marked in row[5])):
                led.setdefault(leader, []).append(pid)
    for pid in found:
        found.extend(led.pop(pid, ()))
    return {pid: sizes[pid] for pid in found[1:]}


def ps(options: str, *columns: str) -> list[list[str]]:
    """The rows of `ps`. There are none inside another program's sandbox, where it cannot start."""
    import subprocess

    argv = ["/bin/ps", options, *(word for name in columns for word in ("-o", f"{name}="))]
    try:
        listed = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={}).stdout
    except OSError:
        return []
    rows = (line.split(None, len(columns) - 1) for line in listed.splitlines())
    return [[*map(os.fsdecode, row)] for row in rows if len(row) == len(columns)]


def memory_in_use() -> int:
    return sum(
        map(own_memory, descendants()) if LINUX else listed_descendants(os.getpid()).values()
    )


def own_memory(pid: int) -> int:
    """Resident bytes that no file backs. Address space that is only reserved does not count."""
    pages = read(f"/proc/{pid}/statm").split()
    return (int(pages[1]) - int(pages[2])) * PAGE_BYTES if pages else 0


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:  # The process has ended.
        return b""


def kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
