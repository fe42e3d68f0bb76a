"""Pseudo-experiments: drawn from a true spectrum, and unfolded in batches with their errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hepbayes.arrays import Bools, Floats, Ints
from hepbayes.errors import UsageError
from hepbayes.unfolding.algebra import divide, errors
from hepbayes.unfolding.binning import Side
from hepbayes.unfolding.drawing import MOST_EVENTS, batches, redraw_background, redraw_response
from hepbayes.unfolding.estimate import Estimator, combined_error
from hepbayes.unfolding.problem import Background, Data, Method, Model, Problem, Response

FLUCTUATIONS = ("poisson", "fixed-total", "fixed-truth", "none")


class Toys(NamedTuple):
    """Each toy's true and unfolded spectra and errors as [toy, bin], in the result's units.

    A toy has not `settled` if "auto" ran out of iterations.
    """

    truth: Floats
    unfolded: Floats
    error: Floats
    iterations: Ints
    settled: Bools


def default_truth(problem: Problem) -> Floats:
    """The unfolded spectrum in events, with negative bins emptied."""
    estimator = Estimator(problem.model, problem.data, problem.method)
    iterations = problem.method.iterations or _choose(estimator)[0].item()
    return np.maximum(estimator.unfolder.unfold(estimator.signal, iterations), 0).ravel()


def as_truth(problem: Problem, spectrum: Any) -> Floats:
    """A histogram or array as events per true bin."""
    side = Side(problem.truth_axes, "the response's true axis", problem.publication.with_flow)
    return side.spectrum(spectrum, "true spectrum")


def run(
    problem: Problem,
    truth: Floats,
    generators: Sequence[np.random.Generator],
    *,
    data: str = "poisson",
    response: bool = False,
    fakes: float = 1.0,
) -> Toys:
    """Draw and unfold one toy from each generator. `truth` is in events, for all toys or for each.

    The `data` are Poisson counts, or have a "fixed-total" of true events, or a "fixed-truth" of which only
    the migration is random, or do not fluctuate ("none"). With `response`, each toy has its own simulation,
    backgrounds included. The errors hold the components of what fluctuates, and the regularisation's.
    The data have `fakes` times the simulated share of fakes.
    """
    if data not in FLUCTUATIONS:
        raise UsageError(f"the toys' data can be {', '.join(FLUCTUATIONS)}, but not {data!r}.")
    experiment = _Experiment(problem, data, response, fakes)
    truth = np.broadcast_to(truth, (len(generators), truth.shape[-1]))
    if data == "fixed-truth":
        truth = np.rint(truth / experiment.weight) * experiment.weight
    sides = problem.model.response.migration.shape
    one_by_one = problem.method.propagation in ("toys", "sampling")
    unfolded, error = np.zeros((2, *problem.publication.values(truth).shape))
    iterations = np.full(len(truth), problem.method.iterations or 0)
    settled = np.ones(len(truth), dtype=bool)
    for batch in batches(len(truth), 10**9 if one_by_one else 4 * max(*sides, 8) ** 2):
        drawn = [experiment.draw(truth[toy], generators[toy]) for toy in batch]
        method = replace(problem.method, seed=int(generators[batch[0]].integers(2**63)))
        if method.iterations is None:
            iterations[batch], settled[batch] = _choose(experiment.estimator(drawn, method))
        for count in np.unique(iterations[batch]):
            alike = np.flatnonzero(iterations[batch] == count)
            estimator = experiment.estimator([drawn[toy] for toy in alike], method)
            unfolded[batch[0] + alike], error[batch[0] + alike] = experiment.unfold(estimator, count)
    return Toys(problem.publication.values(truth), unfolded, error, iterations, settled)


def _choose(estimator: Estimator) -> tuple[Ints, Bools]:
    """How many iterations "auto" gives each toy, and whether it settles in them."""
    settled = np.array([stage.settled for stage in estimator.stages()])
    return 1 + (~settled[:-1]).sum(0), settled[-1]


class _Experiment:
    """How one problem's toys are drawn and unfolded."""

    def __init__(self, problem: Problem, data: str, response: bool, fakes: float) -> None:
        self._problem, self._data, self._response = problem, data, response
        simulated = problem.model.response
        self._probabilities = np.maximum(simulated.probabilities, 0)
        self._fakes = fakes * divide(np.maximum(simulated.fakes, 0), simulated.migration.sum())
        self._background = np.maximum(problem.model.background, 0)
        # Each cause's outcomes: the reconstructed bins, then a miss, which takes what is left.
        outcomes = np.vstack([self._probabilities.T, divide(self._fakes, self._fakes.sum())])
        outcomes /= np.maximum(outcomes.sum(1, keepdims=True), 1) + 1e-14
        self._outcomes = np.pad(outcomes, [(0, 0), (0, 1)])
        self.weight = float(problem.data.weight.mean())
        if data.startswith("fixed") and not np.allclose(problem.data.weight, self.weight, atol=0):
            raise UsageError(f"toys with a {data.replace('-', ' ')} need data whose events weigh the same.")

    def draw(self, truth: Floats, rng: np.random.Generator) -> tuple[Floats, Model]:
        """One toy's observed contents, and its own simulation if that fluctuates."""
        model = self._problem.model
        observed = self._observe(truth, rng)
        if self._response:
            backgrounds = {
                name: replace(each, values=redraw_background(each, rng, 1))
                for name, each in model.backgrounds.items()
            }
            model = Model(redraw_response(model.response, rng.poisson, 1), backgrounds, model.prior)
        return observed, model

    def estimator(self, drawn: Sequence[tuple[Floats, Model]], method: Method) -> Estimator:
        observed, data = np.stack([values for values, _ in drawn]), self._problem.data
        variances = np.abs(observed) * data.weight
        if data.covariance is not None:
            variances = np.broadcast_to(data.variances, observed.shape)
        model = _joined([model for _, model in drawn]) if self._response else _exact(self._problem.model)
        return Estimator(model, Data(observed, variances, data.weight, data.covariance), method)

    def unfold(self, estimator: Estimator, iterations: int) -> tuple[Floats, Floats]:
        """The published values and errors."""
        events, components = estimator.estimate(iterations)
        if estimator.method.regularisation:
            components["regularisation"] = estimator.bias(iterations).covariance(combined_error(components))
        if self._data == "none" and self._response:
            components.pop("data", None)
        total = sum(components.values(), np.zeros((1, events.shape[-1], events.shape[-1])))
        publication = self._problem.publication
        return publication.values(events), errors(publication.covariance(total, events))

    def _observe(self, truth: Floats, rng: np.random.Generator) -> Floats:
        data = self._problem.data
        signal = self._probabilities @ truth
        fakes = self._fakes * signal.sum()
        expected: Floats = signal + fakes + self._background
        if self._data == "none":
            return expected
        if data.covariance is not None:
            return rng.multivariate_normal(expected, data.covariance, method="eigh", check_valid="ignore")
        if max(truth.sum(), expected.max()) > MOST_EVENTS * data.weight.min():
            raise UsageError(
                f"a toy would have over {MOST_EVENTS:g} events. Check the true spectrum's units."
            )
        if self._data == "poisson":
            return np.asarray(data.weight * rng.poisson(expected / data.weight))
        causes = np.append(truth, fakes.sum()) / self.weight
        counts = np.rint(causes).astype(np.int64)
        if self._data == "fixed-total":
            counts = rng.multinomial(round(causes.sum()), divide(causes, causes.sum()))
        seen = rng.multinomial(counts, self._outcomes).sum(0)[:-1]
        return np.asarray(self.weight * (seen + rng.poisson(self._background / self.weight)))


def _exact(model: Model) -> Model:
    """The model with no uncertainty of its own."""
    response = model.response
    parts = response.migration, response.misses, response.fakes
    backgrounds = {name: Background(each.values, 0 * each.values) for name, each in model.backgrounds.items()}
    return Model(Response(*parts, *(0 * part for part in parts)), backgrounds, model.prior)


def _joined(models: Sequence[Model]) -> Model:
    """The toys' simulations as one batch. A single toy's needs no axis for that."""
    first = models[0]

    def join(parts: list[Floats]) -> Floats:
        return np.concatenate(parts) if len(parts) > 1 else parts[0][0]

    response = replace(
        first.response,
        migration=join([model.response.migration for model in models]),
        misses=join([model.response.misses for model in models]),
        fakes=join([model.response.fakes for model in models]),
    )
    backgrounds = {
        name: replace(each, values=join([model.backgrounds[name].values for model in models]))
        for name, each in first.backgrounds.items()
    }
    return Model(response, backgrounds, first.prior)
