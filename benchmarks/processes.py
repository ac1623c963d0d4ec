"""Starting and measuring whole processes. This is not a benchmark itself."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

DPNN = str(Path(sys.executable).with_name("dpnn"))

# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode
seconds = time.perf_counter() - start
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, seconds, usage.ru_maxrss / 1e6, usage.ru_utime + usage.ru_stime)
"""


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    """Of the largest single process."""
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s, {self.peak_gb:.2f} GB"


def measure(command: list, status: int = 0, **options: object) -> Cost:
    """Run ``command``, which must end with ``status``. ``options`` are `subprocess.run`'s."""
    wrapped = [sys.executable, "-c", _MEASURE, *map(str, command)]
    ended = subprocess.run(wrapped, capture_output=True, text=True, **options)
    actual, *cost = map(float, ended.stdout.split())
    if actual != status:
        raise RuntimeError(ended.stderr)
    return Cost(*cost)


@contextmanager
def running(command: list, environment: dict[str, str]) -> Iterator[tuple[str, int]]:
    """Start a server that prints its ``grpc://`` address; yield ``HOST:PORT`` and its PID."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as server:
        try:
            said = []
            for line in server.stdout:
                if "grpc://" in line:
                    break
                said.append(line)
            else:
                raise RuntimeError(f"the server did not start:\n{''.join(said)}")
            yield line.partition("grpc://")[2].partition("/")[0], server.pid
        finally:
            server.terminate()


def memory_mb(pid: int, field: str) -> float:
    """``VmRSS`` (now) or ``VmHWM`` (the peak) of a process, on Linux."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024
