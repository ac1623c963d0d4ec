"""Copying a trained model to where a server watches for versions."""

import shutil
from pathlib import Path

from data_tools.base.shell import command_line
from serving.export.versions import MANIFEST_FILE, newest_version, next_version, verify

SERVING_IMAGE = "tensorflow/serving:2.21.0"
"""The release of TF Serving that is built from the TensorFlow that writes the exports."""


def publish(model: Path, base: Path) -> Path:
    """Copy the newest version in ``model``, usually a run folder, to ``base/<next version>``."""
    source = newest_version(model)
    _, manifest = verify(source)
    with next_version(base) as draft:
        for name in [*manifest.sha256, MANIFEST_FILE]:
            (draft.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, draft.folder / name)
        verify(draft.folder)
    return draft.folder


def serving_commands(base: Path) -> dict[str, str]:
    """Return shell commands that serve ``base`` on 127.0.0.1:8500, by the server each starts."""
    base = base.resolve()
    mount = f"type=bind,{_csv_field(f'source={base}')},target=/models/dpnn,readonly"
    # The image's own entry point is a script that passes no signal on, so Ctrl-C would do nothing.
    docker = ["docker", "run", "--rm", "--init", "--entrypoint", "tensorflow_model_server"]
    docker += ["--platform", "linux/amd64", "-p", "127.0.0.1:8500:8500", "--mount", mount]
    flags = ["--model_name=dpnn", "--model_base_path=/models/dpnn", "--max_num_load_retries=0"]
    return {
        "the embedded server": command_line(["dpnn", "serve", base]),
        "TF Serving": command_line([*docker, SERVING_IMAGE, *flags]),
    }


def _csv_field(text: str) -> str:
    """Quote one field of ``--mount``, which Docker reads as a row of CSV."""
    if "," in text or '"' in text:
        return '"' + text.replace('"', '""') + '"'
    return text
