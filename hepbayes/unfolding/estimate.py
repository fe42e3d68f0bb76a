"""A measurement, or a batch of toys, unfolded with its covariance components. All is in events per bin."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice, tee

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.unfolding import resampling, sampling
from hepbayes.unfolding.algebra import apply, diagonal, divide, errors, outer, sandwich
from hepbayes.unfolding.iteration import Step, Unfolder
from hepbayes.unfolding.problem import Data, Method, Model
from hepbayes.unfolding.regularisation import Bias
from hepbayes.unfolding.response_error import response_covariance
from hepbayes.unfolding.smooth_fit import SmoothFit, expected_variance, smooth_fit
from hepbayes.unfolding.stopping import AUTO_ITERATIONS, Stopping

_SPARSE_EVENTS = 10

Components = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Stage:
    """The state after one iteration: the weights, their derivative by the data, errors and biases.

    A toy has `settled` if "auto" stops here or sooner. With a given number of iterations, every toy has.
    """

    iteration: int
    weights: Floats
    derivative: Floats
    error: Floats
    bias: Floats
    settled: Bools


class Estimator:
    """Unfolds data [toy, reco], and propagates errors at `point`, with the data's `variances`.

    A few events make a poor variance and a poor place for a derivative, and an empty bin gives no error.
    So in `sparse` bins both come from the smooth fit.
    """

    def __init__(self, model: Model, data: Data, method: Method) -> None:
        self.model, self.data, self.method = model, data, method
        self.unfolder = Unfolder(model, method)
        self.signal = self.point = data.values - model.background
        self.variances = data.variances
        self.sparse = np.zeros(self.signal.shape, dtype=bool)
        if not method.as_published:
            self._replace_sparse_bins()
        self._paths = {"signal": self.unfolder.steps(self.signal), "point": self.unfolder.steps(self.point)}

    def _steps(self, of: str) -> Iterator[Step]:
        """The iterations from the first on, of the "signal" or at the "point". None is computed twice."""
        of = of if self.sparse.any() else "signal"
        self._paths[of], steps = tee(self._paths[of])
        return steps

    @cached_property
    def fit(self) -> SmoothFit:
        return smooth_fit(self.unfolder, self.data, self.method.shape)

    def stages(self) -> Iterator[Stage]:
        """Iterate as often as the method says: for "auto", until every toy has settled."""
        unfolder, truth = self.unfolder, self.fit.weights
        paths = zip(
            self._steps("signal"),
            unfolder.steps(unfolder.fold(truth)),
            unfolder.derivatives(self._steps("point")),
            strict=True,
        )
        stopping = None if self.method.iterations else Stopping(unfolder, self.fit)
        settled = np.full(len(truth), stopping is None)
        for count, (step, ideal, derivative) in enumerate(paths, start=1):
            error = unfolder.spectrum(np.sqrt(np.maximum(self.variance_through(derivative), 0)))
            if stopping:
                settled = settled | stopping.settles(error)
            bias = unfolder.spectrum(ideal.weights - truth)
            yield Stage(count, step.weights, derivative, error, bias, settled)
            if count == (self.method.iterations or AUTO_ITERATIONS) or (stopping and settled.all()):
                return

    def variance_through(self, derivative: Floats) -> Floats:
        """The variance that the statistics of the data and the backgrounds give through a derivative."""
        if self.data.covariance is None:
            return apply(derivative**2, self.variances + self.model.background_variance)
        own: Floats = ((derivative @ self.data.covariance) * derivative).sum(-1)
        return own + apply(derivative**2, self.model.background_variance)

    def estimate(self, iterations: int, derivative: Floats | None = None) -> tuple[Floats, Components]:
        """The spectrum and its statistical components. The last stage's `derivative` is reused if given."""
        if self.method.propagation == "sampling":
            events, covariance = sampling.sample(self.unfolder, self.data, self.method, iterations)
            return events, {"sampling": covariance}
        steps = list(islice(self._steps("point"), iterations))
        matrix = self.data_covariance(steps[-1].weights)
        if self.method.propagation == "toys":
            toys = resampling.Propagation(self.unfolder, self.point, self.method, iterations)
            components = toys.components(self.variances, matrix)
        else:
            components = self._linear_components(steps, matrix, derivative)
        last = next(islice(self._steps("signal"), iterations - 1, None))
        return self.unfolder.spectrum(last.weights), components

    def bias(self, iterations: int) -> Bias:
        return Bias(self.unfolder, self.fit, iterations)

    def data_covariance(self, weights: Floats) -> Floats | None:
        """The data's covariance, given the unfolded weights. None means independent bins."""
        if self.method.covariance == "poisson":
            return self.data.covariance
        unfolder, weights = self.unfolder, np.maximum(weights, 0)
        folded = apply(unfolder.events, weights)
        fakes = unfolder.fold(weights) - folded  # taken out by a purity, but a cause all the same
        if self.method.covariance == "multinomial":  # Eq. 5
            counts = np.maximum(self.point, 0) * unfolder.used
            total = (unfolder.prior * weights).sum(-1) + fakes.sum(-1)
            covariance = -divide(outer(counts), np.maximum(total, counts.sum(-1))[..., None, None])
        else:  # Eq. 8
            counts = folded + fakes
            covariance = -sandwich(unfolder.events, divide(weights, unfolder.prior))
            covariance -= divide(outer(fakes), fakes.sum(-1)[..., None, None])
        diagonal(covariance)[...] += counts + np.maximum(self.model.background, 0)
        return covariance

    def _replace_sparse_bins(self) -> None:
        expected = self.unfolder.fold(self.fit.weights)
        variances = expected_variance(self.unfolder, self.data, expected)
        noise = variances + self.model.background_variance
        few = expected**2 < _SPARSE_EVENTS * noise
        # An excess that the fit can't follow keeps its own, larger variance.
        believable = self.signal < expected + 5 * (np.sqrt(noise) + self.data.weight)
        self.sparse = self.unfolder.used & ((few & believable) | (self.signal <= 0))
        self.point = np.where(self.sparse, expected, self.signal)
        if self.data.covariance is None:
            self.variances = np.where(self.sparse, variances, self.variances)

    def _linear_components(
        self, steps: list[Step], matrix: Floats | None, derivative: Floats | None
    ) -> Components:
        last_only = self.method.propagation == "last"
        if last_only:
            steps = steps[-1:]
        if last_only or derivative is None:
            derivative = deque(self.unfolder.derivatives(steps), maxlen=1).pop()
        jacobian = self.unfolder.jacobian(derivative)
        if matrix is None:
            components = {"data": sandwich(jacobian, self.variances)}
        else:
            product = jacobian @ matrix @ jacobian.mT
            components = {"data": (product + product.mT) / 2}
        if not self.model.response.exact:
            components["response"] = response_covariance(self.unfolder, steps, prior_fixed=last_only)
        for name, background in self.model.backgrounds.items():
            if background.uncertain:
                shift = apply(jacobian, background.uncertainty * background.values)
                components[f"background/{name}"] = sandwich(jacobian, background.variances) + outer(shift)
        return components


def combined_error(components: Components) -> Floats:
    """The error from these components together."""
    return np.sqrt(reduce(np.add, (errors(covariance) ** 2 for covariance in components.values())))
