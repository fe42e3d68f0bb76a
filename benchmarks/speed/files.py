"""Workloads as files. A fit's or an unfolding's writer returns the options that read its file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import awkward as ak
import boost_histogram as bh
import numpy as np
import uproot
from numpy.random import Generator

from benchmarks.speed.workloads import Fit, Unfolding
from hepbayes.arrays import Floats
from hepbayes.io import json_writer, saved


def _counts(values: Floats) -> Any:
    histogram = bh.Histogram(*(bh.axis.Regular(size, 0, size) for size in values.shape))
    histogram[...] = values
    return histogram


def write_fit(fit: Fit, path: Path) -> list[str]:
    """A fit of counts, as ROOT histograms or, by the suffix, as the columns of a CSV table."""
    contents = {"data": fit.data, **dict(zip(fit.names, fit.sumw[0], strict=True))}
    patterns = {name: name for name in fit.names}
    if len(fit.masses):
        del contents["s0"]
        contents |= {
            f"m{mass:g}".replace(".", "p"): row for mass, row in zip(fit.masses, fit.sumw[:, 0], strict=True)
        }
        patterns["s0"] = "m{mass}"
    if path.suffix == ".csv":
        np.savetxt(
            path, np.transpose(list(contents.values())), "%d", ",", header=",".join(contents), comments=""
        )
    else:
        with uproot.recreate(path) as file:
            file.update({name: _counts(values) for name, values in contents.items()})
    return [f"--data={path.name}:data", *(f"--source={name}={path.name}:{p}" for name, p in patterns.items())]


def write_unfolding(problem: Unfolding, path: Path) -> list[str]:
    """An unfolding, as ROOT histograms."""
    contents = {"data": problem.data, "response": problem.migration, "truth": problem.generated}
    with uproot.recreate(path) as file:
        file.update({name: _counts(values) for name, values in contents.items()})
    return [*(f"--{name}={path.name}:{name}" for name in contents), "--truth-axis=y"]


def write_rerun(result: Path, path: Path) -> None:
    """A saved result with every number moved by rounding. On equal ones, `diff` has nothing to compute."""
    path.write_bytes(json_writer.render(_nudged(saved.load(result))))


def _nudged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nudged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nudged(item) for item in value]
    return value * (1 + 1e-13) if isinstance(value, float) else value


def write_events(events: int, path: Path, rng: Generator) -> None:
    """A TTree `flat` of so many events, and a TTree `jagged` with as many jets, three to an event."""
    basket = 100_000
    with uproot.recreate(path) as file:
        flat = file.mktree("flat", dict.fromkeys(("true_pt", "reco", "weight"), "f4"))
        for _ in range(events // basket):
            true, resolution, weight = 20 + rng.exponential(55, basket), *rng.normal(1, 0.1, (2, basket))
            flat.extend({"true_pt": true, "reco": true * resolution, "weight": weight})
        jagged = file.mktree("jagged", dict.fromkeys(("pt", "eta"), "var * float32"))
        for _ in range(events // basket // 3):
            counts = rng.poisson(3, basket)
            jets = {"pt": rng.exponential(50, counts.sum()), "eta": rng.normal(0, 1.5, counts.sum())}
            jagged.extend({name: ak.unflatten(values.astype("f4"), counts) for name, values in jets.items()})


def write_listings(scale: int, folder: Path, rng: Generator) -> None:
    """Files with many histograms, and tables with many rows."""
    histogram, letters = np.histogram(rng.random(100), 30), str.maketrans("0123456789", "abcdefghij")
    with uproot.recreate(folder / "families.root") as file:
        file.update({f"channel{c}/signal{mass}": histogram for c in range(20) for mass in range(100 * scale)})
    with uproot.recreate(folder / "unrelated.root") as file:
        file.update({str(index).translate(letters): histogram for index in range(2000 * scale)})
    low = np.arange(100_000.0 * scale)
    columns = np.column_stack([low, low + 1, rng.poisson(50, len(low)), rng.random(len(low))])
    np.savetxt(folder / "long.csv", columns, "%.8g", ",", header="low,high,data,signal", comments="")
    np.savetxt(folder / "matrix.txt", rng.random((200 * scale, 2000)), "%.6g")
