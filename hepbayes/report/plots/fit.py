"""The plots of a fit."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from hepbayes.arrays import Floats
from hepbayes.report import focus
from hepbayes.report.numbers import measurement
from hepbayes.report.plots import parts, postfit
from hepbayes.report.plots.canvas import BLUE, COLOURS, DARK_BAND, LIGHT_BAND, Plot
from hepbayes.report.plots.wording import LONGEST_NAME, Look, typeset
from hepbayes.results import Record, correlation_of, label_text, quantity_of, upper_limits

_INTERVALS = ((95, LIGHT_BAND), (68, DARK_BAND))  # the wider is drawn first
_MOST_ROWS = 25
_MOST_CORRELATED = 20


def names(fit: Record) -> Iterator[str]:
    """What --rename can name."""
    for part in ("sources", "channels", "labels", "nuisances"):
        yield from fit[part]
    yield from (f"{name}.{kind}" for name in fit["sources"] for kind in ("yield", "strength", "fraction"))
    yield from (label_text(value) for label in fit["labels"].values() for value in label["values"])


def plots(fit: Record) -> Iterator[Plot]:
    """Every plot that this fit can give."""
    for name in fit["channels"]:
        yield Plot("postfit", partial(postfit.draw, fit, name), name, (6.6, 6.6))
    for name, label in fit["labels"].items():
        draw = _posterior if focus.is_quantity(label) else _alternatives
        yield Plot("posterior", partial(draw, name, label), name)
    yield Plot("yields", partial(_yields, fit), size=(7.2, 1.9 + 0.42 * min(len(fit["sources"]), _MOST_ROWS)))
    if len(correlated := _correlated(fit)) > 1:
        room = 0.09 * min(max(map(len, correlated)), LONGEST_NAME)  # inches for the names along the sides
        yield Plot("correlations", partial(_correlations, fit), size=(6.8 + room, 5.6 + 0.7 * room))
    scanned = [name for name in focus.measured_sources(fit) if fit["sources"][name].get("labels")]
    for name in scanned:
        # A signal that is plainly there has a measurement, and its limits say nothing.
        wanted = name == scanned[0] and name in focus.searched_sources(fit)
        yield Plot("limits", partial(_limits, fit, name), name, on_request=not wanted)
    if fit["nuisances"]:
        quantities = list(dict.fromkeys([*focus.leading_quantities(fit), *fit["variance_shares"]]))
        size = (9, 2.2 + 0.36 * min(len(fit["nuisances"]), _MOST_ROWS))
        for name in quantities:
            yield Plot("impacts", partial(_impacts, fit, name), name, size, on_request=name != quantities[0])


def _posterior(name: str, label: Record, place: SubFigure, look: Look) -> list[Axes]:
    """A quantity's density with its intervals or, where it was not integrated over, P(K|D) on its grid."""
    panel, estimate, density = place.subplots(), label["estimate"], label["density"]
    if density:
        values, height, margin = np.array(density["values"]), np.array(density["density"]), 0
        entries = _density(panel, values, height, estimate)
    else:
        values, height = np.array(label["values"]), np.array(label["probability"])
        margin = np.diff(values).min() / 2
        entries = _grid(panel, values, height, estimate)
    visible = values[height > 1e-4 * height.max()]
    reach = max(5 * estimate["std"], 5 * margin)
    panel.set_xlim(
        max(values[0], min(visible[0], estimate["mean"] - reach)) - margin,
        min(values[-1], max(visible[-1], estimate["mean"] + reach)) + margin,
    )
    log = bool(look.log)
    result = typeset(measurement(estimate["mean"], estimate["std"]))
    parts.finish(panel, entries, height.max() * 1e-4 * log, (values + margin, height), log=log, title=result)
    panel.set(xlabel=look.name(name), ylabel="Posterior density" if density else "P(K | D)")
    return [panel]


def _density(panel: Axes, values: Floats, density: Floats, estimate: Record) -> parts.Entries:
    entries: parts.Entries = [(panel.plot(values, density, color="black")[0], "Posterior")]
    for level, colour in _INTERVALS:
        low, high = estimate[f"interval{level}"]
        inside = np.linspace(low, high, 400)
        fill = panel.fill_between(inside, np.interp(inside, values, density), color=colour, linewidth=0)
        entries.insert(1, (fill, f"{level}% interval"))
    return entries


def _grid(panel: Axes, values: Floats, probability: Floats, estimate: Record) -> parts.Entries:
    width = 0.9 * np.diff(values).min()
    panel.bar(values, probability, width, color="0.75")
    entries: parts.Entries = []
    for level, colour in _INTERVALS:
        low, high = estimate[f"interval{level}"]
        inside = (low <= values) & (values <= high)
        bars = panel.bar(values, probability * inside, width, color=colour)
        entries.insert(0, (bars, f"{level}% interval"))
    return entries


def _alternatives(name: str, label: Record, place: SubFigure, look: Look) -> list[Axes]:
    panel = place.subplots()
    shown = np.sort(np.argsort(label["probability"], kind="stable")[-_MOST_ROWS:])
    bars = panel.bar(
        np.arange(len(shown)), np.array(label["probability"])[shown], 0.7, color=BLUE, log=look.log
    )
    if len(shown) <= 10:
        panel.bar_label(bars, fmt="{:.3f}", padding=3, fontsize="small")
    parts.name_ticks(panel.xaxis, [look.name(label_text(label["values"][index])) for index in shown])
    left_out = len(label["values"]) > len(shown)
    panel.set_xlabel(look.name(name) + f" (the {len(shown)} most probable)" * left_out)
    panel.set_ylabel("P(K | D)")
    panel.margins(y=0.15)
    return [panel]


def _yields(fit: Record, place: SubFigure, look: Look) -> list[Axes]:
    panel = place.subplots()
    names = focus.ranked_sources(fit)[:_MOST_ROWS]
    yields = [fit["sources"][name]["yield"] for name in names]
    rows, means = np.arange(len(names)), np.array([summary["mean"] for summary in yields])
    entries: parts.Entries = []
    for level, colour in _INTERVALS:
        low, high = np.transpose([summary[f"interval{level}"] for summary in yields])
        entries.insert(0, (panel.barh(rows, high - low, 0.55, low, color=colour), f"{level}%"))
    entries.insert(0, (panel.plot(means, rows, "ko", markersize=5)[0], "Mean"))
    highest = max(summary["interval95"][1] for summary in yields) or 1
    if parts.wants_log(look, means):
        panel.set(xscale="log", xlim=(max(means[means > 0].min() / 4, highest * 1e-8), 1.6 * highest))
    else:
        panel.set_xlim(0, 1.06 * highest)
    panel.set(xlabel="Yield [events]", ylim=(len(names) - 0.4, -1.7))
    panel.legend(*zip(*entries, strict=True), loc="upper right", ncols=3, borderaxespad=0.6)
    parts.name_ticks(panel.yaxis, [look.name(name) for name in names])
    figures = panel.secondary_yaxis("right")
    parts.name_ticks(figures.yaxis, [typeset(measurement(each["mean"], each["std"])) for each in yields])
    return [panel]


def _correlated(fit: Record) -> list[str]:
    """The quantities whose correlations are drawn: labels, yields, and the nuisances that matter most."""
    leading = next(iter(focus.leading_quantities(fit)), None)
    yields = [f"{name}.yield" for name in focus.ranked_sources(fit)]
    members = {f"{member}.yield" for member in focus.grouped_sources(fit)}
    wanted = dict.fromkeys([*fit["labels"], *yields, *focus.ranked_nuisances(fit, leading)])
    variances = dict(zip(fit["covariance"]["names"], np.diag(fit["covariance"]["matrix"]), strict=True))
    return [name for name in wanted if variances.get(name, 0) > 0 and name not in members][:_MOST_CORRELATED]


def _correlations(fit: Record, place: SubFigure, look: Look) -> list[Axes]:
    panel, names = place.subplots(), _correlated(fit)
    index = [fit["covariance"]["names"].index(name) for name in names]
    correlation = correlation_of(np.array(fit["covariance"]["matrix"])[np.ix_(index, index)])
    parts.correlation_cells(place, panel, np.arange(-0.5, len(names), dtype=np.float64), correlation)
    for side in (panel.xaxis, panel.yaxis):
        parts.name_ticks(side, [look.quantity(name) for name in names])
    panel.invert_yaxis()
    return [panel]


def _limits(fit: Record, source: str, place: SubFigure, look: Look) -> list[Axes]:
    panel, name = place.subplots(), fit["sources"][source]["labels"][0]
    label, size = fit["labels"][name], focus.size_of(fit["sources"][source])
    limits = [upper_limits(sources[source][size]) for sources in label["sources"]]
    places = parts.label_positions(panel, label["values"], look)
    entries: parts.Entries = []
    for level, colour in zip(
        sorted(limits[0], key=lambda level: level != 0.95), ("k", *COLOURS), strict=False
    ):
        style = "o" if label["estimate"] is None else "o-" if len(places) <= 40 else "-"
        line = panel.plot(places, [each[level] for each in limits], style, color=colour, markersize=5)[0]
        entries.append(
            (line, f"{'Expected' if fit.get('asimov') else 'Observed'}, {100 * level:g}% credibility")
        )
    heights = np.array([list(each.values()) for each in limits])
    parts.finish_limits(panel, entries, heights, f"{source}.{size}", look)
    panel.set_xlabel(look.name(name))
    return [panel]


def _impacts(fit: Record, quantity: str, place: SubFigure, look: Look) -> list[Axes]:
    """Each nuisance's posterior against its prior, beside the shift that it causes in the quantity."""
    pulls, shifts = place.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0})
    names = focus.ranked_nuisances(fit, quantity)[:_MOST_ROWS]
    rows = np.arange(len(names))
    mean, std = (np.array([fit["nuisances"][name][key] for name in names]) for key in ("mean", "std"))
    prior = pulls.fill_betweenx([-0.6, len(names)], -1, 1, color="0.9", linewidth=0)
    posterior = pulls.errorbar(mean, rows, xerr=std, fmt="ko", markersize=5, elinewidth=1.4)
    reach = max(2.4, 1.1 * np.max(np.abs(mean) + std))
    pulls.set(xlim=(-reach, reach), ylim=(len(names) - 0.4, -2), xlabel="θ")
    pulls.legend([posterior, prior], ["Posterior", "Prior"], loc="upper center", ncols=2, borderaxespad=0.6)
    parts.name_ticks(pulls.yaxis, [look.name(name) for name in names])

    impact = np.array([fit["impacts"][name].get(quantity, 0) for name in names])
    bars = shifts.barh(rows, impact, 0.65, color=BLUE)
    reach = 1.2 * np.abs(impact).max() or 1
    summary = quantity_of(fit, quantity)
    result = typeset(measurement(summary["mean"], summary["std"]))
    shifts.set(xlim=(-reach, reach), xlabel=f"Shift of {look.quantity(quantity)}\n({result})")
    shifts.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 4, 5, 10], symmetric=True))
    shifts.legend([bars], ["If θ rises by 1σ"], loc="upper center", borderaxespad=0.6)
    shifts.tick_params(axis="y", length=0)
    for panel in (pulls, shifts):
        panel.vlines(0, -0.6, len(names), color="black", linewidth=0.8, linestyle=":")
    return [pulls, shifts]
