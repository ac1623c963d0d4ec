"""Process-wide settings for a program that only predicts. They would slow training down."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process_for_prediction() -> None:
    """Set this process up for prediction alone. Call it before TensorFlow is loaded."""
    # Exports run on the CPU, and TensorFlow would still reserve memory on every GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # Scans and members already run side by side; splitting their small operations only adds waits.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    # glibc gives each freed scan-sized buffer back to the kernel, and faulting the next one in
    # takes several times as long as filling it.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
