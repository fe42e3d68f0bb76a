"""An ensemble's result: every toy's values, and what they say of the method."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hepbayes import __version__
from hepbayes.arrays import Bools, Floats, Ints
from hepbayes.ensembles import statistics
from hepbayes.ensembles.plan import Plan
from hepbayes.ensembles.statistics import Measurement
from hepbayes.errors import ConvergenceError

SCHEMA = "hepbayes/toys/1"
NOT_FINITE = "the result or its error is not finite."

_SIGMAS = {"68": 1.0, "95": 1.959963984540054}
_LEAST_COVERAGE = 0.62
_MOST_BIAS = 0.3  # in units of the mean error
_SIGNIFICANT = 3  # Monte Carlo errors


@dataclass(frozen=True, eq=False)
class Quantity:
    """One quantity in each toy that succeeded. Without `intervals` ([toy, 2] by level), errors are normal."""

    name: str
    kind: str
    truth: Floats
    estimate: Floats
    error: Floats
    intervals: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def pulls(self) -> Floats:
        """(estimate − truth) / error, in the toys that have an error."""
        known = self.error > 0
        return (self.estimate - self.truth)[known] / self.error[known]

    @cached_property
    def covered(self) -> dict[str, Bools]:
        """Whether each toy holds the truth within one error, and within each interval."""
        distance = np.abs(self.estimate - self.truth)
        hits = {"coverage_sigma": distance <= self.error}
        for level, sigmas in _SIGMAS.items():
            if self.intervals:
                low, high = self.intervals[level].T
                hits[f"coverage{level}"] = (low <= self.truth) & (self.truth <= high)
            else:
                hits[f"coverage{level}"] = distance <= sigmas * self.error
        return hits

    @cached_property
    def figures(self) -> dict[str, Measurement]:
        """Bias, RMSE, pulls and coverage, named as in the result."""
        residuals, pulls = self.estimate - self.truth, self.pulls
        return {
            "bias": statistics.mean(residuals),
            "rmse": statistics.root_mean_square(residuals),
            "scatter": statistics.width(residuals),
            "mean_error": statistics.mean(self.error),
            "pull_mean": statistics.mean(pulls),
            "pull_width": statistics.width(pulls),
            **{name: statistics.share(hits) for name, hits in self.covered.items()},
        }

    def to_dict(self) -> dict[str, Any]:
        per_toy = {"truth": self.truth, "estimate": self.estimate, "error": self.error}
        per_toy |= {f"interval{level}": ends for level, ends in self.intervals.items()}
        return {
            "name": self.name,
            "kind": self.kind,
            "truth": float(self.truth.mean() if np.ptp(self.truth) else self.truth[0]),
            **{name: figure._asdict() for name, figure in self.figures.items()},
            "per_toy": {name: values.tolist() for name, values in per_toy.items()},
        }


@dataclass(frozen=True, eq=False)
class Limit:
    """An upper limit in each toy that succeeded: over all models, or with `label` held at `value`."""

    name: str
    credibility: float
    label: str | None
    value: float | str | None
    observed: float | None
    per_toy: Floats

    def to_dict(self) -> dict[str, Any]:
        def quantiles(*levels: float) -> list[dict[str, Any]]:
            return [statistics.quantile(self.per_toy, level)._asdict() for level in levels]

        return {
            **vars(self),
            "median": quantiles(0.5)[0],
            "band68": quantiles(0.16, 0.84),
            "band95": quantiles(0.025, 0.975),
            "per_toy": self.per_toy.tolist(),
        }


@dataclass(frozen=True, eq=False)
class Iterations:
    """What `--iterations auto` chose in each toy that succeeded, and in how many it did not settle."""

    per_toy: Ints
    not_settled: int

    def to_dict(self) -> dict[str, Any]:
        median = float(np.median(self.per_toy))
        return {"median": median, "not_settled": self.not_settled, "per_toy": self.per_toy.tolist()}


@dataclass(frozen=True, eq=False)
class ToysResult:
    """What `hepbayes toys` found. `failed` has the reason for each toy that gave no result, by its number."""

    command: str
    plan: Plan
    origin: str
    quantities: Mapping[str, Quantity]
    failed: Mapping[int, str]
    limits: Sequence[Limit] = ()
    inputs: Sequence[Mapping[str, Any]] = ()
    notes: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    iterations: Iterations | None = None

    @property
    def average(self) -> dict[str, Measurement]:
        """Coverage averaged over the quantities that have an error.

        It is averaged within each toy first, so that its error allows for their correlation.
        """
        covered = [quantity.covered for quantity in self.quantities.values() if quantity.error.any()]
        return {
            name: statistics.mean(np.mean([hits[name] for hits in covered], axis=0))
            for name in (covered[0] if covered else ())
        }

    def to_dict(self) -> dict[str, Any]:
        """The result as its JSON holds it."""
        plan = {**vars(self.plan), "fluctuate": list(self.plan.fluctuate)}
        result = {
            "schema": SCHEMA,
            "command": self.command,
            **{key: plan[key] for key in ("toys", "fluctuate", "toy_data")},
            "origin": self.origin,
            "succeeded": [toy for toy in range(self.plan.toys) if toy not in self.failed],
            "failed": [{"toy": toy, "message": message} for toy, message in self.failed.items()],
            "quantities": [quantity.to_dict() for quantity in self.quantities.values()],
            "inputs": [dict(entry) for entry in self.inputs],
            "diagnostics": {
                "warnings": list(self._warnings()),
                "notes": list(self.notes),
            },
            "provenance": {"version": __version__, "settings": {**self.settings, **plan}},
        }
        if self.command == "unfold" and (average := self.average):
            result["average"] = {name: figure._asdict() for name, figure in average.items()}
        if self.limits:
            result["limits"] = [limit.to_dict() for limit in self.limits]
        if self.iterations:
            result["iterations"] = self.iterations.to_dict()
        return result

    def _warnings(self) -> Iterator[dict[str, Any]]:
        if self.failed:
            toy, reason = next(iter(self.failed.items()))
            share = f"{len(self.failed)} of {self.plan.toys} toys"
            message = f"{share} failed, and are in no figure. The first is toy {toy}: {reason}"
            yield {"code": "failed-toys", "message": message}
        if self.iterations and self.iterations.not_settled:
            share = f"{self.iterations.not_settled} of {self.plan.toys} toys"
            message = f"'auto' ran out of iterations in {share}. They are in every figure."
            yield {"code": "not-settled", "message": message}
        measured = [quantity for quantity in self.quantities.values() if quantity.error.any()]
        if names := [quantity.name for quantity in measured if not quantity.error.all()]:
            yield _about(names, "no-error", "the pulls leave out the toys whose error is zero")
        if names := [quantity.name for quantity in measured if _under_covers(quantity)]:
            yield _about(names, "under-coverage", f"68% intervals cover less than {_LEAST_COVERAGE:.0%}")
        # The posterior's mean of an absent signal is positive by construction, at the others' expense.
        if not self.limits and (names := [quantity.name for quantity in measured if _is_biased(quantity)]):
            yield _about(names, "bias", f"the bias is over {_MOST_BIAS} of the error")


def check_some_succeeded(plan: Plan, failed: Mapping[int, str]) -> None:
    """An ensemble without one good toy has measured nothing."""
    if len(failed) == plan.toys:
        raise ConvergenceError(f"every toy failed. The first: {failed[0]}")


def _under_covers(quantity: Quantity) -> bool:
    value, error = quantity.figures["coverage68"]
    return value is not None and error is not None and value + _SIGNIFICANT * error < _LEAST_COVERAGE


def _is_biased(quantity: Quantity) -> bool:
    value, error = quantity.figures["bias"]
    if value is None or error is None or (quantity.kind == "bin" and not quantity.truth.any()):
        return False
    return abs(value) - _SIGNIFICANT * error > _MOST_BIAS * float(quantity.error.mean())


def _about(names: list[str], code: str, finding: str, most: int = 4) -> dict[str, Any]:
    """A warning about these quantities."""
    listed = ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
    return {"code": code, "message": f"{finding} for {listed}.", "quantities": names}
