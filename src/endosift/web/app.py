"""The app: choosing a study, and the routes to all of its pages."""

import os
import socket
import string
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute

from endosift.errors import InputError
from endosift.io.files import list_folder
from endosift.io.locations import read_note, write_note
from endosift.web.actions import Actions
from endosift.web.endpoints import page, route
from endosift.web.jobs import Job
from endosift.web.pages import Pages
from endosift.web.server import listen, new_secret, serve
from endosift.workflows.study.demo import demo_folder, simulate_study
from endosift.workflows.study.study import STUDY_FOLDER, Study

# A browser keeps its storage by port, and with it the labels that a killed server did not get.
_USUAL_PORT = 8417
_MOST_RECENT = 6
_CLOSING_SECONDS = 10.0


@contextmanager
def serve_app(folder: Path | None, port: int | None, quit: Event) -> Iterator[str]:
    """Serve the app while the context lasts, and yield its address.

    Parameters
    ----------
    folder : Path or None
        The study to open. Without one, the app asks.
    port : int or None
        0 takes a free one, and so does None if the usual one is taken.
    quit : threading.Event
        Is set when the user quits in the page.
    """
    app = _App(quit)
    if folder is not None:
        app.open(os.fspath(folder))
    try:
        with serve(app.routes(), _listener(port), new_secret()) as address:
            yield address
    finally:
        for actions in app.studies.values():
            actions.jobs.close(_CLOSING_SECONDS)


def _listener(port: int | None) -> socket.socket:
    try:
        return listen(_USUAL_PORT if port is None else port)
    except InputError:
        if port is None:
            return listen(0)
        raise


class _App:
    """Each study has its own addresses, so a tab that is left open never writes into another."""

    def __init__(self, quit: Event) -> None:
        self.studies: dict[str, Actions] = {}
        self._home, self._quit = "start", quit

    def routes(self) -> list[BaseRoute]:
        own = [("GET", "/", _App.home), ("GET", "/start", _App.start)]
        changing = (_App.browse, _App.open, _App.demo, _App.quit)
        return [
            *(route(*each, lambda request: self) for each in own),
            *(route("POST", f"/{f.__name__}", f, lambda request: self) for f in changing),
            *(
                route("GET", f"/study/{{study}}/{p}", f, self._pages)
                for p, f in Pages.ROUTES.items()
            ),
            *(
                route("POST", f"/study/{{study}}/{p}", f, self._actions)
                for p, f in Actions.ROUTES.items()
            ),
        ]

    def home(self) -> Response:
        return RedirectResponse(self._home)

    def start(self) -> Response:
        return page("start", recent=[folder for folder in _recent() if os.path.isdir(folder)])  # noqa: PTH112

    def browse(self, folder: str) -> dict[str, object]:
        """The names of a folder's subfolders. No file is named or read."""
        path = Path(os.path.realpath(os.path.expanduser(folder.strip(' "') or "~")))  # noqa: PTH111
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            raise InputError(f"{path}: no such folder.")
        children = {child: os.path.isdir(child) for child in list_folder(path)}  # noqa: PTH112
        folders = [c for c, is_folder in children.items() if is_folder and c.name != STUDY_FOLDER]
        return {
            "folder": str(path),
            "parent": None if path.parent == path else str(path.parent),
            "places": _places(),
            "folders": [(child.name, str(child)) for child in folders],
            "n_files": len(children) - sum(children.values()),
            "is_study": path / STUDY_FOLDER in children,
        }

    def open(self, folder: str) -> dict[str, str]:
        study = Study(folder.strip(' "'))
        self.studies.setdefault(study.key, Actions(study))
        self._home = f"study/{study.key}/recordings"
        recent = list(dict.fromkeys([study.source, *_recent()]))[:_MOST_RECENT]
        write_note("app", "recent", b"\0".join(map(os.fsencode, recent)))
        return {"address": self._home, "study": study.key}

    def demo(self, study: str = "") -> dict[str, str]:
        """Simulate the demo in an open study that has no recordings, or else in its own folder."""
        folder = self.studies[study].study.source if study in self.studies else demo_folder()
        opened = self.open(os.fspath(folder))
        actions = self.studies[opened["study"]]
        actions.jobs.start(Job("Making the demo study", partial(simulate_study, actions.study)))
        return opened

    def quit(self) -> None:
        self._quit.set()

    def _actions(self, request: Request) -> Actions:
        if request.path_params["study"] not in self.studies:
            raise InputError("This study is not open. Go to the address that endosift printed.")
        return self.studies[request.path_params["study"]]

    def _pages(self, request: Request) -> Pages:
        return Pages(self._actions(request))


def _recent() -> list[Path]:
    return [Path(os.fsdecode(name)) for name in read_note("app", "recent").split(b"\0") if name]


def _places() -> list[tuple[str, str]]:
    home = Path.home()
    drives = [f"{letter}:\\" for letter in string.ascii_uppercase] if os.name == "nt" else []
    places = {
        "Home": str(home),
        **{name: str(home / name) for name in ("Desktop", "Documents", "Downloads")},
        "Where endosift was started": str(Path.cwd()),
        **({drive: drive for drive in drives} or {"Volumes": "/Volumes", "Computer": "/"}),
    }
    return [(name, path) for name, path in places.items() if os.path.isdir(path)]  # noqa: PTH112
