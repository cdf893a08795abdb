"""From the rows of label tables to one label for each frame of a recording."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches

from endosift.errors import InputError
from endosift.io.label_row import UNSURE
from endosift.io.labels import LabelRow
from endosift.pipeline.results import QUALITIES

_WORDS_FOR_BAD_FRAMES = ("noise", "noisy", "motion", "artefact", "artifact", "informative", "blur")


def quality_rows(rows: Iterable[LabelRow]) -> list[LabelRow]:
    """The rows as triage reads them: a tissue's name means informative."""
    rows = list(rows)
    for label, row in {row.label: row for row in rows if row.label not in QUALITIES}.items():
        if get_close_matches(label, QUALITIES, cutoff=0.75) or any(
            word in label for word in _WORDS_FOR_BAD_FRAMES
        ):
            raise InputError(
                f"{row.origin}: '{label}' would count as a tissue, and so as informative. "
                "Write informative, noise, motion or unsure."
            )
    return [row if row.label in QUALITIES else replace(row, label="informative") for row in rows]


def tissue_rows(rows: Iterable[LabelRow]) -> list[LabelRow]:
    """The rows that name a tissue."""
    return [row for row in rows if row.label not in QUALITIES]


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
        """Each annotator's first row among `frames`, which are one frame and its repeats."""
        found: dict[str | None, LabelRow] = {}
        for frame in frames:
            started = (row for row in self._open_ended if (row.first_frame or 0) <= frame)
            for row in (*self._by_frame.get(frame, ()), *started):
                found.setdefault(row.annotator, row)
        return list(found.values())


def consensus(rows: Sequence[LabelRow]) -> str | None:
    """The label that most annotators gave, or None in a tie. Motion needs them all."""
    labels = [row.label for row in rows]
    if set(labels) != {"motion"}:
        labels = ["informative" if label == "motion" else label for label in labels]
    label, count = Counter(labels).most_common(1)[0] if labels else (None, 0)
    return label if 2 * count > len(labels) and label != UNSURE else None
