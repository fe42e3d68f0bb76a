"""The elements that several plots are drawn from."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.figure import SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator, NullLocator

from hepbayes.arrays import Floats
from hepbayes.histogram import Axis
from hepbayes.report.plots.canvas import RED
from hepbayes.report.plots.wording import Look, axis_title, literal, typeset
from hepbayes.results import axis_letters, label_text

Entries = list[tuple[Any, str]]
"""A legend's handles, each with its text."""

MANY_BINS = 150  # beyond this, markers would hide each other
MOST_FIGURES = 14  # a larger matrix has no room for its numbers
_TOO_MANY_FOR_VECTORS = 3000
_MOST_TICK_LABELS = 40


def stacked_panels(place: SubFigure, *heights: float) -> list[Axes]:
    """Panels above each other that share their x axis."""
    panels = list(place.subplots(len(heights), sharex=True, height_ratios=heights, gridspec_kw={"hspace": 0}))
    place.align_ylabels(panels)
    return panels


def positions(axes: Sequence[Axis]) -> Floats:
    """Where the bins' edges are drawn: to scale, or one unit to a bin."""
    return axes[0].edges if _to_scale(axes) else np.arange(math.prod(map(len, axes)) + 1.0)


def _to_scale(axes: Sequence[Axis]) -> bool:
    """Not for several dimensions, which are unrolled, nor where a few wide bins would squeeze the rest."""
    widths = np.diff(axes[0].edges)
    return len(axes) == 1 and not axes[0].categories and bool(widths.mean() < 3 * np.median(widths))


def title_of(axis: Axis, fallback: str = "Observable") -> str:
    numbered = np.array_equal(axis.edges, np.arange(len(axis) + 1))
    return axis_title(axis.title) or ("Bin" if numbered else fallback)


def _letter(side: PlotAxis) -> str:
    return "x" if side is side.axes.xaxis else "y"


def retitle(side: PlotAxis, title: str) -> None:
    side.axes.set(**{f"{_letter(side)}label": title})


def mark_bins(side: PlotAxis, axes: Sequence[Axis], panels: Sequence[Axes] = ()) -> None:
    """Give one side of a plot the title and ticks of these bins, and part the panels into their slices."""
    retitle(side, title_of(axes[0]))
    edges = positions(axes)
    side.axes.set(**{f"{_letter(side)}lim": (edges[0], edges[-1])})
    if _to_scale(axes):
        return
    outer, run = axes[0], (len(edges) - 1) // len(axes[0])
    if len(axes) > 1:
        names = [
            axis_title(axis.title) or letter for axis, letter in zip(axes, axis_letters(axes), strict=True)
        ]
        inner = " × ".join(
            f"{len(axis)} bins of {name}" for axis, name in zip(axes[1:], names[1:], strict=True)
        )
        retitle(side, f"{names[0]} ({inner} in each)")
        if len(outer) <= _MOST_TICK_LABELS:
            for panel, edge in itertools.product(panels, edges[run:-1:run]):
                panel.axvline(edge, color="0.4", linewidth=0.7, linestyle=":")
    if outer.categories:
        name_ticks(side, [literal(name) for name in outer.categories], edges[:-1:run] + run / 2)
    else:
        step = math.ceil(len(outer) / 9)
        side.set_ticks(edges[::run][::step], [typeset(f"{edge:.4g}") for edge in outer.edges[::step]])
        side.set_ticks(edges[::run] if len(outer) <= MANY_BINS else [], minor=True)


def name_ticks(side: PlotAxis, names: Sequence[str], places: Floats | None = None) -> None:
    """Put names, not numbers, along one side. Too many are thinned out, and long ones are slanted."""
    places = np.arange(len(names), dtype=float) if places is None else places
    step = math.ceil(len(names) / _MOST_TICK_LABELS)
    shown = names[::step]
    style: dict[str, Any] = {"fontsize": "x-small" if len(shown) > 16 else "small"}
    if _letter(side) == "x" and len(shown) * (max(map(len, shown)) + 1) > 48:
        style |= {"rotation": 45 if len(shown) <= 24 else 90, "ha": "right", "rotation_mode": "anchor"}
    side.set_ticks(places[::step], shown, **style)
    side.set_minor_locator(NullLocator())
    side.set_tick_params(length=0)


def whole_ticks(side: PlotAxis) -> None:
    side.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    side.set_minor_locator(NullLocator())


def band(panel: Axes, edges: Floats, low: Any, high: Any, **style: Any) -> Artist:
    """Fill each bin between two heights. A bin where either is NaN stays empty."""
    low, high = (np.repeat(np.broadcast_to(side, len(edges) - 1), 2) for side in (low, high))
    dense = len(edges) > _TOO_MANY_FOR_VECTORS
    return panel.fill_between(
        np.repeat(edges, 2)[1:-1], low, high, lw=0, rasterized=dense, aa=not dense, **style
    )


def outline(panel: Axes, edges: Floats, values: Floats, **style: Any) -> Artist:
    """A histogram as a line."""
    return panel.plot(np.repeat(edges, 2)[1:-1], np.repeat(values, 2), **style)[0]


def line_width(edges: Floats) -> float:
    return 1.6 if len(edges) <= MANY_BINS else 0.6


def points(panel: Axes, edges: Floats, values: Floats, errors: Any) -> Any:
    """Black markers at the bins' centres, with error bars unless they would merge."""
    centres = (edges[:-1] + edges[1:]) / 2
    if len(values) > MANY_BINS:
        dense = len(values) > _TOO_MANY_FOR_VECTORS
        return panel.plot(centres, values, "k.", markersize=1 if dense else 2.5, rasterized=dense)[0]
    size = 5.5 if len(values) <= 40 else 3
    return panel.errorbar(centres, values, errors, fmt="ko", markersize=size, elinewidth=size / 4.5, zorder=3)


def wants_log(look: Look, values: Floats) -> bool:
    """Whether the scale is logarithmic: as asked, or if a linear one would flatten a fifth of the bins."""
    positive = values[values > 0]
    if not positive.size:
        return False
    return bool(np.quantile(positive, 0.2) < positive.max() / 30) if look.log is None else look.log


def finish(
    panel: Axes, entries: Entries, low: float, tops: Any, *, log: bool = False, title: str = ""
) -> None:
    """Add the legend at the top right, and scale the y axis so that nothing drawn reaches into it.

    `tops` is the highest value, or a pair of where along x things end and how high they are.
    """
    handles, texts = zip(*entries, strict=True)
    longest = max(len(re.sub(r"\\[a-zA-Z]+|[${}^_]", "", text)) for text in texts)
    columns = max(min(50 // (longest + 6), math.ceil(len(texts) / 4)), 1)
    legend = panel.legend(handles, texts, loc="upper right", ncols=columns, alignment="left")
    if title:
        legend.set_title(title, FontProperties(weight="bold", size="small"))
    # Layout comes later and mostly enlarges the panel, so this errs on the side of room.
    box, frame = legend.get_window_extent(), panel.get_window_extent()
    free = max(0.93 - box.height / frame.height, 0.4)
    ends, heights = tops if isinstance(tops, tuple) else ([math.inf], [tops])
    left, right = panel.get_xlim()
    under = np.asarray(ends) > right - (box.width / frame.width + 0.08) * (right - left)
    rises = np.log(np.fmax(heights, low) / low) if log else np.fmax(heights, low) - low
    span = max(rises.max() / 0.93, rises[under].max(initial=0) / free) or 1
    if log:
        panel.set_yscale("log")
    panel.set_ylim(low, low * math.exp(span) if log else low + span)


def finish_limits(panel: Axes, entries: Entries, limits: Floats, quantity: str, look: Look) -> None:
    """Finish a plot of upper limits. On a strength, a line at 1 shows what is excluded."""
    low, high = limits.min(), limits.max()
    log = bool(low > 0 and (high > 15 * low if look.log is None else look.log))
    if quantity.endswith(".strength") and low / 3 < 1 < 3 * high:
        entries = [*entries, (panel.axhline(1, color=RED, linewidth=1.2), "Nominal strength")]
        low, high = min(low, 1), max(high, 1)
    finish(panel, entries, low / 2 * log, high, log=log)
    panel.set_ylabel(f"Upper limit on {look.quantity(quantity)}")


def label_positions(panel: Axes, values: Sequence[float | str], look: Look) -> Floats:
    """Where a label's values lie on the x axis: at themselves if they are numbers, else in a row."""
    if len(values) > 1 and not any(isinstance(value, str) for value in values):
        panel.margins(x=0.02)
        return np.array(values, dtype=float)
    name_ticks(panel.xaxis, [look.name(label_text(value)) for value in values])
    panel.set_xlim(-0.5, len(values) - 0.5)
    return np.arange(len(values), dtype=float)


def correlation_cells(place: SubFigure, panel: Axes, edges: Floats, correlation: Floats) -> None:
    """A correlation matrix in colours, and in figures where they fit."""
    image = cells(panel, edges, edges, correlation, cmap="RdBu_r", vmin=-1, vmax=1)
    colour_bar(place, panel, image, "Correlation", ticks=[-1, -0.5, 0, 0.5, 1])
    if len(correlation) > MOST_FIGURES:
        return
    centres = ((edges[:-1] + edges[1:]) / 2).tolist()
    size = min(13, 112 / len(correlation))
    for (row, column), value in np.ndenumerate(correlation):
        colour = "white" if abs(value) > 0.6 else "black"
        figures = typeset(f"{value:z.2f}")
        panel.text(centres[column], centres[row], figures, ha="center", va="center", size=size, color=colour)


def cells(panel: Axes, x_edges: Floats, y_edges: Floats, values: Floats, **style: Any) -> Any:
    """A matrix [y, x] in colours. A large one is an image, which keeps a vector file small and quick."""
    if values.size > _TOO_MANY_FOR_VECTORS:
        return panel.pcolorfast(x_edges, y_edges, values, **style)
    return panel.pcolormesh(x_edges, y_edges, values, edgecolors="face", linewidth=0.2, **style)


def colour_bar(place: SubFigure, panel: Axes, image: Any, title: str, **style: Any) -> None:
    bar = place.colorbar(image, cax=panel.inset_axes((1.03, 0, 0.045, 1)), **style)
    bar.set_label(title, loc="top")
