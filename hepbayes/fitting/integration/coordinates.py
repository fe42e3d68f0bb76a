"""Coordinates in which a posterior is nearly normal, and a place to start looking for it.

A strength's coordinate u is its square root near zero, which makes a Poisson posterior normal and moves the
mode off the boundary. Beyond a knee it is its logarithm, for the power-law tail that a small template leaves:

    value = knee · (sinh² u)^power

Far from zero the power is the one that leaves no skew: ½ for a source on a large background, which is normal
as it stands, and up to 3/2 for one that has its bins to itself (Wilson and Hilferty's cube root). It is also
above 1 for a gamma prior that diverges at zero, and takes the divergence away.

Sources that look alike trade events along a thin straight valley, which square roots would bend. So for a
source that is well measured once the smaller ones are known, `value` is its own plus its share of theirs: the
sum that the data determine. Points at which that leaves it negative get no weight.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hepbayes.arrays import Bools, Floats, Ints
from hepbayes.fitting.model.models import Models
from hepbayes.fitting.model.rough import UNBOUNDED

# In standard deviations from its bounds: where a source may stand for a sum, and where it is nearly normal.
MEASURED = 2.5
CLEAR = 4.5
# In effective events.
LONG_TAILED = 15.0


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`knee` and `power` are [model, strength, 1], and `unmix` takes the sums to the strengths.

    A strength is `remote` if zero is far outside its posterior. A prior's support is [strength, 1]. If it has
    an end, `low` + `span`, that is approached exponentially.
    """

    knee: Floats
    power: Floats
    remote: Bools
    unmix: Floats
    low: Floats
    span: Floats

    def __getitem__(self, models: slice | Ints) -> Coordinates:
        own = self.knee[models], self.power[models], self.remote[models], self.unmix[models]
        return Coordinates(*own, self.low, self.span)

    def to_points(self, u: Floats, barrier: bool = False) -> tuple[Floats, Floats]:
        """The points, and the log of the Jacobian, which is −∞ outside the priors' support.

        With `barrier`, the Jacobian vanishes wherever a strength does, which keeps a maximum away from there.
        """
        count = len(self.low)
        root = np.sinh(u[:, :count].clip(1e-30, 50.0))
        square = root * root
        sums = self.knee * (square**self.power if (self.power != 1).any() else square) + 1e-300
        log_jacobian = np.log(2 * self.power * sums * np.sqrt(1 + 1 / square))
        if (self.span < UNBOUNDED).any():
            log_jacobian -= sums / self.span
            sums = -self.span * np.expm1(-sums / self.span) + 1e-300
        values = self.unmix @ sums
        inside = (np.minimum(values, u[:, :count]) > 0).all(1)
        np.maximum(values, 1e-9 * sums, out=values)
        if barrier:
            log_jacobian += np.where(self.remote, 0.02 * np.log(values), 0.5 * np.log(values / sums))
        points = np.concatenate([self.low + values, u[:, count:]], axis=1)
        return points, np.where(inside, log_jacobian.sum(1), -np.inf)

    def from_points(self, points: Floats) -> Floats:
        """The inverse, for points well inside the support."""
        count = len(self.low)
        sums = -self.span * np.log1p(-np.linalg.solve(self.unmix, points[:, :count] - self.low) / self.span)
        return np.concatenate(
            [np.arcsinh((sums / self.knee) ** (0.5 / self.power)), points[:, count:]], axis=1
        )


@dataclass(frozen=True, eq=False)
class Guess:
    """Coordinates, a point [model, parameter] in them near the mode, and the scale of each there.

    A model's `clearance` is how many standard deviations its strengths are from their bounds, at least.
    """

    coordinates: Coordinates
    centre: Floats
    scale: Floats
    clearance: Floats


def guess(models: Models, plain: bool = False) -> Guess:
    """Fit the strengths roughly, and choose the coordinates from that. `plain` ones are all square roots."""
    layout = models.layout
    fit = models.rough
    value, information, variance = fit.polished
    room = np.minimum(value - fit.low, fit.low + fit.span - value)
    narrow = np.einsum("mjj->mj", information) ** -0.5
    information = information * (narrow[:, None] * narrow[:, :, None])
    wide = narrow * np.sqrt(np.einsum("mjj->mj", np.linalg.inv(information)))
    clear = room > CLEAR * wide

    priors = [layout.strengths[index].prior for index in layout.varied]
    power = np.array([1 / min(p.parameters[0], 1.0) if p.kind == "gamma" else 1.0 for p in priors])
    may_sum = (fit.span == UNBOUNDED) & (power == 1) & (not plain)
    mix = _sums(information, room / narrow, may_sum) * narrow[:, :, None] / narrow[:, None]
    # In the long tail of a tiny template's strength its events don't grow, so it must not weigh in a sum.
    template_events = np.minimum(models.widths[:, layout.varied] ** -2, 1e12)
    mix /= 1 + (1 - np.eye(len(priors))) * (LONG_TAILED / template_events[:, None]) ** 2
    summed = (mix @ (value - fit.low)[..., None])[..., 0]
    unmix = np.linalg.inv(mix)
    # The rough fit knows no nuisances, which may bring zero within reach.
    remote = clear & (not plain and not layout.nuisances)
    power = np.where(remote, _unskewing_power(summed[..., None] * (unmix.mT @ fit.own), variance), power)
    knee = template_events / np.maximum(fit.events, 1e-12)
    # A posterior that reaches zero needs the square root over all of its bulk.
    knee = np.where(clear, knee, np.maximum(knee, 4 * (summed + wide)))
    coordinates = Coordinates(
        knee[..., None], power[..., None], remote[..., None], unmix, fit.low[:, None], fit.span[:, None]
    )

    others = np.zeros((len(models), layout.dimension - len(priors)))
    centre = coordinates.from_points(np.concatenate([value, others], axis=1)[..., None])[..., 0]
    slope = 2 * power * summed / np.tanh(centre[:, : len(priors)])
    scale = np.concatenate([np.minimum(narrow, room) / slope, others + 0.3], axis=1)
    return Guess(coordinates, centre, scale, (room / wide).min(1, initial=np.inf))


def _unskewing_power(contents: Floats, variance: Floats) -> Floats:
    """The power at which the log-likelihood has no third derivative, for [model, strength, bin] contents."""
    share = contents / variance
    information = share * contents
    purity = np.vecdot(information, share) / (information.sum(-1) + 1e-300)
    power: Floats = 1.5 / (3 - 2 * purity.clip(0, 1))
    return power


def _sums(information: Floats, significance: Floats, may_sum: Bools) -> Floats:
    """A unit triangular matrix, in the order of `significance`, whose rows are the sums that the data fix.

    Cholesky's factor holds each source's regression on the less significant ones. Only positive terms are
    kept, so that no sum can be negative.
    """
    order = np.argsort(-significance, axis=1, kind="stable")
    rows = np.arange(len(order))[:, None]
    ranked = rows[..., None], order[:, :, None], order[:, None]
    factor = np.linalg.cholesky(information[ranked]).mT
    precision = np.einsum("mjj->mj", factor)
    measured = (significance[rows, order] * precision > MEASURED) & may_sum[order]
    mix = np.empty_like(factor)
    mix[ranked] = np.where(
        measured[..., None], np.maximum(factor / precision[..., None], 0.0), np.eye(order.shape[1])
    )
    return mix
