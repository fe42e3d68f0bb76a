"""A fit's result as histograms and as tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from hepbayes.histogram import Axis
from hepbayes.io.export.forms import Column, Key, Matrix, Named, Table, bin_keys, histogram
from hepbayes.results import Record, axes_of, correlation_of, label_text, upper_limits

_SIZES = ("yield", "strength", "fraction")


def histograms(fit: Record) -> Iterator[Named]:
    for name, channel in fit["channels"].items():
        yield from _postfit_histograms(name, channel)
    for name, label in fit["labels"].items():
        yield from _label_histograms(name, label)
    overviews = {f"{size}s": {n: s[size] for n, s in fit["sources"].items() if s[size]} for size in _SIZES}
    for name, summaries in (overviews | {"nuisances": fit["nuisances"]}).items():
        if summaries:
            yield (
                (name,),
                histogram([Axis.of_categories(list(summaries))], *_moments(list(summaries.values())), name),
            )
    axes, covariance = [Axis.of_categories(fit["covariance"]["names"])] * 2, fit["covariance"]["matrix"]
    yield ("covariance",), histogram(axes, covariance, title="covariance")
    yield ("correlation",), histogram(axes, correlation_of(covariance), title="correlation")


def _moments(summaries: Sequence[Record]) -> tuple[list[float], list[float]]:
    return [summary["mean"] for summary in summaries], [summary["std"] for summary in summaries]


def _postfit_histograms(name: str, channel: Record) -> Iterator[Named]:
    axes, folder, total = axes_of(channel), ("postfit", name), channel["total"]
    yield (*folder, "data"), histogram(axes, channel["data"], channel["data_error"], "data")
    yield (*folder, "total"), histogram(axes, total["values"], total["error"], "post-fit total")
    yield (*folder, "residuals"), histogram(axes, channel["residuals"], title="residuals")
    for source, fitted in channel["sources"].items():
        yield (*folder, "sources", source), histogram(axes, fitted["values"], fitted["error"], source)


def _label_histograms(name: str, label: Record) -> Iterator[Named]:
    folder = ("labels", name)
    axes = [_label_axis(name, label["values"], numeric=label["estimate"] is not None)]
    yield (*folder, "probability"), histogram(axes, label["probability"], title="P(K|D)")
    if label["density"]:
        # The density is given at points, so each bin spans two of them and holds their mean.
        points, density = np.array(label["density"]["values"]), np.array(label["density"]["density"])
        heights = (density[1:] + density[:-1]) / 2
        yield (*folder, "density"), histogram([Axis(points, name)], heights, title="posterior density")
    for quantity, summaries in _by_quantity(label["sources"]).items():
        limits = [summary["upper95"] for summary in summaries]
        yield (*folder, "upper95", quantity), histogram(axes, limits, title=f"95% upper limit on {quantity}")


def _label_axis(name: str, values: Sequence[float | str], *, numeric: bool) -> Axis:
    """Numbers each get the cell around them. Other values get labelled bins."""
    if not numeric or len(values) < 2:
        return Axis.of_categories([label_text(value) for value in values], name)
    padded = np.pad(np.array(values, dtype=float), 1, mode="reflect", reflect_type="odd")
    return Axis((padded[1:] + padded[:-1]) / 2, name)


def _by_quantity(scan: Sequence[Record]) -> dict[str, list[Record]]:
    """SOURCE.yield and SOURCE.strength, each with its summary at every point of a scan."""
    return {
        f"{name}.{size}": [sources[name][size] for sources in scan]
        for name, source in scan[0].items()
        for size in _SIZES[:2]
        if source[size] and all(name in sources for sources in scan)
    }


def tables(fit: Record) -> Iterator[Table | Matrix]:
    yield _summary_table(fit)
    for name, channel in fit["channels"].items():
        yield _postfit_table(name, channel)
    for name, label in fit["labels"].items():
        yield _label_table(name, label)
    names, covariance = Key("quantity", fit["covariance"]["names"]), fit["covariance"]["matrix"]
    yield Matrix("covariance", "Posterior covariance.", names, names, covariance)
    yield Matrix("correlation", "Posterior correlation.", names, names, correlation_of(covariance).tolist())
    if fit["impacts"]:
        impacts = fit["impacts"].values()
        shifts = [Column(name, [each.get(name) for each in impacts]) for name in fit["variance_shares"]]
        description = "The shift of each quantity when a nuisance rises by its posterior standard deviation."
        yield Table("impacts", description, [Key("nuisance", list(fit["impacts"]))], shifts)
    if fit["labels"]:
        yield _models_table(fit["models"])
    if "samples" in fit:
        columns = [Column(name, values) for name, values in fit["samples"].items()]
        yield Table("samples", "Weighted draws from the posterior.", [], columns)


def _summary_table(fit: Record) -> Table:
    named = {f"{name}.{size}": source[size] for name, source in fit["sources"].items() for size in _SIZES}
    named |= {name: label["estimate"] for name, label in fit["labels"].items()} | fit["nuisances"]
    named = {name: summary for name, summary in named.items() if summary}
    summaries = list(named.values())
    columns = [Column("mean", *_moments(summaries), error_name="std")]
    columns += [Column(key, [summary[key] for summary in summaries]) for key in ("median", "mode")]
    columns += [
        Column(f"{end}{level}", [summary[f"interval{level}"][side] for summary in summaries])
        for level in (68, 95)
        for side, end in enumerate(("low", "high"))
    ]
    description = "Posterior mean, standard deviation, shortest intervals and upper limits, over all models."
    return Table("summary", description, [Key("quantity", list(named))], columns + _limits("", summaries))


def _limits(prefix: str, summaries: Sequence[Record]) -> list[Column]:
    limits = [upper_limits(summary) for summary in summaries]
    levels = sorted({level for each in limits for level in each})
    return [Column(f"{prefix}upper{100 * level:g}", [each.get(level) for each in limits]) for level in levels]


def _postfit_table(name: str, channel: Record) -> Table:
    columns = [
        Column("data", channel["data"], channel["data_error"]),
        Column("total", channel["total"]["values"], channel["total"]["error"]),
        Column("residual", channel["residuals"]),
        Column("used", [int(used) for used in channel["used"]]),
    ]
    taken = {"channel", "low", "high", "category", *"xyz", *(column.name for column in columns)}
    columns += [
        Column(f"source/{source}" if source in taken else source, fitted["values"], fitted["error"])
        for source, fitted in channel["sources"].items()
    ]
    description = "Observed events, and the post-fit expectation in total and of each source."
    return Table("postfit", description, bin_keys(axes_of(channel)), columns, {"channel": name})


def _label_table(name: str, label: Record) -> Table:
    columns = [Column("probability", label["probability"])]
    for quantity, summaries in _by_quantity(label["sources"]).items():
        columns += [Column(quantity, *_moments(summaries)), *_limits(f"{quantity}_", summaries)]
    description = (
        "Each value's posterior probability, and the sources and their upper limits given that value."
    )
    return Table("labels", description, [Key("value", label["values"], title=name)], columns, {"label": name})


def _models_table(models: Sequence[Record]) -> Table:
    keys = [Key(name, [model["labels"][name] for model in models]) for name in models[0]["labels"]]
    columns = [Column(key, [model[key] for model in models]) for key in ("probability", "log_evidence")]
    sizes = _by_quantity([model["sources"] for model in models])
    columns += [Column(quantity, *_moments(summaries)) for quantity, summaries in sizes.items()]
    return Table(
        "models", "Each model's posterior probability, and the sources given that model.", keys, columns
    )
