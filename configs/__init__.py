"""The built-in recipes, installed as ``dpnn_tf.configs``."""
