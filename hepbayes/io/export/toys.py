"""An ensemble test's result as histograms and as tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from hepbayes.histogram import Axis, Flow, Histogram, Statistics
from hepbayes.io.export.forms import Column, Key, Named, Table, histogram
from hepbayes.results import Record, pulls_of

_FIGURES = (
    *("bias", "rmse", "scatter", "mean_error", "pull_mean", "pull_width"),
    *("coverage_sigma", "coverage68", "coverage95"),
)
_PULL_AXIS = Axis(np.linspace(-5, 5, 51), "pull")


def histograms(toys: Record) -> Iterator[Named]:
    quantities = toys["quantities"]
    axes = [Axis.of_categories([quantity["name"] for quantity in quantities])]
    for column in _figures(quantities):
        yield (column.name,), histogram(axes, column.values, column.error, column.name)
    for quantity in quantities:
        counts = np.histogram(pulls_of(quantity), [-np.inf, *_PULL_AXIS.edges, np.inf])[0].astype(float)
        inside, flow = counts[1:-1], Flow(counts, counts)
        pulls = Histogram(inside, inside, (_PULL_AXIS,), Statistics.COUNTS, flow, title=quantity["name"])
        yield ("pulls", quantity["name"]), pulls


def _measured(name: str, measurements: Sequence[Record]) -> Column:
    return Column(name, [each["value"] for each in measurements], [each["error"] for each in measurements])


def _figures(quantities: Sequence[Record]) -> list[Column]:
    truth = Column("truth", [quantity["truth"] for quantity in quantities])
    return [truth, *(_measured(name, [quantity[name] for quantity in quantities]) for name in _FIGURES)]


def tables(toys: Record) -> Iterator[Table]:
    quantities = toys["quantities"]
    description = f"Bias, pulls and coverage over {len(toys['succeeded'])} toys, with Monte Carlo errors."
    yield Table(
        "summary", description, [Key("quantity", [q["name"] for q in quantities])], _figures(quantities)
    )
    if limits := toys.get("limits"):
        keys = [Key("quantity", [limit["name"] for limit in limits])]
        keys += [Key(key, [limit[key] for limit in limits]) for key in ("credibility", "label", "value")]
        columns = [Column("observed", [limit["observed"] for limit in limits])]
        columns.append(_measured("median", [limit["median"] for limit in limits]))
        columns += [
            _measured(f"{end}{level}", [limit[f"band{level}"][side] for limit in limits])
            for level in (68, 95)
            for side, end in enumerate(("low", "high"))
        ]
        yield Table("limits", "Observed and expected upper limits.", keys, columns)
    columns = []
    for quantity in quantities:
        name, each = quantity["name"], quantity["per_toy"]
        columns += [Column(name, each["estimate"], each["error"]), Column(f"{name}_truth", each["truth"])]
    yield Table("samples", "Each toy's estimates.", [Key("toy", toys["succeeded"])], columns)
