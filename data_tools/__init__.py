"""From a user's files to TFRecords. Nothing here imports TensorFlow."""
