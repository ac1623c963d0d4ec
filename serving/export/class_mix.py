"""Telling a hospital's own look from the mix of diseases among its scans.

Both shift the mean of the logits. Only the mix changes how the logits cluster, so the clusters that
the classes formed in training are fitted to the new scans, with an unknown shift and shares.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.special import logsumexp, softmax

UNLABELLED = -1

_DRAWS = 40_000
_DRAWS_AT_ONCE = 2_000


@dataclass(frozen=True)
class ClassMix:
    shares: np.ndarray
    """Of each class among the scans."""
    doubt: float
    """The largest standard deviation of a share."""
    weights: np.ndarray
    """Of the classes' mean scans, in the mean that these people would have had at home. They differ
    from the shares in allowing for cases that happen to be mild or severe."""


def estimate_mix(
    logits: np.ndarray, labels: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> ClassMix:
    """Give the posterior means, by importance sampling, with flat priors on shares and shift.

    ``logits`` is ``[scans, classes]``, and any of the ``labels`` may be `UNLABELLED`. ``means`` and
    ``covariances`` are those of each class's logits at home.
    """
    scans, classes = logits.shape
    contrasts = null_space(np.ones((1, classes)))  # Adding a constant to logits changes nothing.
    points, centres = logits @ contrasts, means @ contrasts
    spreads = contrasts.T @ covariances @ contrasts + 1e-6 * np.eye(classes - 1)
    known = np.bincount(labels[labels != UNLABELLED], minlength=classes)
    unknown = scans - known.sum()

    rng = np.random.default_rng(0)
    open_shares = rng.dirichlet(np.ones(classes), _DRAWS)
    shares = (known + unknown * open_shares) / scans
    # Shifts are drawn about the one that would explain the scans' mean under the drawn shares.
    scatter = 2 * (spreads.mean(axis=0) + np.cov(centres.T) * unknown / scans) / scans
    noise = rng.standard_normal((_DRAWS, classes - 1))
    shifts = points.mean(axis=0) - shares @ centres + noise @ np.linalg.cholesky(scatter).T

    log_weights = np.square(noise).sum(axis=1) / 2
    memberships = np.empty((_DRAWS, classes))
    is_labelled = (labels != UNLABELLED)[:, None]
    log_labels = np.where(labels[:, None] == np.arange(classes), 0, -np.inf)
    for start in range(0, _DRAWS, _DRAWS_AT_ONCE):
        draws = slice(start, start + _DRAWS_AT_ONCE)
        log_joint = _log_densities(points - shifts[draws, None], centres, spreads)
        log_joint += np.where(is_labelled, log_labels, np.log(open_shares[draws, None]))
        log_weights[draws] += logsumexp(log_joint, axis=2).sum(axis=1)
        memberships[draws] = softmax(log_joint, axis=2).mean(axis=1)

    posterior = softmax(log_weights)
    estimated = posterior @ memberships
    doubt = np.sqrt(posterior @ np.square(memberships - estimated)).max()
    unexplained = points.mean(axis=0) - posterior @ shifts - estimated @ centres
    change = np.linalg.lstsq((centres.T @ contrasts), unexplained, rcond=0.1)[0]
    return ClassMix(estimated, float(doubt), estimated + contrasts @ change)


def _log_densities(points: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Give, up to a constant, each class's normal log-density: ``[..., classes]``."""
    densities = []
    for centre, spread in zip(centres, spreads, strict=True):
        whitening = np.linalg.inv(np.linalg.cholesky(spread))
        scores = (points - centre) @ whitening.T
        densities.append(np.log(np.diag(whitening)).sum() - np.square(scores).sum(axis=-1) / 2)
    return np.stack(densities, axis=-1)
