"""The still pictures of a report: the best frames, their evidence, and the field's mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.field import Field
from endosift.geometry.view import View
from endosift.models.evidence import Evidence
from endosift.pipeline.results import FrameResult
from endosift.report.palette import AGAINST_COLOUR, OUTSIDE_COLOUR, SUPPORT_COLOUR, bgr
from endosift.report.pictures import frame_picture, jpeg, scaled_like, shrink
from endosift.report.scale_bars import with_scale_bar


@dataclass(frozen=True)
class Exhibit:
    """One of the best frames, with JPEGs of it and of what its tissue class rests on."""

    result: FrameResult
    picture: bytes
    tissue: str | None = None
    overlay: bytes | None = None
    similar: tuple[tuple[str, float, bytes], ...] = ()


def exhibit(result: FrameResult, view: View, evidence: Evidence | None) -> Exhibit:
    """Draw a frame and, where there is any, the evidence for its class."""
    picture = jpeg(frame_picture(view, 600), 80)
    if evidence is None:
        return Exhibit(result, picture)
    similar = tuple((e.label, e.similarity, jpeg(shrink(e.picture, 200))) for e in evidence.similar)
    overlay = evidence_picture(view, evidence.map, 400)
    return Exhibit(result, picture, evidence.tissue, jpeg(overlay, 80), similar)


def mask_picture(field: Field, view: View | None) -> bytes:
    """Draw the whole frame: a view inside the field's mask, and flat colour outside it."""
    frame = np.full((*field.shape, 3), bgr(OUTSIDE_COLOUR), np.uint8)
    frame[field.box][field.mask] = view.stretched[field.mask, None] if view else 0
    picture = shrink(frame, 600)
    if view is not None and view.pixel_size:
        picture = with_scale_bar(picture, view.pixel_size * round(len(frame) / len(picture)))
    return jpeg(picture, 85)


def evidence_picture(view: View, support: Array, side: int) -> Array:
    """Draw a frame no larger than `side`, tinted by its regions' `support` for a class."""
    grey = shrink(view.stretched, side)
    inside = shrink(view.mask.astype(np.float32), side)
    smooth = cv2.resize(support.astype(np.float32), grey.shape[::-1], interpolation=cv2.INTER_CUBIC)
    weight = (np.clip(np.abs(smooth), 0, 1) * inside)[..., None]
    colour = np.where(smooth[..., None] > 0, bgr(SUPPORT_COLOUR), bgr(AGAINST_COLOUR))
    # The colour is scaled by the picture, so that the texture stays visible through it.
    tinted = colour * (0.25 + 0.75 * np.sqrt(grey[..., None] / 255))
    blended = np.asarray(grey[..., None] * (1 - weight) + tinted * weight, np.uint8)
    return scaled_like(view, blended)
