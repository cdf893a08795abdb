"""Codebooks, coders and pooling."""

from typing import TYPE_CHECKING

from endosift.features._exports import export_lazily

if TYPE_CHECKING:
    from endosift.coding.codebook import Codebook as Codebook
    from endosift.coding.codebook import fit_codebook as fit_codebook
    from endosift.coding.encoding import encode as encode
    from endosift.coding.pooling import encode_and_pool as encode_and_pool
    from endosift.coding.settings import CoderSettings as CoderSettings

export_lazily(
    __name__,
    Codebook="codebook",
    CoderSettings="settings",
    encode="encoding",
    encode_and_pool="pooling",
    fit_codebook="codebook",
)
