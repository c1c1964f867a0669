"""Writes a request as a profile in SBPL, the language of macOS's sandbox.

Of the rules for one operation the last that matches wins, and a rule that names an operation
beats one with a wildcard wherever it stands. Paths travel as parameters, which are never parsed,
so no file name can add a rule.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from korg.runtime.sandbox.protocol import Request

# No service here starts a program, or hands out a preference, a password or the clipboard.
_BASE = """
(version 1)
(deny default)
; The default leaves these open. The two fcntls change a file that is open only for reading.
(deny process-info* file-link)
(deny system-fcntl (fcntl-command 80 110))

(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target self) (target same-sandbox))
(allow file-read*)
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))

; What runtimes ask about the machine. Java and V8 ask two things by writing.
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.") (sysctl-name-prefix "vm.")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.tcsm_")
  (sysctl-name-prefix "kern.sysv.") (sysctl-name-prefix "kern.ipc.")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name-prefix "sysctl.proc_") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname")
  (sysctl-name "kern.ngroups") (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64")
  (sysctl-name "kern.version"))
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.PowerManagement.control"))

; Python's multiprocessing needs both.
(allow ipc-posix-sem ipc-posix-shm)

; A command may use the terminals that it makes, and cannot read or type in the user's.
(allow pseudo-tty)
(deny file-read-data (regex #"^/dev/ttys[0-9]+"))
(allow file-read-data file-write* file-ioctl
  (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))

(allow system-socket
  (socket-domain AF_UNIX) (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow network-bind (local ip "*:*"))
(allow network-inbound (local ip "localhost:*"))
"""
# Unix sockets stay closed but for the resolver's. The services check certificates and find proxies.
_ONLINE = """
(allow network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SecurityServer") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.ocspd") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd"))
"""
# `stat` is left alone: resolving a path needs it on each folder above, and those may be hidden.
_READING = "file-read-data file-read-xattr file-clone"
# A hard link would give a file a second path, with other rules. A Unix socket goes by its path.
_WRITING = "file-write* file-link network-bind network-inbound network-outbound"


class Port(NamedTuple):
    protocol: str
    number: int


def profile_options(request: Request, taken: Iterable[Port]) -> list[str]:
    """The options of `sandbox-exec` for `request`, whose paths must be as the kernel spells them.

    Without the network, a command reaches this machine's ports except those that are `taken`.
    """
    names: dict[Path, str] = {}

    def parameter(path: Path) -> str:
        return f'(param "{names.setdefault(path, f"P{len(names)}")}")'

    rules = [_BASE, *([_ONLINE] if request.network else _loopback(taken))]
    access = request.access()
    for path, kind in access.items():
        below = f"(subpath {parameter(path)})"
        rules.append(f"({'deny' if kind == 'hide' else 'allow'} {_READING} {below})")
        rules.append(f"({'allow' if kind == 'write' else 'deny'} {_WRITING} {below})")
    # Test runners walk the whole folder, and fail at a part that they cannot list.
    own = f"(subpath {parameter(request.folder)})"
    rules.append(f"(allow file-read-data (require-all {own} (vnode-type DIRECTORY)))")
    # Cloning or renaming a folder would take what lies in it away from its rule. And were a
    # writable path swapped for a link, the next command could write where that leads.
    rules.append("(deny file-clone (vnode-type DIRECTORY))")
    writable = {path for path, kind in access.items() if kind == "write"}
    for path in sorted({step for named in access for step in (named, *named.parents)}):
        if not writable.isdisjoint((path, *path.parents)):
            rules.append(f"(deny file-write-unlink (literal {parameter(path)}))")
    return ["-p", "\n".join(rules), *(f"-D{name}={path}" for path, name in names.items())]


def _loopback(taken: Iterable[Port]) -> Iterator[str]:
    # SBPL knows neither whose a port is nor ranges of ports.
    yield '(allow network-outbound (remote ip "localhost:*"))'
    for protocol, number in sorted(taken):
        kind = "udp" if protocol == "udp" else "ip"
        yield f'(deny network-outbound (remote {kind} "localhost:{number:d}"))'
