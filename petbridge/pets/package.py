"""Reading a pet from a folder or a zip. Only two files are ever read, and neither is trusted."""

import io
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ding.errors import UserError
from petbridge.core.untrusted import BadInput, decode_json
from petbridge.pets.manifest import Manifest, parse_manifest

MANIFEST = PurePosixPath("pet.json")
MAX_MANIFEST_BYTES = 256 * 1024
MAX_SHEET_BYTES = 16 * 1024 * 1024
MAX_ZIP_BYTES = 64 * 1024 * 1024


class Package(NamedTuple):
    manifest: Manifest
    # The original pet.json, including keys that only other programs use.
    document: dict[str, Any]
    sheet: bytes


def decode_manifest(data: bytes) -> Any:
    try:
        return decode_json(data)
    except BadInput as error:
        raise UserError(f"pet.json cannot be read. {error}") from None


def within_limit(data: bytes, name: object, limit: int) -> bytes:
    if len(data) > limit:
        raise UserError(f"{name} is over the limit of {limit // 1024} KiB.")
    return data


def read_inside(folder: Path, name: PurePosixPath, limit: int) -> bytes:
    path = folder / name
    try:
        # A pipe would hang its reader, and a link could lead to any of the user's files.
        if not path.is_file():
            raise UserError(f"{folder} has no file {name}.")
        if not path.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"{path} is a link that leads out of the package.")
        with path.open("rb") as file:
            return within_limit(file.read(limit + 1), name, limit)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def read_manifest(folder: Path) -> tuple[Manifest, dict[str, Any]]:
    document = decode_manifest(read_inside(folder, MANIFEST, MAX_MANIFEST_BYTES))
    return parse_manifest(document, folder.resolve().name), document


def read_folder(folder: Path) -> Package:
    manifest, document = read_manifest(folder)
    return Package(manifest, document, read_inside(folder, manifest.sheet, MAX_SHEET_BYTES))


def read_zip(path: Path) -> Package:
    """Read a pet's zip in memory. Nothing is unpacked, so its paths cannot touch the disk."""
    if path.stat().st_size > MAX_ZIP_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_ZIP_BYTES >> 20} MiB for a pet's zip.")
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(m.filename.replace("\\", "/")): m for m in archive.infolist()}

            def read(name: PurePosixPath, limit: int) -> bytes:
                if name not in members:
                    raise UserError(f"{path} has no file {name}.")
                # Other compression methods inflate a whole block at once, which bypasses `limit`.
                if members[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise UserError(f"{path} is not a plain zip. Unpack it, and name the folder.")
                with archive.open(members[name]) as file:
                    return within_limit(file.read(limit + 1), name, limit)

            folder = _only_pet_in(path, list(members))
            document = decode_manifest(read(folder / MANIFEST, MAX_MANIFEST_BYTES))
            manifest = parse_manifest(document, folder.name or path.stem)
            return Package(manifest, document, read(folder / manifest.sheet, MAX_SHEET_BYTES))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise UserError(f"{path} is neither a pet's folder nor a valid zip: {error}.") from None


def _only_pet_in(archive: Path, names: list[PurePosixPath]) -> PurePosixPath:
    if any(name.is_absolute() or ".." in name.parts for name in names):
        raise UserError(f"{archive} holds a path that leads out of it, so it is not trusted.")
    folders = [name.parent for name in names if name.name == MANIFEST.name]
    if len(folders) != 1:
        raise UserError(f"{archive} must hold one pet.json, and holds {len(folders)}.")
    return folders[0]


def image_kind(sheet: bytes) -> str:
    """`png` or `webp`, by the first bytes alone: the hub never decodes an image."""
    if sheet.startswith(b"\x89PNG\r\n\x1a\n"):
        return "png"
    if sheet.startswith(b"RIFF") and sheet[8:12] == b"WEBP":
        return "webp"
    raise UserError("The spritesheet must be a PNG or WebP image.")


def check_image(package: Package) -> None:
    """Check that the sheet's header has the manifest's size, and only then decode the image."""
    from PIL import Image

    kind, wanted = image_kind(package.sheet), package.manifest.grid.size
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(io.BytesIO(package.sheet), formats=[kind]) as image,
        ):
            if image.size != wanted:
                raise UserError(
                    f"The spritesheet is {image.width} x {image.height} pixels, but pet.json "
                    f'needs {wanted[0]} x {wanted[1]}. Resize it, or describe it in "frame".'
                )
            image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise UserError("The spritesheet is damaged, or far too large, as an image.") from None
