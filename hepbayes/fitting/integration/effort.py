"""How precisely each model must be integrated, and how many points it gets.

An error is the largest standard error of the log evidence, or of a mean or a deviation in units of that
deviation. Seconds are those of `Models.cost`, and not of a clock.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hepbayes.arrays import Bools, Floats, Ints
from hepbayes.fitting.integration.newton import Maximum
from hepbayes.fitting.integration.points import FULL_ROUND
from hepbayes.fitting.model.models import Models
from hepbayes.fitting.templates.gamma import LEAST_FREE_SHAPE

# A probable model pursues TARGET while its fit is cheap. Any model pursues TOLERANCE while its budget lasts.
TARGET = 0.006
TOLERANCE = 0.01
CHEAP_SECONDS = 1.5
MOST_SECONDS = 60.0
# How far below the best model, in log probability, one is improbable; and where it changes nothing at all.
IMPROBABLE = 3.0
NEGLIGIBLE = 12.0
# Rounds of this size know their errors well enough to be averaged.
POOLED = 2048


def largest_errors(models: Models, noise: Floats) -> Floats:
    """Each model's error, from the `noise` of its moments. Strengths without a variance are left out."""
    layout, noise = models.layout, noise.copy()
    unbounded = np.flatnonzero(layout.counts_events)
    has_variance = models.widths[:, unbounded] ** -2 > LEAST_FREE_SHAPE
    for offset in (1, 1 + layout.quantities):
        noise[:, offset + layout.first_strength + unbounded] *= has_variance
    errors: Floats = np.sqrt(noise.max(1))
    return errors


@dataclass(frozen=True, eq=False)
class Effort:
    """The models of one of the `fits` compete, with these priors. `best` is each fit's best log mass so far.

    `grid` is how many models a fit has. Without `each_model`, only results over all of them are wanted.
    """

    fits: Ints
    log_prior: Floats
    best: Floats
    grid: int
    each_model: bool

    def behind(self, which: Ints, log_evidence: Floats, spread: Floats, efficiency: Floats) -> Floats:
        """How far each model surely is below its fit's best, given how wrong its estimate may still be."""
        fits, log_mass = self.fits[which], log_evidence + self.log_prior[which]
        np.maximum.at(self.best, fits, log_mass - spread)
        doubt = spread * (spread + 2) - 2 * np.log(efficiency)
        gap: Floats = np.fmax(self.best[fits], -1e300) - log_mass - doubt
        return gap

    def hardly_count(self, which: Ints, mode: Maximum) -> Bools:
        """The models for which, by a first estimate, the cheapest rule may do whatever their shape."""
        if self.each_model:
            return np.zeros(len(which), bool)
        fits, log_mass = self.fits[which], mode.log_mass + self.log_prior[which]
        best = np.full(len(self.best), -np.inf)
        np.maximum.at(best, fits, log_mass)
        remote: Bools = log_mass < best[fits] - 2 * IMPROBABLE
        return remote

    def tolerances(self, behind: Floats, seconds: float) -> Floats:
        """The error at which each model may stop. It is infinite if nothing more is wanted of it."""
        if self.each_model:
            cheap = seconds * self.grid < CHEAP_SECONDS
            return np.where((behind < IMPROBABLE) & cheap, TARGET, 0.9 * TOLERANCE)
        # Only the average error counts, and these keep it within TOLERANCE.
        allowance = np.exp(np.minimum(behind, NEGLIGIBLE)) / (10 * self.grid)
        return np.where(behind > NEGLIGIBLE, np.inf, 0.9 * TOLERANCE * (1 + allowance))

    def exhausted(self, behind: Floats, errors: Floats, evaluations: int, seconds: float) -> Bools:
        """Which models have spent their budget, or have shown that they would need twenty times as much."""
        budget = MOST_SECONDS * np.where(behind > NEGLIGIBLE, 0.05, 1.0)
        needed = seconds * (errors / TOLERANCE) ** 2 * (evaluations > 16 * FULL_ROUND)
        spent: Bools = (seconds > budget) | (needed > 20 * budget)
        return spent

    def pairs(self, models: Models, clearance: float) -> int:
        """Pairs of points in a replicate of the normal rule: more near a bound, and enough to whiten them."""
        dimension = models.layout.dimension + len(models.layout.components)
        return max(dimension + 4, int(min(8192 / models.bins, dimension * min(160 / clearance, 8))))

    def first_round(self, models: Models, exact: bool) -> int:
        """A limit needs more points than a mean does, so the first lattices take as many as are cheap."""
        cheap = (2**19 if self.each_model else 2**17) / (self.grid * models.bins * (8 if exact else 1))
        needed = 64 * (models.layout.dimension + len(models.layout.components))
        power = max(min(np.floor(np.log2(cheap)), 12), np.ceil(np.log2(needed)), 8)
        return min(int(2**power), FULL_ROUND)

    def next_round(self, size: int, number: int, efficiency: Floats, missed: Floats) -> int:
        """Grow fast towards a distant goal, slowly on a poor proposal, and not at all after a near miss."""
        if efficiency.min() < 0.03:
            growth = 1 + number % 2
        elif size >= POOLED and number == 0 and missed.max() < 1.5:
            growth = 1
        else:
            growth = 4 if efficiency.min() > 0.35 and np.median(missed) > 2.5 else 2
        return min(size * growth, FULL_ROUND)
