"""What a result says about templates that are small for their data, so that the errors may not cover.

The limits come from the ensembles of benchmarks/fit_coverage.py.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.model.models import Models
from hepbayes.fitting.templates.gamma import LEAST_FREE_SHAPE

# A correction of more σ than the first is worth a note. One above the second leaves a bias of its own.
NOTABLE_SHIFT, LARGEST_SHIFT = 0.3, 0.8
# Data events for each of a template's: above the first it needs an event in each bin that it fills, and
# above the second any correction is doubtful.
OUTWEIGHED, SWAMPED = 5.0, 50.0


def sparse_templates(models: Models, row: int, fitted: Floats) -> Iterator[tuple[str, str]]:
    """Warnings, as code and message, on one model with these `fitted` events under each strength."""
    events, shift = models.widths[row] ** -2, models.bias[row]
    # A source that adds little to the uncertainty can't spoil it.
    variances = fitted**2 / events
    matters = variances > 0.25 * max(variances.max(), fitted.sum())
    for index in np.flatnonzero(matters).tolist():
        ratio = fitted[index] / events[index]
        too_large = ratio > 1 and shift > (NOTABLE_SHIFT if ratio > SWAMPED else LARGEST_SHIFT)
        if too_large or (ratio > OUTWEIGHED and events[index] < _filled_bins(models, row, index)):
            yield (
                "sparse-template",
                f"The template of {models.layout.strengths[index].name} is worth {worth(events[index])}, "
                f"and must describe {fitted[index]:,.0f}. With these bins, the results may be biased "
                "and their errors too small. Use --rebin, or simulate more events.",
            )


def worth(events: float) -> str:
    """A template's effective events. The fewest are counted as more, so that its prior stays proper."""
    if events <= LEAST_FREE_SHAPE + 0.5:
        return f"{LEAST_FREE_SHAPE:g} events or fewer"
    return f"about {events:,.0f} events"


def corrections(shift: float) -> Iterator[str]:
    """A note on a model whose templates were corrected for a shift of so many σ."""
    if shift > NOTABLE_SHIFT:
        yield (
            f"The templates' uncertain bins could shift the strengths by up to {shift:.1f}σ. "
            "The fit corrects for that; --as-published does not."
        )


def _filled_bins(models: Models, row: int, strength: int) -> float:
    """How many equally filled bins a strength's templates amount to."""
    members = models.layout.in_strength[strength]
    contents = np.concatenate(
        [members[channel.components] @ channel.mean[row] for channel in models.channels]
    )
    return float(contents.sum() ** 2 / (contents @ contents))
