import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.dpnn_tf.reports.conftest import browser  # noqa: F401

DPNN = Path(sys.executable).with_name("dpnn")
RELEASED = Path(__file__).parents[2] / "data_tools" / "scan" / "format_1"


@pytest.fixture(scope="session")
def released():
    """An FDG model that the first release trained, and some scans for it."""
    return SimpleNamespace(model=RELEASED / "run", scans=sorted((RELEASED / "scans").iterdir()))


@pytest.fixture(scope="session")
def start_app(released):
    """Runs `dpnn app` with its temporary files in a given folder."""

    @contextmanager
    def start(temporary):
        command = [DPNN, "app", released.model, "--port=0", "--no-browser"]
        environment = os.environ | {"TMPDIR": str(temporary)}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as app:
            try:
                url = app.stdout.readline().split()[-1]
                yield SimpleNamespace(url=url, process=app, temporary=temporary)
            finally:
                app.terminate()

    return start
