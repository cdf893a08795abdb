"""Choosing the training frames whose pictures a model keeps, if asked, to show beside verdicts."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from endosift._types import Array
from endosift.models.evidence import Atlas, atlas_picture
from endosift.models.tissue import TissueModel
from endosift.training.dataset import Dataset, LabelledRecording, column
from endosift.training.tissue.frames import TissueFrames

_SIZE = 600


def collect_atlas(
    dataset: Dataset, model: TissueModel, frames: TissueFrames, labels: Array
) -> Atlas:
    """An even share of frames from each class of each patient, among those with a label from 0."""
    groups = defaultdict(list)
    for n in np.flatnonzero(labels >= 0):
        groups[frames.examples[n].patient, labels[n]].append(n)
    share = max(1, _SIZE // len(groups))
    chosen = sorted(n for own in groups.values() for n in own[:: -(-len(own) // share)])
    examples = [frames.examples[n] for n in chosen]
    wanted = {(example.recording, example.frame) for example in examples}
    recordings = [
        dataset.recordings[number] for number in sorted({example.recording for example in examples})
    ]
    pictures = dataset.map("Collecting the atlas", partial(_pictures, wanted), recordings)
    patients = np.unique(column(examples, "patient"), return_inverse=True)[1]
    return Atlas(
        model.novelty.embed(frames.features[model.encoder][chosen]).astype(np.float32),
        labels[chosen].astype(np.int32),
        np.random.default_rng(model.recipe.seed)
        .permutation(patients.max() + 1)[patients]
        .astype(np.int32),
        np.array(pictures),
    )


def _pictures(wanted: set[tuple[int, int]], recording: LabelledRecording) -> Iterator[Array]:
    return (
        atlas_picture(view)
        for example, view in recording.views()
        if (example.recording, example.frame) in wanted
    )
