"""Ensembles behind the tables of docs/fit-templates.md, which this rewrites.

Run it as `python -m benchmarks.fit_coverage`. It needs iminuit, and half an hour on one core.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from iminuit import Minuit
from iminuit.cost import Template

from benchmarks import fit_cases, pages, random_mixtures, top_mass
from benchmarks.fit_cases import Experiment, Mixture, Scan
from benchmarks.targets import HIGHEST, LOWEST, MOST_BIAS
from hepbayes import Family
from hepbayes.arrays import Floats
from hepbayes.errors import HepbayesError
from hepbayes.fitting.inference import infer, infer_many
from hepbayes.fitting.integration import effort
from hepbayes.fitting.specification import Specification
from hepbayes.fitting.specify import specify
from hepbayes.fitting.summary import diagnostics
from hepbayes.fitting.summary.result import FitResult
from hepbayes.histogram import Axis, from_contents

PAGE = "fit-templates.md"
BATCH = 50
# Integrating to 4% of σ, and not to under 1%, is ten times as fast and moves a coverage by less than 0.001.
INTEGRATION_ERROR = 0.04
FULL_RESULTS = 20  # toys for what only a whole result holds: its warnings
RANDOM_FITS = 100
METHODS = "`--as-published`", "iminuit", "default"
OVERALL = "all cover", "worst bias", "targets missed"

# Each toy's estimate and error, by quantity. A failed fit has NaN.
Estimates = dict[str, Floats]


@dataclass(frozen=True)
class Score:
    """One quantity's ensemble: each toy's deviation from the truth, and the error that it quoted."""

    deviation: Floats
    error: Floats

    @property
    def bias(self) -> float:
        return float(np.nanmean(self.deviation) / np.nanmean(self.error))

    @property
    def rmse(self) -> float:
        return float(np.nanmean(self.deviation**2) ** 0.5)

    @property
    def coverage(self) -> float:
        """A failed fit does not cover."""
        return float(np.mean(np.abs(self.deviation) < self.error))

    def misses(self, *rivals: "Score") -> list[str]:
        """The targets that it fails by more than twice the ensemble's own error."""
        slack, found = 2 / len(self.deviation) ** 0.5, []
        if max(LOWEST - self.coverage, self.coverage - HIGHEST) > slack * (0.68 * 0.32) ** 0.5:
            found.append(f"covers {self.coverage:.2f}")
        if abs(self.bias) > MOST_BIAS + slack:
            found.append(f"bias {abs(self.bias):.1f}σ")
        best = min(rivals, key=lambda rival: rival.rmse)
        loss = self.deviation**2 - best.deviation**2
        if np.nanmean(loss) > slack * np.nanstd(loss):
            found.append(f"RMSE {self.rmse / best.rmse - 1:+.0%}" if best.rmse else "RMSE")
        return found

    def __str__(self) -> str:
        # A posterior that has collapsed on a grid point has no σ to speak of.
        bias = f"{self.bias:+.2f}" if abs(self.bias) < 100 else "over 100"
        return f"{bias} / {self.rmse:.3g} / {self.coverage:.2f}".replace("-", "−")


def truth_of(case: Mixture | Scan) -> dict[str, float]:
    if isinstance(case, Mixture):
        yields, sizes = case.yields, case.sizes
    else:
        rate = case.rates(np.array([case.mass]))[0]
        yields, sizes = (case.events / 2,) * 2, (case.size * rate, case.size)
    truth = {"mass": case.mass} if isinstance(case, Scan) else {}
    for name, events, size in zip(("signal", "background"), yields, sizes, strict=True):
        truth |= {f"{name} yield": events, f"{name} strength": events / size}
    if isinstance(case, Scan) and np.ptp(case.sizes(case.grid)):
        del truth["signal strength"]  # a factor on samples of arbitrary size has no true value
    return truth


def specification(case: Mixture | Scan, toy: Experiment, **options: Any) -> Specification:
    axes = (Axis(top_mass.EDGES),) if isinstance(case, Scan) else tuple(map(Axis.of_size, toy.data.shape))
    if isinstance(case, Mixture) and case.categories:
        axes = (Axis.of_categories([str(row) for row in range(len(toy.data))]), *axes[1:])
    *signals, background = (from_contents(*pair, axes, "") for pair in zip(toy.sumw, toy.sumw2, strict=True))
    signal: Any = signals[0]
    if isinstance(case, Scan):
        signal = Family("mass", dict(zip(case.grid.tolist(), signals, strict=True)))
    sources = {"signal": signal, "background": background}
    return specify(from_contents(toy.data, toy.data, axes, ""), sources, **options)


def ours(case: Mixture | Scan, toys: list[Experiment], as_published: bool) -> Estimates:
    found = {quantity: np.full((len(toys), 2), np.nan) for quantity in truth_of(case)}
    for start in range(0, len(toys), BATCH):
        specs = [specification(case, toy, as_published=as_published) for toy in toys[start : start + BATCH]]
        for number, result in enumerate(infer_many(specs), start):
            if isinstance(result, HepbayesError):
                continue
            for quantity, table in found.items():
                name, _, kind = quantity.partition(" ")
                summary = result["sources"][name][kind] if kind else result["labels"][name]["estimate"]
                table[number] = summary["mean"], summary["std"]
    return found


def iminuit_template(case: Mixture, toys: list[Experiment]) -> Estimates:
    """Best fits with HESSE. iminuit fits yields: a strength is one over its template's total."""
    found = {quantity: np.full((len(toys), 2), np.nan) for quantity in truth_of(case)}
    for number, toy in enumerate(toys):
        templates = np.stack([np.maximum(toy.sumw, 0), toy.sumw2], axis=-1).reshape(2, -1, 2)
        with warnings.catch_warnings(action="ignore"):
            cost = Template(toy.data.ravel(), np.arange(toy.data.size + 1), list(templates))
            minuit = Minuit(cost, *case.yields)
            minuit.limits = (0, None)
            minuit.migrad().hesse()
        for place, name in enumerate(("signal", "background") if minuit.valid else ()):
            estimate = np.array([minuit.values[place], minuit.errors[place]])
            found[f"{name} yield"][number] = estimate
            found[f"{name} strength"][number] = estimate / toy.sumw[place].sum()
    return found


def scores(case: Mixture | Scan, found: Estimates) -> dict[str, Score]:
    return {key: Score(found[key][:, 0] - value, found[key][:, 1]) for key, value in truth_of(case).items()}


def is_warned(result: FitResult) -> bool:
    return any(each["code"] == "sparse-template" for each in result.diagnostics["warnings"])


def warned(case: Mixture, toys: list[Experiment]) -> float:
    """How often the result says that its errors may not cover."""
    results = [infer(specification(case, toy)) for toy in toys[:FULL_RESULTS]]
    return float(np.mean([*map(is_warned, results)]))


def methods(case: Mixture | Scan, toys: list[Experiment]) -> list[dict[str, Score]]:
    """The rivals' scores, and last the default's."""
    peers = [iminuit_template(case, toys)] if isinstance(case, Mixture) else []
    found = ours(case, toys, as_published=True), *peers, ours(case, toys, as_published=False)
    return [scores(case, each) for each in found]


def experiments(case: Mixture | Scan, count: int, *seed: int) -> list[Experiment]:
    return [case.draw(np.random.default_rng([*seed, number])) for number in range(count)]


def row(case: Mixture | Scan, count: int, seed: int) -> list[str]:
    """The first quantity for each method, then the default's extremes over all quantities."""
    toys = experiments(case, count, seed)
    *rivals, default = methods(case, toys)
    first = next(iter(default))
    coverages = [score.coverage for score in default.values()]
    missed = {key: score.misses(*(rival[key] for rival in rivals)) for key, score in default.items()}
    cells = [
        case.name,
        *(str(method[first]) for method in (*rivals, default)),
        f"{min(coverages):.2f}–{max(coverages):.2f}",
        f"{max(abs(score.bias) for score in default.values()):.2f}",
        "; ".join(f"{key} {', '.join(texts)}" for key, texts in missed.items() if texts) or "none",
        *([f"{warned(case, toys):.0%}"] if isinstance(case, Mixture) else []),
    ]
    print(*cells, sep=" | ", flush=True)
    return cells


def null_row(case: Mixture, count: int, seed: int) -> list[str]:
    """How often the 95% interval excludes zero when the data hold no signal, and then without a warning."""
    case = replace(case, yields=(0, case.yields[1]))
    toys, cells = experiments(case, count, seed), [case.name]
    for prior in ({}, {"background.strength": f"fixed({truth_of(case)['background strength']})"}):
        results = [infer(specification(case, toy, prior=prior)) for toy in toys]
        false = [result for result in results if result.sources["signal"]["yield"]["interval95"][0] > 0]
        silent = [result for result in false if not is_warned(result)]
        cells += [f"{len(some) / count:.0%}" for some in (false, silent)]
    return cells


def random_table(count: int, seed: int) -> str:
    """The signal's yield in random fits, for each method. Those that mostly get a warning are kept apart."""
    groups: dict[str, list[list[Score]]] = {"no": [], "yes": []}
    for number in range(RANDOM_FITS):
        case = random_mixtures.draw(np.random.default_rng([seed, number]))
        toys = experiments(case, count, seed, 1 + number)
        found = [method["signal yield"] for method in methods(case, toys)]
        groups[group := "yes" if warned(case, toys) >= 0.5 else "no"].append(found)
        print(case.name, *found, group, sep=" | ", flush=True)
    rows = [
        [group, name, len(fits), *_over_fits(fits, place)]
        for group, fits in groups.items()
        for place, name in enumerate(METHODS if fits else ())
    ]
    spreads = ["coverage", "bias in σ", "RMSE over the better of the other two"]
    return pages.table(["warned", "method", "fits", *spreads, "fits that miss these three targets"], rows)


def _over_fits(fits: list[list[Score]], place: int) -> list[str]:
    """One method's median and range of each figure, and how many fits miss each target."""
    figures, missed = [], []
    for fit in fits:
        own, others = fit[place], fit[:place] + fit[place + 1 :]
        figures.append([own.coverage, own.bias, own.rmse / min(other.rmse for other in others)])
        missed += [text.split()[0] for text in own.misses(*others)]
    counts = ", ".join(str(missed.count(target)) for target in ("covers", "bias", "RMSE"))
    return [*map(pages.median_and_range, zip(*figures, strict=True)), counts]


def yields_table(cases: list[Mixture], count: int, seed: int) -> str:
    headers = ["bins, events per template", *METHODS, *OVERALL, "warned"]
    return pages.table(headers, [row(case, count, seed) for case in cases])


def masses_table(count: int, seed: int) -> str:
    headers = ["data, events per template", *METHODS[::2], *OVERALL]
    return pages.table(headers, [row(case, count, seed) for case in fit_cases.scans()])


def null_table(count: int, seed: int) -> str:
    headers = ["bins, events per template", "background free", "unwarned", "background fixed", "unwarned"]
    return pages.table(headers, [null_row(case, count, seed) for case in fit_cases.searches()])


# Each table, and the share of --toys that it can afford.
TABLES: dict[str, tuple[Callable[[int, int], str], float]] = {
    "yields": (partial(yields_table, fit_cases.mixtures()), 1),
    "corners": (partial(yields_table, fit_cases.corners()), 0.4),
    "masses": (masses_table, 0.6),
    "random": (random_table, 0.4),
    "null": (null_table, 0.4),
}


@click.command()
@click.option("--toys", default=1000, help="Experiments for a row of yields; fewer for the slower tables.")
@click.option("--seed", default=1997)
@click.argument("tables", nargs=-1, type=click.Choice(TABLES))
@patch.multiple(effort, TARGET=INTEGRATION_ERROR, TOLERANCE=INTEGRATION_ERROR)
@patch.multiple(diagnostics, TOLERANCE=INTEGRATION_ERROR)
def main(toys: int, seed: int, tables: tuple[str, ...]) -> None:
    """Measure these TABLES, or all."""
    for name in tables or TABLES:
        measure, share = TABLES[name]
        pages.update(PAGE, name, measure(round(share * toys), seed))


if __name__ == "__main__":
    main()
