"""``KIND TEMPLATE OUT SCAN...``: register, factorise with tensorly, and write TFRecords."""

import sys

import numpy as np
import tensorflow as tf
from tensorly.decomposition import partial_tucker

from benchmarks.peers.affine import registered

kind, template, out, *paths = sys.argv[1:]
with tf.io.TFRecordWriter(out) as writer:
    for path, volume in zip(paths, registered(paths, template, kind), strict=True):
        (core, _), _ = partial_tucker(volume, rank=[1], modes=[0], n_iter_max=0)
        target = np.float32(core[0] * np.sign(core.sum()))
        values = {"subject": path.encode(), "x": volume.tobytes(), "y": target.tobytes()}
        features = {
            name: tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
            for name, value in values.items()
        }
        example = tf.train.Example(features=tf.train.Features(feature=features))
        writer.write(example.SerializeToString())
