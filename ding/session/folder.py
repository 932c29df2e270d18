"""A session's files in the state folder.

NAME.json is renamed into place when the program starts, by which time NAME.sock listens, and again
when it changes mode or ends. The session host holds NAME.lock for as long as it lives.
"""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Collection
from pathlib import Path

import msgspec

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder, socket_path
from ding.session.info import COMPANION_SUFFIX, SessionInfo, SessionSpec
from ding.text import shorten, visible

KEEP_ENDED_SECONDS = 7 * 86400
# The hub looks over the folder whenever a session starts or ends, so it is kept small.
KEEP_ENDED = 100
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,31}")


class Record(msgspec.Struct, frozen=True):
    spec: SessionSpec
    info: SessionInfo
    screen: str = ""  # the last screen, once the program has ended
    version: int = 1
    mark: str = ""  # what `FAMILY_VARIABLE` is set to in the program's processes


def sessions_folder(home: Path) -> Path:
    return home / "sessions"


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def check_name(name: str) -> str:
    if not is_name(name):
        raise UserError(
            f'"{visible(shorten(name, 40))}" cannot name a session. Use up to 32 letters, digits, '
            "dots, dashes and underscores, starting with a letter or digit."
        )
    return name


def free_name(program: str, cwd: str, taken: Collection[str]) -> str:
    """The program's name and the folder's, numbered if that is taken."""
    words = re.findall(r"[a-z0-9]+", f"{Path(program).name} {Path(cwd).name}".lower())
    stem = "-".join(words)[:28].rstrip("-") or "session"
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def _file(home: Path, name: str, suffix: str) -> Path:
    return sessions_folder(home) / f"{check_name(name)}.{suffix}"


def socket_file(home: Path, name: str) -> Path:
    return socket_path(_file(home, name, "sock"))


def companion_socket(home: Path, name: str) -> Path:
    """Needs no length check: the path is no longer than that of the session's own socket."""
    return _file(home, name, COMPANION_SUFFIX)


def record_file(home: Path, name: str) -> Path:
    return _file(home, name, "json")


def lock_file(home: Path, name: str) -> Path:
    return _file(home, name, "lock")


def ssh_agent_file(home: Path, name: str) -> Path:
    return _file(home, name, "ssh")


def open_log(home: Path, name: str) -> int:
    return os.open(log_file(home, name), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)


def log_file(home: Path, name: str) -> Path:
    return _file(home, name, "log")


def session_names(home: Path) -> list[str]:
    """The names of all sessions, live and ended."""
    return sorted(_names(home, ".json"))


def read_record(home: Path, name: str) -> Record | None:
    try:
        return msgspec.json.decode(record_file(home, name).read_bytes(), type=Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_record(home: Path, record: Record, *, durable: bool = False) -> None:
    file = record_file(home, record.spec.name)
    write_atomically(file, msgspec.json.encode(record), durable=durable)


def lock_name(home: Path, name: str) -> int:
    """Locks a session's name until the returned descriptor is closed or its process dies."""
    private_folder(sessions_folder(home))
    path = lock_file(home, name)
    while True:
        lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            if not is_locked(home, name):
                continue  # the lock was only held briefly, by another process's `is_locked`
            raise UserError(
                f"Session {name} is already running. Use `petbridge pty attach {name}` to join "
                f"it, or `petbridge pty kill {name}` to end it."
            ) from None
        if os.fstat(lock).st_nlink:  # else `forget` removed it between the open and the lock
            return lock
        os.close(lock)


def is_locked(home: Path, name: str) -> bool:
    """Whether a session host holds the name, whether or not it answers."""
    try:
        with lock_file(home, name).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def forget(home: Path, name: str) -> None:
    """Remove an ended session's files."""
    lock = lock_name(home, name)
    try:
        for suffix in ("json", "sock", COMPANION_SUFFIX, "ssh", "log", "lock"):
            _file(home, name, suffix).unlink(missing_ok=True)
    finally:
        os.close(lock)


def names_with_a_socket(home: Path) -> set[str]:
    """A session that has ended in the usual way has none."""
    return _names(home, ".sock")


def forget_old(home: Path) -> None:
    """Remove the sessions that ended a week ago, and all but the latest KEEP_ENDED."""
    written, prefix = {}, f"{sessions_folder(home)}/"
    for name in session_names(home):
        with contextlib.suppress(FileNotFoundError):
            written[name] = os.path.getmtime(f"{prefix}{name}.json")
    newest_first = sorted(written.keys() - names_with_a_socket(home), key=lambda n: -written[n])
    old = {name for name, at in written.items() if at < time.time() - KEEP_ENDED_SECONDS}
    for name in old.union(newest_first[KEEP_ENDED:]):
        with contextlib.suppress(UserError):  # It still runs.
            forget(home, name)


def _names(home: Path, suffix: str) -> set[str]:
    try:
        files = os.listdir(sessions_folder(home))
    except (FileNotFoundError, NotADirectoryError):
        return set()
    return set(filter(is_name, (f.removesuffix(suffix) for f in files if f.endswith(suffix))))
