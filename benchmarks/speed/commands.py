"""Every other command and format, as a whole process, at a usual size and at ten times that."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks import pages
from benchmarks.speed import files, workloads
from benchmarks.speed.timing import HEPBAYES, Process, Report, factor, process


def every_command(seed: int) -> Report:
    """An unfolding's result has n² numbers, so ten times the bins are a hundred times the work to store."""
    report, columns = Report(), []
    for scale in (1, 1, 10):  # the first pass only warms up
        with tempfile.TemporaryDirectory() as name:
            folder, rng = Path(name), np.random.default_rng(seed)
            columns.append(_unfold_commands(folder, scale, rng) | _fit_commands(folder, scale, rng, report))
    _, usual, large = columns
    report.tables.append(growth_table("whole process", usual, large))
    return report


def growth_table(heading: str, usual: dict[str, Process], large: dict[str, Process]) -> str:
    """Each piece of work at its usual size and at ten times that."""
    rows = [
        [work, usual[work], large[work], factor(large[work].seconds / usual[work].seconds)] for work in usual
    ]
    return pages.table([heading, "usual", "ten times", "growth"], rows)


def _unfold_commands(folder: Path, scale: int, rng: Generator) -> dict[str, Process]:
    large = files.write_unfolding(workloads.unfolding(100 * scale, rng), folder / "large.root")
    small = files.write_unfolding(workloads.unfolding(20, rng), folder / "small.root")
    timed = {
        "`unfold`, 100 or 1000 bins, to JSON": process([*HEPBAYES, "unfold", *large, "-o", "u.json"], folder)
    }
    files.write_rerun(folder / "u.json", folder / "rerun.json")
    commands = {
        "the same, to ROOT": ["unfold", *large, "-o", "u.root"],
        "`show` of that result": ["show", "u.json"],
        "`show`, to CSV": ["show", "u.json", "-q", "-o", "u.covariance.csv"],
        "`show`, to UHI JSON": ["show", "u.json", "-q", "-o", "u.uhi.json"],
        "`show`, to HEPData": ["show", "u.json", "-q", "-o", "u.hepdata.tar.gz"],
        "`diff`, every number moved by rounding": ["diff", "u.json", "rerun.json"],
        "`plot`, all of its plots as PDF": ["plot", "u.json", "-o", "u.pdf"],
        "`toys unfold`, 20 bins, 1000 or 10,000 toys": ["toys", "unfold", *small, "--toys", 1000 * scale],
    }
    return timed | {work: process([*HEPBAYES, *words], folder) for work, words in commands.items()}


def _fit_commands(folder: Path, scale: int, rng: Generator, report: Report) -> dict[str, Process]:
    masses = np.linspace(110, 230, 100 * scale).round(2)
    scan = files.write_fit(workloads.mass_scan("scan", rng, masses, events=400), folder / "scan.root")
    wide = workloads.mixture("wide", (10_000 * scale,), 3, 1e5 * scale, rng)
    small = files.write_fit(workloads.mixture("W2", (40,), 3, 1e4, rng), folder / "w2.root")
    commands = {
        "`fit`, 100 or 1000 models": ["fit", *scan, "-o", "scan.json"],
        "`ls` of their file": ["ls", "scan.root"],
        "`fit`, 10,000 or 100,000 bins, ROOT to JSON": [
            "fit",
            *files.write_fit(wide, folder / "wide.root"),
            "-o",
            "f.json",
        ],
        "the same, CSV to ROOT": ["fit", *files.write_fit(wide, folder / "wide.csv"), "-o", "f.root"],
        "`plot` of its post-fit histogram, as PNG": ["plot", "f.json", "-o", "f.png"],
        "`toys fit`, W2, 200 or 2000 toys": ["toys", "fit", *small, "--toys", 200 * scale],
    }
    timed = {work: process([*HEPBAYES, *words], folder) for work, words in commands.items()}

    sources = json.loads((folder / "f.json").read_text())["sources"]
    for name, true in zip(wide.names, wide.yields, strict=True):
        pull = (sources[name]["yield"]["mean"] - true) / sources[name]["yield"]["std"]
        report.check(abs(pull) < 5, f"{wide.title}: {name} is {pull:.1f}σ from the truth")
    return timed
