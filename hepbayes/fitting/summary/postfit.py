"""What the posterior says bin by bin: each source's contents, their errors, and the data's residuals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Floats, Ints
from hepbayes.fitting.integration import sampling
from hepbayes.fitting.integration.marginalisation import Joint
from hepbayes.fitting.likelihood.exact import bin_posterior
from hepbayes.fitting.likelihood.surrogate import Surrogate
from hepbayes.fitting.model.channels import BLOCK
from hepbayes.fitting.model.models import Models, State
from hepbayes.fitting.summary import goodness

# All models have the same lattice, so each must start its picks at another place in it.
_GOLDEN = 0.6180339887


class Scatter(NamedTuple):
    """Weighted points from all models. A part is a batch with its state, and the rest are [..., point]."""

    parts: list[tuple[Models, State]]
    cells: Ints
    quantities: Floats
    weights: Floats
    exact: bool


@dataclass(frozen=True, eq=False)
class Bins:
    """A channel's used bins, in units of counts, as [term, bin] or [bin].

    `contents` and the variances are after the fit. `expected` and `excess` are what the fitted parameters
    predict from the templates alone. `response` [tracked quantity, bin] is the change per observed event.
    """

    contents: Floats
    variances: Floats
    total_variance: Floats
    expected: Floats
    excess: Floats
    response: Floats
    residuals: Floats


def scatter(joint: Joint, probabilities: Floats) -> Scatter:
    """Pick points from the models' own samples, in proportion to the models' probabilities."""
    size = sum(channel.mean[0].size for channel in joint.nodes[0].models.channels)
    affordable = max(2**23 // size, 64)
    if len(joint.nodes) == 1 and len(joint.nodes[0].posterior.sample.weights) <= affordable:
        (node,) = joint.nodes
        points, quantities, weights, exact = node.posterior.sample
        parts = [(node.models, node.models.state(points[None]))]
        return Scatter(parts, np.zeros(len(weights), np.intp), quantities, weights / weights.sum(), exact)

    # A posterior that took many points to integrate needs more here, and their time won't be noticed.
    count = min(affordable, max(320, sum(node.posterior.evaluations for node in joint.nodes) // 48), 8192)
    cells, copies = np.unique(sampling.resample(probabilities, count, 0.5), return_counts=True)
    batches = defaultdict(list)
    for cell, number in zip(cells.tolist(), copies.tolist(), strict=True):
        node = joint.nodes[cell]
        sample = node.posterior.sample
        picks = sampling.resample(sample.weights, number, (0.5 + cell * _GOLDEN) % 1)
        batches[node.models].append(([node.row] * number, sample.points.T[picks], sample.quantities.T[picks]))
    parts, columns = [], []
    for models, picked in batches.items():
        rows, points, quantities = map(np.concatenate, zip(*picked, strict=True))
        parts.append((chosen := models[rows], chosen.state(points[..., None])))
        columns.append(quantities)
    exact = any(joint.nodes[cell].posterior.sample.exact for cell in cells)
    return Scatter(
        parts, np.repeat(cells, copies), np.concatenate(columns).T, np.full(count, 1 / count), exact
    )


def describe(sample: Scatter, tracked: Floats) -> tuple[list[Bins], float, float]:
    """Each channel's bins, the mean deviance, and the p-value. `tracked` are quantities at the points."""
    weights = sample.weights
    centred = (tracked - (tracked @ weights)[:, None]) * weights
    deviances, cumulants, channels = np.zeros(len(weights)), np.zeros(3), []
    for index in range(len(sample.parts[0][0].channels)):
        runs = []
        for counts, contents, scale in _runs(sample, index):
            variance = contents * scale
            observed = Surrogate(counts, contents.sum(0), variance.sum(0))
            deviances += 2 * observed.half_deviance().sum(0)
            after, own, total = (
                _exactly(counts, contents, scale) if sample.exact else _linearly(observed, contents, variance)
            )
            centre = after @ weights
            after -= centre[..., None]
            summed, expected, excess = after.sum(0), observed.mean @ weights, variance @ weights
            cumulants += goodness.cumulants(expected, excess.sum(0))
            runs.append(
                (
                    centre,
                    (own + after * after) @ weights,
                    (total + summed * summed) @ weights,
                    expected,
                    excess,
                    -centred @ observed.pull.T,
                    _residuals(Surrogate(counts[:, 0], expected, excess.sum(0))),
                )
            )
        channels.append(Bins(*(np.concatenate(arrays, axis=-1) for arrays in zip(*runs, strict=True))))
    return channels, float(deviances @ weights), goodness.p_value(deviances, weights, cumulants)


def _runs(sample: Scatter, index: int) -> Iterator[tuple[Floats, Floats, Floats]]:
    """For runs of a channel's bins: the counts, and the prior contents and scales [term, bin, point]."""
    parts = [
        (
            models.channels[index],
            models.channels[index].contents(state.basis),
            state.factors[index][:, :, None],
        )
        for models, state in sample.parts
    ]

    def joined(arrays: list[Floats]) -> Floats:
        flat = [array.transpose(1, 2, 0, 3).reshape(*array.shape[1:3], -1) for array in arrays]
        return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=2)

    first = parts[0][0]
    for bins in first.slices(len(first.components) * len(sample.weights), 2 * BLOCK):
        yield (
            first.counts[0, bins, None],
            joined([contents[:, :, bins] * factors for _, contents, factors in parts]),
            joined([channel.scale[:, :, bins, None] * factors for channel, _, factors in parts]),
        )


def _linearly(observed: Surrogate, contents: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
    """The terms' means and variances given the data, and the variance of their sum, by the surrogate."""
    after = np.maximum(contents + variance * observed.pull, 0.1 * contents)
    growth = observed.growth
    shared = growth / observed.variance
    return after, variance * (growth - variance * shared), observed.excess * observed.mean * shared


def _exactly(counts: Floats, contents: Floats, scale: Floats) -> tuple[Floats, Floats, Floats]:
    _, mean, covariance = bin_posterior(counts, contents / scale, scale)
    return mean, np.einsum("jjbp->jbp", covariance), covariance.sum((0, 1))


def _residuals(observed: Surrogate) -> Floats:
    """The signed root of the deviance, which is close to a unit normal even for a few events."""
    residuals: Floats = np.sign(observed.pull) * np.sqrt(2 * np.maximum(observed.half_deviance(), 0.0))
    return residuals
