"""Plug your own local descriptor into a scikit-learn Pipeline, and compare it with dense SIFT.

The images are generated: each "patient" has a gain, a scale and a grain of their own.
"""

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from endosift.features.patches import frame_patches, unit_rows
from endosift.training.transformers import BagOfCodes, LocalDescriptor


def sorted_levels(image, patch=20, step=10, mask=None):
    """Describe each patch by 16 quantiles about its mean, which tell spots from waves."""
    values = frame_patches(image, patch, step, mask).reshape(-1, patch * patch)
    quantiles = np.quantile(values, np.linspace(0, 1, 16), axis=1).T
    return unit_rows(quantiles - values.mean(axis=1, keepdims=True))


def generate_cohort(n_patients=8, n_frames=6, size=96):
    """Return frames masked to a disc, their labels, and their patients."""
    rng = np.random.default_rng(0)
    y, x = np.indices((size, size)) - size / 2
    outside = np.hypot(x, y) > size / 2
    frames, labels, patients = [], [], []
    for patient in range(n_patients):
        gain, blur, grain = rng.uniform(50, 200), rng.uniform(1, 2), rng.uniform(0.1, 0.4)
        for label in ("spots", "waves") * (n_frames // 2):
            seeds = rng.random(x.shape) < 0.02 if label == "spots" else rng.normal(size=x.shape)
            scene = gaussian_filter(seeds.astype(float), blur)
            image = gain * (scene / scene.std() + grain * rng.normal(size=x.shape))
            frames.append(np.ma.array(image, mask=outside))
            labels.append(label)
            patients.append(patient)
    return frames, labels, patients


def score(descriptor):
    """Balanced accuracy on unseen patients. The codebook is fitted inside each fold."""
    frames, labels, patients = generate_cohort()
    model = make_pipeline(LocalDescriptor(descriptor), BagOfCodes("lsc", n_words=32), LinearSVC())
    return cross_val_score(
        model, frames, labels, groups=patients, cv=GroupKFold(4), scoring="balanced_accuracy"
    ).mean()


if __name__ == "__main__":
    print(f"sorted levels: {score(sorted_levels):.2f}")
    print(f"dense SIFT: {score('sift'):.2f}")
