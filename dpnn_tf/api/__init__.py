"""dpnn-tf from Python. The command line is a thin layer on these functions.

``config`` is a recipe's name or a YAML file, and ``overrides`` are like ``{"study.seed": 3}``.
What cannot be used raises `RefusalError`, whose ``findings`` name each cause and its remedy.
Heavy libraries are imported only once the arguments have been checked.
"""

from data_tools.base.findings import RefusalError
from dpnn_tf.api.cohorts import open_data, prepare, quantify
from dpnn_tf.api.models import adapt, load_model, load_network
from dpnn_tf.api.studies import compare, evaluate, evaluate_comparison, train, train_fold

__all__ = [
    "RefusalError",
    "adapt",
    "compare",
    "evaluate",
    "evaluate_comparison",
    "load_model",
    "load_network",
    "open_data",
    "prepare",
    "quantify",
    "train",
    "train_fold",
]
