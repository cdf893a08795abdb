"""Choose the kind of live source that an argument names."""

import os
from pathlib import Path

from endosift.errors import InputError
from endosift.io.addresses import on_disk
from endosift.io.readers import open_with
from endosift.live.capture import Capture
from endosift.live.replay import Replay
from endosift.live.settings import LiveSettings
from endosift.live.source import Source
from endosift.live.watching import WatchedFolder
from endosift.pipeline.settings import Settings


def open_source(address: str, settings: Settings, live: LiveSettings) -> Source:
    """Open a folder to watch, a file to replay, or a device or stream (`-` is standard input)."""
    # Path's own tests raise for an address that is too long to be a file's name.
    if live.format or "://" in address or address == "-":
        return Capture(address, settings, live)
    if os.path.isdir(on_disk(Path(address))):  # noqa: PTH112
        return WatchedFolder(Path(address), settings, live)
    if os.path.isfile(on_disk(Path(address))):  # noqa: PTH113
        return Replay(open_with(address, settings.hints), live)
    if os.path.exists(address):  # noqa: PTH110
        return Capture(address, settings, live)
    raise InputError(
        f"{address}: no such file, folder or device. Check the path; for a capture device, "
        "set its `format` too."
    )
