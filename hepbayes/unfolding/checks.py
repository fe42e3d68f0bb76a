"""The tests that a review of an unfolding asks for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.unfolding import chi2
from hepbayes.unfolding.algebra import diagonal, divide, outer, product, sandwich
from hepbayes.unfolding.problem import Model
from hepbayes.unfolding.solution import Solution, typical_fractions

_TILT = 0.2  # of the stress test that is run when the user gives none, at each end
_MOST_DROPPED = 0.01

Trial = tuple[Floats, Floats]
"""Data less the backgrounds, and the true spectrum that unfolding them should give back."""


def checks(solution: Solution) -> dict[str, Any]:
    """The result's `checks`."""
    stress = solution.problem.stress or {"tilt": _tilted(solution)}
    closure, *stressed = _recoveries(
        solution, [_closure(solution), *(_stress(solution, truth) for truth in stress.values())]
    )
    return {
        "refolding": _refolding(solution),
        "closure": closure,
        "stress": dict(zip(stress, stressed, strict=True)),
        "predictions": _predictions(solution) if solution.problem.predictions else {},
    }


def fakes_beside(solution: Solution, model: Model, folded: Floats) -> Floats:
    """The fakes beside a folded spectrum: as many as were unfolded, or the simulation's share."""
    response = model.response
    if solution.unfolder.fakes_are_cause:
        return np.asarray(response.fakes * solution.stage.weights[0, -1])
    return folded * divide(response.fakes, response.migration.sum(-1))


def fold(solution: Solution, model: Model, events: Floats) -> Floats:
    """The data that a true spectrum predicts, with fakes and backgrounds."""
    folded = model.response.probabilities @ events
    return folded + fakes_beside(solution, model, folded) + model.background


def _refolding(solution: Solution) -> dict[str, float]:
    """The unfolding follows the data's noise in part, so `ndf` is the mean χ² that it leaves."""
    unfolder, data = solution.unfolder, solution.problem.data
    _, variances = solution.residuals(solution.stage.weights[0])
    left = product(unfolder.events, solution.stage.derivative[0]) * -unfolder.inverse_purity[:, None]
    diagonal(left)[...] += 1
    scatter = left**2 @ variances
    if data.covariance is not None:
        scatter += ((left @ (data.covariance - np.diag(data.variances[0]))) * left).sum(-1)
    # Beside a nearly empty bin the linear estimate of what is left can be far off.
    ndf = np.clip(divide(scatter, variances).sum(), 0, unfolder.used.sum())
    return chi2.verdict(solution.history[-1]["chi2"], float(ndf))


def _closure(solution: Solution) -> Trial:
    response = solution.problem.model.response
    measured, truth = solution.problem.closure or (
        response.migration.sum(-1) + response.fakes,
        response.generated,
    )
    scale = divide(_expected_total(solution), (measured * solution.unfolder.used).sum())
    return scale * measured, scale * truth


def _stress(solution: Solution, truth: Floats) -> Trial:
    model, smooth = solution.problem.model, solution.unfolder.spectrum(solution.estimator.fit.weights[0])
    efficiency = model.response.efficiency
    truth = truth * divide(efficiency @ smooth, efficiency @ truth)
    return fold(solution, model, truth) - model.background, truth


def _expected_total(solution: Solution) -> float:
    """The data's total less the backgrounds, from the smooth fit so that it is always positive."""
    return float(solution.unfolder.fold(solution.estimator.fit.weights[0]).sum())


def _tilted(solution: Solution) -> Floats:
    """The prior, tilted along its diagonal from corner to corner."""
    shape = solution.problem.method.shape
    position = reduce(np.add.outer, [np.linspace(-1, 1, size) for size in shape]) / len(shape)
    return solution.unfolder.spectrum(np.ones(1)) * np.ravel(1 + _TILT * position)


def _recoveries(solution: Solution, trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """How well each true spectrum comes back, in the bins that can be measured."""
    signals, truths = map(np.array, zip(*trials, strict=True))
    measurable = solution.unfolder.measurable[: solution.unfolder.bins]
    unfolded, truths = map(solution.publication.values, (solution.unfold(signals), truths * measurable))
    deviations = np.abs(unfolded - truths)
    relative, pulls = (divide(deviations, scale).max(-1).tolist() for scale in (truths, solution.error))
    return [
        {"truth": truth, "unfolded": back, "largest_deviation": deviation, "largest_pull": pull}
        for truth, back, deviation, pull in zip(truths, unfolded, relative, pulls, strict=True)
    ]


def _predictions(solution: Solution) -> dict[str, Any]:
    predictions, publication = solution.problem.predictions, solution.publication
    values = publication.values(np.array(list(predictions.values())))
    # Errors are linear in the noise. Its square, of relative size σ/n, swamps the modes that they call tiny.
    [relative] = typical_fractions(solution.statistical[None], solution.events[None])
    least = min(relative**2, _MOST_DROPPED)
    unfolded = chi2.compare(solution.values - values, solution.covariance["total"], least)
    return {
        name: {"values": published, "unfolded": after, "measured": _before_unfolding(solution, events)}
        for (name, events), published, after in zip(predictions.items(), values, unfolded, strict=True)
    }


def _before_unfolding(solution: Solution, events: Floats) -> dict[str, float]:
    """The folded prediction against the data, with the same sources of error as the result."""
    problem, estimator, used = solution.problem, solution.estimator, solution.unfolder.used
    model, normalised = problem.model, problem.publication.normalised
    if normalised:
        efficiency = model.response.efficiency
        events = events * divide(efficiency @ solution.events, efficiency @ events)
    expected, folded = fold(solution, model, events), model.response.probabilities @ events
    matrix = estimator.data_covariance(solution.stage.weights)
    covariance = np.diag(estimator.variances[0]) if matrix is None else matrix.reshape(matrix.shape[-2:])
    covariance = (
        covariance + _folding_covariance(solution, events) + outer(problem.luminosity_uncertainty * folded)
    )
    diagonal(covariance)[...] += model.background_variance
    for background in model.backgrounds.values():
        covariance += outer(background.uncertainty * background.values)
    for models in problem.variations.values():
        covariance += outer(np.array([fold(solution, each, events) - expected for each in models])).mean(0)
    residuals = (problem.data.values - expected) * used
    return chi2.compare(
        residuals, covariance * outer(used.astype(float)), free=folded[None] if normalised else None
    )[0]


def _folding_covariance(solution: Solution, events: Floats) -> Floats:
    """From the response's statistics, for a fixed true spectrum."""
    response = solution.problem.model.response
    squared_weights = divide(events, response.generated) ** 2
    cells = response.migration_variance * squared_weights
    with_totals = cells @ response.probabilities.T
    totals = cells.sum(0) + response.misses_variance * squared_weights
    covariance = sandwich(response.probabilities, totals) - with_totals - with_totals.T
    fakes = fakes_beside(solution, solution.problem.model, response.probabilities @ events)
    diagonal(covariance)[...] += cells.sum(1) + response.fakes_variance * divide(fakes, response.fakes) ** 2
    return covariance
