"""One server for the app and the live page: on loopback, behind a secret, on its own thread."""

import os
import re
import secrets
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from endosift.errors import InputError

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def new_secret() -> str:
    """Return a secret that fits in an address."""
    return secrets.token_hex(16)


def is_own_request(method: str, headers: Mapping[str, str]) -> bool:
    """Whether a request comes from the page itself, a person's own click, or a local program.

    A site whose name is rebound to loopback still sends that name as Host. Other sites' scripts,
    tags and forms reveal themselves by Origin or Sec-Fetch-Site.
    """
    host = headers.get("host", "").lower()
    own_site = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    follows_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return (
        _LOOPBACK.fullmatch(host) is not None
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and (own_site or follows_link)
    )


def listen(port: int) -> socket.socket:
    """Take a port of loopback; 0 takes a free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another `port`."
        ) from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serve(routes: Sequence[BaseRoute], listener: socket.socket, secret: str) -> Iterator[str]:
    """Serve routes below ``/SECRET/`` while the context lasts, and yield that address.

    The secret is in the path, and not in a cookie, which every other port of this computer would
    be sent too. An `InputError` in a route is answered with its message and the status 400.
    """
    routed = Starlette(
        routes=[Mount(f"/{secret}", routes=routes)], exception_handlers={InputError: _refusal}
    )
    config = uvicorn.Config(
        _Guard(routed, secret), log_config=None, log_level="error", lifespan="off", ws="none",
        proxy_headers=False, server_header=False, timeout_graceful_shutdown=1,
    )  # fmt: skip
    config.load()
    server = uvicorn.Server(config)
    with listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/"
        thread = Thread(target=server.run, args=([listener],), name="server", daemon=True)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _refusal(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error).encode(errors="replace"), 400)


class _Guard:
    """Lets through only the page's own requests, and only with the secret."""

    def __init__(self, application: ASGIApp, secret: str) -> None:
        self._application, self._secret = application, secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._answerer(scope)(scope, receive, send_guarded)

    def _answerer(self, scope: Scope) -> ASGIApp:
        if not is_own_request(scope["method"], Headers(scope=scope)):
            return PlainTextResponse("Only endosift's own page may read this.", 403)
        given = scope["raw_path"].removeprefix(b"/").partition(b"/")[0]
        if not secrets.compare_digest(given, self._secret):
            return PlainTextResponse("Open the whole address that endosift printed last.", 403)
        return self._application
