"""The covariance from the response's own statistics (Eq. 6), without the n × n² Jacobian.

What fluctuates independently is each migration cell A[j, i], each true bin's misses and each reconstructed
bin's fakes. One sweep back through the iterations gives the derivative of the result as a short sum,

    ∂n[k] / ∂A[j, i] = Σ_a X_a[i, k] · r_a[j] + Σ_b Y_b[j, k] · v_b[i],

and squaring that sum takes matrix products alone. Every derivative here has the result's bin k last: a small
product takes half as long again if its right factor is transposed.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.unfolding.algebra import diagonal, divide, product, sandwich
from hepbayes.unfolding.iteration import Step, Unfolder

_FEW_TERMS = 8
_NEGLIGIBLE = 1e-12


class _Terms:
    """A sum of matrix ⊗ vector terms. The vectors are known beforehand, and the matrices come one by one.

    The cost of squaring it grows as the square of its length. But many iterations converge, so their vectors
    span few dimensions, and the sum is kept in a basis of those.
    """

    def __init__(self, vectors: Sequence[Floats], shape: tuple[int, ...]) -> None:
        self.vectors = np.empty((shape[0], len(vectors), vectors[0].shape[-1]))
        for index, vector in enumerate(vectors):
            self.vectors[:, index] = vector
        self._coordinates: Floats | None = None
        if len(vectors) > _FEW_TERMS:
            sizes = np.abs(self.vectors).max(-1, keepdims=True)
            left, singular, right = np.linalg.svd(divide(self.vectors, sizes), full_matrices=False)
            rank = max((singular > _NEGLIGIBLE * singular[..., :1]).sum(-1).max(), 1)
            self._coordinates = sizes * (left * singular[..., None, :])[..., :rank]
            self.vectors = right[..., :rank, :]
        self.matrices = np.zeros((self.vectors.shape[-2], *shape))

    def add(self, index: int, matrix: Floats) -> None:
        """Add the matrix that goes with the `index`-th of the vectors given."""
        if self._coordinates is None:
            self.matrices[index] += matrix
            return
        for total, coordinate in zip(self.matrices, self._coordinates[:, index].T, strict=True):
            total += coordinate[:, None, None] * matrix

    def against(self, index: int, variance: Floats) -> Floats:
        """The sum of the matrices up to one, each weighted by the product of its vector with that one's.

        The earlier ones count twice, for the pairs in the other order: the square is made symmetric anyway.
        """
        weights = (self.vectors[:, : index + 1] * self.vectors[:, index, None]) @ variance
        weights[:, :index] *= 2
        total: Floats = np.einsum("atik,tai->tik", self.matrices[: index + 1], weights)
        return total


def response_covariance(unfolder: Unfolder, steps: Sequence[Step], prior_fixed: bool) -> Floats:
    """The covariance [toy, truth, truth] of the spectrum after these steps.

    Unless it is held fixed, the first step's prior moves with the generated totals that it was taken from.
    """
    response, bins = unfolder.model.response, unfolder.bins
    toys, reco = steps[0].ratio.shape
    causes = steps[0].start.shape[-1]
    by_cause = _Terms([*(step.ratio for step in steps), np.ones(reco)], (toys, causes, bins))
    starts = [step.start * unfolder.scale for step in steps]
    uses_purity = not unfolder.fakes_are_cause and bool(response.fakes.any())
    by_reco = _Terms([*starts, np.ones(causes)] if uses_purity else starts, (toys, reco, bins))

    by_events, by_signal = _sweep(unfolder, steps, by_cause, by_reco)
    by_generated = _by_generated(unfolder, steps[-1], by_events, prior_fixed)
    by_cause.add(-1, by_generated)
    covariance = sandwich(by_generated[:, :bins].mT, response.misses_variance)
    if uses_purity:
        matched = response.migration.sum(-1)
        by_fakes = -divide(by_signal, (matched + response.fakes)[..., None])
        by_reco.add(-1, -by_fakes * divide(response.fakes, matched)[..., None])
        covariance += sandwich(by_fakes.mT, response.fakes_variance)
    return covariance + _square(by_cause, by_reco, unfolder.variance * unfolder.used[..., None])


def _sweep(
    unfolder: Unfolder, steps: Sequence[Step], by_cause: _Terms, by_reco: _Terms
) -> tuple[Floats, Floats]:
    """Fill in the terms at fixed totals.

    Also return the derivatives by the logarithms of each cause's column of B, and of each data bin.
    """
    events, scale, bins = unfolder.events, unfolder.scale[..., None], unfolder.bins
    by_weights, by_events, by_accepted = (np.zeros(by_cause.matrices.shape[1:]) for _ in range(3))
    diagonal(by_weights[:, :bins])[...] = unfolder.prior[..., :bins]
    by_signal = np.zeros(by_reco.matrices.shape[1:])
    for index, step in reversed(list(enumerate(steps))):
        by_pull = by_weights * (step.start * unfolder.per_accepted)[..., None]
        by_cause.add(index, by_pull * scale)
        by_accepted -= by_pull * step.gain[..., None]

        by_log_ratio = product(events, by_pull) * step.ratio[..., None]
        by_signal += by_log_ratio
        by_fold = by_log_ratio * -step.inverse_fold[..., None]
        by_reco.add(index, by_fold)

        through_fold = product(events.mT, by_fold)
        by_events += through_fold * step.start[..., None]
        if index:
            by_weights = by_weights * step.gain[..., None] + through_fold
            if unfolder.smoother is not None:
                by_weights = product(unfolder.smoother.mT, by_weights)
            by_weights *= steps[index - 1].slope[..., None]
    by_cause.add(-1, by_accepted * scale)
    return by_events, by_signal


def _by_generated(unfolder: Unfolder, last: Step, by_events: Floats, prior_fixed: bool) -> Floats:
    """The derivative by each cause's generated total, which B = A · prior / generated holds twice."""
    bins, generated = unfolder.bins, unfolder.generated[..., None]
    if prior_fixed:
        return -divide(by_events, generated)
    by_log_prior = by_events.copy()
    diagonal(by_log_prior[:, :bins])[...] += unfolder.spectrum(last.weights)
    if unfolder.model.prior is not None:
        # The user's shape is fixed, and scaled to the sum of the generated totals.
        shares = divide(generated[..., :bins, :], generated[..., :bins, :].sum(-2, keepdims=True))
        by_log_prior[:, :bins] = by_log_prior[:, :bins].sum(-2, keepdims=True) * shares
    return divide(by_log_prior - by_events, generated)


def _square(by_cause: _Terms, by_reco: _Terms, variance: Floats) -> Floats:
    """Σ over the cells of variance × derivative × derivative."""
    _, toys, _, bins = by_cause.matrices.shape
    total = np.zeros((toys, bins, bins))
    for a, x in enumerate(by_cause.matrices):
        total += product(by_cause.against(a, variance).mT, x)
    for b, y in enumerate(by_reco.matrices):
        partner = by_reco.against(b, variance.mT)
        weighted = variance * (2 * by_reco.vectors[:, b, None])
        for a, x in enumerate(by_cause.matrices):
            mixed = product(weighted, x)
            mixed *= by_cause.vectors[:, a, :, None]
            partner += mixed
        total += product(partner.mT, y)
    return (total + total.mT) / 2
