"""Pictures of mosaics and their tissue maps, for files, the report and the live page."""

import base64
import heapq
import math
from collections.abc import Mapping
from functools import lru_cache

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.field import Field
from endosift.models.tissue import TissueModel
from endosift.mosaics.building import Mosaic, MosaicBuilder
from endosift.mosaics.store import rim_distance
from endosift.mosaics.tissue_map import TissueMap
from endosift.mosaics.trail import TrailNews
from endosift.report.pages import data_url
from endosift.report.palette import bgr, class_colours
from endosift.report.pictures import jpeg, png
from endosift.report.scale_bars import with_margin

_REPORT_DIAMETER = 256
_MOST_SHOWN = 40
_REPORT_PIXELS = 6_000_000
_REPORT_BYTES = 3_000_000
_MAP_SIDE = 2400
_TINT = 0.38
_GAMMA = 0.8
_FEATHER_SIDE = 128


def grey_picture(mosaic: Mosaic) -> Array:
    """A mosaic as uint8, stretched as a frame is, but with its dark parts lifted a little."""
    sample = mosaic.image.ravel()[:: mosaic.image.size // 200_000 + 1]
    low, high = np.percentile(sample[sample > 0] if sample.any() else [0], (0.1, 99.8))
    levels = ((np.arange(65536) - 0.8 * low) / max(high - 0.8 * low, 1)).clip(0, 1)
    return np.asarray(np.rint(255 * levels**_GAMMA).astype(np.uint8)[mosaic.image])


def mosaic_picture(mosaic: Mosaic) -> Array:
    """The grey picture, above its scale bar."""
    return with_margin(grey_picture(mosaic), mosaic.pixel_size, {})


def tissue_picture(mosaic: Mosaic, tissue: TissueMap) -> Array:
    """A mosaic tinted by class and hatched where uncertain, above a legend and a scale bar."""
    colours = class_colours(tissue.classes)
    overlay = _overlay(mosaic, tissue, colours, _MAP_SIDE)
    grey = cv2.resize(grey_picture(mosaic), overlay.shape[1::-1], interpolation=cv2.INTER_AREA)
    cover = overlay[..., 3] / np.float32(255)
    under, over = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), overlay[..., :3].copy()
    found = np.unique(tissue.probabilities.argmax(axis=2)[tissue.probabilities.any(axis=2)])
    legend = {tissue.classes[n]: colours[tissue.classes[n]] for n in found} | {"uncertain ": ""}
    pixel_size = mosaic.pixel_size and mosaic.pixel_size * len(mosaic.image) / len(grey)
    return with_margin(cv2.blendLinear(under, over, 1 - cover, cover), pixel_size, legend)


def report_builder(tissue_model: TissueModel | None) -> MosaicBuilder:
    """A collector of frames for the report's mosaics, which need not have their full size."""
    return MosaicBuilder(tissue_model, diameter=_REPORT_DIAMETER, n_largest=_MOST_SHOWN)


def report_mosaics(builder: MosaicBuilder, colours: Mapping[str, str]) -> dict[str, object] | None:
    """What static/mosaics.js shows: the largest mosaics, within a fixed budget of bytes."""
    areas = {number: max(area, 1) for number, area in builder.areas.items()}
    total = sum(heapq.nlargest(_MOST_SHOWN, areas.values()))
    shown = [
        _for_page(mosaic, int(_REPORT_BYTES * areas[mosaic.number] / total), colours)
        for mosaic in builder.mosaics(_REPORT_PIXELS)
    ]
    return {"shown": shown, "n_left_out": len(areas) - len(shown)} if shown else None


def live_mosaic(news: TrailNews) -> dict[str, object]:
    """What static/live_mosaic.js adds to its picture."""
    tiles = [
        {
            "frame": tile.frame,
            "place": tile.place,
            "size": tile.field.mask.shape[::-1],
            "kind": tile.field.kind,
            "picture": data_url(jpeg(tile.picture, 85)),
        }
        for tile in news.tiles
    ]
    feather = _feather(news.tiles[0].field) if tiles else None
    return news._asdict() | {"tiles": tiles, "feather": feather}


@lru_cache(maxsize=2)
def _feather(field: Field) -> str:
    """A picture whose opacity rises from the field's rim inwards."""
    depth = rim_distance(field.mask_at(_FEATHER_SIDE / field.diameter))
    picture = np.zeros((*depth.shape, 4), np.uint8)
    picture[..., 3] = 255 * (depth * 4).clip(0, 1)
    return data_url(png(picture), "image/png")


def _for_page(mosaic: Mosaic, room: int, colours: Mapping[str, str]) -> dict[str, object]:
    grey, overlay = grey_picture(mosaic), None
    while len(picture := jpeg(grey, 85)) > room and min(grey.shape) > 16:
        grey = cv2.resize(grey, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
    if mosaic.tissue is not None:
        side = min(max(grey.shape), round(3 * math.sqrt(room)))
        overlay = data_url(png(_overlay(mosaic, mosaic.tissue, colours, side)), "image/png")
    poses = np.column_stack([mosaic.positions, mosaic.angles]).astype("<f4")
    return {
        "number": mosaic.number,
        "size": mosaic.image.shape[::-1],
        "pixel_size": mosaic.pixel_size,
        "scale": mosaic.scale,
        "fields": round(mosaic.fields, 1),
        "outline": mosaic.outline.round(1).tolist(),
        "frames": base64.b64encode(np.array(mosaic.frames, "<u4").tobytes()).decode("ascii"),
        "poses": base64.b64encode(poses.tobytes()).decode("ascii"),
        "picture": data_url(picture),
        "tissue": overlay,
    }


def _overlay(mosaic: Mosaic, tissue: TissueMap, colours: Mapping[str, str], side: int) -> Array:
    """The tissue map as blue, green, red and opacity, no larger than `side`."""
    factor = min(side / max(mosaic.image.shape), 1)
    size = [max(round(length * factor), 1) for length in mosaic.image.shape[::-1]]
    matrix = np.array([[1, 0, 0.5], [0, 1, 0.5]]) / (factor * tissue.cell) - [0, 0, 0.5]

    def enlarged(cells: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        smooth = cv2.GaussianBlur(cells.astype(np.float32), (0, 0), 1.0)
        return cv2.warpAffine(smooth, matrix, size, None, flags, cv2.BORDER_REPLICATE)

    overlay, best = np.zeros((size[1], size[0], 4), np.uint8), np.zeros(size[::-1], np.float32)
    for n in np.unique(tissue.probabilities.argmax(axis=2)):
        probability = enlarged(tissue.probabilities[..., n])
        overlay[probability > best] = (*bgr(colours[tissue.classes[n]]), round(255 * _TINT))
        np.maximum(best, probability, out=best)
    period = max(round(np.ptp(mosaic.outline) * factor / 14), 6)
    stripes = np.add.outer(np.arange(size[1]), np.arange(size[0])) % period < max(period / 8, 1)
    overlay[stripes & (enlarged(tissue.uncertain) > 0.5)] = (255, 255, 255, 190)
    overlay[cv2.resize(mosaic.image, size, interpolation=cv2.INTER_NEAREST) == 0] = 0
    return overlay
