"""Copying a trained model to where a server watches for versions."""

import shlex
import shutil
from pathlib import Path

from serving.export.versions import MANIFEST_FILE, newest_version, next_version, verify

SERVING_IMAGE = "tensorflow/serving:2.20.0"


def publish(model: Path, base: Path) -> Path:
    """Copy the newest version in ``model``, usually a run folder, to ``base/<next version>``."""
    source = newest_version(model)
    _, manifest = verify(source)
    with next_version(base) as draft:
        for name in [*manifest.sha256, MANIFEST_FILE]:
            (draft.folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source / name, draft.folder / name)
        verify(draft.folder)
    return draft.folder


def serving_commands(base: Path) -> dict[str, str]:
    """Shell commands that serve ``base`` on 127.0.0.1:8500, by what each one starts."""
    base = base.resolve()
    # Docker reads --mount as a CSV row, so this quoting admits commas and colons in the path.
    source = f"source={base}".replace('"', '""')
    mount = f'type=bind,"{source}",target=/models/dpnn,readonly'
    docker = ["docker", "run", "--rm", "-p", "127.0.0.1:8500:8500", "--mount", mount]
    return {
        "the embedded server": shlex.join(["dpnn", "serve", str(base)]),
        "TF Serving": shlex.join([*docker, "-e", "MODEL_NAME=dpnn", SERVING_IMAGE]),
    }
