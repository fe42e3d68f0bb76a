"""Remove the bias that a template's many uncertain bins give the strengths.

Each bin's true content is a parameter of its own. Integrating over them favours the strengths that leave the
least to an uncertain template, by an amount that grows with the number of bins (the problem of Neyman and
Scott). Once the data outweigh a background's template, a signal on it comes out too large by σ or more.
To first order the mean slope of the log-likelihood at the truth is known, and so is the shift that it causes.
As with a spurious signal, that much of each source's shape is added to the uncertain templates.
"""

from __future__ import annotations

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.model.models import Models

# So many σ of a shift are left alone.
TOLERATED = 0.05
# Two sources look alike if their shapes' correlation is within this of 1.
LOOK_ALIKE = 0.1
# In a bin whose shape is below the first, the first-order formula overshoots. Below the second, the prior's
# mean is mostly its neighbours' prediction, and has less noise than its variance says.
FEW_EVENTS, SMOOTHED_EVENTS = 0.02, 0.9
# A bin counts half at this leverage, unless a strength is within about so many σ of zero.
LEVERAGE, NEAR_ZERO = 0.125, 2.2


def remove_bias(models: Models) -> Models:
    """Tilt the templates in place. The models come back with the most that each could have shifted, in σ."""
    fit, varied = models.rough, models.layout.varied
    # The sources' slopes largely cancel, so over many bins a few percent in the strengths would matter.
    contents, excess = fit.moments()
    values = fit.best[:, varied]
    slopes = mean_slopes(contents, excess)[:, varied] / values[..., None]
    covariance = _covariance(fit.information())
    _, models.bias[...] = _shift(covariance, slopes.sum(-1))
    if models.bias.max() <= TOLERATED:
        return models
    leverage = (covariance @ fit.own * fit.own).sum(1) / (contents + excess).sum(1)
    shift, size = _shift(covariance, np.vecdot(slopes, _counted(leverage, covariance, values)[:, None]))
    removed = (1 - TOLERATED / np.maximum(size, TOLERATED)) * (models.bias > TOLERATED)
    spurious = (removed[:, None] * shift)[:, None] @ fit.own
    # Each template takes its share of the bin's variance.
    log_tilt = spurious * excess / (contents * excess.sum(1, keepdims=True) + 1e-300)
    tilt = np.exp(log_tilt.clip(-1, 1))
    # A free strength would only make up for a change of total, and so lose its meaning.
    tilt = np.where(models.layout.is_free[:, None], models.normalised(tilt), tilt)
    return models.reshaped(tilt, tilt)


def mean_slopes(contents: Floats, excess: Floats) -> Floats:
    """The mean of ∂ log l / ∂ log p at the truth, over data and templates, for each [model, strength, bin].

    Each source puts d events in a bin, with the `excess` variance x·d beyond Poisson's. The bin's
    log-likelihood is expanded about its mean to the third cumulant. Of each excess, one part is `noise` that
    the template really has, and the rest is `unseen` because it was smoothed away.
    """
    x = excess / (contents + 1e-300)
    first_order = excess * contents / (contents + FEW_EVENTS * x + 1e-300)
    noise = first_order * (contents / (contents + SMOOTHED_EVENTS * x + 1e-300)) ** 1.5
    unseen = (first_order - noise).sum(1, keepdims=True)
    own_variance = contents + excess
    inverse = 1 / own_variance.sum(1, keepdims=True)
    third_cumulant = (own_variance * (1 + 2 * x)).sum(1, keepdims=True)
    per_event = (noise * (1 + x)).sum(1, keepdims=True) + unseen * (third_cumulant * inverse - 1) / 2
    slopes: Floats = ((contents * per_event - excess * unseen) * inverse - noise) * inverse
    return slopes


def _counted(leverage: Floats, covariance: Floats, values: Floats) -> Floats:
    """How much of each [model, bin]'s slope to correct for.

    A bin that decides a strength alone moves its mode but not its mean, and a correction that rests on a few
    bins is as noisy as they are. Near zero it is the mode that says whether there is a signal, so all count.
    """
    nearness = (NEAR_ZERO**2 * np.einsum("mjj->mj", covariance) / values**2).max(1, keepdims=True)
    decisive = 1 - 1 / (1 + (leverage / LEVERAGE) ** 4)
    counted: Floats = 1 - decisive / (1 + nearness**5)
    return counted


def _shift(covariance: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """What a mean slope does to the strengths, and the size of that in σ."""
    shift = np.vecdot(covariance, slope[:, None])
    return shift, np.sqrt(np.maximum(np.vecdot(shift, slope), 0))


def _covariance(information: Floats) -> Floats:
    """The strengths' covariance, which fades to nothing if two sources look alike.

    The bounds and the priors then decide the fit, and a correction would only add scatter.
    """
    unit = 1 / np.sqrt(np.einsum("mjj->mj", information) + 1e-300)[..., None]
    precisions, modes = np.linalg.eigh(information * unit * unit.mT)
    precisions = precisions[..., None] + 1e-9
    distinct = precisions[:, :1] ** 4
    fade = distinct / (distinct + LOOK_ALIKE**4)
    modes = unit * modes
    covariance: Floats = fade * modes @ (modes.mT / precisions)
    return covariance
