"""What the FDG gate measures: the mean uptake of each region, and then of each tissue layer.

The layers are shells of the cerebrum at four depths, each split in three by the template's uptake.
They say little of disease. They vary little between the people of one hospital, and much between
scanners and reconstructions.
"""

from functools import cache

import numpy as np
import tensorflow as tf
from scipy import ndimage

from data_tools.scan.filters import averaging_matrix, filter_axes
from data_tools.scan.grid import Grid
from data_tools.scan.regions import region_weights, regions
from data_tools.scan.space.template import TEMPLATE_GRID, brain_mask, uptake_of

_SHELL_DEPTHS_MM = (6, 12, 20)
_UPTAKE_QUANTILES = (1 / 3, 2 / 3)
_LOWEST_MM = -10
LAYERS = (len(_SHELL_DEPTHS_MM) + 1) * (len(_UPTAKE_QUANTILES) + 1)

# These parts of a pattern may worsen apart, as they do in MSA-C and MSA-P. The cortex is the third.
_HINDBRAIN = ("cerebellum", "pons")
_DEEP_GREY = ("putamen", "caudate", "thalamus", "midbrain")


def measure(volumes: tf.Tensor, grid: Grid) -> tf.Tensor:
    """Give ``[batch, regions + LAYERS]`` for volumes on an MNI grid."""
    weights = region_weights(grid).tocoo()
    voxels = tf.reshape(volumes, [-1, weights.shape[1]])
    terms = tf.gather(voxels, weights.col.astype(np.int32), axis=1) * weights.data
    of_regions = tf.math.segment_sum(tf.transpose(terms), weights.row.astype(np.int32))

    starts = np.subtract(TEMPLATE_GRID.origin_mm, grid.origin_mm) / grid.voxel_mm
    step = TEMPLATE_GRID.voxel_mm / grid.voxel_mm
    matrices = [
        averaging_matrix(size, start, step, count)
        for size, start, count in zip(grid.shape, starts, TEMPLATE_GRID.shape, strict=True)
    ]
    layer_of = _layer_labels()
    coarse = tf.reshape(filter_axes(volumes, matrices, tf), [-1, layer_of.size])
    sums = tf.math.unsorted_segment_sum(tf.transpose(coarse), layer_of, LAYERS)
    of_layers = sums / np.bincount(layer_of[layer_of >= 0]).astype(np.float32)[:, None]
    means = tf.transpose(tf.concat([of_regions, of_layers], axis=0))
    return tf.ensure_shape(means, [None, len(regions()) + LAYERS])


def relative_to_cortex(means: tf.Tensor) -> tf.Tensor:
    cortex = pattern_parts()[2]
    level = tf.linalg.matvec(means, cortex / cortex.sum())
    return means / tf.maximum(level, 1e-30)[:, None]


@cache
def pattern_parts() -> np.ndarray:
    """Give ``[3, measures]``: 1 for the hindbrain's regions, the deep ones and the cortex's."""
    groups = [region.group for region in regions()]
    hindbrain, deep_grey = np.isin(groups, _HINDBRAIN), np.isin(groups, _DEEP_GREY)
    parts = np.array([hindbrain, deep_grey, ~(hindbrain | deep_grey)], np.float32)
    return np.pad(parts, [(0, 0), (0, LAYERS)])


@cache
def selections() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the matrices that take the measures to the layers, the regions and the lobes.

    A deep structure counts as a lobe.
    """
    to_regions, to_layers = np.hsplit(np.eye(len(regions()) + LAYERS), [len(regions())])
    names, group_of = np.unique([region.group for region in regions()], return_inverse=True)
    membership = np.eye(len(names))[group_of]
    return to_layers, to_regions, to_regions @ (membership / membership.sum(axis=0))


@cache
def _layer_labels() -> np.ndarray:
    """Give the layer of each voxel of the template's grid, in C order; -1 outside the cerebrum."""
    brain, uptake = brain_mask(TEMPLATE_GRID), uptake_of(None)
    depth_mm = ndimage.distance_transform_edt(brain, TEMPLATE_GRID.voxel_mm)
    shell_of = np.digitize(depth_mm, _SHELL_DEPTHS_MM, right=True)
    cerebrum = brain & (TEMPLATE_GRID.axes_mm()[2] > _LOWEST_MM)
    labels = np.full(brain.shape, -1, np.int32)
    for shell in range(len(_SHELL_DEPTHS_MM) + 1):
        inside = cerebrum & (shell_of == shell)
        edges = np.quantile(uptake[inside], _UPTAKE_QUANTILES)
        labels[inside] = shell * (len(edges) + 1) + np.digitize(uptake[inside], edges)
    return labels.ravel()
