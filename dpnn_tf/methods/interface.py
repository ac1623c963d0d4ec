"""What a study asks of a method. It never needs to know which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from data_tools.base.progress import SILENT, Progress
from data_tools.records.index import PreparedData
from data_tools.scan.settings import Preprocessing
from dpnn_tf.config import Config
from dpnn_tf.methods.circumstances import Circumstances
from dpnn_tf.methods.folds import Fold, FoldResult
from dpnn_tf.models.network import Network

PATTERNS_FOLDER = "patterns"
SCORES_FILE = "scores.csv"
EXTRA_NAMES = (PATTERNS_FOLDER, SCORES_FILE)


class Method(ABC):
    """One way to classify prepared scans. Checkpoints and logs go under ``folder``."""

    def __init__(
        self, data: PreparedData, config: Config, folder: Path, progress: Progress = SILENT
    ) -> None:
        self.data, self.config, self.folder, self.progress = data, config, folder, progress

    @property
    def equal_prior(self) -> bool:
        """Whether it weights the classes equally, and so is calibrated to equally common ones."""
        return True

    @abstractmethod
    def fit(self, fold: Fold) -> FoldResult:
        """Learn from the fold's training scans, and score its test scans."""

    def write_extras(self, folds: Sequence[Fold], results: Sequence[FoldResult]) -> None:  # noqa: B027
        """Write any files that only this method has. Their names belong in `EXTRA_NAMES`."""

    @classmethod
    @abstractmethod
    def describe(cls, config: Config, circumstances: Circumstances) -> str:
        """Write the method's paragraph for a paper."""

    @classmethod
    def build(cls, config: Config, preprocessing: Preprocessing, classes: int) -> Network:
        """Build the Keras model that takes a fold's weights. Only exported methods need one."""
        raise NotImplementedError
