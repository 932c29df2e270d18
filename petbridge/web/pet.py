"""Routes for whatever renders the pet."""

from collections.abc import AsyncGenerator

import trio

from petbridge.core.access import Scope
from petbridge.flow.context import Context
from petbridge.pets.package import image_kind
from petbridge.pets.stage import Scene, Stage
from petbridge.web.routes import Ok, Reply, Routes
from petbridge.web.stream import KEEP_ALIVE, event_stream, frame

# The board is read at most this often, so that a flood of events stays cheap.
PACE = 0.05


class Playing(Ok):
    scene: Scene


def routes(context: Context, stage: Stage) -> Routes:
    routes = Routes()

    @routes.get("/pet/scene", Scope.READ)
    async def scene() -> Playing:
        """What the pet is doing: the frames to play, and its bubble."""
        return Playing(stage.scene()[0])

    @routes.get("/pet/stream", Scope.READ, gives="text/event-stream")
    async def stream() -> Reply:
        """A `scene` event now, and whenever the scene changes."""
        return event_stream(_scenes(context, stage))

    @routes.get("/pet/sheet", Scope.READ, gives="image/*")
    async def sheet() -> Reply:
        """The chosen pet's spritesheet."""
        image = stage.sheet()
        headers = {"cache-control": "no-store"}
        return Reply(image, content_type=f"image/{image_kind(image)}", headers=headers)

    @routes.post("/pet/reload", Scope.SOCKET)
    async def reload() -> Ok:
        """Read the choice of pet, and its package, again."""
        stage.reload()
        return Ok()

    return routes


async def _scenes(context: Context, stage: Stage) -> AsyncGenerator[bytes, None]:
    sent = None
    while True:
        changed = context.board.changed.next()
        scene, lasts = stage.scene()
        yield b": keep-alive\n\n" if scene == sent else frame(b"scene", scene)
        sent = scene
        await trio.sleep(PACE)
        with trio.move_on_after(min(lasts, KEEP_ALIVE)):
            await changed.wait()
