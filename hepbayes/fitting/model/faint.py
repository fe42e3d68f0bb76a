"""Keep a faint source from being made of the events that a sparse template happens to lack.

Where a background has no simulated event, or a few scattered ones, any data look more like a smooth signal
than like that background. So the templates get part of an event in the faint source's own shape, and their
sparse bins under it are narrowed. benchmarks/fit_coverage.py has the ensembles that the constants must pass.
"""

from __future__ import annotations

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.model.models import Models

# A source's faintness falls from 1 at zero to 0 at so many σ.
CLEAR = 50.0
# The simulated events that the other templates get, together, in the shape of a source at zero.
SPARE_EVENT = 0.7
# An empty bin's shape grows by about the first times itself. That falls by e over the second in events, and
# as the faintness to the power of the third.
NARROWING, SPARSE, FADING = 2.5, 1.8, 6
# It starts where a simulated event stands for the first in the data, and grows further beyond the second.
HEAVY_EVENT, HUGE_EVENT = 1.0, 50.0


def guard(models: Models) -> Models:
    """Change the templates in place, keeping their totals. Arrays are [model, strength, bin]."""
    contents, excess = models.rough.moments()
    contents += 1e-200  # in the channels that a source is not in
    faintness = _faintness(models, contents, excess)
    if not faintness.any():
        return models
    profiles = contents / contents.sum(-1, keepdims=True)
    # The templates in a bin share its spare events by their contents. None gets more than one source gives.
    spare = contents * _others(faintness * profiles / _others(contents))
    spare *= SPARE_EVENT / np.maximum(spare.sum(-1, keepdims=True), 1)
    event = excess / contents
    growth = models.normalised(1 + spare * event / contents)
    # A source in a single bin can't look smoother than a template does.
    contested = _others(faintness**FADING * profiles * (1 - profiles)) / profiles.sum(1, keepdims=True)
    narrowing = _narrowing(growth * contents / np.maximum(event, 1e-50), event, contested)
    return models.reshaped(growth, 1 / narrowing)


def _others(values: Floats) -> Floats:
    """For each strength, the sum over the rest. Taking its own from the total would lose a small one."""
    sums: Floats = (1 - np.eye(values.shape[1])) @ values
    return sums


def _faintness(models: Models, contents: Floats, excess: Floats) -> Floats:
    """As [model, strength, 1]. A fixed source has none, and a prior that keeps one off zero lessens it."""
    fit, varied = models.rough, models.layout.varied
    # A source's own template is no help in faking it.
    by_data = np.vecdot(contents, contents / (contents + _others(contents + excess)))[:, varied]
    significance = np.sqrt(by_data + (fit.best[:, varied] / fit.prior_width) ** 2)
    faintness = np.zeros_like(fit.best)
    faintness[:, varied] = np.maximum(1 - significance / CLEAR, 0)
    return faintness[..., None]


def _narrowing(shape: Floats, event: Floats, contested: Floats) -> Floats:
    """The factor on each bin's shape, where one simulated `event` stands for so many in the data.

    A gamma distribution of shape 1 or less is highest at zero, and lets a signal take all of the bin's data.
    The bins that no faint source contests keep their widths, and so does most of the total.
    """
    heavy = (1 - (HEAVY_EVENT / np.maximum(event, HEAVY_EVENT)) ** 2) * np.sqrt(1 + event / HUGE_EVENT)
    factor: Floats = 1 + NARROWING * heavy * contested * np.exp(-shape / SPARSE)
    return factor
