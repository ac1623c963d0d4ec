"""``python -m dpnn_tf.train DATA --out RUN``, the same as ``dpnn train``."""

import sys

from dpnn_tf.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
