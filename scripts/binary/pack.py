"""Turns PyInstaller's folder into one file: `launcher.sh`, then the folder as an archive.

python scripts/binary/pack.py FOLDER FILE
"""

import hashlib
import sys
import tarfile
from pathlib import Path


def build_id(folder):
    """Names the unpacked folder, so that two builds never share one."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            digest.update(bytes(path.relative_to(folder)) + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]


def pack(folder, target):
    build = build_id(folder)
    launcher = Path(__file__).with_name("launcher.sh").read_text()
    first_line_of_archive = str(launcher.count("\n") + 1)
    launcher = launcher.replace("@BUILD@", build).replace("@ARCHIVE_LINE@", first_line_of_archive)
    target.parent.mkdir(exist_ok=True)
    with target.open("wb") as file:
        file.write(launcher.encode())
        with tarfile.open(fileobj=file, mode="w:gz") as archive:
            archive.add(folder, build)
    target.chmod(0o755)


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
