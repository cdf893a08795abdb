"""One row of a label table, and the reading of its cells."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from endosift.io.locations import recall
from endosift.io.recording import positive

UNSURE = "unsure"

_BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "na", "n/a", "nan", "null"}
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,12})([.,]00?)?")
# 1,200 can only be grouped digits, since frames are whole; 1,000 and 1.000 could also be 1.
_GROUPED_NUMBER = re.compile(r"(?!\d+[.,]000$)[1-9][0-9]{0,2}([,. '][0-9]{3}){1,3}")
# R writes 100000 as 1e+05, and NumPy every number so.
_EXPONENT = re.compile(r"[0-9](\.[0-9]+)?e\+?0?[0-9]")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")


@dataclass(frozen=True, slots=True)
class LabelRow:
    """A label for a recording, or for a range of its frames.

    Attributes
    ----------
    path : Path
        A file, or a folder of images.
    label : str
        Case-folded, like `patient`, `fold` and `annotator`.
    first_frame, last_frame : int or None
        From 0 and inclusive; None is the start or the end of the recording.
    pixel_size : float or None
        Micrometres per pixel.
    origin : str
        Where the row stands, for messages: "labels.csv row 7".
    input_digest : str or None
        Of the recording that was labelled, as in its ``summary.json``.
    """

    path: Path
    label: str
    patient: str | None = None
    first_frame: int | None = None
    last_frame: int | None = None
    fold: str | None = None
    annotator: str | None = None
    pixel_size: float | None = None
    origin: str = ""
    input_digest: str | None = None


def fold_text(text: str) -> str:
    """Return text case-folded, with single spaces and no invisible characters."""
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(text.casefold().split())


def parse_name(text: str) -> str | None:
    """Return a label, patient, fold or annotator in its one spelling; None for a blank."""
    name = fold_text(text).rstrip(". ")
    if name in _BLANKS:
        return None
    return name.removesuffix(".0") if name.removesuffix(".0").isdigit() else name


def parse_row(cells: Mapping[str, str], folder: Path, origin: str) -> LabelRow:
    """Return a row that has a label; raise ValueError with all that is wrong in it."""
    if errors := [key for key, text in cells.items() if _SPREADSHEET_ERROR.fullmatch(text.strip())]:
        raise ValueError(f"{errors[0]} holds the spreadsheet error {cells[errors[0]].strip()}")
    problems: list[str] = []
    path = _INVISIBLE.sub("", cells["path"]).strip().strip('"').replace("\\", "/")
    if not path or re.search(r"[\x00-\x1f]", path):
        problems.append(f"{path[:60]!r} is not a path" if path else "the path is empty")
    if re.search(r"[\r\n]", cells["label"].strip()):
        problems.append("the label runs over several lines; look for a stray quotation mark")
    elif re.search(r"[\x00-\x1f]", fold_text(cells["label"])):
        problems.append(f"the label {cells['label'][:30]!r} holds a control character")
    first = _frame_number(cells, "first_frame", problems)
    last = _frame_number(cells, "last_frame", problems)
    if first is not None and last is not None and last < first:
        problems.append(f"last_frame {last} is before first_frame {first}")
    pixel_size = _pixel_size(cells, problems)
    if problems:
        raise ValueError("; ".join(problems))
    patient, fold, annotator = (
        parse_name(cells.get(column, "")) for column in ("patient", "fold", "annotator")
    )
    label = parse_name(cells["label"]) or ""
    digest = parse_name(cells.get("input_digest", ""))
    full = _full_path(path, folder, digest)
    return LabelRow(full, label, patient, first, last, fold, annotator, pixel_size, origin, digest)


def _full_path(path: str, folder: Path, digest: str | None) -> Path:
    """A report's table gives the recording's bare name, and for a still, the image below it."""
    name, _, image = path.partition("/")
    analysed = recall(name, digest) if digest else None
    return Path(os.path.normpath(analysed / image if analysed else folder / path))


def _frame_number(cells: Mapping[str, str], column: str, problems: list[str]) -> int | None:
    text = fold_text(cells.get(column, ""))
    if match := _WHOLE_NUMBER.fullmatch(text):
        return int(match[1])
    if _GROUPED_NUMBER.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    if _EXPONENT.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    if text not in _BLANKS:
        problems.append(f"{column} {text[:30]!r} is not a whole number from 0, in plain digits")
    return None


def _pixel_size(cells: Mapping[str, str], problems: list[str]) -> float | None:
    text = fold_text(cells.get("pixel_size", ""))
    if text in _BLANKS:
        return None
    # No pixel is a thousand micrometres wide, so a comma is a decimal mark.
    size = positive(re.sub(" ?[u\N{GREEK SMALL LETTER MU}]m$", "", text).replace(",", "."))
    if size is None:
        problems.append(f"pixel_size {text[:30]!r} is not a number of micrometres above 0")
    return size
