"""A tiny stand-in for a trained ensemble, and one export of it that the tests share."""

import socket
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from data_tools.base.schema import PackedArray
from data_tools.scan.grid import MNI_GRID
from data_tools.scan.settings import Preprocessing
from serving.card import ModelCard, Provenance
from serving.export.publish import publish

GRID = MNI_GRID.with_voxel_size(10.0)
CLASSES = ("PD", "MSA", "Lähmung")


def phantoms(count, seed=0):
    """Noisy egg-shaped heads, brighter at the front, scaled by SPM's global mean."""
    x, y, z = GRID.axes_mm()
    head = np.exp(-(((x / 56) ** 2 + ((y + 18) / 70) ** 2 + ((z - 15) / 50) ** 2) ** 2)) * (
        1 + y / 200
    )
    noisy = head * np.random.default_rng(seed).normal(1, 0.1, (count, *GRID.shape))
    return np.array([v / v[v > v.mean() / 8].mean() for v in noisy], np.float32)


def build_network(seed=0):
    import keras

    keras.utils.set_random_seed(seed)
    volume = keras.Input(GRID.shape)
    maps = keras.layers.Conv2D(4, 3, padding="same")(keras.layers.Permute((2, 3, 1))(volume))
    maps = keras.layers.BatchNormalization(moving_mean_initializer="glorot_uniform")(maps)
    projection = keras.layers.Conv2D(2, 1, activation="sigmoid")(keras.layers.ReLU()(maps))
    logits = keras.layers.Dense(len(CLASSES))(keras.layers.Flatten()(projection))
    return keras.Model(volume, {"logits": logits, "projection": projection})


def build_card(modality="fdg", intensity="global_mean", min_confidence=0.0):
    return ModelCard(
        classes=CLASSES,
        preprocessing=Preprocessing(modality=modality, grid=GRID, intensity=intensity),
        min_confidence=min_confidence,
        target_error=0.05,
        typical_projections=dict.fromkeys(
            CLASSES, PackedArray.pack(np.zeros((*GRID.shape[1:], 2)))
        ),
        simulated=True,
        provenance=Provenance(
            recipe="stand-in",
            members=1,
            training_counts=dict.fromkeys(CLASSES, 10),
            accuracy=None,
            balanced_accuracy=None,
            macro_auc=None,
        ),
    )


@pytest.fixture(scope="session")
def export_stand_in(tmp_path_factory):
    """Exports with the given card settings, once each. Tests must not alter the folders."""
    made = {}

    def export(seed=0, **settings):
        from tests.synthetic.exports import export_network

        key = (seed, *sorted(settings.items()))
        if key not in made:
            network, card = build_network(seed), build_card(**settings)
            run = tmp_path_factory.mktemp("run")
            version, parts = export_network(network, card, phantoms(30), run / "model")
            made[key] = SimpleNamespace(
                network=network,
                card=card,
                parts=parts,
                mean=parts.statistics.mean,
                run=run,
                version=version,
            )
        return made[key]

    return export


@pytest.fixture(scope="session")
def model(export_stand_in):
    return export_stand_in()


@pytest.fixture(scope="session")
def generic_model(export_stand_in):
    """Other weights than `model`, for data that is not a brain."""
    return export_stand_in(seed=1, modality="generic", intensity="magnitude")


@pytest.fixture
def volumes():
    """Ordinary scans that the models have not seen."""
    return phantoms(5, seed=1)


@pytest.fixture
def base(model, tmp_path):
    """A folder of versions that a test may change; it starts with `model` as version 1."""
    return publish(model.run, tmp_path / "served").parent


@pytest.fixture
def unused_port():
    """Ours for the whole test, and nothing listens on it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def scan_files(volumes, tmp_path):
    """`volumes` as users store them: in other units, and right to left."""
    paths = [tmp_path / f"scan {number}.nii.gz" for number in range(len(volumes))]
    for path, volume in zip(paths, volumes, strict=True):
        image = nib.Nifti1Image(volume * 250, GRID.voxel_to_world)
        image.as_reoriented([[0, -1], [1, 1], [2, 1]]).to_filename(path)
    return paths
