"""Pet packages made on the spot."""

import io
import json
from functools import cache

from PIL import Image

MAGENTA = (255, 0, 255)


@cache
def sheet(size=(1536, 1872), kind="PNG", colour=MAGENTA):
    data = io.BytesIO()
    Image.new("RGB", size, colour).save(data, kind)
    return data.getvalue()


def manifest(**keys):
    usual = {"id": "moth", "displayName": "Moth", "spritesheetPath": "sheet.png"}
    return json.dumps(usual | keys).encode()


def pet_folder(folder, image=None, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pet.json").write_bytes(manifest(**keys))
    (folder / "sheet.png").write_bytes(image or sheet())
    return folder
