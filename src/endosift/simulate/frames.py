"""One patient's frames, with their truth."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.simulate.cameras import Display, RawCamera
from endosift.simulate.detector import Detector
from endosift.simulate.focus import with_focus
from endosift.simulate.scanning import Scanner
from endosift.simulate.scenes import paint_scene
from endosift.simulate.schedule import Truth, schedule
from endosift.simulate.settings import Simulation
from endosift.simulate.sweeps import Sweep


class SimulatedFrame(NamedTuple):
    """A frame's pixels (uint8, or uint16 if raw) and what they show."""

    pixels: Array
    truth: Truth


class SimulatedBundle(NamedTuple):
    """A flat field, a dark frame, and the true (n, 2) centres as x, y in pixels."""

    flat: Array
    dark: Array
    centres: Array


def simulate_frames(
    settings: Simulation, patient: int = 0, *, sweep: Sweep | None = None
) -> Iterator[SimulatedFrame]:
    """Yield the distinct frames of one patient, before any repeat or codec.

    Parameters
    ----------
    settings
        What to simulate.
    patient
        A number from 0. With the seed it fixes the tissue, the probe and every movement.
    sweep
        Its frames come first, seen through the same probe, and are of no one tissue.

    Examples
    --------
    >>> pixels, truth = next(simulate_frames(Simulation(size=128)))
    >>> pixels.shape, truth.tissue
    ((128, 128), 'epithelium')
    """
    rng = np.random.default_rng([settings.seed, 1, patient])
    truths = schedule(settings, patient, rng)
    camera = (RawCamera if settings.raw else Display)(settings, rng)
    scanner = Scanner(camera.optics.cores, settings.fps, rng)
    detector = Detector(camera.optics, rng, settings.grain)
    tissues = dict.fromkeys(truth.tissue for truth in truths)
    scenes = {tissue: paint_scene(tissue, rng) for tissue in tissues}
    healthy, diagnosis = settings.tissues[0], settings.diagnosis(patient)
    if settings.focus and diagnosis != healthy:
        new_scanner = partial(_scanner_of, settings, patient)
        both = {healthy: paint_scene(healthy, rng), **scenes}
        scene, truths = with_focus(both, truths, settings.focus, camera.optics.cores, new_scanner)
        scanner, scenes = new_scanner(camera.optics.cores), dict.fromkeys(both, scene)
    for brightness in sweep.under(camera.optics.cores) if sweep else ():
        pixels = camera.expose(detector.tissue(brightness), "sweep")
        yield SimulatedFrame(pixels, Truth("informative", "sweep", ""))
    for truth in truths:
        brightness = scanner.scan(scenes[truth.tissue], truth.quality, truth.kind)
        if truth.quality == "noise":
            signal = detector.noise(truth.kind, brightness)
        else:
            signal = detector.tissue(brightness)
        yield SimulatedFrame(camera.expose(signal, truth.kind), truth)


def _scanner_of(settings: Simulation, patient: int, cores: Array) -> Scanner:
    return Scanner(cores, settings.fps, np.random.default_rng([settings.seed, 3, patient]))


def simulate_bundle(settings: Simulation) -> SimulatedBundle:
    """Return the bundle through which every patient of a raw simulation is seen."""
    camera = RawCamera(settings, np.random.default_rng([settings.seed, 2]))
    return SimulatedBundle(camera.flat_field(), camera.dark_frame(), camera.optics.centres)
