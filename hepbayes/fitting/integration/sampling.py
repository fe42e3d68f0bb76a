"""Clouds of importance-weighted points, and the moments and errors that they give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Floats, Ints
from hepbayes.fitting.integration import marginals, points
from hepbayes.fitting.integration.coordinates import Coordinates
from hepbayes.fitting.integration.proposal import Proposal, bells
from hepbayes.fitting.model.models import Models

# A quantity is constant if its deviation is this small a part of its value, and zero below NOTHING.
CONSTANT = 3e-7
NOTHING = 1e-25


class Cloud(NamedTuple):
    """Weighted points, as [model, ..., point]. The weights' mean is the evidence over exp(`log_scale`).

    `normal` are the unit normals that drew the yields, and `log_density` is that of likelihood times prior.
    """

    points: Floats
    normal: Floats
    quantities: Floats
    log_density: Floats
    weights: Floats
    log_scale: Floats

    def of(self, models: Ints) -> Cloud:
        """Some of the models."""
        return Cloud(*(array[models] for array in self))

    def take(self, picks: Ints) -> Cloud:
        """These points [model, pick] of each model, with equal weights."""
        rows = np.arange(len(picks))[:, None]
        chosen, normal, quantities = (array[rows, :, picks].mT for array in self[:3])
        return Cloud(
            chosen, normal, quantities, self.log_density[rows, picks], np.ones(picks.shape), self.log_scale
        )

    def first(self, count: int) -> Cloud:
        """A copy of the first points, such as one replicate."""
        return Cloud._make([*(array[..., :count].copy() for array in self[:-1]), self.log_scale])

    def thinned(self, count: int) -> Cloud:
        """`count` equally weighted points, spread evenly through the cloud."""
        return self.take(resample(self.weights, count, 0.5))

    def standardisation(self) -> tuple[Floats, Floats]:
        """Each quantity's mean and 1/σ, as [model, quantity, 1]."""
        weights = (self.weights / self.weights.sum(1, keepdims=True))[..., None]
        mean = self.quantities @ weights
        return mean, _inverse_width(mean, (self.quantities - mean) ** 2 @ weights)

    @property
    def log_evidence(self) -> Floats:
        """The log of the integral."""
        logs: Floats = self.log_scale + np.log(self.weights.sum(1) / self.weights.shape[1])
        return logs

    @property
    def efficiency(self) -> Floats:
        """The effective number of points, over their number."""
        weights = self.weights
        share: Floats = weights.sum(1) ** 2 / np.vecdot(weights, weights) / weights.shape[1]
        return share


def resample(weights: Floats, count: int, offset: float) -> Ints:
    """Systematic resampling along the last axis, starting at an `offset` in [0, 1)."""
    cumulative = (weights + 1e-300).cumsum(-1)
    reached = np.ceil(cumulative / cumulative[..., -1:] * count - offset)
    copies = reached.copy()
    copies[..., 1:] -= reached[..., :-1]
    picks: Ints = np.repeat(np.arange(weights.size), copies.astype(np.intp).ravel()) % weights.shape[-1]
    return picks.reshape(*weights.shape[:-1], count)


def weigh(
    models: Models, coordinates: Coordinates, u: Floats, log_proposal: Floats, normal: Floats, exact: bool
) -> Cloud:
    """Importance weights of the coordinates u, and the quantities at each."""
    located, log_jacobian = coordinates.to_points(u)
    normal = np.broadcast_to(normal, (len(models), *normal.shape))
    log_density, quantities = models.evaluate(located, normal, exact=exact)
    log_weights = np.fmax(log_density + log_jacobian - log_proposal, -1e300)
    log_scale = log_weights.max(1)
    return Cloud(
        located, normal, quantities, log_density, np.exp(log_weights - log_scale[:, None]), log_scale
    )


def on_normal_rule(
    models: Models, coordinates: Coordinates, laplace: Proposal, shape: tuple[int, int], seed: int
) -> tuple[Cloud, Floats]:
    """A surrogate's cloud of `shape` = (replicates, pairs), and the error that all its replicates share."""
    dimension = models.layout.dimension
    both, rule = points.normal_rule(seed, dimension, len(models.layout.components), *shape)
    z, centre, axes = both[:dimension], laplace.centres[:, 0, :, None], laplace.axes[:, 0]
    log_proposal = (
        -0.5 * (z * z + np.log(2 * np.pi)).sum(0) - np.log(rule) - np.linalg.slogdet(axes)[1][:, None]
    )
    cloud = weigh(models, coordinates, centre + axes @ z, log_proposal, both[dimension:], exact=False)
    lost = np.maximum(1 - cloud.weights.sum(1) ** 2 / (cloud.weights**2 @ (len(rule) / rule)), 0.0)
    # No rule has the high moments that the weights' square needs. Whitened points lack some of the fourth.
    return cloud, 0.4 * lost + (rule == 1).all() * 2.5 * np.sqrt(lost) / (shape[1] + 2)


def on_lattices(
    models: Models,
    coordinates: Coordinates,
    mixture: Proposal,
    shape: tuple[int, int],
    rng: np.random.Generator,
    exact: bool,
) -> tuple[Cloud, Floats, Floats]:
    """A cloud of `shape` = (replicates, points), its coordinates, and the log density of each part there."""
    dimension = models.layout.dimension
    z, normal = bells(points.lattice(rng, dimension + len(models.layout.components), *shape), dimension)
    u = mixture.draw(z)
    log_parts = mixture.log_parts(u)
    top = log_parts.max(1)
    log_proposal = top + np.log(np.exp(log_parts - top[:, None]).mean(1))
    return weigh(models, coordinates, u, log_proposal, normal, exact), u, log_parts


@dataclass(frozen=True, eq=False)
class Moments:
    """What a cloud gives for each model, and the squares of its errors.

    `noise` is that of the log evidence, then of each mean and each deviation, in units of the latter.
    """

    log_evidence: Floats
    mean: Floats
    covariance: Floats
    quantiles: Floats
    noise: Floats

    def __getitem__(self, models: Ints) -> Moments:
        return Moments(*(array[models] for array in vars(self).values()))

    def pooled(self, other: Moments, share: Floats) -> Moments:
        """The average with an independent cloud, which gets `share` of the weight."""
        new, old = share[:, None], 1 - share[:, None]
        log_part = other.log_evidence + np.log(share)
        log_evidence = np.logaddexp(self.log_evidence + np.log(old[:, 0] + 1e-300), log_part)
        noise = old**2 * self.noise + new**2 * other.noise
        # A cloud with a far larger evidence makes up most of the average, however little weight it gets.
        part = np.exp(log_part - log_evidence)
        noise[:, 0] = (1 - part) ** 2 * self.noise[:, 0] + part**2 * other.noise[:, 0]
        return Moments(
            log_evidence,
            old * self.mean + new * other.mean,
            old[..., None] * self.covariance + new[..., None] * other.covariance,
            old[..., None] * self.quantiles + new[..., None] * other.quantiles,
            noise,
        )


def _inverse_width(mean: Floats, variance: Floats) -> Floats:
    """1/σ, or 0 for a constant."""
    varies = variance > (CONSTANT * mean) ** 2 + NOTHING**2
    inverse: Floats = varies / np.sqrt(np.where(varies, variance, 1.0))
    return inverse


def moments(cloud: Cloud, replicates: int, nearly_normal: bool) -> Moments:
    """Reduce a cloud. A nearly normal one has too few points to count quantiles, but needs only its skew."""
    count, quantities, size = cloud.quantities.shape
    total = cloud.weights.sum(1)
    weights = (cloud.weights / total[:, None])[:, None]
    # Measured from one of the points, a constant is the same in every model, whatever the weights' rounding.
    origin = cloud.quantities[np.arange(count), :, cloud.weights.argmax(1)]
    deviation = cloud.quantities - origin[..., None]
    offset = deviation @ weights.mT
    deviation -= offset
    mean = origin + offset[..., 0]
    term = deviation * weights
    covariance = term @ deviation.mT
    variance = np.einsum("mqq->mq", covariance)
    inverse = _inverse_width(mean, variance)
    varies = inverse > 0
    mean *= np.abs(mean) > NOTHING

    # Each replicate's sums of weight × z^k, for k = 0, 1, 2 and perhaps 3.
    sums = [weights.reshape(count, 1, replicates, -1).sum(3)]
    for power in range(1, 4 if nearly_normal else 3):
        sums.append(term.reshape(count, quantities, replicates, -1).sum(3) * inverse[..., None] ** power)
        term *= deviation
    parts = np.concatenate(
        [sums[0] - 1 / replicates, sums[1], (sums[2] - sums[0] * varies[..., None]) / 2], axis=1
    )
    noise = (parts * parts).sum(2) * (replicates / (replicates - 1))
    if nearly_normal:
        # An error in the skew moves the median by a sixth of it. That is held to twice the mean's error.
        skew = (sums[3] - 3 * sums[1]) / 12
        skew -= skew.sum(2, keepdims=True) / replicates
        noise[:, 1 : quantities + 1] += np.vecdot(skew, skew) * (replicates / (replicates - 1))
        quantiles = marginals.from_moments(mean, variance * inverse, sums[3].sum(2))
    else:
        quantiles = marginals.smoothed(marginals.from_sample(deviation, weights), size, cloud.efficiency)
        quantiles = mean[..., None] + quantiles * varies[..., None]
    covariance = covariance * varies[:, None] * varies[:, :, None]
    return Moments(cloud.log_evidence, mean, covariance, quantiles, noise)
