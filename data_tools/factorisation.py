"""Pretraining targets: the Tucker decomposition of a scan's left-right mode."""

import numpy as np
from tensorly.decomposition import partial_tucker


def _svd_by_gram_matrix(
    unfolded: np.ndarray, n_eigenvecs: int, **_: object
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leading singular triplets of a wide matrix, from its small Gram matrix.

    tensorly's own "symeig_svd" decomposes the large one, which takes minutes for a scan.
    """
    squares, vectors = np.linalg.eigh(unfolded @ unfolded.T)
    left = vectors[:, ::-1][:, :n_eigenvecs]
    values = np.sqrt(squares[::-1][:n_eigenvecs].clip(np.finfo(float).tiny))
    return left, values, left.T @ unfolded / values[:, None]


def target_maps(volume: np.ndarray, maps: int) -> np.ndarray:
    """The leading ``maps`` slices of the core of ``volume`` ``[x, y, z]``, as ``[y, z, maps]``.

    Map k is ``sum_x u_k[x] * volume[x]`` for the k-th left singular vector u_k. The first map has
    a positive sum. Each later u_k has a positive inner product with ``exp(3 x / width)``: a fixed
    profile that is neither even nor odd, because in a symmetric brain "largest entry positive"
    is a coin toss between the two sides. Maps beyond the volume's rank are zero.
    """
    width = len(volume)
    rank = min(maps, width)
    # One mode's singular vectors are already the optimum, so there is nothing to iterate.
    (core, (profiles,)), _ = partial_tucker(
        volume.astype(np.float64), rank=[rank], modes=[0], n_iter_max=0, svd=_svd_by_gram_matrix
    )
    leaning = np.exp(3 * np.arange(width) / width) @ profiles
    leaning[0] = core[0].sum()
    target = np.zeros((*volume.shape[1:], maps), np.float32)
    target[..., :rank] = np.moveaxis(core, 0, -1) * np.where(leaning < 0, -1, 1)
    return target
