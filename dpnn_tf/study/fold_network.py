"""One fold's trained network, as a Keras model to go on with."""

from pathlib import Path

import keras

from data_tools.base.findings import refusal
from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import CONFIG_FILE, load_config
from dpnn_tf.methods.folds import FoldResult
from dpnn_tf.methods.table import Plan
from dpnn_tf.study.cross_validation import FOLDS_FOLDER
from dpnn_tf.study.description import DESCRIPTION_FILE, StudyDescription


def load_fold_network(run: Path, fold: int) -> keras.Model:
    """Rebuild the network of a fold, counting from 1, from volumes to calibrated probabilities."""
    description = StudyDescription.read(run / DESCRIPTION_FILE)
    if description.kind == "evaluation" or description.baseline:
        raise refusal(run, "No network was trained here.", "Give the --out of `dpnn train`.")
    file = run / FOLDS_FOLDER / f"fold-{fold}.npz"
    if not file.is_file():
        raise refusal(run, f"It has no finished fold {fold}.", "Count from 1, or finish the run.")
    config, result = load_config(run / CONFIG_FILE), FoldResult.load(file)
    preprocessing = Preprocessing(
        modality=description.modality, grid=description.grid, intensity=description.intensity
    )
    network = Plan(config).entry.load().build(config, preprocessing, len(description.classes))
    network.set_weights(result.weights)
    return network.classifier(result.temperature)
