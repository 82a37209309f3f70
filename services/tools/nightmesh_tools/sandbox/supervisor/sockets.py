"""Sockets. A command may reach its own listeners, and the network if that is granted, but no daemon of the machine.

The supervisor makes each socket and keeps a copy until it is connected or listening. That lets it connect the
socket itself, with no right to take descriptors from another process, which a container does not give.
"""

# pathlib is too slow for code that runs on every system call.
# ruff: noqa: PTH116, PTH123

import errno
import os
import socket
import sys

from .calls import Call, signed
from .files import callers_umask
from .kernel import checked, libc, refusal
from .paths import AT_FDCWD, Boundary, Entry, Handle, callers_path
from .processes import open_sockets

INTERNET = (socket.AF_INET, socket.AF_INET6)
TYPE_MASK = 0xF
MAX_ADDRESS_BYTES = 128
TCP_LISTEN = b"0A"
# With this many copies, the supervisor looks for those that the command has closed.
MANY_COPIES = 64


class Sockets:
    """Each public method has the name and the arguments of the system call that it answers."""

    def __init__(self, boundary: Boundary, *, network: bool) -> None:
        self._boundary = boundary
        self._network = network
        self._copies: dict[int, socket.SocketType] = {}  # by inode
        self._copies_limit = MANY_COPIES
        self._listeners: set[int] = set()  # inodes

    def bind(self, call: Call, descriptor: int, address: int, size: int, *_: int) -> None:
        copy = self._copies.get(_inode(call, descriptor))
        name = _read_address(call, address, size)
        if copy and copy.family == socket.AF_UNIX and (path := _unix_path(name)):
            entry = Entry(callers_path(call, AT_FDCWD, path))
            if not self._boundary.is_granted(entry.folder.path):
                self._bind_to_file(call, copy, entry)
                call.succeed()
                return
        else:
            # A copy of a closed socket would still hold its port.
            self._drop_closed_copies()
        # No address needs checking: Landlock guards a socket's file, and the device guards a port.
        call.leave_to_landlock()

    def listen(self, call: Call, descriptor: int, backlog: int, *_: int) -> None:
        inode = _inode(call, descriptor)
        if inode not in self._listeners:
            if inode not in self._copies:
                raise refusal(errno.EINVAL)
            self._copies[inode].listen(signed(backlog))
            self._listeners.add(inode)
            del self._copies[inode]
        call.succeed()

    def connect(self, call: Call, descriptor: int, address: int, size: int, *_: int) -> None:
        inode = _inode(call, descriptor)
        copy = self._copies.get(inode)
        if copy is None:
            raise refusal(errno.EISCONN)
        name = _read_address(call, address, size)
        file = None
        if copy.family == socket.AF_UNIX and (path := _unix_path(name)):
            file = Handle(callers_path(call, AT_FDCWD, path))
            if not (self._boundary.may_change(file.path) and file.is_at_its_path):
                raise refusal(errno.EACCES)
        elif copy.family == socket.AF_UNIX:
            self._require_own(_abstract_listeners(name[2:]))
        elif copy.family in INTERNET and not self._network:
            if not _is_loopback(name):
                raise refusal(errno.ENETUNREACH)
            self._require_own(_tcp_listeners(int.from_bytes(name[2:4], "big")))

        def connect_copy(_: Call) -> None:
            target = name[:2] + file.link.encode() if file else name
            try:
                checked(libc.connect(copy.fileno(), target, len(target)))
            except BlockingIOError as error:
                if error.errno == errno.EINPROGRESS:
                    self._copies.pop(inode, None)
                raise
            if copy.type != socket.SOCK_DGRAM:  # which may connect again
                self._copies.pop(inode, None)
            call.succeed()

        if os.get_blocking(copy.fileno()):
            call.answer_in_background(connect_copy)
        else:
            connect_copy(call)

    def _is_allowed(self, family: int, kind: int, protocol: int) -> bool:
        if family == socket.AF_UNIX:
            return kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)  # a datagram can be sent to any address
        if family in INTERNET:
            return self._network or (kind == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP))
        return family == socket.AF_NETLINK and protocol == socket.NETLINK_ROUTE  # lists the interfaces

    def _require_own(self, listeners: set[int]) -> None:
        if not listeners or not listeners <= self._listeners:
            raise refusal(errno.ECONNREFUSED)

    def _bind_to_file(self, call: Call, copy: socket.SocketType, entry: Entry) -> None:
        if not self._boundary.may_create(entry):
            raise refusal(errno.EACCES)
        os.fchmod(copy.fileno(), 0o777 & ~callers_umask(call))
        # The socket reports the name that it was bound by, and programs connect to that. Only in a shared folder,
        # which the command cannot swap for a link, is the whole path as safe as the folder's handle.
        copy.bind(entry.path if self._boundary.is_shared_folder(entry.folder.path) else entry.link)
        self._boundary.note_created(entry)

    def _drop_closed_copies(self) -> None:
        for inode in self._copies.keys() - open_sockets():
            self._copies.pop(inode, None)
        self._copies_limit = len(self._copies) + MANY_COPIES

    def socket(self, call: Call, family: int, kind: int, protocol: int, *_: int) -> None:
        if not self._is_allowed(signed(family), kind & TYPE_MASK, signed(protocol)):
            raise refusal(errno.EAFNOSUPPORT if self._network else errno.EACCES)
        if len(self._copies) > self._copies_limit:
            self._drop_closed_copies()
        made = socket.SocketType(signed(family), kind & TYPE_MASK, signed(protocol))
        os.set_blocking(made.fileno(), not kind & socket.SOCK_NONBLOCK)
        if made.family in INTERNET and not self._network:
            # Other machines then cannot reach it, whatever address it listens on. The command cannot undo this.
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        call.return_descriptor(made.fileno(), close_on_exec=bool(kind & socket.SOCK_CLOEXEC))
        self._copies[os.fstat(made.fileno()).st_ino] = made


def _inode(call: Call, descriptor: int) -> int:
    return os.stat(f"/proc/{call.thread}/fd/{signed(descriptor)}").st_ino


def _read_address(call: Call, address: int, size: int) -> bytes:
    if not 2 <= signed(size) <= MAX_ADDRESS_BYTES:
        raise refusal(errno.EINVAL)
    return call.read(address, signed(size))


def _unix_path(address: bytes) -> str:
    """Empty for an abstract address."""
    return os.fsdecode(address[2:].partition(b"\0")[0])


def _is_loopback(address: bytes) -> bool:
    """The unspecified address counts, since connecting to it means this machine."""
    if int.from_bytes(address[:2], sys.byteorder) == socket.AF_INET:
        host = address[4:8]
    else:
        host = address[8:24].removeprefix(bytes(10) + b"\xff\xff")
    if len(host) == 4:
        return host[0] == 127 or not any(host)
    return int.from_bytes(host, "big") <= 1


def _tcp_listeners(port: int) -> set[int]:
    inodes = set()
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table, "rb") as lines:
            next(lines)
            for fields in map(bytes.split, lines):
                if fields[3] != TCP_LISTEN:  # listeners come first
                    break
                if int(fields[1].partition(b":")[2], 16) == port:
                    inodes.add(int(fields[9]))
    return inodes


def _abstract_listeners(name: bytes) -> set[int]:
    accepts_connections = b"00010000"
    with open("/proc/net/unix", "rb") as lines:
        rows = [line.removesuffix(b"\n").split(maxsplit=7) for line in lines]
    shown = name.replace(b"\0", b"@")
    return {int(row[6]) for row in rows if row[7:] == [shown] and row[3] == accepts_connections}
