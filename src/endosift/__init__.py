"""Frame triage and tissue classification for optical endomicroscopy. For research only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from endosift._version import __version__ as __version__
from endosift.errors import InputError as InputError

if TYPE_CHECKING:
    from endosift import coding as coding
    from endosift import features as features
    from endosift.geometry.bundle import Bundle as Bundle
    from endosift.io.readers import open_recording
    from endosift.models.loading import load_model as load_model
    from endosift.models.tissue_recipes import TissueRecipe as TissueRecipe
    from endosift.models.triage import TriageRecipe as TriageRecipe
    from endosift.pipeline.analyzer import Analyzer as Analyzer
    from endosift.pipeline.recordings import analyze as analyze
    from endosift.pipeline.settings import Settings as Settings
    from endosift.workflows.evaluate import evaluate as evaluate
    from endosift.workflows.train import train as train

    open = open_recording

# Loaded on first use, so that `endosift --help` imports no numerical package.
_PUBLIC = {
    "Analyzer": "pipeline.analyzer:Analyzer",
    "Bundle": "geometry.bundle:Bundle",
    "Settings": "pipeline.settings:Settings",
    "TissueRecipe": "models.tissue_recipes:TissueRecipe",
    "TriageRecipe": "models.triage:TriageRecipe",
    "analyze": "pipeline.recordings:analyze",
    "coding": "coding",
    "evaluate": "workflows.evaluate:evaluate",
    "features": "features",
    "load_model": "models.loading:load_model",
    "open": "io.readers:open_recording",
    "train": "workflows.train:train",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'endosift' has no attribute {name!r}")
    module_name, _, attribute = _PUBLIC[name].partition(":")
    module = import_module(f"endosift.{module_name}")
    return getattr(module, attribute) if attribute else module


def __dir__() -> list[str]:
    return [*_PUBLIC, "InputError", "__version__"]
