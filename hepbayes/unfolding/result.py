"""The result of an unfolding, as schemas/unfold-1.json describes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hepbayes import __version__
from hepbayes.arrays import Floats
from hepbayes.histogram import Axis, same_bins
from hepbayes.results import correlation_of
from hepbayes.unfolding.algebra import diagonal, divide, errors
from hepbayes.unfolding.checks import checks, fakes_beside, fold
from hepbayes.unfolding.diagnostics import diagnostics
from hepbayes.unfolding.problem import Problem
from hepbayes.unfolding.solution import Solution


@dataclass(frozen=True, eq=False)
class UnfoldResult:
    """Spectra are flat, last axis fastest. `record` is what `to_dict()` gives, with NumPy's arrays."""

    unfolded: Floats
    error: Floats
    iterations: int
    covariance: Mapping[str, Floats] = field(repr=False)
    record: Mapping[str, Any] = field(repr=False)

    def to_dict(self, *, arrays: bool = False) -> dict[str, Any]:
        """The JSON that the command writes. With `arrays`, the matrices stay NumPy's, to save memory."""
        return {key: _plain(value, arrays) for key, value in self.record.items()}


def solve(problem: Problem) -> UnfoldResult:
    """Unfold, with all errors and checks."""
    solution = Solution(problem)
    publication, checked = problem.publication, checks(solution)
    record = {
        "schema": "hepbayes/unfold/1",
        **_axes(problem.truth_axes),
        "quantity": publication.describe(),
        "unfolded": solution.values,
        "error": solution.error,
        "errors": {name: errors(covariance) for name, covariance in solution.covariance.items()},
        "covariance": solution.covariance,
        "correlation": correlation_of(solution.covariance["total"]),
        "shifts": {name: _shift(shifts) for name, shifts in solution.shifts.items()},
        "bias": solution.published_bias(),
        "prior": publication.values(solution.prior),
        "iterations": solution.iterations,
        **_response(solution),
        "measured": _measured(solution),
        "history": solution.history,
        "checks": checked,
        **_extras(solution),
        "inputs": problem.inputs,
        "diagnostics": diagnostics(solution, checked),
        "provenance": {"version": __version__, "settings": problem.settings},
    }
    return UnfoldResult(solution.values, solution.error, solution.iterations, solution.covariance, record)


def _plain(value: Any, arrays: bool) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, arrays) for item in value]
    if arrays and isinstance(value, np.ndarray) and value.ndim == 2:
        return np.ascontiguousarray(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _axes(axes: Sequence[Axis]) -> dict[str, Any]:
    return {
        "edges": [axis.edges for axis in axes],
        "titles": [axis.title for axis in axes],
        "categories": [axis.categories for axis in axes],
    }


def _shift(shifts: Sequence[Floats]) -> dict[str, Floats | None]:
    if len(shifts) == 1:
        return {"shift": shifts[0], "up": None, "down": None}
    up, down = shifts
    return {"shift": (up - down) / 2, "up": up, "down": down}


def _response(solution: Solution) -> dict[str, Any]:
    """What the response, and the unfolding, do to each true bin."""
    problem, inside = solution.problem, solution.publication.inside
    response = problem.model.response
    jacobian = solution.unfolder.jacobian(solution.stage.derivative[0])
    recovered = np.einsum("ij,ji->i", jacobian, response.probabilities)
    purity = stability = None
    if len(problem.reco_axes) == len(problem.truth_axes) and all(
        map(same_bins, problem.reco_axes, problem.truth_axes)
    ):
        staying = diagonal(response.migration)
        purity, stability = (inside(divide(staying, response.migration.sum(axis))) for axis in (1, 0))
    return {
        "efficiency": inside(response.efficiency),
        "purity": purity,
        "stability": stability,
        "prior_share": inside(np.clip(1 - recovered, 0, 1)),
        "response": solution.publication.inside_both(response.probabilities),
    }


def _measured(solution: Solution) -> dict[str, Any]:
    problem = solution.problem
    model, data = problem.model, problem.data
    spectra = {
        "data": data.values[0],
        "error": np.sqrt(data.variances[0]),
        "background": model.background,
        "fakes": fakes_beside(solution, model, model.response.probabilities @ solution.events),
        "refolded": fold(solution, model, solution.events),
        "used": solution.unfolder.used,
    }
    return _axes(problem.reco_axes) | {
        name: solution.publication.inside(each) for name, each in spectra.items()
    }


def _extras(solution: Solution) -> dict[str, Any]:
    """The keys that only some results have."""
    problem = solution.problem
    extras: dict[str, Any] = {}
    if problem.publication.with_flow:
        extras["flow"] = {"unfolded": solution.events[[0, -1]], "error": solution.events_error[[0, -1]]}
    if problem.replicas:
        events = solution.unfold(np.array(list(problem.replicas.values())) - problem.model.background)
        extras["replicas"] = dict(zip(problem.replicas, problem.publication.values(events), strict=True))
    return extras
