"""Builds the device's art pack and the desk pet's package: `python -m firmware.art.build`."""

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


def main():
    animations = poses.animations()
    PACK.write_bytes(build_pack(animations))
    PET.mkdir(parents=True, exist_ok=True)
    (PET / "pet.json").write_text(json.dumps(MANIFEST, indent=2) + "\n")
    build_sheet(animations).save(PET / MANIFEST["spritesheetPath"], optimize=True)


if __name__ == "__main__":
    main()
