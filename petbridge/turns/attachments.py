"""Files that come with a prompt. They are kept in the state folder, private, and for a week."""

import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder

FOLDER = "attachments"
MAX_FILES, MAX_BYTES = 10, 10 << 20
MAX_TOTAL_BYTES = 1 << 30
KEEP_SECONDS = 7 * 86400
# The file types that models accept as images, by their magic bytes.
_IMAGES = {
    rb"\x89PNG": ".png",
    rb"\xff\xd8\xff": ".jpg",
    rb"GIF8": ".gif",
    rb"(?s)RIFF....WEBP": ".webp",
}


class Attachment(Struct, frozen=True):
    name: Annotated[str, Meta(max_length=1000)]
    data: bytes

    @property
    def image_suffix(self) -> str:
        return next((suffix for start, suffix in _IMAGES.items() if re.match(start, self.data)), "")


def check(files: Sequence[Attachment]) -> None:
    if len(files) > MAX_FILES or sum(len(file.data) for file in files) > MAX_BYTES:
        raise UserError(
            f"A prompt takes at most {MAX_FILES} files, of {MAX_BYTES >> 20} MiB in all."
        )


def place(home: Path, turn: str, files: Sequence[Attachment]) -> list[Path]:
    """Returns each file's path. Names are made safe for a path and a paste; images get a suffix."""
    check(files)
    paths = []
    for number, file in enumerate(files, 1):
        name = Path(
            f"{number}-" + re.sub(r"[^A-Za-z0-9._-]+", "_", file.name.rpartition("/")[2])[-80:]
        )
        paths.append(
            home
            / FOLDER
            / turn
            / (name.with_suffix(file.image_suffix) if file.image_suffix else name)
        )
    return paths


def write(files: Mapping[Path, Attachment]) -> None:
    """Writes the files, unless the attachments folder is over its limit. Blocking."""
    folder = next(iter(files)).parents[1]
    if sum(each.stat().st_size for each in folder.glob("*/*")) > MAX_TOTAL_BYTES:
        raise UserError(f"The attachments of the last week fill 1 GiB. Delete some in {folder}.")
    for path, file in files.items():
        write_atomically(private_folder(path.parent) / path.name, file.data, 0o600, durable=True)


def read(home: Path, turn: str) -> list[Attachment]:
    """Returns a turn's files as they were given, but with their safe names. Blocking."""
    paths = {tuple(path.name.split("-", 1)): path for path in home.glob(f"{FOLDER}/{turn}/[0-9]*")}
    in_order = sorted(paths, key=lambda parts: int(parts[0]))
    return [Attachment(name, paths[number, name].read_bytes()) for number, name in in_order]


def remove(home: Path, turn: str) -> None:
    shutil.rmtree(home / FOLDER / turn, ignore_errors=True)


def remove_old(home: Path, waiting: Collection[str], now: float) -> None:
    """Deletes old attachments, except those of the open turns whose ids are `waiting`. Blocking."""
    for folder in (home / FOLDER).glob("*"):
        with suppress(OSError):
            if folder.name not in waiting and folder.stat().st_mtime < now - KEEP_SECONDS:
                shutil.rmtree(folder)
