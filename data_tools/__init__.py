"""From a user's files to TFRecords. Only `records.dataset` imports TensorFlow."""
