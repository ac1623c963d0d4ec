"""This process's place among the workers of ``TF_CONFIG``, read before TensorFlow is loaded."""

import os
from typing import Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError

from data_tools.base.findings import refusal

Role = Literal["chief", "worker"]


class _Task(BaseModel):
    type: Role
    index: NonNegativeInt = 0


class _Cluster(BaseModel):
    cluster: dict[Role, list[str]]
    task: _Task


def is_clustered() -> bool:
    return os.environ.get("TF_CONFIG", "").strip() not in ("", "{}")


def is_assisting_worker() -> bool:
    """Tell whether this is a worker other than the chief, or refuse a mistaken ``TF_CONFIG``."""
    if not is_clustered():
        return False
    remedy = (
        'Write it as {"cluster": {"worker": ["HOST:PORT", ...]}, '
        '"task": {"type": "worker", "index": 0}}, or unset it.'
    )
    try:
        config = _Cluster.model_validate_json(os.environ["TF_CONFIG"])
    except ValidationError as error:
        mistake = error.errors()[0]
        where = " ".join(["TF_CONFIG", *map(str, mistake["loc"])])
        raise refusal(where, f"{mistake['msg']}.", remedy) from None
    task = config.task
    if task.index >= len(config.cluster.get(task.type, ())):
        problem = f"The cluster has no {task.type} {task.index}, counting from 0."
        raise refusal("TF_CONFIG", problem, remedy)
    return (task.type, task.index) != ("chief" if "chief" in config.cluster else "worker", 0)


def refuse_cluster(command: str) -> None:
    """Refuse ``TF_CONFIG`` for a command in which every worker would write."""
    if is_clustered():
        problem = f"`dpnn {command}` runs on one machine."
        raise refusal("TF_CONFIG", problem, "Unset it, or use plain `dpnn train`.")
