"""One row of a label table, and the reading of its cells."""

import dataclasses
import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from endosift.io.hints import positive
from endosift.io.locations import recall

UNSURE = "unsure"
#: The label of frames that are of no use, where the table does not say whether noise or motion.
REJECTED = "rejected"
MINUS = "-"

_DASHES = {MINUS, "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"}
_BLANKS = {"", "--", "?", "na", "n/a", "nan", "null", *_DASHES}
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,12})([.,]00?)?")
# 1,200 can only be grouped digits, since frames are whole; 1,000 and 1.000 could also be 1.
_GROUPED_NUMBER = re.compile(r"(?!\d+[.,]000$)[1-9][0-9]{0,2}([,. '][0-9]{3}){1,3}")
# R writes 100000 as 1e+05, and NumPy every number so.
_EXPONENT = re.compile(r"[0-9](\.[0-9]+)?e\+?0?[0-9]")
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?e\+(\d\d)")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)|#{3,}")
_DECIMAL = r"\d{1,9}(?:[.,]\d+)?"
# In 1,200.5 the first mark can only group digits; in 1,200 it is taken for a decimal comma.
_GROUPED_DECIMAL = re.compile(
    r"(?P<whole>\d{1,3}(?P<mark>[,. '])\d{3})(?P<fraction>(?!(?P=mark))[.,]\d+)"
)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_DURATION = re.compile(
    rf"(?:({_DECIMAL}) ?m(?:in|ins|inutes?)?\b ?|({_DECIMAL})m(?=\d))?"
    rf"(?:({_DECIMAL}) ?(ms|s|secs?|seconds?))?"
)
# A long table repeats a few cells over and over.
_CELLS_REMEMBERED = 1024
_OPEN_ENDS = {"all", "whole", "start", "first", "end", "last"}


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
        Micrometres per pixel, for a recording that does not state its own.
    origin : str
        Where the row stands, for messages: "labels.csv row 7".
    input_digest : str or None
        Of the recording that was labelled, as in its ``summary.json``.
    written : str
        The path as the table spells it.
    start_time, end_time : float or None
        Seconds, in place of the frames until the recording has been opened.
    field : str or None
        The recording's field, as `Settings` takes it.
    stills : bool or None
        Whether the recording's images are unrelated.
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
    written: str = dataclasses.field(default="", compare=False)
    start_time: float | None = None
    end_time: float | None = None
    field: str | None = None
    stills: bool | None = None

    @property
    def covers_recording(self) -> bool:
        """Whether the row names no range."""
        return self.first_frame is None and self.last_frame is None and not self.is_timed

    @property
    def is_timed(self) -> bool:
        """Whether the range is still in seconds."""
        return self.start_time is not None or self.end_time is not None


@lru_cache(_CELLS_REMEMBERED)
def fold_text(text: str) -> str:
    """Return text case-folded, with single spaces and no invisible characters."""
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(text.casefold().split())


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or holds a word for that, such as "n/a"."""
    return fold_text(text) in _BLANKS


@lru_cache(_CELLS_REMEMBERED)
def parse_name(text: str) -> str | None:
    """Return a patient, fold or annotator in its one spelling; None for a blank."""
    name = fold_text(text).rstrip(". ")
    if name in _BLANKS:
        return None
    return name.removesuffix(".0") if name.removesuffix(".0").isdigit() else name


def parse_label(text: str) -> str | None:
    """Return a label as `parse_name` would, except that a dash is kept: it may be a class."""
    return MINUS if fold_text(text) in _DASHES else parse_name(text)


def parse_path(text: str) -> str:
    """Return a path with forward slashes, and without what copying and pasting adds."""
    return _INVISIBLE.sub("", text).strip().strip('"').replace("\\", "/")


def parse_frame(text: str) -> int | None:
    """Return the whole number in folded text, if it is one."""
    if match := _WHOLE_NUMBER.fullmatch(text):
        return int(match[1])
    if _GROUPED_NUMBER.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    if _EXPONENT.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    return None


def parse_number(text: str) -> float | None:
    """Return the number from 0 in folded text, with a decimal point or comma, or an exponent."""
    if grouped := _GROUPED_DECIMAL.fullmatch(text):
        text = re.sub(r"\D", "", grouped["whole"]) + grouped["fraction"]
    return _decimal(text) if re.fullmatch(rf"\+?{_DECIMAL}(e[+-]?0?\d)?", text) else None


def parse_time(text: str) -> float | None:
    """Return the seconds in folded text that shows itself a time: "1:05.5", "65 s", "1m5s"."""
    if match := _CLOCK.fullmatch(text.removeprefix("0 days ")):
        hours, minutes, seconds = map(_decimal, match.groups())
        return 3600 * hours + 60 * minutes + seconds
    if text and (match := _DURATION.fullmatch(text)):
        seconds = _decimal(match[3]) / (1000 if match[4] == "ms" else 1)
        return 60 * _decimal(match[1] or match[2]) + seconds
    return None


def parse_field(text: str) -> str | None:
    """Return a cell if it has the form of a field: "full", or three or four numbers."""
    text = fold_text(text).replace(" ", "")
    return text if re.fullmatch(r"full|-?[\d.]+(,-?[\d.]+){2,3}", text) else None


def parse_flag(text: str) -> bool | None:
    """Return what a cell says, if that is yes or no."""
    return {"true": True, "yes": True, "false": False, "no": False}.get(fold_text(text))


def parse_row(cells: Mapping[str, str], folder: Path, origin: str) -> LabelRow:
    """Return a row that has a label; raise ValueError with all that is wrong in it."""
    if errors := [key for key, text in cells.items() if _SPREADSHEET_ERROR.fullmatch(text.strip())]:
        raise ValueError(f"{errors[0]} holds the spreadsheet error {cells[errors[0]].strip()}")
    path = parse_path(cells["path"])
    problems = _text_problems(path, cells["label"])
    first, start = _position(cells, "first_frame", "start_time", problems)
    last, end = _position(cells, "last_frame", "end_time", problems)
    if first is not None and last is not None and last < first:
        problems.append(f"last_frame {last} is before first_frame {first}")
    if start is not None and end is not None and end < start:
        problems.append(f"end_time {end:g} s is before start_time {start:g} s")
    pixel_size, patient = _pixel_size(cells, problems), _patient(cells, problems)
    if problems:
        raise ValueError("; ".join(problems))
    fold, annotator, digest = (
        parse_name(cells.get(column, "")) for column in ("fold", "annotator", "input_digest")
    )
    full, label = _full_path(path, folder, digest), parse_label(cells["label"]) or ""
    return LabelRow(
        *(full, label, patient, first, last, fold, annotator, pixel_size, origin, digest),
        *(cells["path"], start, end, parse_field(cells.get("field", ""))),
        stills=parse_flag(cells.get("stills", "")),
    )


def _decimal(text: str | None) -> float:
    return float(text.replace(",", ".")) if text else 0.0


def _text_problems(path: str, label: str) -> list[str]:
    problems = []
    if not path or re.search(r"[\x00-\x1f]", path):
        problems.append(f"{path[:60]!r} is not a path" if path else "the path is empty")
    if re.search(r"[\r\n]", label.strip()):
        problems.append("the label runs over several lines; look for a stray quotation mark")
    elif re.search(r"[\x00-\x1f]", fold_text(label)):
        problems.append(f"the label {label[:30]!r} holds a control character")
    return problems


def _full_path(path: str, folder: Path, digest: str | None) -> Path:
    """A report's table gives the recording's bare name, and for a still, the image below it."""
    name, _, image = path.partition("/")
    analysed = recall(name, digest) if digest else None
    return _joined(analysed, image) if analysed else _joined(folder, path)


@lru_cache(_CELLS_REMEMBERED)
def _joined(folder: Path, path: str) -> Path:
    return Path(os.path.normpath(folder / path))


def _position(
    cells: Mapping[str, str], frame_column: str, time_column: str, problems: list[str]
) -> tuple[int | None, float | None]:
    """One end of a range: a frame, or else a time."""
    text = fold_text(cells.get(frame_column, ""))
    if text not in _BLANKS and text not in _OPEN_ENDS:
        if (frame := parse_frame(text)) is None:
            problems.append(
                f"{frame_column} {text[:30]!r} is not a whole number from 0, in plain digits "
                "(times go under start_time and end_time)"
            )
        return frame, None
    text = fold_text(cells.get(time_column, ""))
    seconds = parse_time(text)
    if seconds is None and text not in _BLANKS and text not in _OPEN_ENDS:
        problems.append(f"{time_column} {text[:30]!r} is not a time, such as 65.5 s or 1:05.5")
    return None, seconds


def _patient(cells: Mapping[str, str], problems: list[str]) -> str | None:
    """Excel shows and saves a long number as 1.23457E+11, and reads that back as 123457000000."""
    name = parse_name(cells.get("patient", ""))
    if name is None:
        return None
    match = _SCIENTIFIC.fullmatch(name)
    if match and int(match[2]) <= max(6, len(match[1] or "")):
        return f"{Decimal(name.replace(',', '.')).normalize():f}"
    if match or re.fullmatch(r"\d{6,15}0{6}", name):
        problems.append(
            f"patient {name} is a long number that a spreadsheet has rounded, so that patients "
            "can no longer be told apart; format the column as text, and enter them again"
        )
    return name


def _pixel_size(cells: Mapping[str, str], problems: list[str]) -> float | None:
    text = fold_text(cells.get("pixel_size", ""))
    if text in _BLANKS:
        return None
    # No pixel is a thousand micrometres wide, so a comma is a decimal mark.
    size = positive(re.sub(" ?[u\N{GREEK SMALL LETTER MU}]m$", "", text).replace(",", "."))
    if size is None:
        problems.append(f"pixel_size {text[:30]!r} is not a number of micrometres above 0")
    return size
