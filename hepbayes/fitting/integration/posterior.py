"""Integrate a batch of models over their parameters, each until its own error is small.

A posterior that is nearly normal takes a few hundred points. Any other takes rounds of a randomised lattice,
each drawn from a proposal adapted to the last, and as large or larger.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Bools, Floats, Ints
from hepbayes.fitting.integration import correction, modes, sampling
from hepbayes.fitting.integration.adaptation import adapted
from hepbayes.fitting.integration.coordinates import CLEAR, Coordinates, guess
from hepbayes.fitting.integration.effort import POOLED, Effort, largest_errors
from hepbayes.fitting.integration.proposal import Proposal
from hepbayes.fitting.integration.sampling import Cloud, Moments
from hepbayes.fitting.model.models import Models

# Points of all models that one round holds in memory.
MOST_POINTS = 2**16


class Sample(NamedTuple):
    """A few weighted points [..., point] of one model's posterior, and whether the surrogate was given up."""

    points: Floats
    quantities: Floats
    weights: Floats
    exact: bool


@dataclass(frozen=True, eq=False)
class Posterior:
    """One model's evidence, and the moments and the tables of quantiles of `Layout`'s quantities."""

    log_evidence: float
    mean: Floats
    covariance: Floats
    quantiles: Floats
    error: float
    evidence_error: float
    evaluations: int
    sample: Sample
    coordinates: Coordinates
    proposal: Proposal


def integrate(models: Models, effort: Effort, seed: int) -> list[Posterior]:
    """The posterior of each model."""
    # Once glibc has freed a block this large, it keeps smaller ones for reuse instead of returning them to
    # the system. Without that, page faults on NumPy's temporaries can take three quarters of the time.
    np.empty(30 * 2**20, np.uint8)
    integration = _Integration(effort, seed)
    integration.run(np.arange(len(models)), models, exact=False)
    return [integration.found[index] for index in range(len(models))]


@dataclass(eq=False)
class _Batch:
    """Models on their way through the rounds, and what each has cost so far.

    `pooled` averages the large rounds, and sums their precisions.
    """

    which: Ints
    models: Models
    coordinates: Coordinates
    mixture: Proposal
    exact: bool
    evaluations: int = 0
    seconds: float = 0.0
    pooled: tuple[Moments, Floats] | None = None

    def __getitem__(self, rows: Ints) -> _Batch:
        if len(rows) == len(self.which):
            return copy(self)
        pooled = self.pooled and (self.pooled[0][rows], self.pooled[1][rows])
        parts = self.which[rows], self.models[rows], self.coordinates[rows], self.mixture[rows]
        return _Batch(*parts, self.exact, self.evaluations, self.seconds, pooled)

    def pool(self, found: Moments) -> Moments:
        """Add a round to the average, by its precision."""
        precision = 1 / (largest_errors(self.models, found.noise) ** 2 + 1e-30)
        if self.pooled:
            earlier, weight = self.pooled
            found, precision = earlier.pooled(found, precision / (weight + precision)), weight + precision
        self.pooled = found, precision
        return found


class _Round(NamedTuple):
    """A corrected cloud, its moments and their errors, and what `Effort` says of each model."""

    cloud: Cloud
    moments: Moments
    errors: Floats
    behind: Floats
    tolerances: Floats
    poor_surrogate: Bools


class _Integration:
    def __init__(self, effort: Effort, seed: int) -> None:
        self.effort, self.seed = effort, seed
        self.found: dict[int, Posterior] = {}

    def run(self, which: Ints, models: Models, exact: bool) -> None:
        """Find the modes, try the cheap rule where it may do, and leave the rest to the lattice."""
        start = guess(models)
        mode = modes.climb(models, start.coordinates, start.centre, start.scale, exact)
        batch = _Batch(
            which, models, start.coordinates, Proposal(mode.centre[:, None], mode.axes[:, None]), exact
        )
        rest = np.ones(len(which), bool)
        clear = start.clearance > CLEAR
        for chosen in () if exact else (clear, ~clear & self.effort.hardly_count(which, mode)):
            if len(rows := np.flatnonzero(chosen)):
                clearance = start.clearance[clear & chosen].min(initial=np.inf)
                rest[rows] = ~self.nearly_normal(batch[rows], self.effort.pairs(models, clearance))
        if len(rows := np.flatnonzero(rest)):
            batch = batch[rows]
            covers = modes.cover(batch.models, batch.coordinates, start.scale[rows], mode.of(rows), exact)
            for some, mixture in covers:
                self.rounds(replace(batch[some], mixture=mixture), self.effort.first_round(models, exact), 0)

    def nearly_normal(self, batch: _Batch, pairs: int, retry: bool = True) -> Bools:
        """Correct Laplace's approximation on points with exact low moments. Returns where that was enough."""
        replicates = 4
        cloud, own_error = sampling.on_normal_rule(
            batch.models, batch.coordinates, batch.mixture, (replicates, pairs), self.seed
        )
        result = self.reduce(batch, cloud, replicates, nearly_normal=True)
        own_error = np.where(result.poor_surrogate, 1e9, own_error)
        result = result._replace(errors=np.maximum(result.errors, own_error))
        done = (result.errors < result.tolerances) | np.isinf(result.tolerances)
        self.finish(batch, done, result, replicates)
        close = ~done & (result.errors < 2.5 * result.tolerances) & (own_error < result.tolerances)
        if retry and len(rows := np.flatnonzero(close)):
            done[rows] = self.nearly_normal(batch[rows], 6 * pairs, retry=False)
        return done

    def rounds(self, batch: _Batch, size: int, first: int) -> None:
        """Sample `size` points, keep the models that are done, adapt, and go on with more."""
        for number in count(first):
            if len(batch.which) > 1 and (groups := -(-len(batch.which) * size // MOST_POINTS)) > 1:
                for rows in np.array_split(np.arange(len(batch.which)), groups):
                    self.rounds(batch[rows], size, number)
                return
            rng, replicates = np.random.default_rng([self.seed, number]), 4 if size < 2048 else 8
            shape = replicates, size // replicates
            cloud, u, log_parts = sampling.on_lattices(
                batch.models, batch.coordinates, batch.mixture, shape, rng, batch.exact
            )
            result = self.reduce(batch, cloud, replicates, nearly_normal=False)
            spent = self.effort.exhausted(result.behind, result.errors, batch.evaluations, batch.seconds)
            done = ((result.errors < result.tolerances) | spent) & ~result.poor_surrogate
            done |= np.isinf(result.tolerances)
            self.finish(batch, done, result, replicates)
            if len(rows := np.flatnonzero(result.poor_surrogate & ~done)):
                self.run(batch.which[rows], batch.models[rows], exact=True)
            if not len(rows := np.flatnonzero(~done & ~result.poor_surrogate)):
                return
            batch, cloud = batch[rows], result.cloud.of(rows)
            batch.mixture = adapted(batch.mixture, cloud, u[rows], log_parts[rows], rng)
            missed = (result.errors / result.tolerances)[rows]
            size = self.effort.next_round(size, number, cloud.efficiency, missed)

    def reduce(self, batch: _Batch, cloud: Cloud, replicates: int, nearly_normal: bool) -> _Round:
        """Correct a cloud as far as each model needs, and take its moments."""
        models, size = batch.models, cloud.weights.shape[1]
        batch.evaluations += size
        batch.seconds += size * models.cost(batch.exact)
        pilot = correction.none(cloud) if batch.exact else correction.pilot(models, cloud)
        log_evidence = cloud.log_evidence + pilot.values[:, 0].mean(1)
        behind = self.effort.behind(batch.which, log_evidence, pilot.spread, cloud.efficiency)
        tolerances = self.effort.tolerances(behind, batch.seconds)
        cloud, noise, failed, seconds = correction.correct(models, cloud, pilot, tolerances)
        batch.seconds += seconds
        found = sampling.moments(cloud, replicates, nearly_normal)
        found.noise[...] += noise
        if size >= POOLED and not nearly_normal:
            found = batch.pool(found)
        return _Round(cloud, found, largest_errors(models, found.noise), behind, tolerances, failed)

    def finish(self, batch: _Batch, done: Bools, result: _Round, replicates: int) -> None:
        """Keep the posteriors of the models that are done, each with its first replicate."""
        found, kept = result.moments, result.cloud.first(result.cloud.weights.shape[1] // replicates)
        for row in np.flatnonzero(done).tolist():
            self.found[int(batch.which[row])] = Posterior(
                float(found.log_evidence[row]),
                found.mean[row],
                found.covariance[row],
                found.quantiles[row],
                float(result.errors[row]),
                float(found.noise[row, 0]) ** 0.5,
                batch.evaluations,
                Sample(kept.points[row], kept.quantities[row], kept.weights[row], batch.exact),
                batch.coordinates[row : row + 1],
                batch.mixture[row : row + 1],
            )
