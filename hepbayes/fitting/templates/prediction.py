"""What its neighbours predict of each bin of a template, and how far that can be trusted.

Counts are of effective events, as [batch, bin]. benchmarks/fit_coverage.py has the ensembles that the
constants must pass.
"""

from __future__ import annotations

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.templates.smoothing import Layout, neighbour_mean
from hepbayes.fitting.templates.weights import row_sum

# Neighbours' counts are averaged arithmetically below this, and geometrically above.
KNEE = 3.0
# Events spread over the whole histogram, so that no bin is impossible.
FLOOR = 0.05
# A bin with more events than this needs little help, and has no more say in a width or in the roughness.
FULL = 5.0

# The terms of a content's relative variance about its prediction. Even a flat, smooth template has the first.
LEAST_DOUBT = 1 / 3
# It doubles where the bin's own count is this far from the prediction in χ², as at a spike.
SURPRISE = 7.0
# Factors on the template's roughness; on the square of what smoothing adds; and on the slope's square.
ROUGH, OVERRATED, STEEP = 1.2, 6.0, 1.1


def predict(counts: Floats, variance: Floats, total: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """Each bin's count by its neighbours, and the relative variance of its true content about that.

    The widths are weighed by how well they predict. That, and not a choice of the best one, keeps the prior
    a smooth function of a label. What smoothing adds to a bin shows when it is done again.
    """
    own = np.maximum(counts, 0)
    guess = _smoothed(own, total, layout)
    own = own[:, None]
    score = row_sum(own * np.log(guess) - (own + FULL) * np.log(guess + FULL))  # a negative binomial's
    weight = np.exp(score - score.max(axis=1, keepdims=True)).mT
    weight /= row_sum(weight)
    predicted = (weight @ guess)[:, 0]
    again = (weight @ _smoothed(predicted, total, layout))[:, 0]

    squares = (counts - predicted) ** 2
    doubt = LEAST_DOUBT * (1 + squares / (SURPRISE * predicted))
    doubt += ROUGH * _roughness(squares - variance, predicted)
    doubt += OVERRATED * np.log(np.maximum(again / predicted, 1)) ** 2
    doubt += STEEP * _squared_slope(np.log(predicted), layout)
    return predicted, doubt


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


def _roughness(excess: Floats, predicted: Floats) -> Floats:
    """The whole template's relative variance, from the `excess` of its squared residuals over their noise."""
    weights = (1 + predicted / FULL) ** -2
    weighted = weights * predicted
    error = np.sqrt(2 * np.vecdot(weighted, weighted))
    errors = np.logaddexp(0, 3 * np.vecdot(weights, excess) / error) / 3  # a smooth maximum with 0
    relative: Floats = errors * error / np.vecdot(weighted, predicted)
    return relative[:, None]


def _squared_slope(values: Floats, layout: Layout) -> Floats:
    """The square of the change from one bin to the next, summed over the ordered axes."""
    grid = values.reshape(-1, *(size for size, _ in layout))
    squares = np.zeros_like(grid)
    for axis, (size, ordered) in enumerate(layout, start=1):
        if ordered and size > 1:
            squares += np.gradient(grid, axis=axis) ** 2
    return squares.reshape(values.shape)
