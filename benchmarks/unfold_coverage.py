"""Ensembles behind the tables of docs/unfold-method.md, which this rewrites.

Run it as `python -m benchmarks.unfold_coverage`. It takes a few minutes on one core.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import pages
from benchmarks.papers.migration import MATRICES
from benchmarks.targets import HIGHEST, LOWEST
from benchmarks.unfold_cases import SEED, TOYS, Case, cases, paper_cases, random_case
from hepbayes.arrays import Floats
from hepbayes.unfolding import solve, toys

FULL_RESULTS = 200  # toys for what only a whole result holds: warnings and χ²
RANDOM_PROBLEMS = 100
PAGE = "unfold-method.md"
MAY_NOT_COVER = {"prior-dominated", "uncertain-fakes", "fakes-by-purity", "no-area", "sparse-response"}


def covered(ensemble: toys.Toys) -> Floats:
    """How often ±1σ holds the truth, in each bin."""
    return np.asarray((np.abs(ensemble.unfolded - ensemble.truth) < ensemble.error).mean(0))


def coverage(ensemble: toys.Toys) -> str:
    """Averaged over bins, and in the worst bin."""
    shares = covered(ensemble)
    return f"{shares.mean():.2f} ({shares.min():.2f})"


def is_warned(result: dict[str, Any]) -> bool:
    return any(each["code"] in MAY_NOT_COVER for each in result["diagnostics"]["warnings"])


def coverage_row(case: Case) -> list[str]:
    auto = case.run(TOYS // 2, iterations="auto")
    rng = np.random.default_rng(SEED)
    results = [solve(case.problem(rng, prediction=case.truth)).record for _ in range(FULL_RESULTS)]
    tests = [result["checks"]["predictions"]["prediction"]["unfolded"] for result in results]
    row = [
        case.name,
        coverage(case.run(regularisation=False)),
        coverage(case.run()),
        f"{np.median([test['chi2'] for test in tests]):.3g} / {np.median([test['ndf'] for test in tests]):g}",
        f"{np.mean([*map(is_warned, results)]):.0%}",
        coverage(auto),
        f"{np.median(auto.iterations):.0f}",
    ]
    print(*row, sep=" | ", flush=True)
    return row


def random_rows() -> Iterator[list[str]]:
    """The spread of the coverage over random problems. Those that get a warning are kept apart."""
    methods = {"without": {"regularisation": False}, "default": {}, "`auto`": {"iterations": "auto"}}
    groups: dict[tuple[bool, str], list[float]] = {}
    for number in range(RANDOM_PROBLEMS):
        case = random_case(np.random.default_rng([SEED, number, 1]))
        warned = is_warned(solve(case.problem()).record)
        found = [covered(case.run(TOYS * 2 // 5, **options)).mean() for options in methods.values()]
        print(case.name, *np.round(found, 2), warned, sep=" | ", flush=True)
        for name, each in zip(methods, found, strict=True):
            groups.setdefault((warned, name), []).append(each)
    for (warned, name), each in sorted(groups.items(), key=lambda group: group[0][0]):
        outside = sum(np.less(each, LOWEST)), sum(np.greater(each, HIGHEST))
        yield [
            "yes" if warned else "no",
            name,
            str(len(each)),
            pages.median_and_range(each),
            *map(str, outside),
        ]


def named(name: str) -> Case:
    return next(case for case in cases() + paper_cases() if case.name == name)


def twin_rows() -> Iterator[list[str]]:
    """Pairs of truths whose data are the same, or nearly."""
    flat = named("S1: 3000, 3000, 3000")
    peaked = replace(flat, shape=np.array([2875.0, 3250.0, 2875.0]))
    yield twin_row(flat, flat.run(), "2875, 3250, 2875", peaked.run(), peaked.expected)

    case = named("bump, 1 bin, 1e5; 20% fakes")
    fakes = np.full(20, case.expected.mean() * 0.24 / 1.24)
    yield same_data_row(case, "24% fakes, and less signal", fakes)

    case = named("bump, 1 bin, 1e5; 20% fakes by purity")
    response = case.problem().model.response
    fakes = case.expected * response.fakes / (response.fakes + response.migration.sum(-1))
    yield same_data_row(case, "fakes that do follow the signal", fakes)


def same_data_row(case: Case, name: str, fakes: Floats) -> list[str]:
    """The twin has these fakes, and the true spectrum that makes up the same data, and so the same toys."""
    truth = np.linalg.solve(case.probabilities, case.expected - fakes).astype(float)
    assert truth.min() > 0
    own = case.run()
    return twin_row(case, own, name, own._replace(truth=truth[None]), case.probabilities @ truth + fakes)


def twin_row(case: Case, own: toys.Toys, name: str, twin: toys.Toys, expected: Floats) -> list[str]:
    statistical = case.run(regularisation=False).error.mean(0)
    of_data = np.sqrt(((expected - case.expected) ** 2 / case.expected).sum())
    of_truths = np.sqrt((((twin.truth[0] - case.truth) / statistical) ** 2).mean())
    return [case.name, coverage(own), name, coverage(twin), f"{of_data:.2f}", f"{of_truths:.1f}"]


def near_zero_row(case: Case) -> list[str]:
    """The bins whose truth is more than one error above zero, and the others."""
    ensemble, row = case.run(), [case.name]
    clear = case.truth > ensemble.error.mean(0)
    for bins in (clear, ~clear):
        row += [str(bins.sum()), f"{covered(ensemble)[bins].mean():.2f}"]
    return row


def propagation_row(name: str, iterations: int) -> list[str]:
    """Each propagation's mean error over the scatter of its own results, from the least bin to the most."""
    case = Case(name, MATRICES[name], np.ones(3), np.ones(3), 9000, 90_000)
    row = [name, str(iterations)]
    for propagation in ("full", "last", "toys", "sampling"):
        drawn = replace(case, options={"propagation": propagation, "draws": 500, "regularisation": False})
        ensemble = drawn.run(iterations=iterations)
        ratios = ensemble.error.mean(0) / ensemble.unfolded.std(0)
        row.append(f"{ratios.min():.2f}–{ratios.max():.2f}")
    print(*row, sep=" | ", flush=True)
    return row


def main() -> None:
    headers = ["without", "default", "χ² / ndf", "warned", "`auto`", "iterations"]
    for name, first, group in (
        ("coverage", "truth, resolution, events", cases()),
        ("three-bins", "truth", paper_cases()),
    ):
        pages.update(PAGE, name, pages.table([first, *headers], map(coverage_row, group)))
    headers = ["warned", "errors", "problems", "coverage", f"under {LOWEST}", f"over {HIGHEST}"]
    pages.update(PAGE, "random", pages.table(headers, random_rows()))
    headers = ["truth", "covered", "its twin", "covered", "data apart", "truths apart"]
    pages.update(PAGE, "twins", pages.table(headers, twin_rows()))
    headers = ["truth, resolution, events", "bins clear of zero", "covered", "other bins", "covered"]
    faint = map(named, ["steeper, 1 bin, 20", "steeper, 1 bin, 1000; background 30 times"])
    pages.update(PAGE, "near-zero", pages.table(headers, map(near_zero_row, faint)))
    rows = [propagation_row(name, iterations) for iterations in (1, 4) for name in MATRICES]
    pages.update(
        PAGE,
        "propagation",
        pages.table(["matrix", "iterations", "`full`", "`last`", "`toys`", "`sampling`"], rows),
    )


if __name__ == "__main__":
    main()
