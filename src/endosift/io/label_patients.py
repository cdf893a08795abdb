"""Who each label row's patient is."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from endosift.errors import InputError
from endosift.io.label_row import LabelRow, parse_name


def with_patients(rows: list[LabelRow], patient_from: str | int) -> list[LabelRow]:
    """Return the rows with the patients that their paths name."""
    find, named = _finder(str(patient_from)), []
    for row in rows:
        patient = parse_name(find(row.path))
        if patient is None:
            raise InputError(f"{row.origin}: `patient_from` finds no patient in {row.path}.")
        named.append(replace(row, patient=patient))
    return named


def _finder(rule: str) -> Callable[[Path], str]:
    if rule.isdecimal():
        return lambda path: "".join(path.parts[::-1][int(rule) :][:1])
    if "{patient}" in rule:
        rule = re.escape(rule).replace(r"\*", "[^/]*").replace(r"\{patient\}", "([^/]+?)")
        rule = f"/{rule}$"
    pattern = re.compile(rule, re.IGNORECASE)
    return lambda path: "".join(pattern.findall(path.as_posix())[-1:])
