"""Handing a quick command to the standby, which has its modules loaded already.

Importing click alone would take longer than such a command should, so this module imports only
what is built into Python. `standby.py` is the other end of the socket.
"""

import _socket
import marshal
import os
import sys

from ding.state_folder import STANDBY_SOCKET, state_folder

QUICK = (["ls"], ["summary"], ["status"], ["prompt"], ["msg", "send"])
# Seconds to wait for the standby's greeting. Without one, the command runs in this process.
PATIENCE = 0.1
_INTERRUPTED = 130


def is_quick(arguments: list[str]) -> bool:
    return arguments[:1] in QUICK or arguments[:2] in QUICK


def greeting() -> bytes:
    """Identifies this install, so that a standby of another install or version is not used."""
    file = sys.executable if hasattr(sys, "frozen") else __file__
    return ascii((file, os.stat(file).st_mtime_ns, sys.getfilesystemencoding())).encode()


def hand_over(arguments: list[str]) -> int | None:
    """Run the command in the standby. Returns its exit status, or None if it was not run."""
    streams = (sys.stdin, sys.stdout, sys.stderr)
    # A standard stream may be closed, or replaced by a program that calls `main`.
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
    """Pass the standby the descriptors of the three standard streams and the working folder."""
    folder = os.open(".", os.O_RDONLY)
    packed = b"".join(each.to_bytes(4, sys.byteorder) for each in (0, 1, 2, folder))
    standby.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
    os.close(folder)


def _exit_status(standby: _socket.socket) -> int:
    try:
        status = standby.recv(1)
    except KeyboardInterrupt:
        try:
            standby.send(b"!")
            status = standby.recv(1)
        except (KeyboardInterrupt, OSError):
            return _INTERRUPTED
    if not status:
        sys.exit("Error: The process that ran this command was killed. It may have taken effect.")
    return status[0]
