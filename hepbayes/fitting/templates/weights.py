"""The weight of one effective event in each bin of a template, from [batch, bin] sums of weights.

The textbook sumw2 / sumw is noisy in a sparse bin, undefined in an empty one, and explodes where weights
cancel. Its noise also goes with the content's, which biases a fit. So it leans on the bins nearby.
"""

from __future__ import annotations

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.templates.smoothing import WIDTHS, Layout, neighbour_mean

# The typical weight counts as so many events beside a bin's own sums, and the neighbours count as so many
# in the typical weight.
TYPICAL_EVENTS = 100.0
NEIGHBOUR_EVENTS = 50.0
# A lone event this much lighter than the template's is a token, put in to keep an empty bin positive.
TOKEN = 1e-4


def event_weight(sumw: Floats, sumw2: Floats, layout: Layout) -> Floats:
    """Estimate E[w²] / E[w] in each bin. Each template must have some variance."""
    counted = (sumw == sumw2).all(axis=1, keepdims=True) & (row_sum(sumw) >= 1)
    if counted.all():
        return np.ones_like(sumw)
    typical = _typical_weight(sumw, sumw2, layout)
    weight = (sumw2 + TYPICAL_EVENTS * typical**2) / (np.abs(sumw) + TYPICAL_EVENTS * typical)
    return np.where(counted, 1, weight)


def _typical_weight(sumw: Floats, sumw2: Floats, layout: Layout) -> Floats:
    """Follow the weights along the axes, on a log scale: in stitched samples they change by decades."""
    size = np.abs(sumw)
    overall = row_sum(sumw2) / positive_total(size, sumw2)
    # No event weighs more than √sumw2, unless the bin holds only a fraction of one.
    heaviest = np.maximum(np.sqrt(sumw2), overall)
    own = np.divide(sumw2, size, out=heaviest.copy(), where=size * heaviest > sumw2)
    log_own, events = np.log(own), sumw2 / own**2

    is_real = np.minimum(np.maximum(events - 1, 0) + (own / (TOKEN * overall)) ** 2, 1)
    log_trend = nearby_mean(log_own, is_real * np.minimum(events, 1), layout)
    # A geometric mean misses the spread and the signs of the weights, which the whole template measures.
    unit = np.maximum(np.exp(log_trend), own / 10)
    sumw, sumw2 = sumw / unit, sumw2 / unit**2
    log_trend += np.log(row_sum(sumw2) / positive_total(sumw, sumw2))

    # A bin whose many events contradict the trend lies at a seam between samples, and knows better.
    gap = log_own - log_trend
    trust = is_real * events * (1 + events * gap**2 / NEIGHBOUR_EVENTS)
    typical: Floats = np.exp(log_trend + gap * trust / (trust + NEIGHBOUR_EVENTS))
    return typical


def nearby_mean(values: Floats, presence: Floats, layout: Layout) -> Floats:
    """A weighted mean over each bin's neighbours or, with none in reach, over all bins."""
    middle = slice(WIDTHS // 2, WIDTHS // 2 + 1)
    means = neighbour_mean(np.concatenate([presence * values, presence]), layout, middle)[:, 0]
    everywhere = row_sum(presence * values) / row_sum(presence)
    return (means[: len(values)] + 1e-6 * everywhere) / (means[len(values) :] + 1e-6)


def positive_total(sumw: Floats, sumw2: Floats) -> Floats:
    """A template's total. It is positive in truth, so one lost in its own error is taken as half of that."""
    return np.maximum(row_sum(sumw), 0.5 * np.sqrt(row_sum(sumw2)))


def row_sum(values: Floats) -> Floats:
    """The sum over bins, which stays an axis."""
    total: Floats = np.add.reduce(values, axis=-1, keepdims=True)
    return total
