"""The table of methods. To add one, write its module and give it a line here.

Reading the table loads no method, so that a mistake in a config is named at once.
"""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

from data_tools.base.findings import refusal
from dpnn_tf.config import Config
from serving.runtime import load_tensorflow

if TYPE_CHECKING:
    from dpnn_tf.methods.interface import Method


@dataclass(frozen=True)
class Entry:
    implementation: str
    """The class, in ``dpnn_tf.methods``, that builds, trains, exports and describes the method."""
    is_network: bool = True
    """A network is chosen by ``network.kind``, and a baseline by its name in ``--methods``."""
    projects: bool = True
    """Whether it has a projection, which can be pretrained and shown."""
    exported: bool = True
    needs_fdg: bool = False

    def load(self) -> type["Method"]:
        load_tensorflow()
        return pkgutil.resolve_name(f"dpnn_tf.methods.{self.implementation}")


METHODS = {
    "deviation": Entry("deviation:Deviation"),
    "paper": Entry("paper:Paper"),
    "resnet3d": Entry("resnet3d:ResNet3d", projects=False),
    "tensor-svm": Entry("tensor_svm:TensorSvm", is_network=False, projects=False, exported=False),
    "ssm-pca": Entry("ssm_pca:SsmPca", is_network=False, projects=False),
    "regions": Entry("regions:Regions", is_network=False, projects=False, needs_fdg=True),
}


@dataclass(frozen=True)
class Plan:
    """What a study trains: the network of its config, or a baseline on that config's folds."""

    config: Config
    baseline: str | None = None

    @property
    def entry(self) -> Entry:
        return METHODS[self.baseline or self.config.network.kind]


def check_network(config: Config) -> None:
    """Refuse a ``network.kind`` that is not in the table, or cannot be pretrained as asked."""
    kinds = [name for name, entry in METHODS.items() if entry.is_network]
    kind = config.network.kind
    if kind not in kinds:
        raise refusal("config key network.kind", f"It is {kind!r}.", f"Choose {', '.join(kinds)}.")
    if not METHODS[kind].projects and config.pretraining.loss != "none":
        raise refusal("config", f"{kind} has no projection, so pretraining.loss must be none.", "")
