"""The live page, and the state that it polls."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from time import perf_counter

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from endosift.errors import InputError
from endosift.geometry.text import find_text, without
from endosift.geometry.view import View
from endosift.io.locations import read_note, write_note
from endosift.live.state import HISTORY, LiveState
from endosift.report import palette
from endosift.report.mosaics import live_mosaic
from endosift.report.pages import data_url, render
from endosift.report.pictures import frame_picture, jpeg
from endosift.web.server import listen, new_secret, serve

_FAREWELL_SECONDS = 2.0
_FRAME_KEYS = ("after", "shown", "tiled")


@contextmanager
def serve_live(state: LiveState, name: str, port: int = 0) -> Iterator[str]:
    """Serve the page while the context lasts, and yield its address. Port 0 takes a free one."""
    page = _LivePage(state, name)
    routes = [Route("/", page.html), Route("/state", page.news)]
    with serve(routes, listen(port), _secret_of(port) if port else new_secret()) as address:
        try:
            yield address
        finally:
            page.say_farewell()


def _secret_of(port: int) -> str:
    """A chosen port keeps its secret, so that a page left open finds the next run on it."""
    secret = read_note("ports", str(port)).decode("ascii", "ignore") or new_secret()
    write_note("ports", str(port), secret.encode())
    return secret


class _LivePage:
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
        self._html = render(
            "live.html", name=name, palette=palette, colours=colours, card=state.card, data=data
        )

    async def html(self, request: Request) -> Response:
        return HTMLResponse(self._html)

    async def news(self, request: Request) -> Response:
        """The news since frame `after`, with a picture unless it is of frame `shown`.

        The mosaic comes with the tiles of frames later than `tiled`.
        """
        try:
            after, shown, tiled = (int(request.query_params.get(key, -1)) for key in _FRAME_KEYS)
        except ValueError:
            raise InputError("'after', 'shown' and 'tiled' are frame numbers.") from None
        state, view = self._state.snapshot(after)
        if view is not None and state["verdict"]["frame"] != shown:
            picture = frame_picture(_searched(view), 800, state["verdict"]["reason"])
            state["picture"] = str(data_url(jpeg(picture, 85)))
        if (news := self._state.mosaic(tiled)) is not None:
            state["mosaic"] = live_mosaic(news)
        self._last_poll = perf_counter()
        if state["status"] in ("ended", "stopped", "failed"):
            self._told_of_end.set()
        return JSONResponse({**state, "run": self._run})

    def say_farewell(self) -> None:
        """Let an open page learn how the run ended, before the server goes."""
        if perf_counter() - self._last_poll < _FAREWELL_SECONDS:
            self._told_of_end.wait(_FAREWELL_SECONDS)


def _searched(view: View) -> View:
    """The frame without faint text, which the engine may need a few more frames to notice."""
    lines = [] if view.bundle else find_text(view.pixels, view.mask)
    if not lines:
        return view
    blanked = view.within(view.field, view.limits)
    blanked.pixels[~without(view.mask, lines)] = 0
    return blanked
