"""Reading model files, and taking either a path or a loaded object wherever one is asked for."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from endosift.errors import InputError, naming
from endosift.io.container import load_container
from endosift.models.triage import TriageModel, builtin_triage

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import TissueModel


def load_model(path: str | PathLike[str]) -> TissueModel | TriageModel:
    """Read a triage or tissue model. The file holds only JSON and arrays, so no code is run.

    Parameters
    ----------
    path : path

    Returns
    -------
    TissueModel or TriageModel

    Raises
    ------
    InputError
        If the file is missing, damaged, of a newer format, or not a model.
    """
    container = load_container(Path(path))
    with naming(Path(path)):
        if container.kind == "triage":
            return TriageModel.from_container(container)
        if container.kind == "tissue":
            from endosift.models.tissue import TissueModel

            return TissueModel.from_container(container)
        raise InputError("this is not a model. Training makes one.")


def as_tissue_model(model: TissueModel | str | PathLike[str] | None) -> TissueModel | None:
    loaded = load_model(model) if isinstance(model, str | PathLike) else model
    if isinstance(loaded, TriageModel):
        raise InputError(f"{_name(model)}: this is a triage model; give it as `triage_model`.")
    return loaded


def as_triage_model(model: TriageModel | str | PathLike[str] | None) -> TriageModel | None:
    if model == "builtin":
        return builtin_triage()
    loaded = load_model(model) if isinstance(model, str | PathLike) else model
    if loaded is not None and not isinstance(loaded, TriageModel):
        raise InputError(f"{_name(model)}: this is a tissue model; give it as `tissue_model`.")
    return loaded


def as_bundle(bundle: Bundle | str | PathLike[str] | None) -> Bundle | None:
    if not isinstance(bundle, str | PathLike):
        return bundle
    from endosift.geometry.bundle import Bundle

    return Bundle.load(Path(bundle))


def _name(model: object) -> object:
    return model if isinstance(model, str | PathLike) else "model"
