"""`dpnn app` over many uploads of a brain DICOM series: the wait for its page, and the memory.

The series has 256 x 256 x 109 voxels and a tilted head. The model is an untrained default ensemble
on the paper's grid. The wait is from the end of the upload to the page's arrival. Linux only.

    python -m benchmarks.app [UPLOADS]
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from nibabel.processing import resample_from_to

from benchmarks.ensembles import export_ensemble, simulated_volumes
from benchmarks.processes import DPNN, memory_mb
from data_tools.simulator.scans import Simulator
from serving.runtime import load_tensorflow
from tests.synthetic.dicom import write_dicom

SHAPE, VOXEL_MM = (256, 256, 109), np.array([1.3, 1.3, 2.0])
UPLOADS, READINGS = 200, 10


def make_inputs(folder: Path) -> None:
    load_tensorflow()
    export_ensemble("default", simulated_volumes(), folder / "model")
    brain = Simulator().scan("PD", np.random.default_rng(1))
    tilted = euler2mat(z=0.1, x=0.25) * VOXEL_MM
    in_mni = from_matvec(tilted, np.array([0, -18, 10]) - tilted @ SHAPE / 2)
    voxels = resample_from_to(brain, (SHAPE, in_mni), order=1).get_fdata()
    in_scanner = from_matvec(np.diag(VOXEL_MM), [-160, -300, -700])
    write_dicom(nib.Nifti1Image(voxels, in_scanner), folder / "series", PatientID="1")


def ask(method: str, url: str, body: bytes | None = None) -> bytes:
    with urlopen(Request(url, body, method=method)) as reply:
        return reply.read()


def seconds_to_page(app: str, files: dict[str, bytes]) -> float:
    size = sum(map(len, files.values()))
    upload = app + json.loads(ask("POST", f"{app}/uploads/{len(files)}/{size}"))["url"]
    for name, content in files.items():
        ask("PUT", f"{upload}?name=SE1/{name}", content)
    started = time.perf_counter()
    (scan,) = json.loads(ask("POST", upload))["scans"]
    page = ask("GET", app + scan)
    assert b'id="viewer"' in page and b"Not classified" not in page, "the scan was refused"
    return time.perf_counter() - started


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(folder: Path, uploads: int) -> None:
    files = {file.name: file.read_bytes() for file in (folder / "series").iterdir()}
    command = [DPNN, "app", folder / "model", "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            app = server.stdout.readline().split()[-1].rstrip("/")
            waits, cpu_at_start = [], cpu_seconds(server.pid)
            for number in range(1, uploads + 1):
                waits.append(seconds_to_page(app, files))
                if number == 1 or number % max(uploads // READINGS, 1) == 0:
                    print(f"After {number}: {memory_mb(server.pid, 'VmRSS'):.0f} MB", flush=True)
            cpu = (cpu_seconds(server.pid) - cpu_at_start) / uploads
        finally:
            server.terminate()
    print(f"CPU time for an upload, receiving it included: {cpu:.2f} s")
    print(f"Wait: first {waits[0]:.2f} s, median {np.median(waits):.2f} s, most {max(waits):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        maker = multiprocessing.get_context("spawn").Process(
            target=make_inputs, args=[Path(scratch)]
        )
        maker.start()
        maker.join()
        measure(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else UPLOADS)
