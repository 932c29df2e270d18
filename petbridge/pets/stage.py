"""The hub's pet: the chosen package, and the scene that renderers play."""

import hashlib
import os

from msgspec import Struct

from ding.errors import UserError
from petbridge.core.agents import State
from petbridge.flow.context import Context
from petbridge.pets import life
from petbridge.pets.library import Library, Pet, default_pet
from petbridge.pets.manifest import Grid, Track
from petbridge.pets.package import MAX_SHEET_BYTES, image_kind, read_inside


class Look(Struct, frozen=True):
    id: str
    name: str
    # Changes whenever the sheet does.
    revision: str
    grid: Grid


class Scene(Struct, frozen=True):
    pet: Look
    state: State
    animation: str
    track: Track
    bubble: life.Bubble | None
    # The notification that a click acknowledges, and how many wait behind it.
    notification: str | None
    more: int


class Shown(Struct, frozen=True):
    pet: Pet
    look: Look
    problem: str = ""


class Stage:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._library = Library(context.home, context.settings.pet.name)
        self._shown: Shown | None = None

    @property
    def shown(self) -> Shown:
        """The pet being shown. It is cached, and loaded again if its sheet has been deleted."""
        if self._shown is None or not _has_sheet(self._shown.pet):
            self._shown = self._load_wanted()
        return self._shown

    def _load_wanted(self) -> Shown:
        try:
            return _load(self._library.find(self._library.wanted()))
        except UserError as error:
            return _load(default_pet(), f"The chosen pet cannot be shown. {error}")

    def reload(self) -> None:
        self._shown = None
        # Wake the pet's renderers, which all wait on the board's signal.
        self._context.board.changed.fire()

    def use(self, id: str) -> None:
        self._library.choose(_load(self._library.find(id)).look.id)
        self.reload()

    def sheet(self) -> bytes:
        return _sheet_of(self.shown.pet)

    def scene(self) -> tuple[Scene, float]:
        """Returns the scene to play, and the seconds that it lasts if nothing else changes."""
        board, now = self._context.board, self._context.intake.clock()
        act = life.act(board.agents, board.unread.values(), now)
        scene = Scene(
            pet=self.shown.look,
            state=act.state,
            animation=act.motion[0],
            track=self.shown.pet.manifest.track(act.motion),
            bubble=act.bubble,
            notification=act.notification,
            more=act.more,
        )
        return scene, act.until - now

    def report(self) -> dict[str, object]:
        problem = self.shown.problem
        return {"pet": self.shown.look.id, "problems": [problem] if problem else []}


def _has_sheet(pet: Pet) -> bool:
    return os.path.exists(pet.folder / pet.manifest.sheet)


def _sheet_of(pet: Pet) -> bytes:
    return read_inside(pet.folder, pet.manifest.sheet, MAX_SHEET_BYTES)


def _load(pet: Pet, problem: str = "") -> Shown:
    manifest, sheet = pet.manifest, _sheet_of(pet)
    revision = f"{hashlib.sha256(sheet).hexdigest()[:16]}.{image_kind(sheet)}"
    return Shown(pet, Look(manifest.id, manifest.name, revision, manifest.grid), problem)
