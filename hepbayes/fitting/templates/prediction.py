"""What its neighbours predict of each bin of a template, and how far the template is from that.

Counts are of effective events, as [batch, bin]. benchmarks/fit_coverage.py has the ensembles that the
constants must pass.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.templates.smoothing import Layout, neighbour_mean
from hepbayes.fitting.templates.weights import row_sum

# Neighbours' counts are averaged arithmetically below this, and geometrically above.
KNEE = 3.0
# Events spread over the whole histogram, so that no bin is impossible.
FLOOR = 0.2
# A bin with more events than this needs little help, and has no more say in a width or in the roughness.
FULL = 5.0
# A template of so many events is given back half of its own mean and width. Fewer hardly measure them.
FEW_EVENTS = 10.0
# A scatter about the prediction counts as roughness from this many standard errors on.
SIGNIFICANT = 1.5


def predict(counts: Floats, total: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """Each bin's count by its neighbours, and the log of how much the smoothing overrates it.

    The widths are weighed by how well they predict. That, and not a choice of the best one, keeps the prior
    a smooth function of a label. What smoothing does to a bin shows when it is done again.
    """
    own, floor = np.maximum(counts, 0), FLOOR / counts.shape[1]
    guess = _smoothed(own, total, layout)
    own = own[:, None]
    score = row_sum(own * np.log(guess) - (own + FULL) * np.log(guess + FULL))  # a negative binomial's
    weight = np.exp(score - score.max(axis=1, keepdims=True)).mT
    weight /= row_sum(weight)
    smooth = (weight @ guess)[:, 0]
    again = (weight @ _smoothed(smooth, total, layout))[:, 0]
    predicted = floor + _with_moments(np.maximum(smooth - floor, 1e-12 * smooth), counts, total, layout)
    predicted *= total / row_sum(predicted)
    return predicted, np.log(again / smooth)


def _smoothed(counts: Floats, total: Floats, layout: Layout) -> Floats:
    """The neighbours' mean at each width, as [batch, width, bin]. No events leak between categories' rows."""
    floor = FLOOR / counts.shape[1]
    guess = np.expm1(neighbour_mean(np.log1p(counts / KNEE), layout))
    guess += floor / KNEE
    sizes = [size for size, _ in layout]
    for axis, (size, ordered) in enumerate(layout):
        if not ordered and size < counts.shape[1]:
            others = tuple(2 + other for other in range(len(sizes)) if other != axis)
            rows, wanted = guess.reshape(len(guess), -1, *sizes), (counts + floor).reshape(-1, 1, *sizes)
            rows = rows * (wanted.sum(others, keepdims=True) / rows.sum(others, keepdims=True))
            guess = rows.reshape(guess.shape)
    guess *= total[:, None] / row_sum(guess)
    return guess


def _with_moments(smooth: Floats, counts: Floats, total: Floats, layout: Layout) -> Floats:
    """Tilt by the exponential of a parabola, to the counts' mean and width along each ordered axis.

    A kernel widens a peak and flattens a slope. That error is the same from bin to bin, so a fit would take
    it for a source. The remedy is Efron and Tibshirani's (Ann. Statist. 24 (1996) 2431).
    """
    powers = _powers(layout)
    wanted = smooth + (counts - smooth) * (total / (total + FEW_EVENTS))
    ridge = 1e-10 * total[..., None] * np.eye(len(powers))
    for _ in range(2):
        gram = powers * smooth[:, None] @ powers.T
        step = np.linalg.solve(gram + ridge, powers @ (wanted - smooth)[..., None])
        smooth = smooth * np.exp((step.mT @ powers)[:, 0].clip(-1.5, 1.5))
    return smooth


@lru_cache(maxsize=8)
def _powers(layout: Layout) -> Floats:
    """1, and each ordered axis's position and its square, as [power, bin]."""
    indices = np.indices([size for size, _ in layout]).reshape(len(layout), -1)
    positions = [
        (2 * i + 1) / size - 1 for i, (size, ordered) in zip(indices, layout, strict=True) if ordered
    ]
    return np.array([np.ones(indices.shape[1]), *positions, *np.square(positions)])


def roughness(counts: Floats, variance: Floats, predicted: Floats) -> Floats:
    """The relative variance of the true contents about the prediction, as far as the noise shows it."""
    weights = (1 + predicted / FULL) ** -2
    excess = np.vecdot(weights, (counts - predicted) ** 2 - variance)
    weighted = weights * predicted
    error = np.sqrt(2 * np.vecdot(weighted, weighted))
    clear = np.logaddexp(0, 3 * (excess / error - SIGNIFICANT)) / 3  # a smooth maximum with 0
    relative: Floats = clear * error / np.vecdot(weighted, predicted)
    return relative[:, None]
