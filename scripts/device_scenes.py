"""Photographs each of the firmware's scenes for the docs: `python -m scripts.device_scenes`."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tests.support.device import Bench

FOLDER = Path(__file__).parents[1] / "docs/images"
CODEX = {"source": "codex", "name": "api"}
CLAUDE = {"source": "claude-code", "name": "web"}
VIEWS = {
    "ready": {"state": "idle", **CODEX},
    "working": {"state": "working", **CLAUDE, "rest": (0, 0, 0, 2, 1), "usage": (38, 81, 12)},
    "request": {
        "state": "waiting", **CODEX, "rest": (1, 0, 0, 2, 0), "ask": "k3x9", "tool": "Bash",
        "queued": 1,
    },
    "waiting": {"state": "waiting", **CLAUDE, "rest": (0, 1, 1, 0, 0)},
    "finished": {"state": "done", **CODEX, "rest": (0, 0, 0, 1, 0)},
    "error": {"state": "error", **CODEX},
}  # fmt: skip


def scenes(bench: Bench) -> Iterator[str]:
    """Yields each scene's name while it is on the screen."""
    yield "lost"
    bench.connect()
    bench.wait(2000)
    for name, view in VIEWS.items():
        bench.show(**view)
        bench.do(skip=900)
        bench.do()
        yield name
    bench.do(usb=False, skip=1000)
    yield "unplugged"
    bench.do(button="click")
    bench.do(skip=2800)
    yield "sleep"


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as flash, closing(Bench(flash)) as bench:
        for name in scenes(bench):
            bench.panel.screen.quantize(16).save(FOLDER / f"device-{name}.png", optimize=True)


if __name__ == "__main__":
    main()
