"""The names in label tables: one spelling for each, words for rejection, and the patients."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from endosift.errors import InputError
from endosift.io.label_checks import Opener, Problem, is_still
from endosift.io.label_row import REJECTED, UNSURE, LabelRow, parse_name
from endosift.io.readers import open_recording

#: The labels that are no tissue, with their other names as `spelling_key` gives them.
RESERVED = {
    "informative": "informative",
    "noise": "noise|noisy|noiseartefact|nosignal",
    "motion": "(motion|movement)(artefact|blur)?|moving",
    REJECTED: (
        "reject(ed)?|artefact|(un|non|not)(informative|diagnostic|usable|readable|interpretable)|"
        "blur(red|ry)?|bad|(bad|poor|low)quality|discard(ed)?|outoffocus|nocontact|noimage|damaged"
    ),
    UNSURE: "unsure|notsure|uncertain|unknown|unclear|unlabell?ed|skip|ignored?|excluded?|todo|tbd",
}
_OFTEN_MISSPELT = ("noise", "motion", "informative", "uninformative", "artefact", UNSURE)
_NAMES_A_FAULT = re.compile(r"(?<![a-z])(nois[ey]|motion|art[ei]fact|(un|non)?informative|blur)")
_PATIENT_PREFIX = re.compile(r"^(patient|pat|pt|p)?(id|no|nr)?(?=\d)")
_MOST_NAMES_SHOWN = 5
_MOST_CLASSES_COMPARED = 100


def spelling_key(name: str) -> str:
    """Return what all spellings of a name share: "high-grade" and "high grade" give the same.

    A sign at either end stays, as in "her2-", and so does a break between digits, as in "1-2".
    """
    name = re.sub(r"(?<=\w)[\s_\-\u2010-\u2015]+(?=\w)", " ", name)
    name = re.sub(r"(?<!\d) | (?!\d)", "", name)
    # Excel turns 007 into 7.
    return re.sub(r"^0+(?=\d+$)", "", name)


def standard_labels(rows: list[LabelRow], warnings: list[str]) -> list[LabelRow]:
    """Return the rows with other words for a quality, such as "motion artefact", replaced."""
    labels = dict.fromkeys(row.label for row in rows)
    changes = {label: new for label in labels if (new := reserved_label(label) or label) != label}
    if changes:
        warnings.append(f"These labels name no tissue: {_changes_in_words(changes)}.")
    return _renamed(rows, "label", changes)


def doubtful_labels(rows: list[LabelRow]) -> Iterator[Problem]:
    """Yield the first row of each label that would pass for a tissue, but seems to be a fault."""
    for label, row in {row.label: row for row in reversed(rows)}.items():
        is_typo = label != "nose" and get_close_matches(label, _OFTEN_MISSPELT, cutoff=0.8)
        if label not in RESERVED and (is_typo or _NAMES_A_FAULT.search(label)):
            yield (
                row,
                f"'{label}' would count as a tissue, and so as informative; write informative, "
                "noise, motion, reject or unsure, or give the tissue another name",
            )


def one_spelling(
    rows: list[LabelRow], classes: Sequence[str], warnings: list[str]
) -> list[LabelRow]:
    """Give each name the spelling that comes first; a label takes that of a known class."""
    for column in ("label", "patient", "fold", "annotator"):
        key = _patient_key if column == "patient" else spelling_key
        firsts = {key(name): name for name in classes} if column == "label" else {}
        names = dict.fromkeys(filter(None, (getattr(row, column) for row in rows)))
        changes = {n: first for n in names if (first := firsts.setdefault(key(n), n)) != n}
        if changes:
            warnings.append(f"Spellings of one {column} were joined: {_changes_in_words(changes)}.")
        rows = _renamed(rows, column, changes)
    warnings.extend(_similar_classes({row.label for row in rows}))
    return rows


def with_patients(
    rows: list[LabelRow], patient_from: str | int, opener: Opener, warnings: list[str]
) -> list[LabelRow]:
    """Return the rows with the patients that their paths name, in place of any others."""
    find, named = cache(_patient_finder(str(patient_from))), []
    for row in rows:
        patient = parse_name(find(row.path))
        if patient is None:
            raise InputError(
                f"{row.origin}: `patient_from` finds no patient in {row.path}. Give a pattern "
                "that fits every path, such as im_*_{patient}.png, or a folder level."
            )
        named.append(replace(row, patient=patient))
    if any(row.patient for row in rows):
        warnings.append("The patients that the labels give are not used, as `patient_from` is set.")
    paths = {row.path for row in named}
    is_one_each = len({row.patient for row in named}) == len(paths) > 1
    if is_one_each and str(patient_from) != "0" and all(is_still(p, opener) for p in paths):
        raise InputError(
            f"`patient_from` gives every image a patient of its own, such as '{named[0].patient}' "
            f"for {named[0].path.name}, which would be a split by frame. Check the pattern. If no "
            "two images are of one patient, set `patient_from` to 0."
        )
    return named


def grouped(
    rows: Iterable[LabelRow], group_by: str, opener: Opener = open_recording
) -> list[LabelRow]:
    """Return rows for a split by "patient" or by "recording"; each of the latter has no patient.

    A single image is no recording: it stays with its patient, and must have one.
    """
    rows, still = list(rows), cache(lambda path: is_still(path, opener))
    for row in rows:
        if row.patient is None and (group_by == "patient" or still(row.path)):
            other_way = "" if still(row.path) else " Or use `group_by` recording."
            raise InputError(
                f"{row.origin}: has no patient, and a split by frame or file flatters a model. Add "
                f"a patient column, or set `patient_from` if the paths name patients.{other_way}"
            )
    if group_by == "patient":
        return rows
    return [row if still(row.path) else replace(row, patient=None) for row in rows]


def reserved_label(label: str) -> str | None:
    """Return the standard word for a label that names no tissue, such as "artefact"."""
    key = spelling_key(label).replace("artifact", "artefact").replace("artefacts", "artefact")
    return next((name for name, words in RESERVED.items() if re.fullmatch(words, key)), None)


def _patient_key(name: str) -> str:
    """Patients "p01", "P 1" and "1" are one: to join two is safe, and to part one is a leak."""
    words = re.sub(r"(?<!\d)\W+|\W+(?!\d)", "", name.replace("_", " "))
    words = re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"\W+", " ", words))
    return _PATIENT_PREFIX.sub("", words) or name


def _renamed(rows: list[LabelRow], column: str, changes: dict[str, str]) -> list[LabelRow]:
    return [
        replace(row, **{column: changes[name]})  # type: ignore[arg-type]
        if (name := getattr(row, column)) in changes
        else row
        for row in rows
    ]


def _changes_in_words(changes: dict[str, str]) -> str:
    shown = [f"'{old}' is read as '{new}'" for old, new in changes.items()][:_MOST_NAMES_SHOWN]
    more = len(changes) - len(shown)
    return ", ".join(shown) + f", and {more} more" * bool(more)


def _similar_classes(labels: set[str]) -> Iterator[str]:
    """A slip of one letter makes a class of its own; "grade 1" and "grade 2" are no such pair."""
    names = sorted(labels)[:_MOST_CLASSES_COMPARED]
    stems = [re.sub(r"\b(\w|[ivx]+)\b|[\W\d_]", "", name) for name in names]
    for n, stem in enumerate(stems):
        for other in get_close_matches(stem, [s for s in stems[:n] if s != stem], 1, cutoff=0.87):
            first = names[stems.index(other)]
            yield f"'{first}' and '{names[n]}' count as two classes. Check their spelling."


def _patient_finder(rule: str) -> Callable[[Path], str]:
    if rule.isdecimal():
        return lambda path: "".join(path.parts[::-1][int(rule) :][:1])
    if "{patient}" in rule:
        rule = re.escape(rule.replace("\\", "/")).replace(r"\{patient\}", "([^/]+?)")
        rule = "^" + rule.replace(r"\*", "[^/]*") + r"(?:\.\w+)?(?=/|$)"
    # Most patterns are written for the file's name, whose start is a slash within a path.
    expression = re.sub(r"^\^", "(?<![^/])", rule)
    try:
        pattern = re.compile(expression, re.IGNORECASE)
    except re.error as error:
        raise InputError(
            f"`patient_from` is no regular expression ({error.msg}). Write {{patient}} where the "
            "patient stands, as in im_*_{patient}.png."
        ) from None
    if pattern.groups > 1 and "patient" not in pattern.groupindex:
        raise InputError("`patient_from` has several groups. Keep the patient's brackets alone.")
    group = pattern.groupindex.get("patient", pattern.groups)

    def find(path: Path) -> str:
        tails = ("/".join(path.parts[-n:]) for n in range(1, len(path.parts)))
        match = next(filter(None, map(pattern.search, tails)), None)
        return (match and match[group]) or ""

    return find
