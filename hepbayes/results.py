"""What files and reports need to know of a result's dict, whichever command made it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.histogram import Axis

Record = Mapping[str, Any]
"""A result as `to_dict()` gives it and JSON stores it, or one part of it."""

SCHEMAS = ("hepbayes/fit/1", "hepbayes/unfold/1", "hepbayes/toys/1")


def command_of(result: Record) -> str:
    """Return "fit", "unfold" or "toys"."""
    return str(result["schema"]).split("/")[1]


def notes_of(result: Record) -> list[str]:
    """The notes on the computation, then those on how each input was read."""
    on_inputs = [f"{entry['name']}: {note}" for entry in result.get("inputs", ()) for note in entry["notes"]]
    return [*result["diagnostics"].get("notes", ()), *on_inputs]


def axes_of(spectrum: Record) -> tuple[Axis, ...]:
    """The axes of a part with `edges`, and perhaps `titles` and `categories`: a channel, or a spectrum."""
    edges = spectrum["edges"]
    titles = spectrum.get("titles") or [""] * len(edges)
    categories = spectrum.get("categories") or [None] * len(edges)
    return tuple(
        Axis(np.array(points, dtype=float), title, tuple(names) if names else None)
        for points, title, names in zip(edges, titles, categories, strict=True)
    )


def axis_letters(axes: Sequence[Axis]) -> list[str]:
    """What to call each axis where it needs a name: x, y, z, and then x4, x5, …"""
    return ["xyz"[place] if place < 3 else f"x{place + 1}" for place in range(len(axes))]


def correlation_of(covariance: Any) -> Floats:
    """The correlation matrix. A quantity without variance is correlated with nothing."""
    matrix = np.asarray(covariance, dtype=float)
    error = np.sqrt(np.maximum(np.diag(matrix), 0))
    error[error == 0] = np.inf
    correlation: Floats = np.clip(matrix / error / error[:, None], -1, 1)
    return correlation


def label_text(value: float | str) -> str:
    """A label's value as a user would type it: 170 and 172.5, never 170.0."""
    return value if isinstance(value, str) else f"{value:.12g}"


def quantity_of(fit: Record, name: str) -> Record:
    """The summary of SOURCE.yield, SOURCE.strength, SOURCE.fraction, a numeric label or a nuisance."""
    if name in fit["labels"]:
        summary: Record = fit["labels"][name]["estimate"]
    elif name in fit["nuisances"]:
        summary = fit["nuisances"][name]
    else:
        source, _, quantity = name.rpartition(".")
        summary = fit["sources"][source][quantity]
    return summary


def upper_limits(summary: Record) -> dict[float, float]:
    """A quantity's upper limit at each credibility that was asked for, and at 95%."""
    asked = {float(level): limit for level, limit in summary.get("upper", {}).items()}
    return dict(sorted((asked | {0.95: summary["upper95"]}).items()))


def pulls_of(quantity: Record) -> Floats:
    """One quantity's pull in each toy of an ensemble that gave it an error."""
    truth, estimate, error = (np.array(quantity["per_toy"][key]) for key in ("truth", "estimate", "error"))
    pulls: Floats = (estimate - truth)[error > 0] / error[error > 0]
    return pulls


def split_unit(title: str) -> tuple[str, str]:
    """The name and the unit in a title such as "mass [GeV]" or "mass (GeV)"."""
    match = re.fullmatch(r"(.*\S)\s*\[(.+)\]|(.*\S)\s+\((\S+)\)", title)
    return (match[1] or match[3], match[2] or match[4]) if match else (title, "")
