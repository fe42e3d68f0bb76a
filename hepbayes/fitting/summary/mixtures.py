"""Summaries of weighted sets of models: all of them, those at one value of a label, or one alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.integration import marginals
from hepbayes.fitting.integration.marginalisation import Joint, normalised
from hepbayes.fitting.integration.marginals import Summary


class Mixture(NamedTuple):
    """The means, deviations and tables of quantiles of `Layout`'s quantities."""

    mean: Floats
    std: Floats
    quantiles: Floats


def mix(joint: Joint, cells: Sequence[int], log_mass: Floats) -> Mixture:
    """Eq. 4.1 over some of the cells."""
    if len(cells) == 1:
        only = joint.nodes[cells[0]].posterior
        return Mixture(only.mean, np.sqrt(np.abs(only.covariance.diagonal())), only.quantiles)
    weights = normalised(log_mass if log_mass.max() > -np.inf else np.zeros(len(cells)))
    kept = np.flatnonzero(weights > 1e-7 / len(cells))
    posteriors = [joint.nodes[cells[index]].posterior for index in kept.tolist()]
    weights = weights[kept] / weights[kept].sum()
    means = np.array([posterior.mean for posterior in posteriors])
    mean = means[0] + weights @ (means - means[0])
    variance = weights @ ([posterior.covariance.diagonal() for posterior in posteriors] + (means - mean) ** 2)
    tables = np.array([posterior.quantiles for posterior in posteriors])
    return Mixture(mean, np.sqrt(variance), marginals.mixture(tables, weights))


def given(joint: Joint, place: int) -> list[tuple[list[int], Floats]]:
    """For each value of a label, the cells at it and their log prior given that value."""
    cells: dict[float | str, list[int]] = {value: [] for value in joint.spec.labels[place].values}
    for index, cell in enumerate(joint.cells):
        if cell.point[place] == joint.spec.grid[cell.model][place]:
            cells[cell.point[place]].append(index)
    others = np.delete(joint.log_priors, place, axis=0).sum(0)
    return [(chosen, others[chosen]) for chosen in cells.values()]


def summarise(joint: Joint, mixtures: Sequence[Mixture]) -> list[list[Summary]]:
    """The summary of each quantity of each mixture."""
    layout = joint.layout
    bounds = np.full((layout.quantities, 2), [0.0, np.inf])
    bounds[layout.first_fraction : layout.first_strength, 1] = 1.0
    bounds[layout.first_nuisance :, 0] = -np.inf
    for index, strength in enumerate(layout.strengths):
        row = layout.first_strength + index
        if strength.on_yield:
            row = next((i for i, entry in enumerate(layout.entries) if entry.name == strength.name), -1)
        if row >= 0:
            bounds[row] = [max(end, 0.0) for end in strength.prior.support]
    mean, std, tables = map(np.concatenate, zip(*mixtures, strict=True))
    bounds = np.concatenate([bounds] * len(mixtures))
    rows = marginals.summarise(mean.clip(*bounds.T), std, tables, bounds, joint.spec.credibility)
    return [rows[start : start + layout.quantities] for start in range(0, len(rows), layout.quantities)]
