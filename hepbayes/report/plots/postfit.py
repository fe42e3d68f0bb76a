"""A channel's data over the stacked sources, with the residuals below."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from hepbayes.arrays import Floats
from hepbayes.histogram import Axis
from hepbayes.report import focus
from hepbayes.report.numbers import number
from hepbayes.report.plots import merging, parts
from hepbayes.report.plots.canvas import COLOURS, GREY, RED
from hepbayes.report.plots.wording import Look, axis_title, typeset
from hepbayes.results import Record, axes_of, split_unit

_ONE_SIGMA_TAIL = 0.158655


def draw(fit: Record, name: str, place: SubFigure, look: Look) -> list[Axes]:
    channel = fit["channels"][name]
    if len(channel["data"]) > parts.MANY_BINS:
        channel = merging.merged(channel)
    axes = axes_of(channel)
    edges = parts.positions(axes)
    mask = np.where(channel["used"], 1, np.nan)
    data, total = mask * channel["data"], mask * channel["total"]["values"]
    spread, bars = np.array(channel["total"].get("error", 0)), _error_bars(channel)
    main, below = parts.stacked_panels(place, 3.4, 1)
    parts.mark_bins(below.xaxis, axes, [main, below])

    entries = _stack(main, edges, _layers(fit, channel, look), mask)
    if "error" in channel["total"]:
        hatched = parts.band(main, edges, total - spread, total + spread, fc="none", hatch="/////", ec="0.25")
        entries.append((hatched, "Uncertainty"))
    entries.insert(0, (parts.points(main, edges, data, bars), "Asimov data" if fit.get("asimov") else "Data"))
    log = parts.wants_log(look, total)
    seen = np.fmin(total, np.where(data > 0, data, np.nan))
    low = (
        max(seen[seen > 0].min(), np.nanmax(total) * 1e-7, min(0.1, np.nanmax(total) / 100)) / 3 if log else 0
    )
    tops = edges[1:], np.fmax(data + bars[1], total + spread)
    parts.finish(main, entries, low, tops, log=log, title=look.name(name) if len(fit["channels"]) > 1 else "")
    main.set_ylabel(_events_per_bin(axes))

    _residuals(below, edges, mask * channel["residuals"])
    return [main, below]


def _layers(fit: Record, channel: Record, look: Look) -> list[tuple[str, str, Floats]]:
    """The stack from the top down, as text, colour and contents. A source has one colour in all channels.

    The signal comes first, then the others by size. A group is one layer, and so are the smallest of many.
    """
    sources, grouped = fit["sources"], focus.grouped_sources(fit)
    names = [name for name, source in sources.items() if source["role"] != "channel" and name not in grouped]
    signal = [name for name in focus.measured_sources(fit) if name in names][:1]
    names = signal + sorted((n for n in names if n not in signal), key=lambda n: -sources[n]["yield"]["mean"])
    colours = [RED] * len(signal) + [colour for colour in COLOURS if colour != RED]
    cut = len(names) if len(names) <= len(colours) else len(colours) - 1
    layers = [(look.name(name), [name]) for name in names[:cut]] + [("Other", names[cut:])]
    stack = []
    for (text, merged), colour in zip(layers, colours, strict=False):
        members = [member for name in merged for member in sources[name].get("members", [name])]
        contents = [
            channel["sources"][member]["values"] for member in members if member in channel["sources"]
        ]
        if contents:
            stack.append((text, colour, np.sum(contents, axis=0)))
    return stack


def _stack(panel: Axes, edges: Floats, layers: list[tuple[str, str, Floats]], mask: Floats) -> parts.Entries:
    heights = np.cumsum([contents for *_, contents in reversed(layers)], axis=0)[::-1] * mask
    # Each layer is painted from zero over the taller ones, which leaves no seams between them.
    return [
        (parts.band(panel, edges, 0, height, facecolor=colour), text)
        for (text, colour, _), height in zip(layers, heights, strict=True)
    ]


def _error_bars(channel: Record) -> Floats:
    """The bars below and above the data: Garwood's central 68% interval for counts, else the error."""
    from scipy.special import gammaincinv

    data, error = np.array(channel["data"]), np.array(channel["data_error"])
    if np.any(data != np.rint(data)) or not np.allclose(error**2, data):
        return np.array([error, error])
    low = np.where(data > 0, gammaincinv(np.maximum(data, 1), _ONE_SIGMA_TAIL), 0)
    return np.array([data - low, gammaincinv(data + 1, 1 - _ONE_SIGMA_TAIL) - data])


def _events_per_bin(axes: Sequence[Axis]) -> str:
    widths, unit = np.diff(axes[0].edges), split_unit(axes[0].title)[1]
    if len(axes) > 1 or not unit or not np.allclose(widths, widths[0], rtol=1e-4, atol=0):
        return "Events / bin"
    return f"Events / {typeset(number(widths[0]))} {axis_title(unit)}"


def _residuals(panel: Axes, edges: Floats, residuals: Floats) -> None:
    reach = max(3.4, 1.15 * np.nanmax(np.abs(residuals)))
    panel.axhspan(-2, 2, color="0.93", linewidth=0, zorder=0)
    parts.band(panel, edges, 0, residuals, facecolor=GREY)
    panel.axhline(0, color="black", linewidth=0.8)
    panel.set_ylim(-reach, reach)
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 4, 5, 10], symmetric=True))
    panel.set_ylabel("Residual [σ]", loc="center", fontsize="small")
