# %% [markdown]
# # From recordings to a validated model
#
# Run this file with Python, or cell by cell in Jupyter (through Jupytext), VS Code or Spyder. It
# simulates two small studies, so that it runs anywhere. For your own data, skip the first cell and
# point `labels` and `later_labels` at tables with the columns `path`, `label` and `patient`.

# %%
from pathlib import Path

import endosift
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.settings import Simulation

folder = Path("example-study")
small = {"n_frames": 20, "size": 256, "tissues": ("epithelium", "nuclei")}
recordings = simulate_cohort(folder / "study", Simulation(n_patients=6, **small), force=True)
later = simulate_cohort(folder / "later", Simulation(n_patients=2, seed=1, **small), force=True)
labels, later_labels = folder / "study" / "tissue.csv", folder / "later" / "tissue.csv"

# %% [markdown]
# ## Look at a recording
# Triage needs no training. It rejects noise and motion, and `frames` yields what is left.

# %%
results = endosift.analyze(recordings[0])
clean = list(endosift.frames(recordings[0]))
print(f"{len(clean)} distinct, clean frames among {len(results)}")

# %% [markdown]
# ## Would a model work on a new patient?
# Each patient is tested by a model that was trained on the others. In a notebook, end a cell with
# `evaluation` to see its tables.

# %%
evaluation = endosift.evaluate(labels, positive="nuclei", n_folds=3)
print(evaluation)
print("Report:", evaluation.save(folder / "evaluation", force=True))

# %% [markdown]
# ## Train on everyone, and keep the model

# %%
model = endosift.train(labels)
model.save(folder / "tissue.model", force=True)

# %% [markdown]
# ## Validate it on later patients
# This stops if it recognises a training frame. Here it also warns that both studies have a
# "patient-01", since it cannot know that they are different people.

# %%
validation = endosift.evaluate(later_labels, model=folder / "tissue.model", positive="nuclei")
validation.save(folder / "validation", force=True)
figures = validation.metrics["default"]
print(f"Sensitivity {figures['sensitivity']:.0%}, specificity {figures['specificity']:.0%}")
for row in validation.verdicts:
    print(f"{row['path']}: labelled {row['label']}, verdict {row['predicted']}")

# %% [markdown]
# ## Use it

# %%
for frame in list(endosift.frames(later[0], model))[:3]:
    print(f"Frame {frame.result.frame}: {frame.result.tissue}, {frame.result.confidence:.0%}")
