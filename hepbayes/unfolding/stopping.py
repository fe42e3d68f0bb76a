"""Where `--iterations auto` stops."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.unfolding.algebra import rms
from hepbayes.unfolding.iteration import Step, Unfolder
from hepbayes.unfolding.regularisation import NUDGE, unseen_modes
from hepbayes.unfolding.smooth_fit import SmoothFit

AUTO_BIAS = 0.3  # in statistical errors
AUTO_ITERATIONS = 100
_UNSEEN_ERRORS = 2  # a change of up to so many errors often passes for none
_HORIZON = 300  # the bias that is left after so many iterations counts as lasting
_PATIENCE = 4  # most unfoldings have settled by then, and are spared the look ahead


class Stopping:
    """Watches two biases: the smooth fit's, and that of a broad change which the data would not show.

    Without the second, data that agree with the prior by chance would stop while the result is mostly prior.
    """

    def __init__(self, unfolder: Unfolder, fit: SmoothFit) -> None:
        self._unfolder = unfolder
        modes = unseen_modes(fit, with_fakes=False)
        changes = np.moveaxis(fit.waves.values[:, : modes.shape[-1]] @ modes, -1, 0)
        self._truths = fit.weights * (1 + NUDGE * np.concatenate([0 * changes[:1], changes]))
        self._folded = unfolder.fold(self._truths)
        self._steps = enumerate(unfolder.steps(self._folded), start=1)

    def settles(self, error: Floats) -> Bools:
        """After one more iteration, with this error: is each bias small, or as small as it gets?"""
        count, step = next(self._steps)
        biases = self._biases(step)
        done = rms(biases, error) < AUTO_BIAS
        if count >= _PATIENCE and not done.all():
            removable = rms(np.maximum(biases - self._lasting, 0), error)
            done |= removable < np.minimum(rms(self._lasting, error), AUTO_BIAS)
        return np.asarray(done.all(0))

    @cached_property
    def _lasting(self) -> Floats:
        """Iterating can't undo smoothing, tell fakes from a signal of their shape, or invert the singular."""
        return self._biases(self._unfolder.last_step(self._folded, _HORIZON))

    def _biases(self, step: Step) -> Floats:
        """The sizes of both, as [2, toy, bin]."""
        biases = self._unfolder.spectrum(step.weights - self._truths)
        hidden = np.linalg.norm(biases[1:] - biases[0], axis=0) / NUDGE
        return np.stack([np.abs(biases[0]), _UNSEEN_ERRORS * hidden])
