"""Train your own PyTorch network on clean frames, and compare it fairly with endosift's model.

    python examples/pytorch_training.py

It needs torch and pandas, and runs on a simulated study. For your own, give `compare` a data frame
with the columns `path`, `label` and `patient`, and one row for each recording.
"""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import StratifiedGroupKFold
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import endosift
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.settings import Simulation

SIDE = 64


def clean_frames(labels):
    """The recordings' clean frames as one tensor, and a table that says where each is from."""
    images, rows = [], []
    for recording in labels.itertuples():
        for frame in endosift.frames(recording.path):
            images.append(standardised(frame.pixels, frame.mask))
            rows.append((recording.path, frame.result.frame, recording.label))
    table = pd.DataFrame(rows, columns=["path", "frame", "label"])
    return torch.from_numpy(np.stack(images))[:, None], table


def standardised(pixels, mask):
    """Only the pixels inside the mask are tissue, so only they set the brightness and contrast."""
    image = (pixels - pixels[mask].mean()) / pixels[mask].std() * mask
    return cv2.resize(image.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def train_network(images, targets, n_classes, n_epochs=20):
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, stride=2), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, n_classes)),
    )
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    batches = DataLoader(TensorDataset(images, targets), batch_size=16, shuffle=True)
    for _ in range(n_epochs):
        for batch, truth in batches:
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(batch), truth).backward()
            optimiser.step()
    return network.eval()


def compare(labels):
    # Frames of one patient resemble each other, so whole patients are held out, never frames.
    folds = StratifiedGroupKFold(3).split(labels, labels["label"], groups=labels["patient"])
    training, test = (labels.iloc[rows] for rows in next(folds))
    classes = sorted(set(labels["label"]))

    images, table = clean_frames(training)
    targets = torch.tensor([classes.index(label) for label in table["label"]])
    network = train_network(images, targets, len(classes))

    images, table = clean_frames(test)
    with torch.no_grad():
        table[[f"p_{name}" for name in classes]] = network(images).softmax(dim=1).numpy()
    return endosift.evaluate(test, model=endosift.train(training), scores={"network": table})


def simulated_labels(folder):
    settings = Simulation(n_patients=6, n_frames=20, size=256, tissues=("epithelium", "nuclei"))
    simulate_cohort(folder, settings, force=True)
    labels = pd.read_csv(folder / "tissue.csv")[["path", "label", "patient"]].drop_duplicates()
    return labels.assign(path=[str(folder / path) for path in labels["path"]])


if __name__ == "__main__":
    evaluation = compare(simulated_labels(Path("example-pytorch", "study")))
    print(evaluation)
    print("Report:", evaluation.save(Path("example-pytorch", "evaluation"), force=True))
