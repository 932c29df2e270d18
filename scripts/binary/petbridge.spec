# PyInstaller's recipe. scripts/build-binary runs it.
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules
from PyInstaller.utils.hooks import copy_metadata

top = Path(SPECPATH).parents[1]
bundled = [
    (str(file), str("petbridge/_bundled" / file.parent.relative_to(top)))
    for file in [top / "bridge.toml", *top.glob("hooks/**/*"), *top.glob("firmware/**/*")]
    if file.is_file() and "__pycache__" not in file.parts
]
analysis = Analysis(
    [str(top / "scripts/binary/entry.py")],
    pathex=[str(top)],
    binaries=collect_dynamic_libs("pyghostty"),
    datas=[*bundled, *collect_data_files("petbridge"), *collect_data_files("pyghostty")]
    + copy_metadata("genai-prices"),
    # Commands and connectors are imported by name.
    hiddenimports=[
        *collect_submodules("petbridge"),
        *collect_submodules("ding"),
        *collect_submodules("mpremote"),
        "_cffi_backend",
    ],
    # The overlay's Qt stays an extra. The rest are optional imports of libraries that we use.
    excludes=[
        *("PySide6", "shiboken6", "setuptools", "pkg_resources", "tkinter", "readline"),
        *("OpenSSL", "hypothesis", "pytest", "mypy", "numpy"),
        "mpy_cross",
        *("PIL._avif", "PIL._imagingft", "PIL._imagingcms", "PIL._imagingtk", "PIL.ImageQt"),
    ],
    # Modules stay plain .pyc files, which import faster than from PyInstaller's archive.
    noarchive=True,
)
# These start-up scripts import `inspect` and `multiprocessing`, for uses that we do not have.
unneeded = ("pyi_rth_inspect", "pyi_rth_multiprocessing")
scripts = [script for script in analysis.scripts if script[0] not in unneeded]
program = EXE(PYZ(analysis.pure), scripts, exclude_binaries=True, name="petbridge", strip=True)
COLLECT(program, analysis.binaries, analysis.datas, name="petbridge", strip=True)
