"""How far a default fit's summaries are from those of a far longer integration, for docs/fit-method.md.

Run it as `python -m benchmarks.fit_quantiles`. It takes a minute on one core.
"""

from unittest.mock import patch

import numpy as np

import hepbayes
from benchmarks import pages
from benchmarks.speed import workloads
from hepbayes.arrays import Floats
from hepbayes.fitting.integration import effort, points, posterior

SEED = 1729
FITS = 100
# The long integration is the average over this many seeds, each with at least a full round of the lattice.
REPEATS = 8
COLUMNS = ["mean", "σ", "median", "68% interval", "95% interval", "95% limit", "99.9% limit"]


def summaries(fit: workloads.Fit, seed: int = 0) -> Floats:
    """As [quantity, column, end]. All but the intervals have the same at both ends."""
    result = hepbayes.fit(fit.data, fit.sources(), credibility=0.999, seed=seed)
    found = [source[kind] for source in result.sources.values() for kind in ("yield", "strength", "fraction")]
    keys = ["mean", "std", "median", "interval68", "interval95", "upper95"]
    rows = [[*(each[key] for key in keys), each["upper"]["0.999"]] for each in found]
    return np.array([[np.broadcast_to(value, 2) for value in row] for row in rows])


def worst_errors(fit: workloads.Fit) -> Floats:
    """For each column, the largest difference among the fit's quantities, in their σ."""
    with (
        patch.object(posterior, "CLEAR", np.inf),
        patch.object(effort.Effort, "first_round", return_value=points.FULL_ROUND),
    ):
        long = np.mean([summaries(fit, seed) for seed in range(1, REPEATS + 1)], axis=0)
    return (np.abs(summaries(fit) - long) / long[:, 1:2]).max((0, 2))


def main() -> None:
    rng, errors = np.random.default_rng(SEED), []
    for _ in range(FITS):
        bins, sources, events = int(rng.integers(15, 120)), int(rng.integers(2, 8)), 10 ** rng.uniform(2, 4.5)
        errors.append(worst_errors(workloads.mixture("", (bins,), sources, events, rng, rng.random() < 0.3)))
    rows = [
        [name, *(f"{error:.1%}" for error in reduce(errors, axis=0))]
        for name, reduce in (("median fit", np.median), ("worst fit", np.max))
    ]
    table = pages.table(["of σ", *COLUMNS], rows)
    print(table)
    pages.update("fit-method.md", "quantiles", table)


if __name__ == "__main__":
    main()
