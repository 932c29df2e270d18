"""Handing a quick command to the standby, which has its modules loaded already.

Importing click alone takes longer than such a command may. So this imports only what is built
into Python, and `standby.py` is the other end.
"""

import _socket
import marshal
import os
import sys

from ding.state_folder import STANDBY_SOCKET, state_folder

QUICK = (["ls"], ["summary"], ["status"], ["prompt"], ["msg", "send"])
# Seconds for the standby to greet. Until it has, the command may still be run here.
PATIENCE = 0.1


def is_quick(arguments: list[str]) -> bool:
    return arguments[:1] in QUICK or arguments[:2] in QUICK


def greeting() -> bytes:
    """Differs between installs, and after an upgrade."""
    file = sys.executable if hasattr(sys, "frozen") else __file__
    return ascii((file, os.stat(file).st_mtime_ns, sys.getfilesystemencoding())).encode()


def hand_over(arguments: list[str]) -> int | None:
    """The command's exit status. None if it has not run, since no standby would take it."""
    streams = (sys.stdin, sys.stdout, sys.stderr)
    # One may be closed, or replaced by a program that calls `main`.
    own = (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    if any(stream is None or stream not in own for stream in streams):
        return None
    # The standby would go on reading the terminal after Ctrl-Z, and take the shell's keys.
    if "-" in arguments and sys.stdin.isatty():
        return None
    sys.stdout.flush()
    standby = _socket.socket(_socket.AF_UNIX)
    try:
        standby.settimeout(PATIENCE)
        standby.connect(os.path.join(state_folder(), STANDBY_SOCKET))
        if standby.recv(8192) != greeting():
            raise ConnectionRefusedError
        standby.settimeout(None)
        _send_descriptors(standby)
        os.umask(umask := os.umask(0))
        codecs = [(stream.encoding, stream.errors) for stream in streams]
        standby.sendall(marshal.dumps((arguments, dict(os.environ), umask, codecs)))
    except OSError:
        standby.close()
        return None
    return _exit_status(standby)


def _send_descriptors(standby: _socket.socket) -> None:
    """The three standard streams, and the working folder."""
    folder = os.open(".", os.O_RDONLY)
    packed = b"".join(each.to_bytes(4, sys.byteorder) for each in (0, 1, 2, folder))
    standby.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
    os.close(folder)


def _exit_status(standby: _socket.socket) -> int:
    try:
        status = standby.recv(1)
    except KeyboardInterrupt:
        standby.send(b"!")
        status = standby.recv(1)
    if not status:
        sys.exit("Error: The process that ran this command was killed. It may have taken effect.")
    return status[0]
