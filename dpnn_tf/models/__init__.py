"""Keras layers, the three parts of a network, and the pretraining loss.

Importing this package registers the layers, so that ``keras.models.load_model`` knows them.
"""

from dpnn_tf.models import batch_norm, downsampling, emphasis, profiles, standardising, winograd

__all__ = ["batch_norm", "downsampling", "emphasis", "profiles", "standardising", "winograd"]
