"""Turning plain functions into routes: their arguments are checked, and they run on threads."""

import inspect
import json
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from endosift.errors import InputError
from endosift.io.limits import MAX_TABLE_BYTES, MEGABYTE
from endosift.report.pages import render
from endosift.workflows.study.tables import NotSavedError

Handler = Callable[..., object]


def route(method: str, path: str, handler: Handler, owner: Callable[[Request], object]) -> Route:
    """Return a route to a method of the object that `owner` finds for a request.

    Its parameters are filled from the query, the path and a POST's JSON object, and must have
    their annotated types. One named `content` takes the body as it is. What it returns is sent as
    JSON, unless it is a `Response`.
    """
    hints = get_type_hints(handler, include_extras=True)
    _, *parameters = inspect.signature(handler).parameters.values()
    fields: list[Any] = [
        (p.name, hints[p.name], *([] if p.default is p.empty else [p.default])) for p in parameters
    ]
    arguments = msgspec.defstruct("Arguments", fields)

    def answer(request: Request, body: bytes) -> Response:
        try:
            sent = {"content": body} if "content" in hints else msgspec.json.decode(body or b"{}")
            given = {**request.query_params, **request.path_params, **sent}
            checked = msgspec.convert(given, arguments, strict=False)
        except (msgspec.DecodeError, TypeError) as error:
            raise InputError(f"The request is not understood: {error}.") from None
        try:
            return _as_response(handler(owner(request), **msgspec.structs.asdict(checked)))
        except NotSavedError as error:
            return PlainTextResponse(str(error).encode(errors="replace"), 503)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(answer, request, await _body(request))

    return Route(path, endpoint, methods=[method])


def page(template: str, **context: Any) -> Response:
    """Return one of the app's pages."""
    return HTMLResponse(render(f"app/{template}.html", **context))


def _as_response(answer: object) -> Response:
    if isinstance(answer, Response):
        return answer
    content = json.dumps(msgspec.to_builtins({} if answer is None else answer))
    return Response(content, media_type="application/json")


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_TABLE_BYTES:
            raise InputError(f"That is over the limit of {MAX_TABLE_BYTES // MEGABYTE} MB.")
    return bytes(body)
