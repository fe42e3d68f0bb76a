"""A posterior-predictive p-value, without drawing any replicas of the data.

The discrepancy is the deviance from each bin's negative binomial, so the templates' statistics are in it. At
each point of the posterior, its distribution under replicas is a sum over bins whose first three cumulants
are known, and a shifted gamma distribution with those gives the tail.
"""

import math

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.likelihood.surrogate import Surrogate

_WHOLE = np.arange(16.0)
_BEYOND = (np.arange(20) + 0.5) / 20


def cumulants(mean: Floats, excess: Floats) -> Floats:
    """The first three cumulants of the deviance, summed over these bins."""
    x = excess / mean
    # Bartlett's factor: a well-filled bin's deviance is this times a χ² of one degree of freedom.
    factor = 1 + (1 + x + x * x) / (6 * mean * (1 + x))
    sparse = factor > 1.02
    filled = factor[~sparse]
    total = np.array([filled.sum(), 2 * filled @ filled, 8 * filled**2 @ filled])
    return total + _by_summation(mean[sparse, None], excess[sparse, None]) if sparse.any() else total


def _by_summation(mean: Floats, excess: Floats) -> Floats:
    """Sum over the first counts one by one, and over the rest on a logarithmic grid."""
    start = len(_WHOLE) - 0.5
    reach = np.log(2 + (mean + 8 * np.sqrt(mean + excess) + 15 * excess / mean) / start)
    beyond = start * np.exp(reach * _BEYOND)
    whole = np.broadcast_to(_WHOLE, (len(mean), len(_WHOLE)))
    counts = np.hstack([whole, beyond])
    widths = np.hstack([np.ones_like(whole), beyond * reach / len(_BEYOND)])
    replicas = Surrogate(counts, mean, excess)
    weights = np.exp(replicas.log_probability()) * widths / np.sqrt(counts + 1 / 6)
    weights /= weights.sum(1, keepdims=True)
    deviance = 2 * replicas.half_deviance()
    first = (weights * deviance).sum(1, keepdims=True)
    deviance -= first
    weights *= deviance * deviance
    return np.array([first.sum(), weights.sum(), (weights * deviance).sum()])


def p_value(deviances: Floats, weights: Floats, expected: Floats) -> float:
    """The chance that a replica's deviance exceeds the data's, averaged over points with these weights."""
    mean, variance, third = expected
    variance = max(variance, 1e-100)
    skew = min(max(third / variance**1.5, 1e-3), 4.0)
    # Wilson and Hilferty's normal score of a gamma variable.
    root = np.cbrt(1 + skew * (deviances - mean) / (2 * np.sqrt(variance)))
    scores = (6 * (root - 1) / skew + skew / 6) / math.sqrt(2)
    return min(float(weights @ [math.erfc(score) for score in scores.tolist()]) / 2, 1.0)
