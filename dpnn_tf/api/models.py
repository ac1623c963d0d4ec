"""Opening a trained model, and moving it to another hospital."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from data_tools.base.progress import SILENT, Progress
from dpnn_tf.config import Overrides, load_config
from serving.runtime import load_tensorflow

if TYPE_CHECKING:
    import keras

    from dpnn_tf.adapting import AdaptedModel
    from dpnn_tf.prediction import Model
    from serving.connection import ConnectionOptions


def load_model(model: str | Path, *, connection: ConnectionOptions | None = None) -> Model:
    """Open a model for prediction.

    Parameters
    ----------
    model : str or Path
        A run folder, an exported model's folder, or ``grpc[s]://HOST:PORT/NAME``.
    connection : serving.connection.ConnectionOptions, optional
        The deadline and the certificates for a served model.

    Returns
    -------
    Model
        With its ``card``, ``predict`` and ``explain``.
    """
    from dpnn_tf.prediction import Model

    return Model(model, connection)


def load_network(run: str | Path, fold: int = 1) -> keras.Model:
    """Load one fold's trained network as a Keras model, to inspect, train further or save.

    Parameters
    ----------
    run : str or Path
        The folder of a `train`, or of one network in a `compare`.
    fold : int, optional
        Counting from 1.

    Returns
    -------
    keras.Model
        Not compiled. It maps prepared volumes ``[batch, x, y, z]`` to the calibrated probabilities
        that the fold gave in predictions.csv. Its parts are the layers ``front_end``,
        ``compression`` and ``classification``.
    """
    load_tensorflow()
    from dpnn_tf.study.fold_network import load_fold_network

    return load_fold_network(Path(run), fold)


def adapt(
    model: str | Path,
    source: str | Path,
    out: str | Path,
    *,
    config: str | Path = "default",
    overrides: Overrides = (),
    progress: Progress = SILENT,
) -> AdaptedModel:
    """Fit an FDG model to another hospital, from about 30 of that hospital's scans.

    Parameters
    ----------
    model : str or Path
        A run folder or an exported model's folder.
    source : str or Path
        A sheet or a folder of scans from one scanner: labelled, healthy or unlabelled.
    out : str or Path
        The new model's folder.
    config, overrides, progress
        As for `evaluate`.

    Returns
    -------
    AdaptedModel
        Its ``folder``, which is a model wherever one is asked for, its ``card``, and the findings
        about any ``refused`` scans, which were left out.
    """
    settings = load_config(config, overrides).data
    load_tensorflow()
    from dpnn_tf.adapting import adapt_model

    return adapt_model(Path(model), Path(source), Path(out), settings, progress)
