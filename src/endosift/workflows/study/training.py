"""Training a study's model, what its test on held-out patients showed, and what to label next."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import msgspec

from endosift.errors import InputError
from endosift.io.atomic import atomic_file
from endosift.io.hints import listed
from endosift.io.label_names import spelling_key
from endosift.io.label_row import parse_name
from endosift.models.tissue_recipes import TissueRecipe
from endosift.pipeline.results import FrameResult
from endosift.pipeline.tasks import Progress, monitor
from endosift.workflows.results_folder import read_results
from endosift.workflows.study.labels import label_counts, saved_labels, tissue_of, usable_tables
from endosift.workflows.study.results import Analysed, analysed, find_stills
from endosift.workflows.study.study import SHARED_DETAILS, Entry, Study, filled
from endosift.workflows.train import Labels, Training, run_training

_RECORD = "training.json"
_MOST_ERRORS = 200
_MOST_SEARCHED = 40
_MOST_SHOWN = 16
_SURE = 0.9
_MOST_OF_ONE_RECORDING = 2
# With fewer, a model that holds one patient out has learned the class from a single other.
_LEAST_PATIENTS = 3


@dataclass(frozen=True)
class Case:
    """A `frame`, an image's `file` or else a whole recording, and what a model made of it.

    `doubt` is the verdict's `uncertain_reason`.
    """

    recording: str
    frame: int | None
    label: str | None
    predicted: str
    confidence: float
    file: str | None = None
    doubt: str | None = None


@dataclass(frozen=True)
class Tally:
    """How many frames of one class were tested, and how many of those were named rightly."""

    tested: int
    right: int


@dataclass(frozen=True)
class Record:
    """The content of ``training.json``: what the last training found on held-out patients.

    Attributes
    ----------
    model : str
        The digest of the model that it is about.
    classes : dict
        A `Tally` for each class whose frames are known to show it.
    wrong_frames, wrong_recordings : list of Case
        The most confident errors, and all recordings with a wrong verdict.
    earlier_accuracy : float or None
        The figure of the model that this one replaced.
    """

    model: str
    warnings: list[str]
    classes: dict[str, Tally]
    wrong_frames: list[Case]
    wrong_recordings: list[Case]
    earlier_accuracy: float | None


def train_study(
    study: Study, *, progress: Progress | None = None, cancel: threading.Event | None = None
) -> None:
    """Train ``tissue.model`` on all diagnoses and labels, and record how it did."""
    earlier = study.model.validation if study.model else None
    with labels_of(study, monitor(progress, cancel)) as (labels, warnings):
        training = run_training(labels, recipe_of(study), study.model_file, force=True)
    assert study.model is not None and study.model.digest is not None
    # The study's tables have rows without a diagnosis and columns for notes by design.
    warnings += [text for text in training.warnings if ".csv: " not in text]
    record = Record(
        study.model.digest,
        warnings,
        *_test_of_frames(study, training),
        list(
            _cases(
                study,
                (row for row in training.sites if row["predicted"] != row["label"]),
            )
        ),
        earlier.balanced_accuracy if earlier else None,
    )
    with atomic_file(study.folder / _RECORD, force=True) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(record)))


def recipe_of(study: Study) -> TissueRecipe:
    options = study.options
    return TissueRecipe(background=options.background or None, purpose=options.purpose or None)


@contextmanager
def labels_of(study: Study, progress: Progress) -> Iterator[tuple[Labels, list[str]]]:
    """Yield the study's labels as training and evaluation take them, and what was left out."""
    if obstacles := obstacles_to_training(study):
        raise InputError(" ".join(obstacles))
    entries = list(study.entries.values())
    find_stills(study, entries, progress)
    study.share_details({e: filled(study.details_of(e), SHARED_DETAILS) for e in entries})
    digests = {r.entry: r.summary["input_digest"] for r in analysed(study) if r.summary}
    with usable_tables(study, [study.details, study.labels], digests) as (tables, warnings):
        yield Labels.of(tables, progress=progress), warnings


def last_record(study: Study) -> Record | None:
    """Return what the last training found, if the study's model is still that one."""
    try:
        record = msgspec.json.decode((study.folder / _RECORD).read_bytes(), type=Record)
    except (OSError, msgspec.DecodeError):
        return None
    return record if study.model and study.model.digest == record.model else None


def patients_by_class(study: Study) -> dict[str, set[str]]:
    """Return the patients who show each tissue class, by a diagnosis or a label."""
    patients, spellings = defaultdict[str, set[str]](set), dict[str, str]()
    for _, tissue, patient in _tissues(study):
        patients[spellings.setdefault(spelling_key(tissue), tissue)] |= {patient} - {""}
    return dict(patients)


def obstacles_to_training(study: Study) -> list[str]:
    """Return what must be entered before a model can be trained and tested, in sentences."""
    obstacles = []
    if len(patients_by_class(study)) < 2:
        obstacles.append("A model needs two tissue classes. Enter diagnoses, or label frames.")
    if unnamed := list(dict.fromkeys(e.name for e, _, patient in _tissues(study) if not patient)):
        obstacles.append(
            f"Enter a patient code for {listed(unnamed)}. Without one, the model could be tested "
            "on a patient that it has learned from."
        )
    return obstacles


def classes_in_need(study: Study) -> list[tuple[str, int]]:
    """Return the classes that more patients would help most, each with how many it has."""
    counts = {name: len(patients) for name, patients in patients_by_class(study).items()}
    enough = max(_LEAST_PATIENTS, max(counts.values(), default=0) / 2)
    return sorted(((name, n) for name, n in counts.items() if n < enough), key=lambda c: c[1])


def least_labelled_first(study: Study) -> list[Analysed]:
    """Return the recordings in the order in which more labels are likely to help."""

    def rank(result: Analysed) -> tuple[float, float]:
        length = result.summary["n_frames"] if result.summary else 1
        share = label_counts(study, result.entry, "", length).total() / max(length, 1)
        verdict = result.summary and result.summary["verdict"]
        is_diagnosed = bool(study.details_of(result.entry)["diagnosis"])
        return round(min(share, 1) + is_diagnosed / 2, 1), verdict["confidence"] if verdict else 1

    return sorted(analysed(study), key=rank)


def frames_to_label(study: Study) -> list[Case]:
    """Return frames without a label on which the present model is least sure, a few a recording."""
    current = [result for result in least_labelled_first(study) if result.state == "done"]
    cases = (case for result in current[:_MOST_SEARCHED] for case in _least_sure(study, result))
    return sorted(islice(cases, _MOST_SHOWN), key=lambda case: case.confidence)


def recordings_to_label(study: Study) -> list[Case]:
    """Return recordings with neither a diagnosis nor a label, the least sure verdicts first."""
    cases = [
        Case(result.entry.key, None, None, verdict["tissue"], verdict["confidence"])
        for result in analysed(study)
        if result.state == "done" and result.summary and (verdict := result.summary["verdict"])
        if not study.details_of(result.entry)["diagnosis"]
        if not any(map(tissue_of, label_counts(study, result.entry, "", 1)))
    ]
    return sorted(cases, key=lambda case: case.confidence)[: _MOST_SHOWN // 2]


def _least_sure(study: Study, result: Analysed) -> Iterator[Case]:
    assert result.folder is not None and result.summary is not None
    saved = saved_labels(study, result.entry, "", result.summary["input_digest"])
    images = {file for file, _, _ in saved.images}
    named = [r for r in read_results(result.folder) if r.repeat_of is None and _is_unsure(r)]
    taken: list[FrameResult] = []
    # Neighbours in a film show the same place.
    apart = 0 if result.summary["stills"] else result.summary["n_frames"] // 8
    for each in sorted(named, key=lambda r: (not r.uncertain, r.confidence)):
        if len(taken) == _MOST_OF_ONE_RECORDING:
            return
        is_labelled = each.file in images or any(a <= each.frame <= b for a, b, *_ in saved.runs)
        if not is_labelled and all(abs(each.frame - other.frame) > apart for other in taken):
            taken.append(each)
            verdict = each.tissue or "", each.confidence or 0
            yield Case(result.entry.key, each.frame, None, *verdict, doubt=each.uncertain_reason)


def _is_unsure(result: FrameResult) -> bool:
    return result.confidence is not None and (result.uncertain or result.confidence < _SURE)


def _tissues(study: Study) -> Iterator[tuple[Entry, str, str]]:
    """Each recording with each tissue that is said of it, and the patient, who may be blank."""
    labelled = study.by_entry(study.labels)
    for entry in study.entries.values():
        details = study.details_of(entry)
        said = {(row["label"], row["patient"]) for row in labelled.get(entry, ())}
        for label, patient in [(details["diagnosis"], ""), *sorted(said)]:
            if tissue := tissue_of(label):
                yield entry, tissue, parse_name(details["patient"] or patient) or ""


def _test_of_frames(study: Study, training: Training) -> tuple[dict[str, Tally], list[Case]]:
    background = study.options.background
    # A diagnosis says that a disease is somewhere in a recording, and not in which frames.
    tested = [
        row
        for row in training.frames
        if row["predicted"] and row["learned_as"]
        if not (background and row["covers_site"] and row["label"] != background)
    ]
    wrong = [row for row in tested if row["predicted"] != row["label"]]
    n_tested, n_wrong = (Counter(row["label"] for row in rows) for rows in (tested, wrong))
    tallies = {name: Tally(n, n - n_wrong[name]) for name, n in n_tested.items()}
    cases = _cases(study, sorted(wrong, key=lambda row: -row["confidence"]))
    return tallies, _taking_turns(cases)[:_MOST_ERRORS]


def _taking_turns(cases: Iterable[Case]) -> list[Case]:
    """The cases in rounds, so that one bad recording does not hide the errors in the others."""
    turns = defaultdict[str, Iterator[int]](count)
    return sorted(cases, key=lambda case: next(turns[case.recording]) // _MOST_OF_ONE_RECORDING)


def _cases(study: Study, rows: Iterable[dict[str, Any]]) -> Iterator[Case]:
    """Training knows a single image by its path; the viewer knows it by its name in its folder."""
    for row in rows:
        if entry := study.owner(row["path"]):
            file = row["path"].name if "frame" in row and row["path"] != entry.path else None
            verdict = row["label"], row["predicted"], row["confidence"]
            yield Case(entry.key, row.get("frame"), *verdict, file)
