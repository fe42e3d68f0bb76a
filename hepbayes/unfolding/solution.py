"""One measurement, unfolded: its spectrum, history and every covariance component, in the result's units."""

from __future__ import annotations

from collections.abc import Iterable
from statistics import median
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.unfolding.algebra import divide, errors, outer, rms
from hepbayes.unfolding.estimate import Estimator, combined_error
from hepbayes.unfolding.iteration import Unfolder
from hepbayes.unfolding.problem import Model, Problem
from hepbayes.unfolding.smooth_fit import simulation_variance


class Solution:
    """`values`, `error`, `covariance` and `shifts` are as published; all else is in events."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.publication = problem, problem.publication
        self.estimator = estimator = Estimator(problem.model, problem.data, problem.method)
        self.unfolder = unfolder = estimator.unfolder
        self.prior = unfolder.spectrum(unfolder.level(estimator.signal))[0]
        # Of all but the last stage only the vectors are kept: a derivative is a whole matrix.
        vectors = []
        for self.stage in estimator.stages():
            vectors.append((self.stage.weights[0], self.stage.error[0], self.stage.bias[0]))
        self.history = self._history(*map(np.array, zip(*vectors, strict=True)))
        self.iterations = self.stage.iteration
        self.iterated = unfolder.spectrum(self.stage.weights[0])

        events, components = estimator.estimate(self.iterations, self.stage.derivative)
        self.events = events[0]
        self.statistical = combined_error(components)[0]
        self.bias = estimator.bias(self.iterations)
        if problem.method.regularisation:
            components["regularisation"] = self.bias.covariance(self.statistical)
        self.events_error = combined_error(components)[0]
        of_area = sum(self.publication.inside_both(each).sum() for each in components.values())
        self.area_error = np.sqrt(max(of_area, 0))

        self.values = self.publication.values(self.events)
        self.covariance = {
            name: self.publication.covariance(components.pop(name)[0], self.events)
            for name in list(components)
        }
        self.shifts = {name: self._shifts(models) for name, models in problem.variations.items()}
        for name, shifts in self.shifts.items():
            # The mean of both sides' squares: half their difference vanishes where both move the same way.
            self.covariance[f"variation/{name}"] = outer(np.array(shifts)).mean(0)
        if problem.luminosity_uncertainty and not self.publication.normalised:
            self.covariance["luminosity"] = outer(problem.luminosity_uncertainty * self.values)
        self.covariance = {"total": sum(self.covariance.values(), np.zeros(())), **self.covariance}
        self.error = errors(self.covariance["total"])

    def unfold(self, signal: Floats) -> Floats:
        """Events per true bin, from another spectrum less its backgrounds."""
        return self.unfolder.unfold(signal, self.iterations)

    def shift(self, events: Floats) -> Floats:
        """What a change of the iteration's result to these events does to the published spectrum."""
        return self.publication.values(events) - self.publication.values(self.iterated)

    def published_bias(self) -> Floats:
        return -self.shift(self.iterated - self.bias.values[0])

    def residuals(self, weights: Floats) -> tuple[Floats, Floats]:
        """The data less the fold of these weights, and the variance of that, both 0 in the bins left out."""
        estimator, used = self.estimator, self.unfolder.used
        variances = estimator.variances[0] + simulation_variance(self.unfolder, weights)
        return (estimator.signal[0] - self.unfolder.fold(weights)) * used, variances * used

    def _shifts(self, models: tuple[Model, ...]) -> list[Floats]:
        data, method = self.problem.data.values[0], self.problem.method
        return [
            self.shift(Unfolder(each, method).unfold(data - each.background, self.iterations))
            for each in models
        ]

    def _history(self, weights: Floats, error: Floats, bias: Floats) -> list[dict[str, Any]]:
        """An entry for each iteration, from arrays with a row for each."""
        events = self.unfolder.spectrum(weights)
        residuals, variances = self.residuals(weights)
        columns: dict[str, Iterable[Any]] = {
            "iteration": range(1, len(events) + 1),
            "unfolded": self.publication.values(events),
            "change": rms(events - np.vstack([self.prior, events[:-1]]), error).tolist(),
            "error": typical_fractions(error, events),
            "bias": typical_fractions(bias, events),
            "bias_over_error": rms(bias, error).tolist(),
            "chi2": divide(residuals**2, variances).sum(-1).tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def typical_fractions(sizes: Floats, events: Floats) -> list[float]:
    """For each row, the median of |size| / content over the filled bins."""
    sizes = np.abs(sizes)
    least = 1e-30 * sizes
    rows = zip(divide(sizes, events, least), events > least, strict=True)
    # numpy.median would import numpy.ma, which takes longer than a small unfolding.
    return [median(fractions[filled].tolist() or [0.0]) for fractions, filled in rows]
