"""The pets on this machine, and which of them is chosen."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ding.errors import UserError
from ding.files import write_atomically
from ding.paths import private_folder, xdg_folder
from ding.text import shorten
from petbridge.pets.manifest import Manifest, clean_id, distinct_id
from petbridge.pets.package import MANIFEST, Package, check_image, image_kind, read_manifest

SHIPPED = Path(__file__).with_name("shipped")
DEFAULT_PET = "wick"


class InstalledPet(NamedTuple):
    """A folder with a pet.json. If the file is invalid, `problem` says why."""

    id: str
    origin: str
    folder: Path
    manifest: Manifest | None
    problem: str = ""


class Pet(NamedTuple):
    origin: str
    folder: Path
    manifest: Manifest


class Library:
    def __init__(self, home: Path, configured: str = "") -> None:
        self._own = home / "pets"
        self._choice = home / "pet-choice.json"
        self._configured = configured
        # If two pets have the same id, the earlier folder wins. Only "installed" is written to.
        self._shelves = {
            "installed": self._own,
            "shipped": SHIPPED,
            "unipet": xdg_folder("UNIPET_HOME", ".unipet") / "pets",
            "codex": xdg_folder("CODEX_HOME", ".codex") / "pets",
        }

    def entries(self) -> Iterator[InstalledPet]:
        seen = set()
        for origin, shelf in self._shelves.items():
            for file in sorted(shelf.glob(f"[!.]*/{MANIFEST}")):
                entry = _entry(origin, file.parent)
                if entry.id not in seen:
                    seen.add(entry.id)
                    yield entry

    def find(self, id: str) -> Pet:
        entry = self._entry_of(id)
        if entry.manifest is None:
            raise UserError(f"The pet {entry.id} is broken. {entry.problem}")
        return Pet(entry.origin, entry.folder, entry.manifest)

    def wanted(self) -> str:
        """The id that `use` chose, else the configured one."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            return str(json.loads(self._choice.read_bytes())["id"])
        return clean_id(self._configured) or DEFAULT_PET

    def choose(self, id: str) -> None:
        private_folder(self._choice.parent)
        write_atomically(self._choice, json.dumps({"version": 1, "id": id}).encode())

    def install(self, package: Package) -> str:
        """Add a pet, or replace an earlier copy. A failure changes nothing. Returns the id."""
        check_image(package)
        id = distinct_id(package.manifest.given_id, reserved=[DEFAULT_PET])
        sheet_name = f"spritesheet.{image_kind(package.sheet)}"
        document = package.document | {"id": id, "spritesheetPath": sheet_name}
        target = private_folder(self._own) / id
        with tempfile.TemporaryDirectory(prefix=".", dir=self._own) as scratch:
            new, old = private_folder(Path(scratch, "new")), Path(scratch, "old")
            write_atomically(new / sheet_name, package.sheet)
            write_atomically(new / MANIFEST, json.dumps(document, ensure_ascii=False).encode())
            try:
                if os.path.lexists(target):
                    target.rename(old)
                new.rename(target)
            finally:
                if os.path.lexists(old) and not target.exists():
                    old.rename(target)
        return id

    def remove(self, id: str) -> str:
        entry = self._entry_of(id)
        if entry.origin == "shipped":
            raise UserError(f"{entry.id} is part of petbridge. `petbridge pet use` picks another.")
        if entry.origin != "installed":
            raise UserError(f"petbridge did not install {entry.id}. It is in {entry.folder}.")
        if self.wanted() == entry.id:
            self._choice.unlink(missing_ok=True)
        if entry.folder.is_symlink():
            entry.folder.unlink()
        else:
            shutil.rmtree(entry.folder)
        return entry.id

    def _entry_of(self, id: str) -> InstalledPet:
        wanted = clean_id(id)
        for entry in self.entries():
            if entry.id == wanted:
                return entry
        raise UserError(f"There is no pet named {shorten(id, 60)!r}. See `petbridge pet ls`.")


def default_pet() -> Pet:
    folder = SHIPPED / DEFAULT_PET
    return Pet("shipped", folder, read_manifest(folder)[0])


def _entry(origin: str, folder: Path) -> InstalledPet:
    try:
        manifest, _ = read_manifest(folder)
    except UserError as error:
        return InstalledPet(clean_id(folder.name), origin, folder, None, str(error))
    return InstalledPet(manifest.id, origin, folder, manifest)
