"""Process-wide settings of the commands. A library would have no right to make them."""

import atexit
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Set up the interpreter and the allocator for work on scans."""
    # The last collections would take a second over TensorFlow's objects, only to end the process.
    atexit.register(gc.freeze)
    # glibc gives each freed scan-sized buffer back to the kernel, and faulting the next one in
    # takes several times as long as filling it.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


def collect_garbage_rarely() -> None:
    """Suit the collector to tracing graphs, which makes many objects that last."""
    gc.set_threshold(100_000)
