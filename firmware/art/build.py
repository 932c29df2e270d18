"""Builds the device's art, the desk pet and the page's icons: `python -m firmware.art.build`."""

import binascii
import json
import struct
from pathlib import Path

from PIL import Image

from firmware.art import font, poses, scenery, wick
from firmware.companion import pack
from firmware.companion.colours import CLEAR, PALETTE

ROOT = Path(__file__).parents[2]
PACK = ROOT / "firmware/companion/art.pack"
PET = ROOT / "petbridge/pets/shipped/wick"

ON_DEVICE = (
    "idle", "running_right", "waving", "jumping", "failed", "waiting",
    "searching", "unplugged", "sleeping", "petted",
)  # fmt: skip
# The rows of a Codex pet's sheet, and the size of its cells.
PET_ROWS = (
    "idle", "running_right", "running_left", "waving", "jumping", "failed",
    "waiting", "running", "review",
)  # fmt: skip
COLUMNS, CELL_WIDTH, CELL_HEIGHT, PET_SCALE = 8, 192, 208, 3
ICONS = PET.parents[2] / "web/static"
ICON_SIDES = (192, 512)
ICON_BACKGROUND = "#2b2840"
MANIFEST = {
    "id": "wick",
    "displayName": "Wick",
    "description": "Keeps the lamp on the bridge, and lights it when an agent needs you.",
    "spritesheetPath": "spritesheet.png",
}


def build_pack(animations):
    entries = {name: animations[name] for name in ON_DEVICE} | scenery.layers()
    entries |= {"small": font.small(), "large": font.large()}
    body = bytearray()
    for name, frames in entries.items():
        body += name.encode().ljust(pack.NAME_BYTES) + bytes([len(frames)])
        for frame in frames:
            body += bytes([frame.width, frame.height])
            for row in frame.rows():
                pairs = zip(row[::2], row[1::2] + bytes([CLEAR]), strict=False)
                body += bytes(left << 4 | right for left, right in pairs)
    return struct.pack(pack.HEADER, pack.MAGIC, pack.VERSION, binascii.crc32(body)) + body


def build_sheet(animations):
    sheet = Image.new("P", (COLUMNS * CELL_WIDTH, len(PET_ROWS) * CELL_HEIGHT), CLEAR)
    size = (wick.WIDTH * PET_SCALE, wick.HEIGHT * PET_SCALE)
    for row, name in enumerate(PET_ROWS):
        for column, frame in enumerate(animations[name]):
            cell = Image.frombytes("P", (frame.width, frame.height), bytes(frame.pixels))
            corner = (column * CELL_WIDTH, row * CELL_HEIGHT)
            sheet.paste(cell.resize(size, Image.Resampling.NEAREST), corner)
    sheet.putpalette(b"".join(colour.to_bytes(3) for colour in PALETTE))
    sheet.info["transparency"] = CLEAR
    return sheet


def build_icon(sheet, side):
    """For a home screen, which may cut away all but a circle of four fifths of the side."""
    pet = sheet.convert("RGBA").crop((0, 0, CELL_WIDTH, CELL_HEIGHT))
    pet = pet.crop(pet.getbbox())
    height = side * 2 // 3
    pet = pet.resize((pet.width * height // pet.height, height), Image.Resampling.NEAREST)
    icon = Image.new("RGB", (side, side), ICON_BACKGROUND)
    icon.paste(pet, ((side - pet.width) // 2, (side - height) // 2), pet)
    return icon


def main():
    animations = poses.animations()
    PACK.write_bytes(build_pack(animations))
    PET.mkdir(parents=True, exist_ok=True)
    (PET / "pet.json").write_text(json.dumps(MANIFEST, indent=2) + "\n")
    sheet = build_sheet(animations)
    sheet.save(PET / MANIFEST["spritesheetPath"], optimize=True)
    for side in ICON_SIDES:
        build_icon(sheet, side).save(ICONS / f"icon-{side}.png", optimize=True)


if __name__ == "__main__":
    main()
