"""From the rows of label tables to one label for each frame of a recording."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.label_row import REJECTED, UNSURE
from endosift.io.labels import LabelRow
from endosift.pipeline.results import QUALITIES


def quality_rows(rows: Iterable[LabelRow]) -> list[LabelRow]:
    """The rows as triage reads them: a tissue's name means informative."""
    rows = list(rows)
    if vague := [row for row in rows if row.label == REJECTED]:
        raise InputError(
            f"{vague[0].origin}: a label such as 'reject' or 'artefact' does not say why a frame "
            f"is of no use, and triage must learn that ({counted(len(vague), 'row')}). "
            "Write noise, motion or unsure."
        )
    return [row if row.label in QUALITIES else replace(row, label="informative") for row in rows]


def tissue_rows(rows: Iterable[LabelRow]) -> list[LabelRow]:
    """The rows that name a tissue, then as `REJECTED` the bad frames that one of them covers."""
    rows = list(rows)
    named = [row for row in rows if row.label not in (*QUALITIES, REJECTED)]
    covered = {row.path for row in named if row.covers_recording}
    bad = (row for row in rows if row.label in (*QUALITIES[1:], REJECTED) and row.path in covered)
    return [*named, *(replace(row, label=REJECTED) for row in bad)]


class Annotations:
    """The rows of one recording, looked up by frame."""

    def __init__(self, rows: Sequence[LabelRow]) -> None:
        self._open_ended = [row for row in rows if row.last_frame is None]
        self._by_frame: defaultdict[int, list[LabelRow]] = defaultdict(list)
        for row in rows:
            if row.last_frame is not None:
                for frame in range(row.first_frame or 0, row.last_frame + 1):
                    self._by_frame[frame].append(row)
        self.last_frame = None if self._open_ended else max(self._by_frame, default=0)

    def at(self, frames: Iterable[int]) -> list[LabelRow]:
        """Each annotator's first row among `frames`, which are one frame and its repeats.

        A row for the whole recording counts only where its annotator has none for a range.
        """
        rows: list[LabelRow] = []
        for frame in frames:
            rows += self._by_frame.get(frame, ())
            rows += (row for row in self._open_ended if (row.first_frame or 0) <= frame)
        found: dict[str | None, LabelRow] = {}
        for row in sorted(rows, key=lambda row: row.covers_recording):
            found.setdefault(row.annotator, row)
        return list(found.values())


def consensus(rows: Sequence[LabelRow]) -> str | None:
    """The label that most annotators gave, or None in a tie. Motion needs them all."""
    labels = [row.label for row in rows]
    if set(labels) != {"motion"}:
        labels = ["informative" if label == "motion" else label for label in labels]
    label, count = Counter(labels).most_common(1)[0] if labels else (None, 0)
    return label if 2 * count > len(labels) and label != UNSURE else None
