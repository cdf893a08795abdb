"""What the columns of a label table mean, by their headings."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from endosift.errors import InputError
from endosift.io.label_row import (
    fold_text,
    is_blank,
    parse_field,
    parse_flag,
    parse_frame,
    parse_number,
    parse_time,
)
from endosift.io.tables import unescape

#: Each column's own headings, best first, as `heading` gives them.
HEADINGS = {
    "path": ("path", "filepath", "file", "filename"),
    "label": ("label", "class"),
    "patient": ("patient", "patientid"),
    "first_frame": ("firstframe", "startframe", "frame"),
    "last_frame": ("lastframe", "endframe", "frame"),
    "fold": ("fold",),
    "annotator": ("annotator",),
    "pixel_size": ("pixelsize", "pixelsizeum", "pixelsize\N{GREEK SMALL LETTER MU}m"),
    "input_digest": ("inputdigest",),
}
_NUMBER = "(id|no|nr|num|number|index|idx|code|name)"
_MICRON = "([u\N{GREEK SMALL LETTER MU}]m|microns?|micromet(re|er)s?)"
# Other headings, tried in turn where a table has none of a column's own.
_SYNONYMS = {
    "path": (
        "(image|img|video|movie|clip|recording|relative|full)(file|path|filename|filepath)|fname",
        "(image|img|video|movie|clip|recording|file)(s|name)?",
        "(image|img|video|clip|recording)id",
    ),
    "label": (
        "labels|(label|class)name|(tissue|class)(label|class)",
        f"(label|class){_NUMBER}|tissue(type)?|diagnosis|category|annotation|histology|pathology",
        "quality",
    ),
    "patient": (
        "(patient|pat|pt)s?(id|no|nr|num|number|code)?|pid",
        f"(subject|participant|animal){_NUMBER}?",
        "patientname",
    ),
    "fold": (f"(cv|k)?fold{_NUMBER}?",),
    "annotator": (f"(annotator|rater|reader|observer){_NUMBER}?",),
    "pixel_size": (f"pixel(size|spacing)(in)?{_MICRON}(px|pixel)?|{_MICRON}(per)?(px|pixel)",),
    "field": ("field",),
    "stills": ("stills",),
    "folder": ("(sub)?(folder|directory|dir)(name|path)?",),
}
_STARTS = "first|start|starting|from|begin|beginning|onset"
_ENDS = "last|end|ending|to|stop|until|finish|offset"
_UNITS = {
    "ms": "ms|msec|milliseconds",
    "min": "mins?|minutes",
    "s": "s|secs?|seconds?",
    "clock": "h*m+s+|minsec",
}
_RANGE_HEADING = re.compile(
    rf"(?P<before>{_STARTS}|{_ENDS})?"
    rf"(?:(?P<frame>frames?{_NUMBER}?s?|(?<=.)(?:index|idx))|(?P<time>time(?:s|stamp|code)?|t))?"
    rf"(?P<range>range|interval)?(?P<after>{_STARTS}|{_ENDS})?"
    rf"(?:(?:in)?(?:{'|'.join(f'(?P<{unit}>{words})' for unit, words in _UNITS.items())}))?"
)
_SPAN = re.compile(r"(.+?) ?(?:[-\u2010-\u2015\u2212]+|\.{2,3}|\bto\b) ?(.*)")

Cells = dict[str, str]


@dataclass(frozen=True)
class RangeColumn:
    """A column of starts, of ends, or of whole ranges ("10-20") and single frames.

    `unit` is "frame", "s", "ms", "min" or "clock"; it is None where only the cells can say.
    """

    position: int
    side: str
    unit: str | None
    is_plural: bool = False


class Columns:
    """The columns of one table that are understood, and the reading of rows through them.

    Attributes
    ----------
    positions : dict
        Of the columns in `HEADINGS`, and of those with only synonyms.
    ranges : list of RangeColumn
        The columns of frames or times under any other heading.
    """

    def __init__(self, header: Sequence[str], table: str) -> None:
        self.header, self._table = list(header), table
        self._headings = [heading(cell) for cell in header]
        self.positions = column_positions(header, table)
        self.ranges: list[RangeColumn] = []

    @property
    def unused(self) -> list[int]:
        """The positions of all other columns."""
        used = {*self.positions.values(), *(column.position for column in self.ranges)}
        return [position for position in range(len(self.header)) if position not in used]

    def check_spelling(self) -> None:
        """Refuse a heading that nearly names a column which the table lacks."""
        absent = {"patient", "fold", "annotator", "pixel_size"} - self.positions.keys()
        lacking = {heading(column): column for column in absent}
        for position in self.unused:
            for near in get_close_matches(self._headings[position], lacking, 1, cutoff=0.85):
                if near == "pixelsize" or not self._headings[position].startswith(near):
                    raise self.misunderstood([position], f"may mean '{lacking[near]}'", "so")

    def settle(self, rows: Sequence[Sequence[str]], are_stills: Callable[[], bool]) -> None:
        """Decide from the cells what the vaguer headings mean: `field`, `start`, `frames`."""
        for name, parse in (("field", parse_field), ("stills", parse_flag)):
            at = self.positions.get(name)
            if at is not None and any(parse(r[at]) is None and not is_blank(r[at]) for r in rows):
                del self.positions[name]
        if self.positions.get("first_frame", -1) == self.positions.get("last_frame"):
            del self.positions["first_frame"]
            found = [RangeColumn(self.positions.pop("last_frame"), "both", "frame")]
        else:
            # `from` may hold a hospital, and `first` a name.
            named = filter(None, (_range_column(self._headings[n], n) for n in self.unused))
            found = [c for c in named if any(re.search(r"\d", row[c.position]) for row in rows)]
        # The frame number beside a still says where it was taken from, and is no range.
        if found and not are_stills():
            self.ranges = self._with_units(self._chosen(found), rows)

    def read(self, row: Sequence[str]) -> Iterator[Cells]:
        """Yield a row's cells under their standard names, once for each range that it lists."""
        cells = {column: unescape(row[at]) for column, at in self.positions.items()}
        spans: list[Cells] = [{}]
        for column in self.ranges:
            text = fold_text(row[column.position])
            if column.side != "both":
                cells |= _in_unit(column.side, text, column.unit)
            elif not is_blank(text) and spans == [{}]:
                spans = [_span(part, column.unit) for part in _listed(text, column.unit)]
        return (cells | span for span in spans)

    def misunderstood(self, positions: Sequence[int], doubt: str, names: str) -> InputError:
        """Return the error for columns that could change the result if they were left out."""
        columns = " with ".join(map(self.name, positions))
        return InputError(
            f"{self._table}: column {columns} {doubt}. Name it {names}. To have it left out, "
            "begin its heading with 'note'."
        )

    def name(self, position: int) -> str:
        """Return a column's heading for a message, or else its number."""
        text = self.header[position].strip()
        return repr(text[:40]) if text else str(position + 1)

    def _with_units(
        self, columns: list[RangeColumn], rows: Sequence[Sequence[str]]
    ) -> list[RangeColumn]:
        cells = {c: [fold_text(row[c.position]) for row in rows] for c in columns}
        for column, texts in cells.items():
            if column.is_plural and not any(map(_SPAN.fullmatch, texts)):
                doubt = "may be a frame or a count of frames"
                raise self.misunderstood([column.position], doubt, "frame or n_frames")
        ends = (end for c in cells if not c.unit for text in cells[c] for end in _ends(text))
        unit = "clock" if any(parse_time(end) is not None for end in ends) else "frame"
        return [replace(column, unit=column.unit or unit) for column in columns]

    def _chosen(self, columns: list[RangeColumn]) -> list[RangeColumn]:
        known = {"start": "first_frame", "end": "last_frame"}
        taken = {side for side, column in known.items() if column in self.positions}
        # Beside a column of frames, times only fill its gaps; other columns say nothing new.
        sided = [c for c in columns if c.side != "both" and (c.side not in taken or _is_time(c))]
        whole = [c for c in columns if c.side == "both"]
        if taken or sided:
            whole = []
        elif not all(map(_is_time, whole)):
            whole = [c for c in whole if not _is_time(c)]
        chosen: dict[tuple[str, bool], RangeColumn] = {}
        for column in sided + whole:
            first = chosen.setdefault((column.side, _is_time(column)), column)
            if first != column:
                raise _two_columns(self._table, self.header, [first.position, column.position])
        return list(chosen.values())


def heading(cell: str) -> str:
    """Return a heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", fold_text(cell))


def is_header(cells: Sequence[str]) -> bool:
    """Whether a row names the columns of the path and the label."""
    headings = list(map(heading, cells))
    return all(_matches(headings, column) for column in ("path", "label"))


def column_positions(header: Sequence[str], table: str) -> dict[str, int]:
    """Return where each column of `HEADINGS` stands, under its own heading or a synonym."""
    headings, positions = list(map(heading, header)), {}
    for column in HEADINGS | _SYNONYMS:
        found = _matches(headings, column)
        if len(found) > 1:
            raise _two_columns(table, header, found)
        if found:
            positions[column] = found[0]
    # With both, `path` may be the folder and `filename` the file.
    names = [n for n, text in enumerate(headings) if text in ("file", "filename")]
    if names and "path" in headings:
        positions |= {"file": names[0]}
    return positions


def _matches(headings: list[str], column: str) -> list[int]:
    for pattern in (*HEADINGS.get(column, ()), *_SYNONYMS.get(column, ())):
        if found := [n for n, text in enumerate(headings) if re.fullmatch(pattern, text)]:
            return found
    return []


def _two_columns(table: str, header: Sequence[str], positions: Sequence[int]) -> InputError:
    first, second = (header[position].strip() for position in positions[:2])
    return InputError(
        f"{table}: has two columns for one thing, {first!r} and {second!r}. Rename or delete one."
    )


def _range_column(text: str, position: int) -> RangeColumn | None:
    match = _RANGE_HEADING.fullmatch(text)
    if match is None or (match["before"] and match["after"]):
        return None
    word = match["before"] or match["after"]
    unit = next((unit for unit in _UNITS if match[unit]), "s" if match["time"] else None)
    if not (word or match["frame"] or match["range"] or text.startswith(("time", "sec"))):
        return None
    if match["frame"] and unit:
        return None
    side = "both" if not word else "start" if re.fullmatch(_STARTS, word) else "end"
    return RangeColumn(position, side, "frame" if match["frame"] else unit, text == "frames")


def _is_time(column: RangeColumn) -> bool:
    return column.unit not in ("frame", None)


def _ends(text: str) -> list[str]:
    match = _SPAN.fullmatch(text)
    return list(match.groups()) if match else [text]


def _listed(text: str, unit: str | None) -> list[str]:
    """Part "10-20, 30-40". Without a space, a comma may also be a decimal mark or group digits."""
    commas = unit == "frame" and not all(parse_frame(end) is not None for end in _ends(text))
    return [part.strip() for part in re.split("[,;]" if commas else ", |;", text) if part.strip()]


def _span(text: str, unit: str | None) -> Cells:
    ends = _ends(text)
    # In "10-20 s" the unit holds for both ends.
    if unit == "clock" and (shared := re.fullmatch(r"[\d.,]+ ?(ms|s|secs?|min)", ends[-1])):
        unit = shared[1]
    return _in_unit("start", ends[0], unit) | _in_unit("end", ends[-1], unit)


def _in_unit(side: str, text: str, unit: str | None) -> Cells:
    """Name a cell for `parse_row`. Among clock times a bare number has no unit, unless it is 0."""
    if unit == "frame":
        return {"first_frame" if side == "start" else "last_frame": text}
    if (number := parse_number(text)) is not None and (unit != "clock" or number == 0):
        text = f"{number:f} {'s' if unit == 'clock' else unit}"
    return {f"{side}_time": text}
