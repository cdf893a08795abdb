"""An evaluation's settings and its results: figures, tables, and pictures of mistakes."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from endosift._settings import Checked, Count, Seed
from endosift.io.atomic import atomic_folder
from endosift.io.tables import write_table
from endosift.models.classifiers import ClassifierName
from endosift.pipeline.tasks import Workers
from endosift.report.document import Document, Picture, summary_html, with_interval, write_document
from endosift.report.evaluation import Mistakes, main_figures
from endosift.report.pictures import frame_picture, jpeg
from endosift.training.dataset import Dataset, LabelledFrame, LabelledRecording
from endosift.training.folds import Split
from endosift.training.metrics import Outcomes

Row = dict[str, Any]

_MISTAKES_SHOWN = 21
_PICTURE_SIDE = 300
# Decoding fewer frames than this takes less time than starting other processes.
_FEW_FRAMES = 2000
_DESCRIBED_APART = ("method", "classifier", "background", "purpose", "atlas")


@dataclass(frozen=True)
class EvaluationSettings(Checked):
    """How an evaluation splits its data and states its figures.

    `evaluate` describes each setting but `remark`, a sentence for the top of the report, and
    `model_name`, by which the report calls a given model.
    """

    split: Split = "auto"
    n_folds: Count | None = None
    group_by: Literal["patient", "recording"] = "patient"
    background: str | None = None
    positive: str | None = None
    allow_leaks: bool = False
    seed: Seed = 0
    classifiers: tuple[ClassifierName, ...] = ()
    sweep: bool = True
    learning_curve: bool = True
    remark: str | None = None
    model_name: str = "the given model"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The results of `evaluate`.

    Attributes
    ----------
    metrics : dict
        The figures of each method, as in ``metrics.json``.
    predictions : list of dict
        A row for each method and test frame, as in ``predictions.csv``.
        ``pandas.DataFrame(evaluation.predictions)`` makes a data frame of them.
    verdicts : list of dict
        For tissue, a row for each method and test recording, as in ``verdicts.csv``.
    warnings : list of str
        What to know before quoting the figures.
    """

    metrics: dict[str, Any]
    predictions: list[Row]
    verdicts: list[Row]
    warnings: list[str]
    _document: Callable[[], Document] = field(kw_only=True)

    def save(self, folder: str | PathLike[str], *, force: bool = False) -> Path:
        """Write the report, its figures, ``metrics.json`` and the tables, all or nothing.

        Parameters
        ----------
        folder : path
        force : bool
            Replace an earlier evaluation there.

        Returns
        -------
        Path
            That of ``report.html``.
        """
        with atomic_folder(Path(folder), force=force) as staged:
            text = json.dumps(self.metrics, indent=2)
            (staged / "metrics.json").write_text(text, encoding="ascii")
            for name, rows in (("predictions", self.predictions), ("verdicts", self.verdicts)):
                if columns := list(dict.fromkeys(key for row in rows for key in row)):
                    write_table(staged / f"{name}.csv", columns, rows)
            write_document(staged, self._document())
        return Path(folder, "report.html")

    def __repr__(self) -> str:
        figures = (
            f"{name} {with_interval(main_figures(own), 'balanced_accuracy')}"
            for name, own in self.metrics.items()
        )
        return f"<Evaluation, balanced accuracy: {', '.join(figures)}>"

    def _repr_html_(self) -> str:
        return summary_html(self._document())


def prediction_rows(
    dataset: Dataset, method: str, examples: Sequence[LabelledFrame], columns: Mapping[str, Any]
) -> list[Row]:
    """Rows of `predictions.csv`; `columns` hold a value for each of `examples`."""
    values = {name: np.asarray(own).tolist() for name, own in columns.items()}
    return [
        {"method": method, "path": written_path(dataset.recordings[example.recording])}
        | {"frame": example.frame, "patient": example.patient, "label": example.label}
        | {name: own[n] for name, own in values.items()}
        for n, example in enumerate(examples)
    ]


def written_path(recording: LabelledRecording) -> str:
    """A recording's path as its label table spells it, so that the two tables can be joined."""
    return recording.rows[0].written or recording.name


def changed_settings(recipe: Any) -> list[str]:
    """The settings of a recipe, but for its method and classifier, that are not the defaults."""
    found, default = [], type(recipe)()
    for name in (each.name for each in fields(recipe)):
        value = getattr(recipe, name)
        if is_dataclass(value):
            found += changed_settings(value)
        elif value != getattr(default, name) and name not in _DESCRIBED_APART:
            # A backbone may be a folder, whose path can name a person.
            found.append(f"{name} {Path(value).name if name == 'backbone' else value}")
    return found


def find_mistakes(
    dataset: Dataset, examples: Sequence[LabelledFrame], outcomes: Outcomes, classes: Sequence[str]
) -> Mistakes:
    """Each patient's surest mistake, then each one's second, and so on until the page is full."""
    wrong = np.flatnonzero(outcomes.truth != outcomes.predicted)
    confidence, turns, queue = outcomes.confidence, Counter[str](), []
    for n in wrong[np.argsort(-confidence[wrong], kind="stable")]:
        turns[examples[n].patient] += 1
        queue.append((turns[examples[n].patient], n))
    chosen = [n for _, n in sorted(queue, key=lambda item: item[0])[:_MISTAKES_SHOWN]]
    images = _images(dataset, {(examples[n].recording, examples[n].frame) for n in chosen})
    pictures = []
    for n in sorted(chosen, key=lambda n: outcomes.truth[n]):
        example, called = examples[n], classes[outcomes.predicted[n]]
        name = dataset.recordings[example.recording].name
        caption = f"Labelled {example.label}; called {called}, {confidence[n]:.0%}."
        source = f"{name}, frame {example.frame}" if example.frame else name
        if image := images.get((example.recording, example.frame)):
            pictures.append(Picture(image, caption, source))
    return Mistakes(len(wrong), len(examples), pictures)


def _images(dataset: Dataset, wanted: set[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
    if not wanted:
        return {}
    if sum(frame for _, frame in wanted) < _FEW_FRAMES:
        dataset = replace(dataset, workers=Workers(1))
    recordings = [dataset.recordings[number] for number in sorted({n for n, _ in wanted})]
    return dict(dataset.map("Picturing the mistakes", partial(_images_of, wanted), recordings))


def _images_of(
    wanted: set[tuple[int, int]], recording: LabelledRecording
) -> Iterator[tuple[tuple[int, int], bytes]]:
    last = max(frame for number, frame in wanted if number == recording.number)
    for example, view in recording.views():
        if (place := (recording.number, example.frame)) in wanted:
            yield place, jpeg(frame_picture(view, _PICTURE_SIDE))
        if example.frame >= last:
            return
