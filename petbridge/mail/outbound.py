"""Mail for other hosts. It waits in the state folder, so sending needs no hub and no link.

Each host that can be written to has a folder. The hub that opened a link carries mail both ways.
"""

import json
import time
from pathlib import Path
from typing import Any

from ding.errors import UserError
from ding.files import write_atomically
from ding.mail.inbox import HOST, check_filename, check_message, check_name, files_in
from ding.mail.message import FILENAME, Message, new_filename
from petbridge.settings.host_name import no_such_host

# Folder names: for the hosts that this host links to, and for those that have linked to it.
FAR, NEAR = "hosts", "linked-from"
MAX_WAITING = 1000


class Outbound:
    def __init__(self, home: Path, side: str, host: str) -> None:
        self.host = host
        self.folder = home / side / host / "mail"

    def add(self, to: str, message: Message, filename: str = "") -> str:
        check_message(message)
        if len(self.waiting()) >= MAX_WAITING:
            raise UserError(
                f"{MAX_WAITING} messages wait for {self.host} already. Nothing was sent."
            )
        filename = check_filename(filename or new_filename(time.time()))
        addressed = {"to": check_name(to), "filename": filename, "message": message}
        write_atomically(self.folder / filename, json.dumps(addressed).encode(), durable=True)
        return filename

    def waiting(self) -> list[str]:
        """Returns the file names of the unsent messages, oldest first."""
        return sorted(filter(FILENAME.fullmatch, files_in(self.folder)))

    def read(self, filename: str) -> Any:
        return json.loads((self.folder / check_filename(filename)).read_bytes())

    def remove(self, filename: str) -> None:
        (self.folder / check_filename(filename)).unlink(missing_ok=True)


def known_hosts(home: Path) -> list[str]:
    return sorted(
        {path.parent.name for side in (FAR, NEAR) for path in home.glob(f"{side}/*/mail")}
    )


def count_unsent(host_folder: Path) -> int:
    """Count the messages and prompts that wait to be sent to a host."""
    return sum(len(list(host_folder.glob(f"{kind}/[!.]*"))) for kind in ("mail", "prompts"))


def outbound_to(home: Path, host: str) -> Outbound:
    for side in (FAR, NEAR) if HOST.fullmatch(host) else ():
        if (found := Outbound(home, side, host)).folder.is_dir():
            return found
    raise UserError(f"{no_such_host(host, known_hosts(home))} Nothing was sent.")
