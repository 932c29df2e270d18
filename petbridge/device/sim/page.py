"""The simulator's web page. It can approve requests, so its URL contains a secret."""

import base64
import io
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import trio
from msgspec import UNSET, Meta, Struct, UnsetType
from quart import Response, abort, request
from quart_trio import QuartTrio

from petbridge.device.sim.board import SimulatedBoard
from petbridge.device.sim.panel import SIZE
from petbridge.web.dispatch import finishing

LONGEST_POLL = 20.0
MAX_INPUT_BYTES = 256
HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"referrer-policy", b"no-referrer"),
]

_Point = tuple[Annotated[int, Meta(ge=0, lt=SIZE[0])], Annotated[int, Meta(ge=0, lt=SIZE[1])]]


class _Input(Struct, forbid_unknown_fields=True):
    finger: _Point | UnsetType | None = UNSET
    button: Literal["click", "hold"] | UnsetType = UNSET
    petting: bool | UnsetType = UNSET
    usb: bool | UnsetType = UNSET


def build_page(board: SimulatedBoard, secret: str) -> Any:
    """Returns the page as an ASGI app."""
    files = str(Path(__file__).parent / "static")
    app = QuartTrio("sim", static_folder=files, static_url_path=f"/{secret}")
    app.config["MAX_CONTENT_LENGTH"] = MAX_INPUT_BYTES

    @app.get(f"/{secret}/")
    async def index() -> Response:
        return await app.send_static_file("index.html")

    @app.get(f"/{secret}/board")
    async def read() -> dict[str, Any]:
        """Waits until the board differs from version `after`."""
        if request.args.get("after") == str(board.version):
            with trio.move_on_after(LONGEST_POLL):
                await board.changed.next().wait()
        png = io.BytesIO()
        board.panel.screen.save(png, "PNG", compress_level=1)
        tones, board.tones = board.tones, []
        return board.panel.state | {
            "version": board.version,
            "running": board.running,
            "usb": board.plugged,
            "tones": tones,
            "screen": base64.b64encode(png.getvalue()).decode(),
        }

    @app.post(f"/{secret}/board")
    async def write() -> dict[str, Any]:
        try:
            change = msgspec.json.decode(await request.get_data(), type=_Input)
        except (msgspec.DecodeError, UnicodeError) as error:
            abort(400, str(error))
        await board.give(msgspec.to_builtins(change))
        return {"ok": True}

    async def page(scope: Any, receive: Any, send: Any) -> None:
        send_whole: Any = finishing(send, HEADERS)
        await app(scope, receive, send_whole)

    return page
