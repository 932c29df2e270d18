"""Parsing a Codex-compatible `pet.json`, which is untrusted. No I/O."""

import re
import unicodedata
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, field

from ding.errors import UserError
from ding.text import shorten
from petbridge.core.untrusted import BadInput, checked

MAX_ID = 96
MAX_FRAMES = 256
MAX_SIDE = 4096

# The sheet's rows from the top, each with its number of frames.
ROWS = {
    "idle": 6,
    "running_right": 8,
    "running_left": 8,
    "waving": 4,
    "jumping": 5,
    "failed": 8,
    "waiting": 6,
    "running": 6,
    "review": 6,
}
_ALIASES = {
    "move_right": "running_right",
    "move_left": "running_left",
    "wave": "waving",
    "bounce": "jumping",
    "sad": "failed",
}
# The fifth frame is the blink.
_IDLE_MS = (1800, 600, 600, 900, 160, 1800)
_FRAME_MS = 170
_SHORTEST_MS = 16

_Whole = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
_Index = Annotated[int, Meta(ge=0)]


class Grid(Struct, frozen=True):
    width: _Whole = 192
    height: _Whole = 208
    columns: _Whole = 8
    rows: _Whole = 9

    @property
    def size(self) -> tuple[int, int]:
        return self.width * self.columns, self.height * self.rows


class Track(Struct, frozen=True):
    """Each frame's index and milliseconds. After the last, play goes on from `loop`."""

    frames: tuple[tuple[int, int], ...]
    loop: int = 0


class _Frame(Struct, rename="camel"):
    sprite_index: _Index
    duration_ms: Annotated[float, Meta(gt=0, le=600_000)] | None = None


class _Animation(Struct):
    frames: Annotated[list[_Index | _Frame], Meta(min_length=1, max_length=MAX_FRAMES)]
    fps: Annotated[float, Meta(ge=0.01, le=60)] = 8
    loop: bool = True
    loop_start: _Index | UnsetType | None = UNSET
    camel_loop_start: _Index | UnsetType | None = field(default=UNSET, name="loopStart")
    fallback: str = "idle"

    def start_of_loop(self) -> int | None:
        for given in (self.camel_loop_start, self.loop_start):
            if given is not UNSET:
                return given
        return 0 if self.loop else None

    def timed(self) -> tuple[tuple[int, int], ...]:
        frames = (_Frame(frame) if isinstance(frame, int) else frame for frame in self.frames)
        return tuple(
            (frame.sprite_index, max(_SHORTEST_MS, round(frame.duration_ms or 1000 / self.fps)))
            for frame in frames
        )


class _File(Struct, rename="camel"):
    id: str | None = None
    display_name: str | None = None
    description: str | None = None
    spritesheet_path: str | None = None
    sprite_version_number: int = 1
    frame: Grid | None = None
    animations: Annotated[dict[str, _Animation], Meta(max_length=64)] | None = None


class Manifest(Struct, frozen=True):
    id: str
    # The id as its author wrote it, before `clean_id`.
    given_id: str
    name: str
    description: str
    sheet: PurePosixPath
    grid: Grid
    animations: Mapping[str, _Animation]

    def track(self, motion: Sequence[str]) -> Track:
        """Returns the frames to play for `motion`, a sequence of animation names.

        Several animations repeat in turn for ever. A single one follows its own loop or fallback.
        """
        if len(motion) > 1:
            return Track(tuple(f for name in motion for f in self.animations[name].timed()))
        frames: tuple[tuple[int, int], ...] = ()
        began: dict[str, int] = {}
        name = motion[0]
        while name not in began:
            began[name] = len(frames)
            animation = self.animations[name]
            frames += animation.timed()
            if (start := animation.start_of_loop()) is not None:
                return Track(frames, began[name] + start)
            name = _canonical(animation.fallback)
        return Track(frames, began[name])


def clean_id(text: str) -> str:
    """Reduce `text` to a safe folder name, with the characters of UniPet's ids. May return ""."""
    plain = unicodedata.normalize("NFKC", text).strip().lower()
    return re.sub(r"[^a-z0-9._-]", "-", plain)[:MAX_ID].strip("._-")


def distinct_id(given: str, reserved: Collection[str]) -> str:
    """`clean_id`, plus a checksum if cleaning drops letters or arrives at a `reserved` id."""
    id, whole = clean_id(given), unicodedata.normalize("NFKC", given).strip().lower()
    if id not in reserved and re.sub(r"[\W_]", "", id) == re.sub(r"[\W_]", "", whole):
        return id
    checksum = f"{zlib.crc32(whole.encode(errors='replace')):08x}"
    return f"{(id or 'pet')[: MAX_ID - len(checksum) - 1]}-{checksum}"


def parse_manifest(document: Any, default_id: str) -> Manifest:
    try:
        file = checked(document, _File, strict=False)
    except BadInput as error:
        raise UserError(f"pet.json is not a pet's manifest: {error}") from None
    given_id = next((text for text in (file.id, default_id) if clean_id(text or "")), None)
    given_id = given_id or file.id or default_id
    if not any(map(str.isalnum, given_id)):
        raise UserError('pet.json needs an "id" with a letter or a digit in it.')
    id = clean_id(given_id) or distinct_id(given_id, ())
    # The second version of Codex's sheet has two more rows, of the pet looking around.
    grid = file.frame or Grid(rows=11 if file.sprite_version_number == 2 else 9)
    if max(grid.size) > MAX_SIDE:
        raise UserError(f'The "frame" in pet.json makes a sheet over {MAX_SIDE} pixels a side.')
    own = {_canonical(name): value for name, value in (file.animations or {}).items()}
    animations = _standard_animations(grid) | own
    for name, animation in animations.items():
        _check_animation(name, animation, grid, animations)
    return Manifest(
        id=id,
        given_id=given_id,
        name=shorten(file.display_name or "", 80) or id,
        description=shorten(file.description or "", 500),
        sheet=_inside(file.spritesheet_path or "spritesheet.webp"),
        grid=grid,
        animations=animations,
    )


def _canonical(name: str) -> str:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    return _ALIASES.get(snake, snake)


def _standard_animations(grid: Grid) -> dict[str, _Animation]:
    animations = {}
    for row, (name, count) in enumerate(ROWS.items()):
        times = _IDLE_MS if name == "idle" else (*[_FRAME_MS] * (count - 1), 2 * _FRAME_MS)
        # If the sheet is too short to have this row, play the first row, `idle`, instead.
        first = row * grid.columns if row < grid.rows else 0
        frames = enumerate(times[: grid.columns], first)
        animations[name] = _Animation([_Frame(index, ms) for index, ms in frames])
    return animations


def _check_animation(
    name: str, animation: _Animation, grid: Grid, known: Mapping[str, _Animation]
) -> None:
    which = f"The animation {shorten(name, 40)!r} in pet.json"
    cells = grid.columns * grid.rows
    if (last := max(index for index, _ in animation.timed())) >= cells:
        raise UserError(f"{which} needs frame {last}, but the sheet's last is {cells - 1}.")
    if (animation.start_of_loop() or 0) >= len(animation.frames):
        raise UserError(f"{which} has a loop_start past its last frame.")
    if _canonical(animation.fallback) not in known:
        raise UserError(f"{which} falls back to an animation that does not exist.")


def _inside(text: str) -> PurePosixPath:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or ":" in text or not text.isprintable():
        raise UserError('The "spritesheetPath" in pet.json must name a file inside the package.')
    return path
