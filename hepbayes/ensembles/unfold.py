"""Ensembles of unfoldings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.ensembles.plan import Names, Plan, make_plan
from hepbayes.ensembles.result import NOT_FINITE, Iterations, Quantity, ToysResult, check_some_succeeded
from hepbayes.errors import UsageError
from hepbayes.histogram import as_histogram, bin_name
from hepbayes.parallel import Map, executor
from hepbayes.unfolding import specify
from hepbayes.unfolding import toys as unfolding_toys
from hepbayes.unfolding.problem import Problem

# A batch holds about this many response cells: enough to amortise Python, few enough to share out.
_BATCH_CELLS = 400_000
_MOST_IN_BATCH = 500


@dataclass(frozen=True, eq=False)
class UnfoldEnsemble:
    """A problem, and how to make its toys.

    `truth` is in events per true bin. Each toy multiplies each bin by a uniform factor within 1 ± `spread`.
    """

    problem: Problem
    plan: Plan
    truth: Floats
    spread: float
    origin: str
    inputs: tuple[Any, ...]


def toys_unfold(
    data: Any,
    response: Any,
    *,
    toys: int = 1000,
    fluctuate: Names | None = None,
    toy_data: str = "poisson",
    true_spectrum: Any = None,
    random_truth: float = 0.0,
    jobs: int = 1,
    scheduler: str | None = None,
    **options: Any,
) -> ToysResult:
    """Test an unfolding on toys. `to_dict()` of the result is the JSON that `hepbayes toys unfold` writes.

    The keywords are that command's options, and the rest is as for `hepbayes.unfold`.

    >>> toys_unfold(data, response, truth=generated, true_spectrum=another_generator, toys=2000)
    """
    planned = ensemble(
        specify(data, response, **options), toys, fluctuate, toy_data, true_spectrum, random_truth
    )
    with executor(jobs, scheduler) as map_:
        return run(planned, map_)


def ensemble(
    problem: Problem,
    toys: int,
    fluctuate: Names | None,
    toy_data: str,
    true_spectrum: Any,
    random_truth: float,
) -> UnfoldEnsemble:
    """Check the options. Without a `true_spectrum`, the truth is the unfolded result."""
    plan = make_plan(toys, fluctuate, toy_data, problem.method.seed, ("data", "response"))
    if not 0 <= random_truth <= 1:
        raise UsageError(f"--random-truth is a fraction of each true bin, from 0 to 1, not {random_truth}.")
    inputs = problem.inputs
    if true_spectrum is None:
        truth, origin = unfolding_toys.default_truth(problem), "unfolded from the data"
    else:
        stated = as_histogram(true_spectrum, "true_spectrum")
        truth, origin = unfolding_toys.as_truth(problem, stated), "stated"
        inputs += ({**stated.describe(), "role": "true spectrum", "count": 1},)
    if random_truth:
        origin += f", each bin drawn uniformly within ±{100 * random_truth:g}%"
    plan.check_size(len(truth))
    return UnfoldEnsemble(problem, plan, truth, float(random_truth), origin, inputs)


def run(ensemble: UnfoldEnsemble, map_: Map) -> ToysResult:
    """Draw and unfold the toys."""
    problem, plan = ensemble.problem, ensemble.plan
    size = min(max(_BATCH_CELLS // len(ensemble.truth) ** 2, 1), _MOST_IN_BATCH)
    batches = map_(partial(_unfold_batch, ensemble), plan.chunks(size))
    found = unfolding_toys.Toys._make(map(np.concatenate, zip(*batches, strict=True)))
    table = np.stack([found.truth.T, found.unfolded.T, found.error.T], axis=1)

    finite = np.isfinite(table).all(axis=(0, 1))
    failed = dict.fromkeys(np.flatnonzero(~finite).tolist(), NOT_FINITE)
    check_some_succeeded(plan, failed)
    names = [bin_name(problem.truth_axes, index) for index in range(len(table))]
    quantities = {
        name: Quantity(name, "bin", *rows) for name, rows in zip(names, table[..., finite], strict=True)
    }
    settings = {**problem.settings, "random_truth": ensemble.spread}
    chosen = Iterations(found.iterations[finite], int((~found.settled[finite]).sum()))
    return ToysResult(
        "unfold",
        plan,
        ensemble.origin,
        quantities,
        failed,
        inputs=ensemble.inputs,
        notes=problem.notes,
        settings=settings,
        iterations=None if problem.method.iterations else chosen,
    )


def _unfold_batch(ensemble: UnfoldEnsemble, toys: range) -> unfolding_toys.Toys:
    """One worker's task."""
    plan, truth, spread = ensemble.plan, ensemble.truth, ensemble.spread
    streams = [plan.stream(toy) for toy in toys]
    if spread:
        truth = truth * np.array([rng.uniform(1 - spread, 1 + spread, len(truth)) for rng in streams])
    data = plan.toy_data if "data" in plan.fluctuate else "none"
    return unfolding_toys.run(
        ensemble.problem, truth, streams, data=data, response="response" in plan.fluctuate
    )
