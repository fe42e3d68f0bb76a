"""From a template's sums of weights to the gamma prior of each bin's true content.

A bin with A effective events of weight s gets the shape A + α and a scale near s. The paper has α = 1. The
default draws each sparse bin towards what its neighbours predict. docs/fit-templates.md gives the reasons,
and benchmarks/fit_coverage.py the ensembles that the constants below must pass.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.fitting.templates.prediction import predict
from hepbayes.fitting.templates.smoothing import Layout, layout_of
from hepbayes.fitting.templates.weights import event_weight, nearby_mean, positive_total, row_sum
from hepbayes.histogram import Axis

# A gamma distribution this narrow leaves the data's Poisson term.
EXACT_SCALE = 1e-30

# Among neighbours of more than the second, even an empty bin keeps the first as its pseudo-count.
LEAST_PSEUDO_COUNT, CROWDED = 0.45, 12.0
# The least summed shape of all the templates under a free strength. That strength's posterior falls as
# p^(−Σ shape): it is proper above 1, and has a fourth moment above 5.
LEAST_FREE_SHAPE = 6.0

# So many bins at a time keep the temporaries in the processor's cache.
CHUNK = 4096


def gamma_prior(
    sumw: Floats, sumw2: Floats, axes: Sequence[Axis], as_published: bool = False
) -> tuple[Floats, Floats]:
    """Return the shape and scale of each bin's gamma prior. All arrays are [batch, *bins].

    A filled bin without variance is exact, and so is every bin of a template that has none. Scaling all
    weights changes the scales alone, and no template's result depends on the rest of the batch.
    """
    content, variance = sumw.reshape(len(sumw), -1), sumw2.reshape(len(sumw), -1)
    shape, scale = np.maximum(content, 0) / EXACT_SCALE, np.full(content.shape, EXACT_SCALE)
    simulated = np.flatnonzero(variance.any(axis=1))
    layout, step = layout_of(axes), max(CHUNK // content.shape[1], 1)
    for start in range(0, len(simulated), step):
        rows = simulated[start : start + step]
        shape[rows], scale[rows] = _simulated_prior(content[rows], variance[rows], layout, as_published)
    return shape.reshape(sumw.shape), scale.reshape(sumw.shape)


def without_masked(sums: Floats, used: Bools, axes: Sequence[Axis]) -> Floats:
    """Bridge the masked bins of [batch, *bins] sums, so that their contents don't sway their neighbours."""
    if used.all():
        return sums
    flat = sums.reshape(len(sums), -1)
    bridge = nearby_mean(flat, np.broadcast_to(used.ravel(), flat.shape).astype(float), layout_of(axes))
    return np.where(used, sums, bridge.reshape(sums.shape))


def free_strength_factors(relative_variance: Floats) -> tuple[Floats, Floats]:
    """Return factors on the means and on the scales of all the templates under a strength with a flat prior.

    Their total has this relative variance, 1/R for R effective events. The strength is the yield over the
    true total, whose reciprocal is R / (R − 2) times too large on average. The factors cancel that, so that
    strength × stored total = yield, and they raise a tiny R until the strength has a variance.
    """
    relative = np.minimum(relative_variance, 1 / LEAST_FREE_SHAPE)
    on_mean = 1 / (1 - 2 * relative)
    return on_mean, on_mean / np.maximum(relative_variance * LEAST_FREE_SHAPE, 1)


def _simulated_prior(
    content: Floats, variance: Floats, layout: Layout, as_published: bool
) -> tuple[Floats, Floats]:
    """The prior of [batch, bin] templates that each have some variance."""
    exact = (variance == 0) & (content > 0)
    sumw = np.where(variance > 0, content, 0)
    scale = event_weight(sumw, variance, layout)
    if as_published:
        shape = np.maximum(sumw, 0) / scale + 1
    else:
        shape = _shrink(sumw / scale, variance / scale**2, layout)
        total = positive_total(sumw, variance)
        mean = _keep_total(np.where(exact, 0, shape * scale), scale, total)
        # Smoothing can leave a tiny template less than the one event, or the part of one, that it has.
        least = np.minimum(total**2 / row_sum(variance), 1)
        shape *= np.maximum(least / row_sum(np.where(exact, 0, shape)), 1)
        scale = mean / shape
    return np.where(exact, content / EXACT_SCALE, shape), np.where(exact, EXACT_SCALE, scale)


def _shrink(counts: Floats, variance: Floats, layout: Layout) -> Floats:
    """Return each bin's mean count, which is also its shape.

    Before its own count A is seen, a bin's content is Gamma(α, m/α) about its neighbours' prediction m.
    After, its mean is (A + α) m / (m + α). The shape A + α would count the neighbours' events a second time.
    """
    predicted, doubt = predict(counts, variance, positive_total(counts, variance), layout)
    alpha = 1 / doubt
    added = np.maximum(alpha, LEAST_PSEUDO_COUNT * predicted / (predicted + CROWDED))
    # A negative count uses up pseudo-counts: cutting it off at zero would inflate the sparse regions.
    mean: Floats = np.maximum(counts + added, 0.3 * added) * predicted / (predicted + alpha)
    return mean


def _keep_total(mean: Floats, scale: Floats, total: Floats) -> Floats:
    """Rescale the means to this total, most where events weigh most, as they are the least certain."""
    found = row_sum(mean)
    mean = mean * (total / found) ** np.minimum(scale * (found / row_sum(mean * scale)), 2)
    return mean * (total / row_sum(mean))
