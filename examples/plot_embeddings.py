"""Plot what a tissue model sees in each frame, coloured by class and then by patient.

    python examples/plot_embeddings.py

Frames should gather by class. If they gather by patient instead, the features describe the probe
or the session more than the tissue, and the model will do worse on a new patient than it seems to.
"""

import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import endosift
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.settings import Simulation


def embed_study(table, model):
    """A vector for each clean frame of recordings of one class each, and its recording's row."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        recordings = {row["path"]: row for row in csv.DictReader(file)}
    vectors, rows = [], []
    for path, row in recordings.items():
        for frame in endosift.frames(table.parent / path):
            vectors.append(model.embed(frame))
            rows.append(row)
    return np.array(vectors), rows


def plot(points, rows):
    figure = Figure((10, 4.5), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("label", "patient"), strict=True):
        names = np.array([row[column] for row in rows])
        for name in np.unique(names):
            axes.scatter(*points[names == name].T, s=14, label=name)
        axes.set(title=f"By {column}", xlabel="First component", ylabel="Second component")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


if __name__ == "__main__":
    folder = Path("example-embeddings")
    tissues = ("epithelium", "nuclei", "whorls")
    settings = Simulation(n_patients=6, n_frames=16, size=256, tissues=tissues)
    simulate_cohort(folder / "study", settings, force=True)
    labels = folder / "study" / "tissue.csv"

    vectors, rows = embed_study(labels, endosift.train(labels))
    points = PCA(2).fit_transform(scale(vectors))
    plot(points, rows).savefig(folder / "embeddings.png", dpi=100)
    print(f"{len(vectors)} frames of {vectors.shape[1]} features: {folder / 'embeddings.png'}")
