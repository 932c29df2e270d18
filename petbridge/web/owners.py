"""Telling whether the other end of a loopback TCP connection is a program of this OS user."""

import os
import socket
import struct
import sys
from contextlib import suppress

import psutil
import trio

from ding.processes import UNREADABLE

Address = tuple[str, int]

# From Linux's sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHHII")
_QUERY = struct.Struct("=BBxxI")
_ENDS = struct.Struct("!HH16s16s")
_ANY_INTERFACE_AND_COOKIE = struct.pack("=III", 0, 0xFFFFFFFF, 0xFFFFFFFF)
# The fields read from the kernel's reply: both endpoints, the owner's uid and the inode.
_FOUND = struct.Struct(f"=4x{_ENDS.size}s24xII")


async def is_own(connection: trio.socket.SocketType) -> bool:
    """Whether the peer runs as this OS user. False if unknown, as when it has already hung up."""
    try:
        theirs, ours = connection.getpeername()[:2], connection.getsockname()[:2]
        if sys.platform == "linux":
            return owner_by_kernel(connection.family, theirs, ours) == os.geteuid()
    except OSError:
        return False
    return await trio.to_thread.run_sync(is_in_own_process, theirs, ours)


def owner_by_kernel(family: int, theirs: Address, ours: Address) -> int | None:
    """The uid of the caller's socket. The kernel answers at once, so this does not block."""
    ends = _ENDS.pack(theirs[1], ours[1], *(socket.inet_pton(family, a[0]) for a in (theirs, ours)))
    query = _QUERY.pack(family, socket.IPPROTO_TCP, 0xFFFFFFFF) + ends + _ANY_INTERFACE_AND_COOKIE
    header = _HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + query)
        reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    found, uid, inode = _FOUND.unpack_from(reply, _HEADER.size)
    # Check the ports, since with no such connection the kernel may return a listener on that port.
    # Check the inode, since a closed socket has none and appears to be root's.
    return int(uid) if found[:4] == ends[:4] and inode else None


def is_in_own_process(theirs: Address, ours: Address) -> bool:
    """Look for the socket among this user's processes, as macOS cannot name a socket's owner."""
    # The newest first, since most callers are short commands.
    for pid in reversed(psutil.pids()):
        with suppress(*UNREADABLE):
            process = psutil.Process(pid)
            sockets = process.net_connections("tcp") if process.uids()[1] == os.geteuid() else ()
            if any((each.laddr, each.raddr) == (theirs, ours) for each in sockets):
                return True
    return False
