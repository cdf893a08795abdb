"""Small sets to train tissue models on, and to try them on."""

from endosift.io.labels import read_labels
from endosift.io.readers import open_recording
from endosift.models.tissue_recipes import TissueRecipe
from endosift.pipeline.tasks import Workers
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation
from endosift.training.dataset import Dataset
from endosift.training.tissue.fit import train_tissue

_CLEAN = {"size": 256, "noise_share": 0, "motion_share": 0, "paces": ("fast",)}


def simulated_rows(folder, tissues, n_frames=16):
    """The label rows of two new patients of each tissue."""
    settings = Simulation(2 * len(tissues), n_frames, tissues=tissues, seed=3, **_CLEAN)
    simulate_cohort(folder, settings)
    return read_labels(folder / "tissue.csv")


def simulated_stills(tissues, n_patients):
    """Frames, with their tissue, of patients that `simulated_rows` does not hold."""
    settings = Simulation(n_patients, 8, tissues=tissues, seed=4, **_CLEAN)
    frames = (frame for n in range(n_patients) for frame in simulate_frames(settings, n))
    return [(frame.pixels, frame.truth.tissue) for frame in frames][::2]


def read_stills(rows):
    stills = []
    for row in rows:
        with open_recording(row.path) as recording:
            stills.append(recording.frame(0).pixels)
    return stills


def train_on(rows, **recipe):
    fit, _ = train_tissue(Dataset.of(rows, workers=Workers(1)), TissueRecipe(**recipe))
    return fit.model
