"""The Linux calls that confine a thread: Landlock, seccomp, capabilities and namespaces."""

import ctypes
import errno
import os
import stat
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# Each machine's place in the pairs below, and the name that seccomp has for it.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# fmt: off
SYSCALLS = {
    "open": (2, None), "creat": (85, None), "openat": (257, 56), "openat2": (437, 437),
    "mkdir": (83, None), "mkdirat": (258, 34), "mknod": (133, None), "mknodat": (259, 33),
    "unlink": (87, None), "rmdir": (84, None), "unlinkat": (263, 35), "truncate": (76, 45),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "link": (86, None), "linkat": (265, 37), "symlink": (88, None), "symlinkat": (266, 36),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "chown": (92, None), "lchown": (94, None), "fchown": (93, 55), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "socket": (41, 198), "bind": (49, 200), "connect": (42, 203),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "prlimit64": (302, 261),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424), "pidfd_getfd": (438, 438), "io_uring_setup": (425, 425),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "ioctl": (16, 29), "fcntl": (72, 25), "prctl": (157, 167), "capset": (126, 91),
    "unshare": (272, 97), "seccomp": (317, 277), "landlock_create_ruleset": (444, 444),
    "landlock_add_rule": (445, 445), "landlock_restrict_self": (446, 446),
    "pidfd_open": (434, 434), "setpriority": (141, 140), "ioprio_set": (251, 30),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119),
    "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
}
# fmt: on
_COLUMN, _ARCHITECTURE = MACHINES.get(os.uname().machine, (0, 0))
NUMBERS = {name: number for name, pair in SYSCALLS.items() if (number := pair[_COLUMN])}
# They set the limits or the scheduling of the process that comes first, where 0 is the caller.
TUNING = ("prlimit64", "sched_setparam", "sched_setscheduler", "sched_setaffinity", "sched_setattr")

# The network: the machine's, one of the command's own, or only its own servers on the machine's.
OPEN, OWN, GUARDED = "open", "own", "guarded"

# Landlock's rights. READ_DIR is not among them, as it cannot be withheld from one folder alone.
WRITE_FILE, READ_FILE, MAKE_SOCKET, _REFER = 1 << 1, 1 << 2, 1 << 9, 1 << 13
EVERYTHING = WRITE_FILE | READ_FILE | 0x1FF0 | _REFER
_SCOPES = 0b11  # Signals and abstract sockets stay inside.
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 36, 38

_LOAD, _EQUALS, _AT_LEAST, _HAS_BITS, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
# Later calls include new ways to change files. Programs fall back on the older ones.
_FIRST_UNKNOWN = 452
_F_SETOWN, _F_SETOWN_EX = 8, 15
_SPAWN_SETSIGDEF, _SPAWN_SETSID = 0x04, 0x80
# Type into a terminal; aim SIGIO at a process (two); set a file's attributes (two).
_IOCTLS = (0x5412, 0x8901, 0x8902, 0x40086602, 0x401C5820)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def syscall(name: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = _libc.syscall(ctypes.c_long(NUMBERS[name]), *words)
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def spawn(argv: list[str], default_signals: "Iterable[int]") -> int:
    """Start a program in a new session, which `os.posix_spawnp` cannot in conda's Python."""

    def array(texts: list[bytes]) -> ctypes.Array[ctypes.c_char_p]:
        return (ctypes.c_char_p * (len(texts) + 1))(*texts)

    attributes, pid = ctypes.create_string_buffer(1024), ctypes.c_int()
    signals = struct.pack("Q120x", sum(1 << (number - 1) for number in default_signals))
    words = array(list(map(os.fsencode, argv)))
    variables = array([b"%s=%s" % pair for pair in os.environb.items()])
    if error := (
        _libc.posix_spawnattr_init(attributes)
        or _libc.posix_spawnattr_setsigdefault(attributes, signals)
        or _libc.posix_spawnattr_setflags(attributes, _SPAWN_SETSIGDEF | _SPAWN_SETSID)
        or _libc.posix_spawnp(ctypes.byref(pid), words[0], None, attributes, words, variables)
    ):
        raise failure(error)
    return pid.value


def landlock_version() -> int:
    return syscall("landlock_create_ruleset", None, 0, 1)


def can_borrow_files() -> bool:
    """Whether a process may take a copy of another's open file. Docker forbids it."""
    try:
        syscall("pidfd_getfd", -1, 0, 0)
    except OSError as error:
        return error.errno == errno.EBADF
    return True


def enter_own_network() -> None:
    """Move to a network with only a loopback. If that fails halfway, there is no way back."""
    import _socket

    user, group = os.geteuid(), os.getegid()
    syscall("unshare", 0x10000000 | 0x40000000 | 0x08000000)  # Users, network, System V IPC.
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    any_socket = _socket.socket()
    syscall("ioctl", any_socket.fileno(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # Bring it up.
    any_socket.close()


def drop_privileges() -> None:
    """Give up root's powers, and those that a program such as sudo would grant."""
    syscall("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    syscall("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def restrict(version: int, grants: "Iterable[tuple[bytes, int]]") -> None:
    """Leave this thread, and all that it starts, only the rights granted beneath each path."""
    known = EVERYTHING if version >= 2 else EVERYTHING & ~_REFER
    handled = struct.pack("QQQ", known, 0, _SCOPES if version >= 6 else 0)
    rules = syscall("landlock_create_ruleset", handled, len(handled), 0)
    for path, rights in grants:
        try:
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:  # It stays out of reach.
            continue
        fitting = known if stat.S_ISDIR(os.fstat(place).st_mode) else READ_FILE | WRITE_FILE
        if rights & fitting:
            syscall("landlock_add_rule", rules, 1, struct.pack("=Qi", rights & fitting, place), 0)
        os.close(place)
    syscall("landlock_restrict_self", rules, 0)
    os.close(rules)


def intercept(version: int, names: "Iterable[str]") -> int:
    """Make the calls `names` of this thread and its children wait. Returns where they arrive."""
    absent = ["openat2", "io_uring_setup", "utime", "utimes", "futimesat"]
    absent += ["add_key", "request_key", "keyctl", *["pidfd_send_signal"] * (version < 6)]
    program = [
        *((_LOAD, 0, 0, 4), (_EQUALS, 1, 0, _ARCHITECTURE), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)),
        *((_LOAD, 0, 0, 0), (_AT_LEAST, 0, 1, _FIRST_UNKNOWN)),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
    ]

    def rule(name: str, action: int, *tests: tuple[int, int, int]) -> None:
        """The first rule that fits decides. A test is on half an argument: 0, 2, … are the low."""
        if name in NUMBERS:
            steps = [(0, _EQUALS, NUMBERS[name]), *((16 + 4 * at, *rest) for at, *rest in tests)]
            for done, (offset, test, value) in enumerate(steps):
                program.extend(
                    [(_LOAD, 0, 0, offset), (test, 0, 2 * (len(steps) - done) - 1, value)]
                )
            program.append((_RETURN, 0, 0, action))

    rule("open", _ALLOW, (2, _HAS_BITS, os.O_PATH))
    rule("openat", _ALLOW, (4, _HAS_BITS, os.O_PATH))
    rule("sendto", _ALLOW, (8, _EQUALS, 0), (9, _EQUALS, 0))  # It has no address.
    for name in TUNING:
        rule(name, _ALLOW, (0, _EQUALS, 0))
    rule("fcntl", _ASK, (2, _EQUALS, _F_SETOWN))
    rule("fcntl", _FAIL | errno.EINVAL, (2, _EQUALS, _F_SETOWN_EX))
    rule("fcntl", _ALLOW)
    # The broker could no longer read the arguments of such a process, so this only seems to work.
    rule("prctl", _FAIL, (0, _EQUALS, PR_SET_DUMPABLE))
    for request in _IOCTLS:
        rule("ioctl", _FAIL | errno.ENOTTY, (2, _EQUALS, request))
    for name in absent:
        rule(name, _FAIL | errno.ENOSYS)
    for name in SYSCALLS:
        if name.endswith("xattr"):
            rule(name, _FAIL | errno.ENOTSUP)
    for name in names:
        rule(name, _ASK)
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    # A listener; no slower speculation; and from Linux 5.19, no signal repeats a call under way.
    flags = 8 | 4 | (32 if version >= 2 else 0)
    return syscall("seccomp", 1, flags, struct.pack("HP", len(program), ctypes.addressof(code)))
