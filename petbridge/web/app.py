"""The declared routes as a Quart app. It is reached only through the dispatcher."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import Any

from quart import Response, request, websocket
from quart_trio import QuartTrio
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from petbridge.core.access import Refusal
from petbridge.web.routes import Call, Reply, Route, refusal_reply, too_large

# Where the dispatcher leaves the admitted call in the ASGI scope.
CALL = "petbridge.call"
BODY_TIMEOUT = 30.0
# A browser cannot add a header to a WebSocket, so it offers two subprotocols: this, and its token.
STREAM_PROTOCOL = "petbridge"

_HTTP_ERRORS = {
    404: ("not_found", "No such route. /openapi.json lists them."),
    405: ("method_not_allowed", "This route takes another method."),
    408: ("timeout", f"The body did not arrive within {BODY_TIMEOUT:.0f} s."),
}


def build_app(routes: Iterable[Route], max_body: int) -> QuartTrio:
    app = QuartTrio("petbridge", static_folder=None, template_folder=None)
    app.url_map.merge_slashes = False
    largest = max_body
    for route in routes:
        name = f"{route.method} {route.path}"
        if route.method == "WEBSOCKET":
            app.add_websocket(route.path, name, _websocket_view(route))
        else:
            view = _view(route, route.max_body or max_body)
            app.add_url_rule(route.path, name, view, methods=[route.method])
            largest = max(largest, 0 if route.fast else route.max_body or 0)
        if route.gives == "text/event-stream":
            app.add_websocket(route.path, f"WEBSOCKET {route.path}", _stream_view(route))
    app.config.update(MAX_CONTENT_LENGTH=largest, BODY_TIMEOUT=BODY_TIMEOUT, RESPONSE_TIMEOUT=None)
    app.register_error_handler(HTTPException, _http_error)
    return app


def _view(route: Route, max_body: int) -> Callable[..., Awaitable[Response]]:
    async def view(**path_values: str) -> Response:
        call = _call_in(request.scope)
        try:
            call.caller.require(route.needs)
            call.body = await request.get_data(cache=False, as_text=False, parse_form_data=False)
            if len(call.body) > max_body:
                raise RequestEntityTooLarge
        except RequestEntityTooLarge:
            return _response(refusal_reply(too_large(max_body)))
        except Refusal as refusal:
            return _response(refusal_reply(refusal))
        return _response(await route.answer(call, path_values))

    return view


def _websocket_view(route: Route) -> Callable[..., Awaitable[Response | None]]:
    async def view() -> Response | None:
        try:
            _call_in(websocket.scope).caller.require(route.needs)
        except Refusal as refusal:
            return _response(refusal_reply(refusal))
        await route.handler()
        return None

    return view


def _stream_view(route: Route) -> Callable[..., Awaitable[Response | None]]:
    """Serve an event stream over a WebSocket.

    A browser keeps only six plain HTTP connections to a server.
    """

    async def view(**path_values: str) -> Response | None:
        call = _call_in(websocket.scope)
        try:
            call.caller.require(route.needs)
        except Refusal as refusal:
            return _response(refusal_reply(refusal))
        reply = await route.answer(call, path_values)
        if isinstance(reply.body, bytes):
            return _response(reply)
        offered = STREAM_PROTOCOL in websocket.requested_subprotocols
        async with aclosing(reply.body) as frames:
            await websocket.accept(subprotocol=STREAM_PROTOCOL if offered else None)
            async for frame in frames:
                await websocket.send(frame.decode())
        return None

    return view


def _call_in(scope: Any) -> Call:
    call: Call = scope[CALL]
    return call


async def _http_error(error: HTTPException) -> Response:
    status = error.code or 400
    reply = refusal_reply(Refusal(status, *_HTTP_ERRORS.get(status, ("bad_request", error.name))))
    reply.headers = {name: value for name, value in error.get_headers() if name == "Allow"}
    return _response(reply)


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, dict(reply.headers), content_type=reply.content_type)
