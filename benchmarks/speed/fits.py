"""A whole posterior against the peers' best fits."""

from __future__ import annotations

from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

import hepbayes
from benchmarks import pages, top_mass
from benchmarks.speed import peers, workloads
from benchmarks.speed.timing import Report, Timed, capped, factor, warm
from benchmarks.speed.workloads import Fit
from hepbayes.arrays import Floats

PEER_LIMIT = 30.0  # seconds
FRESH_FITS = 8

# In units of our σ. A posterior's mean is not a best fit, but here they lie well within this of each other.
AGREEMENT, CLOSURE = 1.0, 5.0


def against_best_fits(seed: int) -> Report:
    """iminuit and TFractionFitter, on W1 to W5 and on fits of random sizes."""
    report, rows, ratios = Report(), [], []
    rng, has_root = np.random.default_rng(seed), peers.root_version() is not None
    for fit in workloads.standard(rng) + workloads.fresh(rng, FRESH_FITS):
        ours = _ours(fit, report)
        hesse, minos = (warm(partial(peers.iminuit_template, fit, minos)) for minos in (False, True))
        root = "not installed"
        if has_root:
            root = _compared("TFractionFitter", peers.fraction_fitter(fit, PEER_LIMIT), ours, fit, report)
        rows.append([fit.title, ours, hesse, _compared("iminuit", minos, ours, fit, report), root])
        ratios.append(minos.seconds / ours.seconds)
    headers = ["workload", "hepbayes", "iminuit, HESSE", "iminuit, MINOS", "TFractionFitter, MINOS"]
    report.tables.append(pages.table(headers, rows))
    for name, some in (("W1–W5", ratios[:-FRESH_FITS]), ("fresh sizes", ratios[-FRESH_FITS:])):
        mean, least = geometric_mean(some), min(some)
        work = f"`fit` against iminuit with MINOS, {name}"
        report.target(f"{work}: geometric mean", "at least 2×", factor(mean), mean >= 2)
        report.target(f"{work}: the worst", "at least 0.7×", factor(least), least >= 0.7)
    return report


def against_slow_peers(seed: int) -> Report:
    """emcee and pyhf, each stopped at the time limit."""
    report, rows = Report(), []
    rivals = {"emcee": (partial(peers.emcee_posterior, seed=seed), 1000), "pyhf": (peers.pyhf_minos, 50)}
    races: dict[str, list[tuple[float, bool]]] = {name: [] for name in rivals}
    fits = workloads.standard(np.random.default_rng(seed))
    peers.iminuit_template(fits[1], minos=False)  # numba compiles the likelihood that emcee samples
    peers.pyhf_minos(fits[1])
    for fit in fits:
        ours = _ours(fit, report)
        rows.append([fit.name, str(ours)])
        for name, (peer, _) in rivals.items():
            timed = capped(partial(peer, fit), PEER_LIMIT)
            rows[-1].append(_compared(name, timed, ours, fit, report))
            races[name].append((timed.seconds / ours.seconds, timed.capped))
    headers = ["workload", "hepbayes", f"emcee, {peers.EFFECTIVE_SAMPLES} effective samples", "pyhf, MINOS"]
    report.tables.append(pages.table(headers, rows))
    for name, (_, wanted) in rivals.items():
        ratios, bounds = zip(*races[name], strict=True)
        mean = geometric_mean(ratios)
        work = f"`fit` against {name}, W1–W5: geometric mean"
        report.target(work, f"at least {wanted}×", factor(mean, any(bounds)), mean >= wanted)
    return report


def against_events(seed: int) -> Report:
    """The same shapes with ever more events."""
    report, powers = Report(), range(4, 10)
    fits = [
        workloads.mixture(f"1e{n} events", (40,), 3, 10.0**n, np.random.default_rng(seed)) for n in powers
    ]
    timed = [_ours(fit, report) for fit in fits]
    report.tables.append(
        pages.table(["events", *(f"1e{n}" for n in powers)], [["hepbayes, W2's shape", *timed]])
    )
    growth = max(each.seconds for each in timed) / min(each.seconds for each in timed)
    report.target("a fit's cost from 1e4 to 1e9 events", "within 2×", factor(growth), growth <= 2)
    return report


def _ours(fit: Fit, report: Report) -> Timed[Any]:
    sources = fit.sources()
    timed = warm(lambda: hepbayes.fit(fit.data, sources).to_dict())
    assert timed.answer is not None
    distance = _distance(fit.yields, timed, fit)
    if len(fit.masses):
        mass = timed.answer["labels"]["mass"]["estimate"]
        distance = max(distance, abs(mass["mean"] - top_mass.TRUE_MASS) / mass["std"])
    report.check(distance < CLOSURE, f"{fit.name}: hepbayes is {distance:.1f}σ from the truth")
    return timed


def _distance(yields: Floats, ours: Timed[Any], fit: Fit, at_middle: bool = False) -> float:
    """The largest difference from our yields, in our σ: those over all models, or those of the middle one."""
    assert ours.answer is not None
    part = ours.answer["models"][len(fit.sumw) // 2] if at_middle else ours.answer
    found = [part["sources"][name]["yield"] for name in fit.names]
    return max(abs(value - each["mean"]) / each["std"] for value, each in zip(yields, found, strict=True))


def _compared(name: str, peer: Timed[Floats], ours: Timed[Any], fit: Fit, report: Report) -> str:
    """A peer's cell: its time, the ratio to ours, and how far apart the answers are."""
    race = f"{peer} ({factor(peer.seconds / ours.seconds, peer.capped)}"
    if peer.answer is None:
        return f"{race})" if peer.capped else "fails"
    distance = _distance(peer.answer, ours, fit, at_middle=name != "emcee")
    report.check(distance < AGREEMENT, f"{fit.name}: {name} is {distance:.1f}σ from hepbayes")
    return f"{race}, {distance:.2f}σ)"
