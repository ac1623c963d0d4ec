"""Pretraining targets: the Tucker decomposition of a scan's left-right mode."""

import numpy as np
from tensorly.decomposition import partial_tucker


def _svd_by_gram_matrix(
    unfolded: np.ndarray, n_eigenvecs: int, **_: object
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the leading singular triplets of a wide matrix, from its small Gram matrix.

    tensorly's own "symeig_svd" decomposes the large one, which takes minutes for a scan.
    """
    squares, vectors = np.linalg.eigh(unfolded @ unfolded.T)
    left = vectors[:, ::-1][:, :n_eigenvecs]
    values = np.sqrt(squares[::-1][:n_eigenvecs].clip(np.finfo(squares.dtype).tiny))
    return left, values, left.T @ unfolded / values[:, None]


def _factorise(tensor: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the core ``[rank, ...]`` and the factor ``[x, rank]``, with their signs settled."""
    # One mode's singular vectors are already the optimum, so there is nothing to iterate.
    (core, (profiles,)), _ = partial_tucker(
        tensor, rank=[rank], modes=[0], n_iter_max=0, svd=_svd_by_gram_matrix
    )
    leaning = np.exp(3 * np.arange(len(tensor)) / len(tensor)) @ profiles
    leaning[0] = core[0].sum()
    signs = np.where(leaning < 0, -1, 1)
    return (core.T * signs).T, profiles * signs


def left_right_profiles(tensor: np.ndarray, rank: int) -> np.ndarray:
    """Return float32 ``[x, rank]``: the leading orthonormal factors of ``[x, ...]`` along x.

    The first one's map has a positive sum. Each later one has a positive inner product with
    ``exp(3 x / width)``, a fixed profile that is neither even nor odd: in a symmetric brain,
    "largest entry positive" would be a coin toss between the two sides.
    """
    return _factorise(tensor.astype(np.float64), rank)[1].astype(np.float32)


def target_map(volume: np.ndarray) -> np.ndarray:
    """Return float32 ``[y, z, 1]``: ``sum_x u[x] volume[x]`` for the leading unit profile u."""
    peak = max(volume.max(), -volume.min()) or np.float32(1)  # keeps the squares inside float32
    return np.moveaxis(_factorise(volume / peak, 1)[0] * peak, 0, -1).astype(np.float32)
