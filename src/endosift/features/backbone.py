"""Features from the middle of a pretrained network."""

from __future__ import annotations

import inspect
import json
import math
import threading
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.features.backbone_weights import Pin, find_weights

SIDE = 140

_LARGEST_SIDE = 448
_DEPTH = 2 / 3
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


class _DeepEnough(Exception):
    """Ends a forward pass once the blocks that are read have run."""


class Backbone:
    """A vision transformer or convolutional network, run two thirds of the way through.

    It uses a CUDA or Apple GPU where there is one, and may be shared between threads.
    """

    def __init__(self, folder: Path) -> None:
        import torch

        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        if torch.backends.mps.is_available():
            self._device = "mps"
        self._network = _load(folder).float().eval().to(self._device)
        if self._device == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
            _pack_weights(self._network)
        self._mean, self._deviation = _normalisation(folder)
        patch = getattr(self._network.config, "patch_size", None)
        self._patch = patch if isinstance(patch, int) else 1
        accepted = inspect.signature(self._network.forward).parameters
        self._options = dict.fromkeys({"interpolate_pos_encoding"} & set(accepted), True)
        self._lock = threading.Lock()
        self._outputs: list[Any] = []
        for block in _blocks_read(self._network):
            block.register_forward_hook(self._take)
        image = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
        maps, again = (self.maps(image, np.ones(image.shape, bool), 1)[0] for _ in range(2))
        # ViT-MAE, for one, shuffles and drops its tokens even when it is not training.
        if not np.allclose(maps[-1], again[-1], atol=0.01):
            raise InputError("it gives other features each time for the same image")
        self.n_features = sum(grid.shape[2] for grid in maps)

    def maps(self, image: Array, mask: Mask, zoom: float) -> tuple[list[Array], Crop]:
        """Two blocks' (rows, columns, channels) outputs for an image of 0 to 1, and where they lie.

        `zoom` is the number of the network's pixels to one of the image's.
        """
        crop = Crop(mask, zoom, self._patch)
        grey = np.float32(image[mask].mean())
        square = crop.cut(np.where(mask, image, grey) - grey, crop.input_side) + grey
        return [_as_grid(output) for output in self._run(square)], crop

    def _run(self, square: Array) -> list[Array]:
        import torch

        pixels = torch.from_numpy((square - self._mean) / self._deviation)[None].to(self._device)
        with self._lock, torch.inference_mode():
            self._outputs.clear()
            with suppress(_DeepEnough):
                self._network(pixel_values=pixels, **self._options)
            return [output[0].cpu().numpy() for output in self._outputs]

    def _take(self, block: Any, inputs: Any, output: Any) -> None:
        self._outputs.append((output[0] if isinstance(output, tuple) else output).clone())
        if len(self._outputs) == 2:
            raise _DeepEnough


class Crop:
    """The square of an image that the network sees, set by the mask's centre and spread.

    It is all of a square field, and 0.87 of a disc's diameter, which leaves little rim in view.
    """

    def __init__(self, mask: Mask, zoom: float, patch: int) -> None:
        moments = cv2.moments(mask.astype(np.uint8))
        area = moments["m00"]
        extent = math.sqrt(12 * max(moments["mu20"], moments["mu02"]) / area + 1)
        self.input_side = patch * max(2, round(min(extent * zoom, _LARGEST_SIDE) / patch))
        self._side = max(1, round(self.input_side / zoom))
        self._corner = [round(moments[m] / area - (self._side - 1) / 2) for m in ("m10", "m01")]

    def cut(self, image: Array, size: int) -> Array:
        """The crop's part of an image, 0 beyond it, as `size` by `size` float32."""
        shift = np.column_stack([np.eye(2), np.negative(self._corner)])
        square = cv2.warpAffine(image.astype(np.float32), shift, (self._side, self._side))
        method = cv2.INTER_AREA if size < self._side else cv2.INTER_CUBIC
        return cv2.resize(square, (size, size), interpolation=method)

    def pool(self, maps: list[Array], mask: Mask) -> Array:
        """Each map's mean over the places inside `mask`, end to end."""
        shares = [self.cut(mask, len(grid)).clip(1e-6, 1) for grid in maps]
        means = [np.tensordot(w / w.sum(), grid) for w, grid in zip(shares, maps, strict=True)]
        return np.concatenate(means)


@lru_cache(maxsize=2)
def load_backbone(pin: Pin) -> Backbone:
    """The pinned network, loaded once in a process.

    Raises
    ------
    InputError
        If its files are missing or changed, or it is not a repeatable network for images.
    """
    folder = find_weights(pin)
    try:
        return Backbone(folder)
    except Exception as error:  # Each architecture fails in its own way.
        cause = str(error).strip().partition("\n")[0].split(". ")[0] or type(error).__name__
        raise InputError(
            f"the backbone cannot be used: {cause}. Give a vision transformer or convolutional "
            "network that is built into transformers."
        ) from error


def _load(folder: Path) -> Any:
    from transformers import AutoModel
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        network, report = AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    # Missing weights are drawn at random, differently in each process. The pooler never runs.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"its weights lack {missing[0]}")
    return getattr(network, "vision_model", network)


def _pack_weights(network: Any) -> None:
    """Run linear layers through oneDNN on weights that are laid out once, as torch.compile does.

    With only a hundred tokens, laying them out in every call costs a fifth of the time.
    """
    import torch

    onednn = torch.ops.mkldnn
    for layer in network.modules():
        if type(layer) is torch.nn.Linear:
            packed = onednn._reorder_linear_weight(layer.weight.detach(), (SIDE // 14) ** 2)
            layer.forward = partial(_packed_linear, onednn._linear_pointwise, packed, layer.bias)


def _packed_linear(operator: Any, weights: Any, bias: Any, inputs: Any) -> Any:
    return operator(inputs, weights, bias, "none", [], "")


def _normalisation(folder: Path) -> list[Array]:
    path = folder / "preprocessor_config.json"
    stated = json.loads(path.read_bytes()) if path.is_file() else {}
    return [
        np.array(stated.get(key) or usual, np.float32).reshape(-1, 1, 1)
        for key, usual in _IMAGENET.items()
    ]


def _blocks_read(network: Any) -> list[Any]:
    """Two in a row of the network's blocks or stages, which are the list with most weights."""
    import torch

    lists = [part for part in network.modules() if isinstance(part, torch.nn.ModuleList)]
    blocks = max(lists, key=lambda part: sum(weights.numel() for weights in part.parameters()))
    end = max(2, round(_DEPTH * len(blocks)))
    return [blocks[end - 2], blocks[end - 1]]


def _as_grid(output: Array) -> Array:
    """Tokens or a feature map as (rows, columns, channels), each place standardised."""
    if output.ndim == 2:
        side = math.isqrt(len(output))
        # Class and register tokens come first.
        grid = output[-side * side :].reshape(side, side, -1)
    else:
        grid = output.transpose(1, 2, 0) if output.shape[1] == output.shape[2] else output
    grid = grid - grid.mean(axis=2, keepdims=True)
    standardised: Array = grid / np.sqrt(np.square(grid).mean(axis=2, keepdims=True) + 1e-12)
    return standardised
