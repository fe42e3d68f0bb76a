"""What a reader of the result must know before trusting it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.histogram import Axis
from hepbayes.unfolding.algebra import rms
from hepbayes.unfolding.binning import Side
from hepbayes.unfolding.iteration import Unfolder
from hepbayes.unfolding.resampling import response_draws
from hepbayes.unfolding.solution import Solution

_LARGE_BIAS = 1.0  # in statistical errors
_POOR_FIT = 1e-3
_CLEAR_TOTAL = 2.0  # in errors
_FEW_SIMULATED = 5.0  # effective events

_WARNINGS = {
    "data-left-out": "{events:.6g} events were left out: no simulated event is reconstructed in {where}.",
    "not-measured": "The prior or the efficiency is zero in true {where}. The result there is 0 ± 0, which "
    "is no measurement.",
    "sparse-response": "Fewer than {few:g} simulated events are reconstructed from true {where}, so the "
    "errors there may not cover. Merge true bins, or simulate more events.",
    "negative-bins": "The result is negative in {where}, where less was seen than is subtracted.",
    "no-area": "The result's total, {total:.3g} events, is not clearly above zero. So it has no shape to "
    "normalise, and the errors don't hold. Drop --normalise.",
    "prior-dominated": "The response mixes the bins so much that part of the result's broad shape is still "
    "the prior's. A change of the truth that the data can't see would bias it by {bias:.1f} statistical "
    "errors, and the errors may not cover. Iterate more, merge true bins, or vary the prior with "
    "--variation NAME.prior=LOC.",
    "uncertain-fakes": "The data barely tell the fakes from the signal. If their simulated number is off, "
    "that could bias the result by {bias:.1f} statistical errors unseen, and the errors may not cover. Vary "
    "them with --variation NAME.fakes=LOC.",
    "fakes-by-purity": "--fakes-by purity takes the fakes to follow the data, bin by bin. With their "
    "simulated shape instead, the result would move by {shift:.1f} statistical errors. If that shape is "
    "right, the errors don't cover. Drop --fakes-by purity, unless the fakes do follow the signal.",
    "not-settled": "'auto' stopped at its limit of {iterations} iterations, where more would still lessen "
    "the pull of the prior. Give a larger --iterations, or use wider bins or a prior nearer the data.",
    "large-bias": "The result is biased towards the prior by about {bias:.1f} statistical errors, which the "
    "total error {counts}. {advice}",
    "poor-refolding": "Folded again, the result doesn't match the data (χ² = {chi2:.4g} for {ndf:.1f} "
    "degrees of freedom). The response or a background may be wrong, or the iterations too few.",
}

Finding = tuple[str, Mapping[str, Any]]
"""A warning's code, and the facts for its message."""


def diagnostics(solution: Solution, checks: Mapping[str, Any]) -> dict[str, Any]:
    """The result's `diagnostics`."""
    left_out = float(solution.problem.data.values[0, ~solution.unfolder.used].sum())
    # The paper's errors are too small to be a yardstick of the response.
    error = np.maximum(solution.statistical, solution.stage.error[0])
    hidden, of_fakes = (float(rms(each[0], error)) for each in solution.bias.hidden)
    found = [
        *_of_bins(solution, left_out),
        *_of_hidden_bias(hidden, of_fakes, blind=solution.bias.blind(error)[0]),
        *_of_purity(solution, error),
        *_of_bias(solution, checks["refolding"]),
    ]
    return {
        "warnings": [{"code": code, "message": _WARNINGS[code].format(**facts)} for code, facts in found],
        "notes": [*solution.problem.notes, *_notes(solution)],
        "left_out": left_out,
        "sparse_bins": int(solution.estimator.sparse.sum()),
        "hidden_bias": hidden,
    }


def _of_bins(solution: Solution, left_out: float) -> Iterator[Finding]:
    problem, unfolder = solution.problem, solution.unfolder
    if left_out:
        where = _bins(solution, problem.reco_axes, ~unfolder.used & (problem.data.values[0] != 0))
        yield "data-left-out", {"events": left_out, "where": where}
    unmeasured = ~unfolder.measurable[: unfolder.bins]
    if solution.publication.inside(unmeasured).any():
        yield "not-measured", {"where": _bins(solution, problem.truth_axes, unmeasured)}
    response = problem.model.response
    few = response.migration.sum(0) ** 2 < _FEW_SIMULATED * response.migration_variance.sum(0)
    if solution.publication.inside(few := few & ~unmeasured).any():
        yield "sparse-response", {"few": _FEW_SIMULATED, "where": _bins(solution, problem.truth_axes, few)}
    if (solution.events < 0).any():
        yield "negative-bins", {"where": _bins(solution, problem.truth_axes, solution.events < 0)}
    total = solution.publication.inside(solution.events).sum()
    if solution.publication.normalised and total <= _CLEAR_TOTAL * solution.area_error:
        yield "no-area", {"total": total}


def _of_hidden_bias(of_spectrum: float, of_fakes: float, *, blind: bool) -> Iterator[Finding]:
    if of_spectrum > _LARGE_BIAS or blind:
        yield "prior-dominated", {"bias": of_spectrum}
    if of_fakes > _LARGE_BIAS:
        yield "uncertain-fakes", {"bias": of_fakes}


def _of_purity(solution: Solution, error: Floats) -> Iterator[Finding]:
    """The smooth fit shares the purity's assumption, so only the other treatment shows what rests on it."""
    model, method, signal = solution.problem.model, solution.problem.method, solution.estimator.signal[0]
    if method.fakes_by == "purity" and model.response.fakes.any():
        by_cause = Unfolder(model, replace(method, fakes_by="cause")).unfold(signal, solution.iterations)
        shift = float(rms(by_cause - solution.iterated, error))
        if shift > _LARGE_BIAS:
            yield "fakes-by-purity", {"shift": shift}


def _of_bias(solution: Solution, refolding: Mapping[str, float]) -> Iterator[Finding]:
    """A bias spoils the refolding too, so only the first of those causes is told."""
    method = solution.problem.method
    bias = float(rms(solution.bias.values[0], solution.statistical))
    if not solution.stage.settled[0]:
        yield "not-settled", {"iterations": solution.iterations}
    elif bias > _LARGE_BIAS:
        counts = "includes" if method.regularisation else "leaves out"
        yield "large-bias", {"bias": bias, "counts": counts, "advice": _against_bias(solution)}
    elif refolding["p_value"] < _POOR_FIT:
        yield "poor-refolding", refolding


def _against_bias(solution: Solution) -> str:
    method = solution.problem.method
    if method.iterations:
        return "--iterations auto reduces that as far as iterating can."
    remedies = ["a prior nearer the data"]
    remedies += ["less --smoothing"] * bool(method.smoothing)
    remedies += ["a better estimate of the fakes"] * solution.unfolder.fakes_are_cause
    return f"More iterations would not reduce that, but {' or '.join(remedies)} may."


def _notes(solution: Solution) -> Iterator[str]:
    problem, method = solution.problem, solution.problem.method
    if solution.estimator.sparse.any():
        where = _bins(solution, problem.reco_axes, solution.estimator.sparse[0])
        yield f"The data are sparse in {where}, so the errors there rest on a smooth fit's expectation."
    response = problem.model.response
    draws = response_draws(response, method.draws)
    if method.propagation == "toys" and not response.exact and draws < method.draws:
        yield f"The response's covariance is from {draws} toys."


def _bins(solution: Solution, axes: tuple[Axis, ...], chosen: Bools) -> str:
    """As in "bin 3 [20, 30) and 2 more"."""
    first, *others = np.flatnonzero(chosen).tolist()
    name = Side(axes, "", solution.publication.with_flow).bin_name(first)
    return f"{name} and {len(others)} more" if others else name
