"""A fibre bundle: where its cores lie, and how to read and reconstruct its raw frames."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from endosift._jit import read_only
from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.geometry.calibration import Response, grey_image, locate_cores, measure_cores
from endosift.geometry.drift import Drift, DriftFollower
from endosift.geometry.grid import Grid
from endosift.geometry.mesh import Mesh
from endosift.geometry.sampling import Sampler, native
from endosift.geometry.sectors import Sectors, divide_rings
from endosift.io.container import load_container, save_container

LARGEST_GRID = 8192
_MOST_LOST = 0.1


@dataclass(frozen=True)
class _Camera:
    shape: tuple[int, int]
    window: int
    level: float


class _Reader:
    """Reads and corrects a calibrated bundle's cores at one drift."""

    def __init__(self, centres: Array, response: Response, drift: Drift) -> None:
        self.drift, self._response = drift, response
        moves = drift.at(centres @ (1, 1j))
        places = centres + np.column_stack([moves.real, moves.imag])
        self._dark, self._gain = response.dark, response.gain
        if any(drift):
            read, gain = _stand_ins(places, response.shape), _moved_gain(centres, places, response)
            places, self._dark, self._gain = places[read], self._dark[read], gain[read]
        self._sampler = Sampler(places, response.shape, response.window)

    def __call__(self, raw: Array) -> Array:
        values = self._sampler(raw)
        _check_scale(raw, values, self._response)
        values -= self._dark
        values *= self._gain
        return values


class Bundle:
    """The cores of a fibre bundle, as a camera sees them.

    Tables for sampling, reconstruction and SILBP are built on first use and kept.

    Parameters
    ----------
    centres : (n, 2) array
        Each core's x and y in pixels, with (0, 0) the centre of the frame's first pixel.
    response : Response, optional
        Corrections for each core. Without them `sample` interpolates bilinearly.

    Examples
    --------
    >>> bundle = Bundle([(1, 1), (5, 1), (3, 4)])
    >>> bundle.sample(np.tile(np.arange(8), (8, 1)))
    array([1., 5., 3.], dtype=float32)
    """

    def __init__(self, centres: Array, response: Response | None = None) -> None:
        self.centres = _check_centres(centres)
        self.response = response
        self._reader = _Reader(self.centres, response, Drift()) if response else None
        self._sampler: Sampler | None = None
        self._grids: dict[int, Grid] = {}
        self._sectors: dict[int, Sectors] = {}

    @classmethod
    def from_flat_field(
        cls, image: Array, dark: Array | None = None, *, centres: Array | None = None
    ) -> Bundle:
        """Calibrate from a picture of the evenly lit bundle, with no settings.

        Parameters
        ----------
        image : (height, width) or (height, width, channels) array
            The flat field, with cores from 3 to 20 px apart. Colour is turned to grey as it is
            when a recording is read.
        dark : array, optional
            A frame taken with no light. Without one, the dark level is that of the surround.
        centres : (n, 2) array, optional
            Known centres, at which to measure the gains instead of searching.

        Returns
        -------
        Bundle

        Raises
        ------
        InputError
            If the image shows no cores.
        """
        flat = grey_image(image, "flat field")
        if dark is not None:
            dark = grey_image(dark, "dark frame")
            if dark.shape != flat.shape:
                raise InputError(
                    f"the dark frame is {_size(dark.shape)}, but the flat field is "
                    f"{_size(flat.shape)}. Take both with the same camera settings."
                )
        if centres is None:
            centres, pitch = locate_cores(flat, dark)
        else:
            given = cls(centres)
            centres, pitch = given.centres, given.pitch
        return cls(*measure_cores(flat, dark, centres, pitch))

    @classmethod
    def from_csv(cls, path: str | Path) -> Bundle:
        """Take the centres from the columns `x` and `y` of a table.

        Parameters
        ----------
        path : path
            A CSV file or a workbook, in pixels of the raw frame.

        Returns
        -------
        Bundle
            It samples bilinearly, and corrects neither gain nor background.
        """
        from endosift.geometry.centres import read_centres

        centres = read_centres(Path(path))
        try:
            return cls(centres)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    @classmethod
    def load(cls, path: str | Path) -> Bundle:
        """Read a file that `save` wrote.

        Parameters
        ----------
        path : path

        Returns
        -------
        Bundle
        """
        container = load_container(path, "bundle")
        centres = container.array("centres", np.float64, (None, 2))
        response = None
        if "gain" in container:
            camera = container.settings(_Camera, "camera")
            dark, gain = (container.array(n, np.float32, (len(centres),)) for n in ("dark", "gain"))
            response = Response(camera.shape, camera.window, camera.level, dark, gain)
        try:
            return cls(centres, response)
        except InputError as error:
            raise container.invalid("its cores are not distinct places in its frame") from error

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the centres and corrections.

        Parameters
        ----------
        path : path
        force : bool
            Replace a file that is already there.
        """
        meta, arrays = {}, {"centres": self.centres}
        if response := self.response:
            meta["camera"] = _Camera(response.shape, response.window, response.level)
            arrays |= {"dark": response.dark, "gain": response.gain}
        save_container(path, "bundle", meta, arrays, force=force)

    @property
    def shape(self) -> tuple[int, int] | None:
        """The height and width of raw frames, or None if any that holds the cores will do."""
        return self.response.shape if self.response else None

    @cached_property
    def mesh(self) -> Mesh:
        """Which cores are neighbours."""
        return Mesh(self.centres)

    @property
    def pitch(self) -> float:
        """The median distance between neighbouring cores, in pixels."""
        return self.mesh.pitch

    @cached_property
    def digest(self) -> str:
        """SHA-256 of everything that decides the values of `sample`."""
        digest = hashlib.sha256(self.centres.tobytes())
        if response := self.response:
            digest.update(np.array([*response.shape, response.window], "<i8").tobytes())
            digest.update(np.array([response.dark, response.gain], "<f4").tobytes())
        return digest.hexdigest()

    def sample(self, raw: Array, *, follow_drift: bool = True) -> Array:
        """Read each core from a raw frame, corrected for its dark level and gain.

        A bundle that was calibrated from a flat field finds its cores again if they have moved on
        the sensor. A frame that shows no cores is read where they were last seen.

        Parameters
        ----------
        raw : (height, width) array
            Of any type and layout, on the intensity scale of the flat field.
        follow_drift : bool
            If false, read at the calibrated centres without checking that the cores are there.

        Returns
        -------
        (n,) float32 array

        Raises
        ------
        InputError
            If the frame has another size or depth than the flat field, or another probe's cores.
        """
        raw = self._checked(raw)
        if self.response:
            drift = self._follower.follow(native(raw)) if follow_drift else Drift()
            values = self._reader_at(drift, self.response)(raw)
        else:
            values = self._sampler_for(raw.shape)(raw)
        if raw.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError("the raw frame holds NaN or infinity at a core. Replace those pixels.")
        return values

    def reconstruct(self, values: Array, size: int = 512) -> Array:
        """Interpolate core values linearly over the Delaunay triangles.

        Parameters
        ----------
        values : (n,) array
        size : int
            The side of the image, which is the smallest square around the cores.

        Returns
        -------
        (size, size) float32 array
            Zero outside `mask(size)`.
        """
        values = np.ascontiguousarray(self.check_values(values), np.float32)
        return self.grid(size).interpolate(read_only(values))

    def mask(self, size: int = 512) -> Mask:
        """Mark the pixels of a reconstruction that lie inside the bundle.

        Parameters
        ----------
        size : int
            The side of the reconstruction, in pixels.

        Returns
        -------
        (size, size) bool array
        """
        return self.grid(size).mask

    def grid(self, size: int = 512) -> Grid:
        """Say where the pixels of a reconstruction lie in the raw frame."""
        if not isinstance(size, int | np.integer) or not 2 <= size <= LARGEST_GRID:
            raise InputError(f"the size must be a whole number from 2 to {LARGEST_GRID}: {size}.")
        if size not in self._grids:
            self._grids[size] = Grid(self.centres, self.mesh, size)
        return self._grids[size]

    def sectors(self, order: int) -> Sectors:
        """Divide the ring `order` steps from each interior core into sectors, for SILBP."""
        if not isinstance(order, int | np.integer) or order < 1:
            raise InputError(f"the order must be a whole number from 1 up: {order}.")
        if order not in self._sectors:
            self._sectors[order] = divide_rings(self.centres, self.mesh, order)
        return self._sectors[order]

    def check_values(self, values: Array) -> Array:
        """Return `values` as an array if it has one real number for each core, else raise."""
        values = np.asarray(values)
        if values.shape != (len(self.centres),) or values.dtype.kind not in "biuf":
            raise InputError(
                f"expected one number for each of {len(self.centres)} cores, not {values.dtype} of "
                f"shape {values.shape}. Pass what this bundle's sample() returns."
            )
        return values

    @cached_property
    def _follower(self) -> DriftFollower:
        return DriftFollower(self.centres, self.pitch)

    def _checked(self, raw: Array) -> Array:
        raw = np.asarray(raw)
        if raw.ndim != 2 or raw.dtype.kind not in "biuf":
            raise InputError(f"a raw frame is a 2-D array of numbers, not {raw.dtype} {raw.shape}.")
        if self.shape and raw.shape != self.shape:
            raise InputError(
                f"the frame is {_size(raw.shape)}, but the bundle was calibrated on "
                f"{_size(self.shape)}. Calibrate with this recording's flat field."
            )
        return raw

    def _reader_at(self, drift: Drift, response: Response) -> _Reader:
        reader = self._reader
        if reader is None or reader.drift != drift:
            self._reader = reader = _Reader(self.centres, response, drift)
        return reader

    def _sampler_for(self, shape: tuple[int, ...]) -> Sampler:
        sampler = self._sampler
        if sampler is None or sampler.shape != shape:
            self._sampler = sampler = Sampler(self.centres, shape)
        return sampler


def _moved_gain(centres: Array, places: Array, response: Response) -> Array:
    """The gains of cores that now lie otherwise among the pixels.

    A spot between pixels reads dimmer than one on a pixel, and the flat field's gains make up for
    that. So they show how much, on average.
    """
    fractions = (np.stack([centres, places]) - (response.window - 1) / 2) % 1
    then, now = (fractions * (1 - fractions)).sum(axis=2)
    spread = then - then.mean()
    slope = spread @ np.log(np.maximum(response.gain, 1e-6)) / (spread @ spread + 1e-9)
    return np.asarray(response.gain * np.exp(slope * (now - then)), np.float32)


def _stand_ins(places: Array, shape: tuple[int, int]) -> Array:
    """For each core, itself or, if it has left the sensor, the nearest one that has not."""
    lost = ((places < -0.5) | (places > np.subtract(shape[::-1], 0.5))).any(axis=1)
    if lost.mean() > _MOST_LOST:
        raise InputError(
            f"the bundle has moved so far that {lost.mean():.0%} of its cores are off the sensor. "
            "Calibrate with a new flat field."
        )
    cores = np.arange(len(places))
    if lost.any():
        from scipy.spatial import KDTree

        cores[lost] = cores[~lost][KDTree(places[~lost]).query(places[lost])[1]]
    return cores


def _size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]} px"


def _check_scale(raw: Array, readings: Array, response: Response) -> None:
    """Refuse a frame on a narrower scale than the flat field, which the dark level would swamp."""
    in_bytes = raw.dtype == np.uint8 and response.level > 255
    in_shares = raw.dtype.kind == "f" and response.level > 2 and 0 < readings.max() <= 1
    if (in_bytes or in_shares) and response.dark.any():
        raise InputError(
            f"the frame runs from 0 to {255 if in_bytes else 1}, but the flat field's cores read "
            f"{response.level:.0f}. Save both at the same depth, and calibrate again."
        )


def _check_centres(centres: Array) -> Array:
    centres = np.array(centres, np.float64, order="C")
    if centres.ndim != 2 or centres.shape[1] != 2 or len(centres) < 3:
        raise InputError(f"core centres are 3 or more rows of x and y, not shape {centres.shape}.")
    if not np.isfinite(centres).all():
        raise InputError("the core centres hold NaN or infinity. Remove those rows.")
    points = np.sort(centres.view(np.complex128).ravel())
    if (twice := points[1:][points[1:] == points[:-1]]).size:
        raise InputError(f"two cores lie at ({twice[0].real:g}, {twice[0].imag:g}). Remove one.")
    centres.flags.writeable = False
    return centres
