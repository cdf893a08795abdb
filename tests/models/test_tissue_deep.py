"""The deep method: with tiny random networks for the plumbing, and DINOv2 for what it finds."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from frame_changes import agreement, halved, rotated
from tissue_sets import read_stills, simulated_rows, simulated_stills, train_on

from endosift.errors import InputError, MissingExtraError
from endosift.features import backbone_weights
from endosift.features.backbone import Crop, load_backbone
from endosift.features.backbone_weights import FOLDER_VARIABLE, Pin, find_weights, pin_weights
from endosift.geometry.field import Field, disc_mask
from endosift.geometry.view import View
from endosift.io.labels import read_labels
from endosift.models.loading import load_model

TISSUES = ("epithelium", "nuclei")
_SMALL = {"hidden_size": 16, "num_hidden_layers": 6, "num_attention_heads": 2}
_STAGES = {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}
NETWORKS = {
    "Dinov2": _SMALL,
    "Dinov2WithRegisters": _SMALL,
    "ViT": _SMALL | {"intermediate_size": 16},
    "CLIPVision": _SMALL | {"intermediate_size": 16},
    "Swin": {"embed_dim": 4, "depths": [1] * 4, "num_heads": [1] * 4, "window_size": 2},
    "ResNet": _STAGES,
    "ConvNext": _STAGES,
}


@pytest.fixture
def assets(tmp_path, monkeypatch):
    """A cache of the test's own for copies of local networks."""
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    load_backbone.cache_clear()
    return tmp_path / "assets"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return simulated_rows(tmp_path_factory.mktemp("deep") / "cohort", TISSUES, n_frames=6)


def save_network(folder, name="Dinov2"):
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{name}Config")(**NETWORKS[name])
    network = getattr(transformers, f"{name}Model")(config).eval()
    network.save_pretrained(folder)
    return network


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(backbone_weights, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="deep"):
        pin_weights("facebook/dinov2-small")


def test_a_digest_cannot_name_another_folder():
    with pytest.raises(InputError, match="digest"):
        Pin("../weights")


def test_the_window_is_all_of_a_square_and_the_middle_of_a_disc():
    image = np.random.default_rng(0).random((140, 140), np.float32)
    np.testing.assert_allclose(Crop(image >= 0, 1, 14).cut(image, 140), image, atol=1e-6)
    disc = disc_mask((200, 260), 150, 100, 80.8)
    seen = Crop(disc, 1, 14).cut(disc, 140)
    assert Crop(disc, 1, 14).input_side == 140 and 0.92 < seen.mean() < 0.95
    assert abs(seen - seen[::-1, ::-1]).mean() < 0.01


@pytest.mark.extras
@pytest.mark.parametrize("name", NETWORKS)
def test_transformers_and_convolutional_networks_give_two_maps(name, tmp_path, assets):
    save_network(tmp_path / "net", name)
    backbone = load_backbone(pin_weights(str(tmp_path / "net")))
    image, mask = np.random.default_rng(0).random((150, 200), np.float32), np.ones((150, 200), bool)
    maps, window = backbone.maps(image, mask, 0.7)
    assert len(maps) == 2 and all(4 <= len(grid) == grid.shape[1] for grid in maps)
    assert np.isfinite(window.pool(maps, mask)).all()


@pytest.mark.extras
def test_maps_are_the_hidden_states_two_thirds_of_the_way(tmp_path, assets):
    import torch

    network = save_network(tmp_path / "net")
    normalisation = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "net" / "preprocessor_config.json").write_text(json.dumps(normalisation))
    image = np.random.default_rng(0).random((140, 140), np.float32)
    maps, _ = load_backbone(pin_weights(str(tmp_path / "net"))).maps(image, image >= 0, 1)
    pixels = torch.from_numpy((image - 0.5) / 0.25).expand(1, 3, -1, -1)
    states = network(pixels, output_hidden_states=True).hidden_states
    for grid, state in zip(maps, states[3:5], strict=True):
        expected = torch.nn.functional.layer_norm(state[0, 1:], [16], eps=1e-12).detach()
        np.testing.assert_allclose(grid.reshape(100, 16), expected, atol=1e-3)


@pytest.mark.extras
def test_a_local_backbone_is_pinned_without_its_path(rows, tmp_path, assets, monkeypatch):
    folder, path = tmp_path / "private-name", tmp_path / "deep.model"
    save_network(folder)
    trained = train_on(rows, method="deep", backbone=str(folder))
    trained.save(path)
    with zipfile.ZipFile(path) as file:
        assert not any(b"private-name" in file.read(name) for name in file.namelist())
    pixels = simulated_stills(TISSUES, 1)[0][0]
    expected, moved = trained.predict(pixels).probabilities, folder.rename(tmp_path / "moved")

    def predict_afresh():
        load_backbone.cache_clear()
        return pickle.loads(pickle.dumps(load_model(path))).predict(pixels).probabilities

    np.testing.assert_allclose(predict_afresh(), expected)
    shutil.rmtree(assets)
    with pytest.raises(InputError, match=FOLDER_VARIABLE):
        predict_afresh()
    monkeypatch.setenv(FOLDER_VARIABLE, str(moved))
    np.testing.assert_allclose(predict_afresh(), expected)
    edit_config(moved, layer_norm_eps=0.1)
    with pytest.raises(InputError, match="missing or changed"):
        predict_afresh()


@pytest.mark.extras
def test_pickled_weights_are_refused(tmp_path, assets):
    save_network(tmp_path / "net")
    (tmp_path / "net" / "model.safetensors").rename(tmp_path / "net" / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        pin_weights(str(tmp_path / "net"))


@pytest.mark.extras
@pytest.mark.parametrize(
    "changes",
    [
        {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}},
        {"use_swiglu_ffn": True},
    ],
    ids=["own code", "missing weights"],
)
def test_unusable_networks_are_refused(changes, tmp_path, assets):
    save_network(tmp_path / "net")
    (tmp_path / "net" / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    edit_config(tmp_path / "net", **changes)
    with pytest.raises(InputError, match="cannot be used"):
        load_backbone(pin_weights(str(tmp_path / "net")))
    assert not (tmp_path / "ran").exists()


@pytest.mark.extras
def test_a_network_that_shuffles_its_tokens_is_refused(tmp_path, assets):
    from transformers import ViTMAEConfig, ViTMAEModel

    ViTMAEModel(ViTMAEConfig(**NETWORKS["ViT"])).save_pretrained(tmp_path / "net")
    with pytest.raises(InputError, match="other features each time"):
        load_backbone(pin_weights(str(tmp_path / "net")))


@pytest.mark.extras
def test_dinov2_works_offline_on_unseen_simulated_patients(rows, tmp_path, monkeypatch):
    train_on(rows, method="deep").save(tmp_path / "deep.model")
    load_backbone.cache_clear()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model = load_model(tmp_path / "deep.model")
    assert find_weights(model.encoder.pin).name == model.encoder.pin.revision
    stills = simulated_stills(TISSUES, 2)
    for pixels, tissue in stills:
        assert model.classes[model.predict(pixels).probabilities.argmax()] == tissue
    assert agreement(model, [pixels for pixels, _ in stills], rotated) == 1

    joined = np.hstack([stills[0][0][:, :128], stills[-1][0][:, 128:]])
    regions = model.evidence(View(joined, Field.disc((256, 256), 128, 128, 220)), "epithelium").map
    assert regions[:, :2].sum() > 0 > regions[:, 3:].sum()


@pytest.mark.extras
def test_dinov2_keeps_the_class_of_real_frames(data):
    rows = read_labels(data / "oesophagus" / "labels.csv")
    model = train_on([row for row in rows if row.fold not in "02"][::20], method="deep")
    frames = read_stills([row for row in rows if row.fold in "02"][::20])
    assert min(agreement(model, frames, change) for change in (rotated, halved)) >= 0.9
