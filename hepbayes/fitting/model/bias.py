"""Remove the bias that a template's many uncertain bins give the strengths.

Each bin's true content is a parameter of its own. Integrating over them favours the strengths that leave the
least to an uncertain template, by an amount that grows with the number of bins (the problem of Neyman and
Scott). Once the data outweigh a background's template, a signal on it comes out too large by σ or more.
To first order the mean slope of the log-likelihood at the truth is known, and so is the shift that it causes.
As with a spurious signal, that much of each source's shape is added to the uncertain templates.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.model.channels import ChannelModel
from hepbayes.fitting.model.models import Models

# So many σ of a shift are left alone.
TOLERATED = 0.05
# Two sources look alike if their shapes' correlation is within this of 1.
LOOK_ALIKE = 0.1
# In a bin whose shape is below the first, the first-order formula overshoots. Below the second, the prior's
# mean is mostly its neighbours' prediction, and has less noise than its variance says.
FEW_EVENTS, SMOOTHED_EVENTS = 0.02, 0.7
# Where one simulated event stands for more than the first in the data, a shape gains up to the second.
HEAVY_EVENT, EXTRA_SHAPE = 12.0, 2.8
# Bins of one simulated event do the most harm, and together. Once there are well over the second of them,
# their events count as heavier by the first.
WORST_BIN, MANY_BINS = 3.0, 8.0


def remove_bias(models: Models) -> Models:
    """Tilt the templates in place. The models come back with the size of each one's shift, in σ."""
    layout = models.layout
    if not layout.varied or len(layout.strengths) < 2 or models.widths.max() < 1e-6:
        return models
    models = _sharpened(models)
    fit = models.rough
    # The sources' slopes largely cancel, so over many bins a few percent in the strengths would matter.
    values = fit.values.copy()
    values[:, layout.varied] = fit.polished[0]
    contents = fit.shapes * values[..., None]
    excess = fit.variances * values[..., None] ** 2
    slope = mean_slope(contents, excess)[:, layout.varied] / values[:, layout.varied]
    shift = _shift(fit.information(values), slope)
    size = models.bias[...] = np.sqrt(np.maximum(np.vecdot(shift[..., 0], slope), 0))
    if size.max() <= TOLERATED:
        return models
    removed = 1 - TOLERATED / np.maximum(size, TOLERATED)
    spurious = removed[:, None, None] * shift.mT @ fit.own
    # Each template takes its share of the bin's variance.
    log_tilt = spurious * excess / (contents * excess.sum(1, keepdims=True) + 1e-300)
    _tilt(models, np.exp(log_tilt.clip(-1, 1)))
    return replace(models)  # without the rough fit of the old templates


def _sharpened(models: Models) -> Models:
    """Narrow, in place, the sparse bins of a free template that the data swamp and another source can claim.

    A gamma distribution of shape 1 is highest at zero, so a signal could take all of such a bin's events. No
    shift of the template prevents that. The other bins keep their widths, and so most of the total's.
    """
    fit, layout = models.rough, models.layout
    x = fit.variances / (fit.shapes + 1e-300) * fit.values[..., None] * layout.is_free[:, None]
    if WORST_BIN * x.max() <= HEAVY_EVENT:
        return models
    shape = fit.shapes * fit.values[..., None] / np.maximum(x, 1)
    shares = fit.own / fit.events[..., None]
    contested = np.zeros_like(x)
    contested[:, layout.varied] = 1 - shares / shares.sum(1, keepdims=True)
    near_one = (2 * shape / (1 + shape * shape)) ** 2
    many = 1 - 1 / (1 + (np.vecdot(near_one, contested)[..., None] / MANY_BINS) ** 2)
    heavy = 1 - (HEAVY_EVENT / np.maximum(x * (1 + (WORST_BIN - 1) * near_one * many), HEAVY_EVENT)) ** 2
    factors = 1 + EXTRA_SHAPE * heavy * contested / (1 + shape)
    for channel, part in _by_channel(models, factors):
        channel.scale[...] /= part[:, layout.strength_of[channel.components]]
    return replace(models)  # without the rough fit of the old templates


def mean_slope(contents: Floats, excess: Floats) -> Floats:
    """The mean of ∂ log l / ∂ log p at the truth, over data and templates, for each [model, strength].

    Each source puts d events in a bin, as [model, strength, bin], with the `excess` variance x·d beyond
    Poisson's. The bin's log-likelihood is expanded about its mean to the third cumulant. Of each excess, one
    part is `noise` that the template really has, and the rest is `unseen` because it was smoothed away.
    """
    x = excess / (contents + 1e-300)
    first_order = excess * contents / (contents + FEW_EVENTS * x + 1e-300)
    noise = first_order * (contents / (contents + SMOOTHED_EVENTS * x + 1e-300)) ** 1.5
    unseen = (first_order - noise).sum(1, keepdims=True)
    own_variance = contents + excess
    inverse = 1 / own_variance.sum(1, keepdims=True)
    third_cumulant = (own_variance * (1 + 2 * x)).sum(1, keepdims=True)
    per_event = (noise * (1 + x)).sum(1, keepdims=True) + unseen * (third_cumulant * inverse - 1) / 2
    slope: Floats = np.vecdot((contents * per_event - excess * unseen) * inverse - noise, inverse)
    return slope


def _shift(information: Floats, slope: Floats) -> Floats:
    """The strengths' shifts, as [model, strength, 1]. They fade to nothing if two sources look alike.

    The bounds and the priors then decide the fit, and a correction would only add scatter.
    """
    unit = 1 / np.sqrt(np.einsum("mjj->mj", information) + 1e-300)[..., None]
    precisions, modes = np.linalg.eigh(information * unit * unit.mT)
    precisions = precisions[..., None] + 1e-9
    distinct = precisions[:, :1] ** 4
    fade = distinct / (distinct + LOOK_ALIKE**4)
    shift: Floats = fade * unit * (modes @ (modes.mT @ (unit * slope[..., None]) / precisions))
    return shift


def _tilt(models: Models, factors: Floats) -> None:
    """Multiply the templates by these factors."""
    layout, parts = models.layout, _by_channel(models, factors)
    tilted = sum((layout.in_strength[:, c.components] @ c.mean * part) @ c.weight for c, part in parts)
    # A free strength would only make up for a change of total, and so lose its meaning.
    kept = np.divide(models.totals, tilted, out=np.ones_like(tilted), where=layout.is_free)
    kept[(factors == 1).all((1, 2))] = 1
    for channel, part in parts:
        on_terms = (part * kept[..., None])[:, layout.strength_of[channel.components]]
        channel.mean[...] *= on_terms
        channel.scale[...] *= on_terms


def _by_channel(models: Models, factors: Floats) -> list[tuple[ChannelModel, Floats]]:
    """Split [model, strength, bin] factors, which have the channels' bins end to end."""
    ends = np.cumsum([len(channel.weight) for channel in models.channels])
    return list(zip(models.channels, np.split(factors, ends[:-1], axis=-1), strict=True))
