"""A simulated cohort on disk: recordings and their label tables."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import tifffile

from endosift._types import Array
from endosift.io.atomic import atomic_folder
from endosift.io.tables import write_table
from endosift.simulate.export import export_recording
from endosift.simulate.frames import simulate_bundle, simulate_frames
from endosift.simulate.schedule import Truth
from endosift.simulate.settings import Simulation

_COLUMNS = ("path", "first_frame", "last_frame", "label", "patient")
_Row = dict[str, object]


def simulate_cohort(
    folder: str | Path,
    settings: Simulation,
    *,
    force: bool = False,
    progress: Callable[[int], None] | None = None,
) -> list[Path]:
    """Write a simulated cohort, whole or not at all.

    The folder gets ``recordings/patient-01.mpeg`` and so on, and two label tables:
    ``triage.csv``, which covers every frame, and ``tissue.csv``, which covers the informative
    ones. If each patient is dealt one tissue, ``diagnoses.csv`` names it for the whole recording.
    A raw cohort also gets ``flat.tif``, ``dark.tif`` and ``centres.csv``.

    Parameters
    ----------
    folder
        Where to write: a new or empty folder.
    settings
        What to simulate.
    force
        Whether an earlier cohort may be replaced.
    progress
        Called with 1 after each of the ``n_patients * n_frames`` distinct frames.

    Returns
    -------
    list of Path
        The recordings, in the order of their patients.
    """
    digits = max(len(str(settings.n_patients)), 2)
    names = [
        Path("recordings", f"patient-{number + 1:0{digits}}{settings.suffix}")
        for number in range(settings.n_patients)
    ]
    triage: list[_Row] = []
    tissue: list[_Row] = []
    with atomic_folder(folder, force=force) as partial:
        (partial / "recordings").mkdir()
        for patient, name in enumerate(names):
            truths = simulate_recording(partial / name, settings, patient, progress)
            seen = [truth.tissue if truth.quality == "informative" else "" for truth in truths]
            triage += _label_rows(name, [truth.quality for truth in truths], settings.copies)
            tissue += _label_rows(name, seen, settings.copies)
        write_table(partial / "triage.csv", _COLUMNS, triage)
        write_table(partial / "tissue.csv", _COLUMNS, tissue)
        if settings.tissues_per_patient == 1:
            diagnoses = (
                {"path": name.as_posix(), "label": settings.diagnosis(n), "patient": name.stem}
                for n, name in enumerate(names)
            )
            write_table(partial / "diagnoses.csv", ("path", "label", "patient"), diagnoses)
        if settings.raw:
            _write_bundle(partial, settings)
    return [Path(folder) / name for name in names]


def simulate_recording(
    path: Path,
    settings: Simulation,
    patient: int = 0,
    progress: Callable[[int], None] | None = None,
) -> list[Truth]:
    """Write one patient's recording to `path`, and return the truth of its distinct frames."""
    truths = []

    def pictures() -> Iterator[Array]:
        for pixels, truth in simulate_frames(settings, patient):
            truths.append(truth)
            if progress:
                progress(1)
            yield pixels

    export_recording(path, pictures(), settings)
    return truths


def _label_rows(name: Path, labels: Sequence[str], copies: int) -> Iterator[_Row]:
    """One row for each run of a label that is not empty, counted in stored frames."""
    first = 0
    for label, run in groupby(labels):
        end = first + copies * len(list(run))
        if label:
            cells = (name.as_posix(), first, end - 1, label, name.stem)
            yield dict(zip(_COLUMNS, cells, strict=True))
        first = end


def _write_bundle(folder: Path, settings: Simulation) -> None:
    flat, dark, centres = simulate_bundle(settings)
    tifffile.imwrite(folder / "flat.tif", flat)
    tifffile.imwrite(folder / "dark.tif", dark)
    rows = ({"x": x, "y": y} for x, y in centres.round(4).tolist())
    write_table(folder / "centres.csv", ("x", "y"), rows)
