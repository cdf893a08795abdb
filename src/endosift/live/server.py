"""Serve the live page on loopback, from a thread of its own."""

import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Event, Thread
from time import perf_counter
from typing import Any

from endosift.errors import InputError, MissingExtraError
from endosift.live.state import HISTORY, LiveState
from endosift.report import palette
from endosift.report.pages import data_url, render
from endosift.report.pictures import displayed, jpeg, shrink

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FAREWELL_SECONDS = 2.0


def is_own_request(headers: Mapping[str, str]) -> bool:
    """Whether a request comes from the page itself, a person's own click, or a local program.

    A site whose name is rebound to loopback still sends that name as Host. Other sites' scripts
    and tags reveal themselves by Origin or Sec-Fetch-Site.
    """
    host = headers.get("host", "").lower()
    own_site = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    return (
        _LOOPBACK.fullmatch(host) is not None
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and (own_site or headers.get("sec-fetch-dest") == "document")
    )


class LivePage:
    """The page, and the state that it polls. Pictures are encoded here, only when asked for."""

    def __init__(self, state: LiveState, name: str) -> None:
        self._state = state
        self._run = os.urandom(8).hex()
        self._last_poll = float("-inf")
        self._told_of_end = Event()
        colours = palette.class_colours(state.classes)
        data = {
            "run": self._run,
            "classes": state.classes,
            "colours": [*colours.items(), *palette.QUALITY_COLOURS.items()],
            "history": HISTORY,
        }
        self.html = render("live.html", name=name, palette=palette, colours=colours, data=data)

    def state(self, after: int, shown: int) -> dict[str, Any]:
        """Return the news since frame `after`, with a picture unless it is of frame `shown`."""
        state, view = self._state.snapshot(after)
        if view is not None and state["verdict"]["frame"] != shown:
            picture = shrink(displayed(view, state["verdict"]["reason"]), 800)
            state["picture"] = str(data_url(jpeg(picture, 85)))
        self._last_poll = perf_counter()
        if state["status"] in ("ended", "stopped", "failed"):
            self._told_of_end.set()
        return {**state, "run": self._run}

    def say_farewell(self) -> None:
        """Let an open page learn how the run ended, before the server goes."""
        if perf_counter() - self._last_poll < _FAREWELL_SECONDS:
            self._told_of_end.wait(_FAREWELL_SECONDS)


@contextmanager
def serve(state: LiveState, name: str, port: int = 0) -> Iterator[str]:
    """Serve the page while the context lasts, and yield its address. Port 0 takes a free one."""
    try:
        import starlette  # noqa: F401
        import uvicorn
    except ImportError:
        raise MissingExtraError("live") from None
    page = LivePage(state, name)
    config = uvicorn.Config(
        _application(page), log_config=None, log_level="error", lifespan="off", ws="none",
        proxy_headers=False, server_header=False, timeout_graceful_shutdown=1,
    )  # fmt: skip
    config.load()
    server = uvicorn.Server(config)
    with _listen(port) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        thread = Thread(target=server.run, args=([listener],), name="page", daemon=True)
        thread.start()
        try:
            yield address
        finally:
            page.say_farewell()
            server.should_exit = True
            thread.join()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another --port."
        ) from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _application(page: LivePage) -> Any:
    from starlette.applications import Starlette
    from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse
    from starlette.routing import Route

    async def answer(request: Any) -> Any:
        if not is_own_request(request.headers):
            return PlainTextResponse("Only the live page itself may read this.", 403, _HEADERS)
        if request.url.path == "/":
            return HTMLResponse(page.html, headers=_HEADERS)
        try:
            after, shown = (int(request.query_params.get(key, -1)) for key in ("after", "shown"))
        except ValueError:
            return PlainTextResponse("'after' and 'shown' are frame numbers.", 400, _HEADERS)
        return JSONResponse(page.state(after, shown), headers=_HEADERS)

    return Starlette(routes=[Route("/", answer), Route("/state", answer)])
