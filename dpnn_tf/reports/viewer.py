"""nilearn's slice viewer, made to work offline inside a page of ours."""

import re
import warnings
from dataclasses import dataclass

import nibabel as nib
import numpy as np
from matplotlib.colors import ListedColormap
from nilearn.plotting import view_img

from data_tools.scan.resampling import resample
from data_tools.scan.volume import Volume
from dpnn_tf.reports.brain_maps import Overlay
from dpnn_tf.reports.colours import FAINT, Scale

_SHARP_SIDE = 120
"""The crosshair is a voxel wide, so a coarse grid is refined to at most this many a side."""
_STYLE = (
    "<style>body{margin:0;background:#000;color:#ccc;font:13px sans-serif}p{margin:10px}</style>"
)
# Options of the viewer's script that nilearn does not pass on. Its own crosshair is a solid blue,
# which would read as evidence.
_OPTIONS = '"smooth": true, "colorCrosshair": "#ffffff60", "sizeFont": 0.04, '


@dataclass(frozen=True)
class Viewer:
    document: str
    """A whole HTML page, for an iframe."""
    height_per_width: float
    """Of the slices and their coordinates; a slider lies below them."""


def slice_viewer(overlay: Overlay, scale: Scale) -> Viewer:
    """It opens where the evidence for the predicted class is strongest."""
    peak = np.unravel_index(overlay.evidence.argmax(), overlay.evidence.shape)
    peak_mm = nib.affines.apply_affine(overlay.grid.voxel_to_world, peak)
    zoom = max(_SHARP_SIDE // max(overlay.grid.shape), 1)
    grid = overlay.grid.with_voxel_size(overlay.grid.voxel_mm / zoom)
    grey, evidence = (
        resample(Volume(array.astype(np.float32), overlay.grid.voxel_to_world), grid)
        for array in (overlay.grey, overlay.evidence)
    )
    # nilearn takes zeros for missing, and stretches the rest: the corner fixes white.
    background = grey + 1e-3
    background[0, 0, 0] = 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About masked arrays and empty maps.
        view = view_img(
            nib.Nifti1Image(evidence, grid.voxel_to_world),
            nib.Nifti1Image(background, grid.voxel_to_world),
            cut_coords=peak_mm,
            cmap=ListedColormap(scale.colours(np.linspace(0, 1, 256))),
            vmax=scale.limit,
            threshold=FAINT / 2 * scale.limit,
            colorbar=False,
            black_bg=True,
            dim=0,
            resampling_interpolation="nearest",
        )
    # The one link is to a remote icon.
    document = re.sub(r"<link\b[^>]*>", "", view.get_standalone())
    document = document.replace("</head>", f"{_STYLE}</head>", 1)
    document = document.replace('"crosshair":', f'{_OPTIONS}"crosshair":', 1)
    x, y, z = overlay.grid.shape
    return Viewer(document, 1.1 * max(y, z) / (2 * x + y))
