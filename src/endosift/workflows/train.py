"""From label tables to a model file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from endosift.errors import InputError
from endosift.io.atomic import check_file, refuse_input
from endosift.io.label_row import UNSURE
from endosift.io.labels import LabelRow, read_labels
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.triage import TriageRecipe
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.tasks import Progress, Workers, silent
from endosift.training.annotations import quality_rows, tissue_rows
from endosift.training.dataset import Dataset

Task = Literal["triage", "tissue"]


@dataclass(frozen=True)
class Labels:
    """Label tables, and how and where their recordings are read."""

    tables: Sequence[Path]
    read_options: ReadOptions = field(default_factory=ReadOptions)
    workers: Workers = field(default_factory=Workers)
    progress: Progress = silent

    def rows(self, task: Task) -> list[LabelRow]:
        """The rows that bear on a task. For triage, a tissue's name means informative."""
        read = partial(read_labels, *self.tables, opener=self.read_options.open)
        rows = quality_rows(read()) if task == "triage" else tissue_rows(read())
        if not rows:
            raise InputError(f"{self.tables[0]}: has no rows with {task} labels.")
        if task == "triage" and len({row.annotator for row in rows}) > 1:
            # An annotator who is unsure does not agree that a frame is motion.
            paths, every = {row.path for row in rows}, read(keep_unsure=True, check_files=False)
            rows += [row for row in every if row.label == UNSURE and row.path in paths]
        return rows

    def dataset(self, rows: Sequence[LabelRow]) -> Dataset:
        return Dataset.of(rows, self.read_options, self.workers, self.progress)

    def grouped(self, task: Task, group_by: str) -> Dataset:
        """A dataset for evaluation, in which every row has its patient, or counts by recording."""
        rows = self.rows(task)
        if group_by == "recording":
            rows = [replace(row, patient=None) for row in rows]
        elif missing := [row.origin for row in rows if row.patient is None]:
            raise InputError(
                f"{missing[0]}: has no patient, and a split by frame or file flatters a model. "
                "Add a patient column, or give --group-by recording."
            )
        return self.dataset(rows)


def train(
    labels: Labels, recipe: TriageRecipe | TissueRecipe, output: Path, *, force: bool = False
) -> list[str]:
    """Train a model and save it. Returns sentences on what it was trained with."""
    check_file(output, force=force)
    rows = labels.rows("triage" if isinstance(recipe, TriageRecipe) else "tissue")
    refuse_input(output, [*labels.tables, *{row.path for row in rows}])
    if isinstance(recipe, TriageRecipe):
        from endosift.training.triage.fit import train_triage

        train_triage(labels.dataset(rows), recipe).save(output, force=force)
        absent = {"noise", "motion"} - {row.label for row in rows}
        outcome = "keeps the built-in check for" if recipe.method == "default" else "never finds"
        cautions = [
            f"No frame is labelled {name}, so this model {outcome} it." for name in sorted(absent)
        ]
    else:
        from endosift.training.tissue.fit import train_tissue

        train_tissue(labels.dataset(rows), recipe).save(output, force=force)
        cautions = _tissue_cautions(rows)
    counts = ", ".join(f"{name} {n}" for name, n in sorted(Counter(r.label for r in rows).items()))
    return [f"Rows by label: {counts}.", *cautions]


def _tissue_cautions(rows: Sequence[LabelRow]) -> list[str]:
    if any(row.patient is None for row in rows):
        return ["Some rows have no patient, so probabilities may be too confident. Add patients."]
    patients = Counter(label for label, _ in {(row.label, row.patient) for row in rows})
    return [
        f"Only one patient has '{label}', so its probabilities cannot be calibrated on another."
        for label, count in sorted(patients.items())
        if count == 1
    ]
