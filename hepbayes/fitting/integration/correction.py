"""From the surrogate's posterior to the exact one, with as few exact points as each model allows.

The log ratio of the two likelihoods is smooth, and so is the difference of their yields. If both hardly vary,
their means correct the cloud. Otherwise they are regressed on the reported quantities and their squares. What
that leaves is uncorrelated with those, so it moves no mean and no deviation, but for noise that joins the
error. If it leaves much of the ratio, every point gets its exact weight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.fitting.integration.points import FULL_ROUND
from hepbayes.fitting.integration.sampling import Cloud
from hepbayes.fitting.model.models import Models

# The spread that a regression may leave of the log ratio; and of a yield, or may take from the log ratio.
SMOOTH = 0.06
USABLE = 0.2
# The error up to which the series stands for the exact likelihood. The yields are then right too.
SERIES = 3e-4
# With this spread, the surrogate can't be trusted even to find the modes.
HOPELESS = 1.5
# A smaller weight has lost its digits, so no ratio of likelihoods can restore it.
LEAST_WEIGHT = 1e-300


class Difference(NamedTuple):
    """Exact minus surrogate, as [model, row, pick]: the log density, then the quantities in units of σ.

    `z` are the picks' quantities, less the cloud's `mean` and times its `inverse` width.
    """

    values: Floats
    z: Floats
    mean: Floats
    inverse: Floats

    @property
    def spread(self) -> Floats:
        """How far each model's surrogate is off: the largest deviation among the rows."""
        count = self.values.shape[2]
        deviations = self.values - self.values.sum(2, keepdims=True) / count
        spread: Floats = np.sqrt(np.vecdot(deviations, deviations).max(1) / (count - 1))
        return spread


class Corrected(NamedTuple):
    """A corrected cloud, the `noise` added to its `Moments`, where the surrogate won't do, and the cost."""

    cloud: Cloud
    noise: Floats
    failed: Bools
    seconds: float


def compare(models: Models, cloud: Cloud, count: int) -> Difference:
    """Evaluate the exact likelihood at `count` points of a cloud."""
    picks = cloud.thinned(count)
    log_density, quantities = models.evaluate(picks.points, picks.normal, exact=True)
    mean, inverse = cloud.standardisation()
    log_ratio = np.fmax(log_density - picks.log_density, -1e100)[:, None]
    values = np.concatenate([log_ratio, (quantities - picks.quantities) * inverse], axis=1)
    return Difference(values, (picks.quantities - mean) * inverse, mean, inverse)


def none(cloud: Cloud, count: int = 2) -> Difference:
    """No difference at all, as for a cloud that is exact already."""
    models, quantities, _ = cloud.quantities.shape
    shapes = (1 + quantities, count), (quantities, count), (quantities, 1), (quantities, 1)
    return Difference(*(np.zeros((models, *shape)) for shape in shapes))


def pilot(models: Models, cloud: Cloud) -> Difference:
    """A first comparison at a few points. Where a series shows the surrogate to be faithful, that will do."""
    count = max(3, cloud.weights.shape[1] // 512)
    layout, channels = models.layout, models.channels
    # Without parameters the evidence is the likelihood itself, and is wanted to all its digits.
    if not layout.dimension or layout.on_yield or any(len(channel.shift_terms) for channel in channels):
        return compare(models, cloud, count)
    factors = models.state(cloud.thinned(count).points).factors
    difference = none(cloud, count)
    difference.values[:, 0], square = np.sum(
        [c.by_series(f) for c, f in zip(channels, factors, strict=True)], axis=0
    )
    if len(rows := np.flatnonzero(square.max(1) > SERIES**2)):
        for whole, part in zip(difference, compare(models[rows], cloud.of(rows), count), strict=True):
            whole[rows] = part
    return difference


def correct(models: Models, cloud: Cloud, first: Difference, tolerances: Floats) -> Corrected:
    """Correct by the first comparison's mean, and do better where a model's tolerance asks for it."""
    spread = first.spread
    # Where the exact likelihood costs little more, it takes little to prefer it.
    failed = spread > (SMOOTH if models.cost(exact=True) < 6 * models.cost(exact=False) else HOPELESS)
    # The whole spread counts as error, since it might be a slope.
    noise = np.repeat(spread[:, None] ** 2, 1 + 2 * models.layout.quantities, axis=1)
    result, seconds = _applied(cloud, first.values.mean(2, keepdims=True), first), 0.0
    if len(rows := np.flatnonzero(~failed & (spread > tolerances / 3))):
        better, noise[rows], failed[rows], seconds = _by_regression(
            models[rows], cloud.of(rows), spread[rows].max()
        )
        for name in ("quantities", "weights", "log_scale"):
            getattr(result, name)[rows] = getattr(better, name)
    return Corrected(result, noise, failed, seconds)


def _by_regression(models: Models, cloud: Cloud, spread: float) -> Corrected:
    # A yield that the surrogate gets much wrong needs more picks, or its tail is fitted to their noise.
    count = max(4 * models.layout.quantities + 4, cloud.weights.shape[1] // (16 if spread > USABLE else 64))
    difference = compare(models, cloud, count)
    change, residuals = _regress(difference, (cloud.quantities - difference.mean) * difference.inverse)
    left = np.sqrt((residuals**2).mean(2))
    # A ratio that varies much can't be extrapolated into the tails, however well it is fitted.
    unsafe = (left[:, 0] > SMOOTH) | (difference.values[:, 0].std(1) > USABLE)
    # Without the yields' moments, the exact likelihood costs a quarter. A small cloud only serves to adapt.
    size = cloud.weights.shape[1]
    all_points = models.cost(exact=True) * size / 4
    ragged = np.flatnonzero(unsafe & (size >= FULL_ROUND // 2 or all_points < 0.03))
    if len(ragged):
        log_density = models[ragged].evaluate(cloud.points[ragged], exact=True)[0]
        log_ratio = np.fmax(log_density - cloud.log_density[ragged], -1e100)
        change[ragged, 0] = np.where(cloud.weights[ragged] > LEAST_WEIGHT, log_ratio, -1e100)
        residuals[ragged, 0], unsafe[ragged] = 0, False

    ratio, moved, z = residuals[:, :1], residuals[:, 1:], difference.z
    influence = np.concatenate([ratio, ratio * z + moved, ratio * (z * z - 1) / 2 + moved * z], axis=1)
    noise = (influence**2).sum(2) / count**2 + SMOOTH**2 * unsafe[:, None]
    seconds = models.cost(exact=True) * count + all_points * (len(ragged) > 0)
    return Corrected(_applied(cloud, change, difference), noise, left[:, 1:].max(1) > USABLE, seconds)


def _regress(difference: Difference, z: Floats) -> tuple[Floats, Floats]:
    """The rows' predictions at the standardised quantities z, and their residuals at the picks."""
    values, features = difference.values, _features(difference.z)
    offset = values.mean(2, keepdims=True)
    # The ridge is for quantities that are sums or multiples of others.
    ridge = 1e-5 * values.shape[2] * np.eye(features.shape[1])
    projector = np.linalg.solve(features @ features.mT + ridge, features)
    slopes = (values - offset) @ projector.mT
    leverage = (features * projector).sum(1, keepdims=True)
    residuals = (values - offset - slopes @ features) / np.sqrt(np.maximum(1 - leverage, 0.05))
    low, high = values.min(2, keepdims=True), values.max(2, keepdims=True)
    return np.clip(offset + slopes @ _features(z), 2 * low - high, 2 * high - low), residuals


def _features(z: Floats) -> Floats:
    """1, z and z². A long tail is held in, or it would decide the fit."""
    z = np.clip(z, -5.0, 5.0)
    return np.concatenate([np.ones_like(z[:, :1]), z, z * z], axis=1)


def _applied(cloud: Cloud, change: Floats, difference: Difference) -> Cloud:
    log_weights = np.log(np.maximum(cloud.weights, LEAST_WEIGHT)) + change[:, 0]
    largest = log_weights.max(1)
    width = (difference.inverse > 0) / (difference.inverse + 1e-300)
    return cloud._replace(
        quantities=cloud.quantities + change[:, 1:] * width,
        weights=np.exp(log_weights - largest[:, None]),
        log_scale=cloud.log_scale + largest,
    )
