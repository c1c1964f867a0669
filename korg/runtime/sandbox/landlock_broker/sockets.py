"""Lets a command reach the sockets that it made itself, and no others on this machine."""

import _socket
import errno
import os
import struct
from _socket import AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_STREAM

from .calls import AT_FDCWD, Call, signed, status
from .kernel import failure, syscall
from .places import Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .files import Handlers

_SOCK_DIAG, _LISTENING, _DIAG_ANSWER = 4, 10, 20
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


class Sockets:
    """With `any_host`, IP needs no guard: the command may use the network, or has its own."""

    def __init__(self, places: Places, *, any_host: bool) -> None:
        self._places, self._any_host = places, any_host
        # The kind of each socket that the command has made, by inode.
        self._made: dict[int, str] = {}

    def handlers(self) -> "Handlers":
        return {
            "socket": lambda c, *a: self._socket(c, *map(signed, a[:3])),
            "bind": lambda c, *a: self._bind(c, signed(a[0]), _address(c, *a[1:3])),
            "connect": lambda c, *a: self._connect(c, signed(a[0]), _address(c, *a[1:3])),
            "sendto": lambda c, *a: self._send(c, signed(a[0]), [_address(c, *a[4:6])]),
            "sendmsg": lambda c, *a: self._send(c, signed(a[0]), _addresses(c, a[1], 1)),
            "sendmmsg": lambda c, *a: self._send(c, signed(a[0]), _addresses(c, *a[1:3])),
        }

    def _socket(self, call: Call, family: int, flags: int, protocol: int) -> None:
        is_ip, kinds = family in (AF_INET, AF_INET6), {SOCK_STREAM: "tcp", SOCK_DGRAM: "udp"}
        # Netlink's protocol 0 lists the network interfaces.
        if family == AF_UNIX or (family, protocol) == (AF_NETLINK, 0) or (is_ip and self._any_host):
            call.proceed()
            return
        if not is_ip or flags & 0xF not in kinds or protocol not in (0, 6, 17):
            raise failure(errno.EAFNOSUPPORT)
        made = _socket.socket(family, flags, protocol)
        # Only root can undo this. A server on 0.0.0.0 is thus out of other machines' reach too.
        made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
        self._made[os.fstat(made.fileno()).st_ino] = kinds[flags & 0xF]
        call.give(made.detach(), flags)

    def _bind(self, call: Call, number: int, address: bytes) -> None:
        if path := _path(address):
            if not self._places.claim(call.resolve(AT_FDCWD, path, follow=False)):
                raise failure(errno.EROFS)
        elif _family(address) == AF_UNIX:
            self._made[_inode(call, number)] = "unix"
        call.proceed()

    def _connect(self, call: Call, number: int, address: bytes) -> object:
        try:
            process = call.hold(syscall("pidfd_open", int(status(call.thread, b"Tgid")), 0))
            own = call.hold(syscall("pidfd_getfd", process, number, 0))
        except OSError:  # Docker forbids it.
            own = None
        if _family(address) != _socket.AF_UNSPEC:  # That one disconnects.
            inode = _inode(call, number) if own is None else os.fstat(own).st_ino
            address = self._checked(call, inode, address)
        if own is None:
            call.proceed()
            return None
        return lambda: syscall("connect", own, address, len(address))

    def _send(self, call: Call, number: int, addresses: list[bytes]) -> None:
        for address in {*addresses} - {b""}:
            self._checked(call, _inode(call, number), address)
        call.proceed()

    def _checked(self, call: Call, inode: int, address: bytes) -> bytes:
        """`address` as the broker must give it, if the socket `inode` may reach it."""
        family = _family(address)
        if path := _path(address):
            os.lstat(real := call.resolve(AT_FDCWD, path))
            if not self._places.is_own(real):
                raise failure(errno.ECONNREFUSED)
            return address[:2] + call.pin(real)
        if family == AF_UNIX:
            name = address[2:].replace(b"\0", b"@")
            owners = [int(row[6]) for row in _rows("unix", 7) if row[7:] == [name]]
        elif family == AF_NETLINK or self._any_host:
            return address
        elif _is_loopback(family, address) and inode in self._made:
            find = _listening_on if self._made[inode] == "tcp" else _receiving_on
            owners = [*find(int.from_bytes(address[2:4]))]
        else:
            raise failure(errno.ENETUNREACH)
        # A connection that waits to be accepted is listed with the inode 0.
        if not (others := {*owners} - {0}) or others - self._made.keys():
            raise failure(errno.ECONNREFUSED)
        return address


def _address(call: Call, pointer: int, size: int) -> bytes:
    return call.read(pointer, min(size & 0xFFFFFFFF, 128)) if pointer else b""


def _addresses(call: Call, pointer: int, count: int) -> list[bytes]:
    """Where each of `count` messages goes."""
    headers = call.read(pointer, 64 * min(count & 0xFFFFFFFF, 1024))
    starts = range(0, len(headers), 64)
    return [_address(call, *struct.unpack_from("qI", headers, start)) for start in starts]


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _path(address: bytes) -> bytes:
    return address[2:].partition(b"\0")[0] if _family(address) == AF_UNIX else b""


def _inode(call: Call, number: int) -> int:
    return os.stat(b"/proc/%d/fd/%d" % (call.thread, number)).st_ino


def _is_loopback(family: int, address: bytes) -> bool:
    host = address[4:8] if family == AF_INET else address[8:24].removeprefix(_IPV4_IN_IPV6)
    is_local = host in (bytes(4), bytes(16), bytes(15) + b"\1") or (len(host), host[:1]) == (
        4,
        b"\x7f",
    )
    return family in (AF_INET, AF_INET6) and is_local


def _listening_on(port: int) -> "Iterator[int]":
    """The inode of each TCP server at `port`. /proc/net/tcp would take ten milliseconds to read."""
    kernel = _socket.socket(AF_NETLINK, SOCK_DGRAM, _SOCK_DIAG)
    try:
        for family in (AF_INET, AF_INET6):
            dump = (72, _DIAG_ANSWER, 0x301, family, _socket.IPPROTO_TCP, 1 << _LISTENING)
            kernel.send(struct.pack("IHH8xBB2xI48x", *dump))
            answers = b""
            while (answers := answers or kernel.recv(1 << 16))[4] == _DIAG_ANSWER:
                size, at, inode = struct.unpack_from("I16x2s62xI", answers)
                if int.from_bytes(at) == port:
                    yield inode
                answers = answers[size:]
    finally:
        kernel.close()


def _receiving_on(port: int) -> "Iterator[int]":
    rows = (row for table in ("udp", "udp6") for row in _rows(table, 10))
    return (int(row[9]) for row in rows if row[1].endswith(b":%04X" % port))


def _rows(table: str, columns: int) -> list[list[bytes]]:
    if not os.path.exists(path := f"/proc/net/{table}"):  # IPv6 may be off.
        return []
    with open(path, "rb") as file:
        return [line.split(None, columns) for line in file.read().split(b"\n")[1:-1]]
