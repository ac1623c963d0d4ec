"""Process-wide settings for a program that only predicts. They would slow training down."""

import os


def tune_process_for_prediction() -> None:
    """Set this process up for prediction alone. Call it before TensorFlow is loaded."""
    # Exports run on the CPU, and TensorFlow would still reserve memory on every GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # Scans and members already run side by side; splitting their small operations only adds waits.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
