"""An agent's folders under smalltalk's root. A file sync may change any of them at any time."""

import contextlib
import getpass
import os
import re
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from ding.errors import UserError
from ding.files import write_atomically
from ding.mail.message import FILENAME, PRIORITIES, Message, new_filename, parse, render
from ding.paths import private_folder
from ding.text import shorten

MAX_NAME = 200
MAX_BODY_BYTES = 1024 * 1024
MAX_FIELD_CHARS = 1000
# Enough for any front matter that `send` writes.
HEAD_CHARS = 16 * 1024

STATUSES = ("available", "busy", "away", "dnd", "offline")
_RESERVED = {
    *STATUSES,
    *("unknown", "inbox", "archive", "resources", "status", "name"),
    *("members", "agents", "overview"),
}
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
# What follows the `@` in the address of an inbox on another machine.
HOST = re.compile(r"[a-z0-9_-]{1,64}")


def default_root(configured: str | Path | None = None) -> Path:
    """`$ST_ROOT`, else the root that the settings name, else smalltalk's own."""
    root = os.environ.get("ST_ROOT") or configured or "~/.local/state/smalltalk"
    return Path(root).expanduser().absolute()


def is_name(name: str) -> bool:
    return len(name) <= MAX_NAME and name not in _RESERVED and bool(_NAME.fullmatch(name))


def is_address(text: str) -> bool:
    name, _, host = text.partition("@")
    return is_name(name) and bool(HOST.fullmatch(host))


def name_from(text: str) -> str:
    """Turns a session's or a user's name into an inbox name."""
    return re.sub(r"[^a-z0-9.-]", "-", text.lower()).strip("-.")


def login_name() -> str:
    try:
        return name_from(getpass.getuser())
    except (KeyError, OSError):
        raise UserError("This user has no login name. Name the sender with --from.") from None


def check_name(name: str) -> str:
    if name in _RESERVED:
        raise UserError(f"{name!r} is reserved and cannot name an inbox. Choose another name.")
    if not is_name(name):
        raise UserError(
            f"{shorten(name, 60)!r} cannot name an inbox. Use up to {MAX_NAME} lower-case "
            "letters, digits, '-' and '.', with a letter or digit at each end."
        )
    return name


def check_filename(filename: str) -> str:
    if not FILENAME.fullmatch(filename):
        raise UserError(
            f"{shorten(filename, 60)!r} is not a message's file name, "
            "which looks like 1790000000000-k3x9qa.md."
        )
    return filename


def read_text(path: Path, limit: int) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(limit)


def read_head(path: Path) -> Message:
    """The front matter and the body's start. Empty if the file has gone or may not be read."""
    try:
        return parse(read_text(path, HEAD_CHARS))
    except OSError:
        return Message("")


def files_in(folder: Path) -> list[str]:
    """Regular files only: a link could lead out of the root, and a pipe would hang its reader."""
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_shared(folder: Path) -> bool:
    """Whether the folder was set up for several OS users. A permissive umask does not count."""
    found = folder.stat()
    return found.st_uid != os.geteuid() or bool(found.st_mode & (stat.S_ISGID | stat.S_ISVTX))


def make_private(root: Path) -> None:
    """Close a root that is not shared to other users, and with it all the mail that it has."""
    if not is_shared(root) and root.stat().st_mode & 0o077:
        root.chmod(0o700)


def file_mode_in(folder: Path) -> int:
    return folder.stat().st_mode & 0o666 if is_shared(folder) else 0o600


class Inbox:
    def __init__(self, root: Path, agent: str) -> None:
        self.root = root
        self.agent = check_name(agent)
        self.folder = root / agent
        self.unread_folder = self.folder / "inbox"
        self.archive_folder = self.folder / "archive"

    def exists(self) -> bool:
        return self.unread_folder.is_dir() or self.archive_folder.is_dir()

    def create(self) -> None:
        """Creates the inbox's folders, which are private unless the root is shared."""
        make_private(private_folder(self.root))
        if is_shared(self.root):
            mode = stat.S_IMODE(self.root.stat().st_mode)
            for folder in (self.folder, self.unread_folder, self.archive_folder):
                with contextlib.suppress(FileExistsError):
                    folder.mkdir()
                    folder.chmod(mode & ~stat.S_ISVTX | stat.S_ISGID)
            return
        private_folder(self.unread_folder)
        private_folder(self.archive_folder)

    def unread(self) -> list[str]:
        """Unread file names, oldest first. An archived name is done, even if a sync restores it."""
        names = set(filter(FILENAME.fullmatch, files_in(self.unread_folder)))
        # The archive only grows, so list it only when that beats asking about each name.
        if len(names) > 100:
            return sorted(names.difference(files_in(self.archive_folder)))
        return sorted(name for name in names if not (self.archive_folder / name).exists())

    def archived(self) -> list[str]:
        return sorted(filter(FILENAME.fullmatch, files_in(self.archive_folder)))

    def locate(self, filename: str) -> Path:
        check_filename(filename)
        for folder in (self.archive_folder, self.unread_folder):
            path = folder / filename
            if path.is_file() and not path.is_symlink():
                return path
        raise UserError(f"{self.agent} has no message {filename}, unread or archived.")

    def attachments(self, filename: str) -> list[Path]:
        """A message's attachments, from both folders: smalltalk does not archive attachments."""
        prefix = filename.removesuffix("md")
        found = {
            name: folder / name
            for folder in (self.unread_folder, self.archive_folder)
            for name in files_in(folder)
            if name.startswith(prefix) and name != filename
        }
        return sorted(found.values())

    def send(self, message: Message, filename: str = "") -> str:
        """Put `message` in this inbox, whole or not at all. Returns its file name.

        A sender that chooses `filename` beforehand may repeat the call without sending a duplicate.
        """
        check_message(message)
        self.create()
        filename = check_filename(filename or new_filename(time.time()))
        if (self.unread_folder / filename).exists() or (self.archive_folder / filename).exists():
            return filename
        data = render(message).encode()
        mode = file_mode_in(self.unread_folder)
        write_atomically(self.unread_folder / filename, data, mode, durable=True)
        return filename

    def archive(self, filename: str) -> bool:
        """Mark a message done, and say whether it moved. Its attachments stay where they are."""
        path = self.locate(filename)
        if path.parent == self.archive_folder:
            return False
        self.create()
        path.rename(self.archive_folder / filename)
        return True

    def move_unread(self, to: "Inbox", filenames: Iterable[str]) -> None:
        """Moves each of these messages, after its attachments, so that it arrives whole."""
        unread = {name.removesuffix(".md") for name in filenames}
        names = [name for name in files_in(self.unread_folder) if name.partition(".")[0] in unread]
        if names:
            to.create()
        for name in sorted(names, key=lambda name: bool(FILENAME.fullmatch(name))):
            with contextlib.suppress(FileNotFoundError):  # It has been archived meanwhile.
                (self.unread_folder / name).rename(to.unread_folder / name)


def inboxes(root: Path) -> list[Inbox]:
    """Every inbox under `root`, sorted by name."""
    names = sorted(filter(is_name, os.listdir(root))) if root.is_dir() else []
    return [inbox for name in names if (inbox := Inbox(root, name)).exists()]


def check_message(message: Message) -> None:
    if not is_address(message.sender):
        check_name(message.sender)
    if not message.body.strip():
        raise UserError("The message is empty. Give it a body.")
    try:
        render(message).encode()
    except UnicodeError:
        raise UserError("The message is not UTF-8 text. Convert it, or send its path.") from None
    if len(message.body.encode()) > MAX_BODY_BYTES:
        raise UserError("The message is over 1 MiB. Put the text in a file and send its path.")
    for field, text in (("subject", message.subject), ("list of tags", ",".join(message.tags))):
        if len(text) > MAX_FIELD_CHARS:
            raise UserError(f"The {field} is over {MAX_FIELD_CHARS} characters. Shorten it.")
    if message.in_reply_to:
        check_filename(message.in_reply_to)
    if message.priority and message.priority not in PRIORITIES:
        raise UserError(f"The priority must be one of {', '.join(PRIORITIES)}.")
