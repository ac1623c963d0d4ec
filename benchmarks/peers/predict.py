"""``KIND TEMPLATE OUT MODEL SCAN...``: register in threads, and call ``model.predict``."""

import sys

import keras
import numpy as np

import dpnn_tf.models  # noqa: F401  Keras must know our layers.
from benchmarks.peers.affine import registered

kind, template, out, model_file, *paths = sys.argv[1:]
model = keras.saving.load_model(model_file, compile=False)
outputs = model.predict(np.stack(list(registered(paths, template, kind))), verbose=0)
np.savetxt(out, outputs["probabilities"], delimiter=",")
