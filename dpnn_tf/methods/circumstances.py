"""What a method's description needs to know besides its config."""

from dataclasses import dataclass

from data_tools.scan.settings import Modality


@dataclass(frozen=True)
class Circumstances:
    modality: Modality
    unlabelled_scans: int
    pretrained_once: bool
