"""The art pack: named lists of 16-colour frames, behind a checksum.

header   "WICK", version (1 byte), CRC-32 of the rest (4 bytes, high first)
entry    name (16 bytes, padded with spaces), number of frames (1 byte), the frames
frame    width, height (1 byte each), then rows of two pixels a byte, left pixel high
"""

import binascii
import struct

MAGIC = b"WICK"
VERSION = 1
HEADER = ">4sBI"
NAME_BYTES = 16


def unpack(data):
    """{name: [(pixels, width, height), ...]}. Raises ValueError for a pack that is not whole."""
    at = struct.calcsize(HEADER)
    view = memoryview(data)
    if len(data) < at or struct.unpack_from(HEADER, data)[:2] != (MAGIC, VERSION):
        raise ValueError("the art pack is of another version")
    if struct.unpack_from(HEADER, data)[2] != binascii.crc32(view[at:]):
        raise ValueError("the art pack is damaged")
    entries = {}
    while at < len(data):
        frames = entries[bytes(view[at : at + NAME_BYTES]).decode().strip()] = []
        count = data[at + NAME_BYTES]
        at += NAME_BYTES + 1
        for _ in range(count):
            width, height = data[at], data[at + 1]
            end = at + 2 + (width + 1) // 2 * height
            frames.append((bytearray(view[at + 2 : end]), width, height))
            at = end
    return entries
