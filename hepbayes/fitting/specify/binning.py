"""The bins that a channel uses: --range first, then --rebin, then --mask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from hepbayes.arrays import Bools, Floats, Ints
from hepbayes.errors import InputError, UsageError, suggestion
from hepbayes.fitting.specify import parsing
from hepbayes.fitting.specify.sources import Draft, matching
from hepbayes.histogram import Axis, Histogram, align, with_edges

MOST_DIMENSIONS = 3

# An edge stored as float32 misses the number that the user types by this fraction of itself.
_ROUNDING = 2e-7


def per_channel(
    data: Mapping[str, Histogram | None],
    drafts: Sequence[Draft],
    edges: Any,
    span: Any,
    rebin: Any,
    mask: Any,
) -> dict[str, Binning]:
    """Each channel's bins. The drafts' templates are put on those of the channel as it was read."""
    names = list(data)
    edges, span = _by_channel(edges, names, "--edges"), _by_channel(span, names, "--range")
    rebin, mask = _by_channel(rebin, names, "--rebin"), _by_channel(mask, names, "--mask")
    binnings = {}
    for name, observed_here in data.items():
        inside = [draft for draft in drafts if draft.channel == name]
        histograms = [] if observed_here is None else [observed_here]
        histograms += [template for draft in inside for template in draft.templates.values()]
        # Bare numbers, such as a table's column, take the edges of whichever input has some.
        reference = next((each for each in histograms if _has_axes(each)), histograms[0])
        if len(reference.axes) > MOST_DIMENSIONS:
            raise InputError(
                f"{reference.name} has {len(reference.axes)} axes; a fit takes up to {MOST_DIMENSIONS}."
            )
        if name in edges:
            reference = with_edges(reference, edges[name][-1])
        span_here, rebin_here = span.get(name, [None])[-1], rebin.get(name, [None])[-1]
        binning = binnings[name] = Binning(reference, span_here, rebin_here, mask.get(name, ()))
        for draft in inside:
            draft.templates = {point: binning.aligned(each) for point, each in draft.templates.items()}
    return binnings


def _has_axes(histogram: Histogram) -> bool:
    return any(axis.categories or not axis.numbered for axis in histogram.axes)


def _by_channel(given: Any, channels: Sequence[str], option: str) -> dict[str, list[Any]]:
    """Each channel's values of an option, which is one value for all or a mapping ("" for all).

    The value for all comes first, and those that name the channel after it.
    """
    found: dict[str, list[Any]] = {}
    if given is None:
        return found
    entries = given if isinstance(given, Mapping) else {"": given}
    for pattern in sorted(entries, key=lambda pattern: (pattern != "", pattern in channels)):
        chosen = matching(pattern or "*", channels)
        if not chosen:
            hint = suggestion(pattern, channels) or f" The channels are {', '.join(channels)}."
            raise UsageError(f"{option}: there is no channel {pattern!r}.{hint}")
        for channel in chosen:
            found.setdefault(channel, []).append(entries[pattern])
    return found


class Binning:
    """Takes histograms that match `reference` to the `axes` of the fit, of which the bins `used` count."""

    def __init__(self, reference: Histogram, span: Any, rebin: Any, masks: Sequence[Any]) -> None:
        self.reference = reference
        self.axes = reference.axes
        self.notes: list[str] = []
        self.settings: dict[str, Any] = {}
        # For each axis that changes, the indices of the edges that remain.
        self._kept: dict[int, Ints] = {}
        if span is not None or rebin is not None:
            self._merge(span, rebin)
        self.used: Bools = np.ones([len(axis) for axis in self.axes], dtype=bool)
        if masks:
            self._mask(masks)

    def aligned(self, histogram: Histogram) -> Histogram:
        return histogram if histogram is self.reference else align(self.reference, histogram)

    def reduce(self, contents: Floats) -> Floats:
        """An array [..., *bins of the reference], summed into the fit's bins."""
        for index, kept in self._kept.items():
            axis = contents.ndim - len(self.axes) + index
            inside = contents[(slice(None),) * axis + (slice(kept[-1]),)]
            contents = np.add.reduceat(inside, kept[:-1], axis)
        return contents

    def _merge(self, span: Any, rebin: Any) -> None:
        axes = []
        for index, (read, ends, step) in enumerate(
            zip(self.axes, self._spans(span), self._steps(rebin), strict=True)
        ):
            axis = _positioned(read)
            # Where bins go by their numbers, a range takes in both of its ends.
            margin = 0.0 if axis is read else 0.5
            first, last = self._crop(axis, ends[0] - margin, ends[1] + margin)
            if step > last - first:
                raise UsageError(
                    f"--rebin {step:g} is more than the {last - first} bins of {self.reference.name}."
                )
            kept = self._kept[index] = np.append(np.arange(first, last, step), last)
            if (last - first) % step:
                self.notes.append(
                    f"--rebin {step} does not divide the {last - first} bins of {self.reference.name}: "
                    f"the last bin holds the remaining {(last - first) % step}."
                )
            if read.categories:
                axes.append(Axis.of_categories(read.categories[first:last], read.title))
            else:
                axes.append(read if len(kept) == len(read.edges) else replace(axis, edges=axis.edges[kept]))
        self.axes = tuple(axes)

    def _spans(self, span: Any) -> list[parsing.Interval]:
        parts = [] if span is None else parsing.per_axis(span)
        if parts and all(part is None or isinstance(part, Real) for part in parts):
            parts = [parts]
        spans = [parsing.interval(":" if part is None or part == "" else part, "--range") for part in parts]
        if parts:
            self._check_dimensions(parts, "--range", "LO:HI")
            self.settings["range"] = [[end if np.isfinite(end) else None for end in ends] for ends in spans]
        return spans or [(-np.inf, np.inf)] * len(self.axes)

    def _steps(self, rebin: Any) -> list[int]:
        steps = [parsing.number(part, "--rebin") for part in parsing.per_axis(1 if rebin is None else rebin)]
        if any(step < 1 or step % 1 for step in steps):
            raise UsageError(f"--rebin merges a whole number of bins, at least 1; it is {rebin!r}.")
        if len(steps) == 1 and not all(axis.categories for axis in self.axes):
            steps = [1 if axis.categories else steps[0] for axis in self.axes]
        self._check_dimensions(steps, "--rebin", "N")
        if any(axis.categories and step > 1 for axis, step in zip(self.axes, steps, strict=True)):
            raise UsageError(f"--rebin can't merge the labelled bins of {self.reference.name}.")
        if rebin is not None:
            self.settings["rebin"] = [int(step) for step in steps]
        return [int(step) for step in steps]

    def _check_dimensions(self, parts: Sequence[Any], option: str, form: str) -> None:
        if len(parts) != len(self.axes):
            raise UsageError(
                f"{option} needs an entry for each axis of {self.reference.name}: "
                f"{','.join([form] * len(self.axes))}. It has {len(parts)}."
            )

    def _crop(self, axis: Axis, low: float, high: float) -> tuple[int, int]:
        """The first and the last edge of the bins that lie wholly in a range."""
        edges, slack = axis.edges, _slack(axis)
        inside = np.flatnonzero((edges + slack >= low) & (edges - slack <= high))
        if len(inside) < 2:
            raise UsageError(
                f"--range holds no whole bin of {self.reference.name}, "
                f"whose edges run from {edges[0]:g} to {edges[-1]:g}."
            )
        first, last = int(inside[0]), int(inside[-1])
        if edges[0] < low < edges[first] - slack[first] or edges[last] + slack[last] < high < edges[-1]:
            self.notes.append(
                f"--range cuts through a bin of {self.reference.name}: "
                f"the bins from {edges[first]:g} to {edges[last]:g} are used."
            )
        return first, last

    def _mask(self, masks: Sequence[Any]) -> None:
        self.settings["mask"] = []
        for mask in (mask for given in masks for mask in ([given] if _is_single(given) else given)):
            if len(self.axes) > 1:
                places = [parsing.per_axis(mask)]
                self._check_dimensions(places[0], "--mask", "X")
            elif isinstance(mask, str) and mask not in (self.axes[0].categories or ()):
                places = [[part] for part in parsing.per_axis(mask)]  # on one axis, commas can only list bins
            else:
                places = [[mask]]
            for place in places:
                self.used[np.ix_(*map(self._covered, map(_positioned, self.axes), place))] = False
                self.settings["mask"].append(",".join(map(_mask_text, place)))
        if not self.used.any():
            raise UsageError(f"--mask leaves no bin of {self.reference.name}.")

    def _covered(self, axis: Axis, where: Any) -> Bools:
        """The bin with this label, the bin that holds this value, or the bins that overlap LO:HI."""
        if isinstance(where, bool | np.bool_):
            raise UsageError("`mask` takes the positions of the bins to leave out, not True and False.")
        lower, upper, slack = axis.edges[:-1], axis.edges[1:], _slack(axis)
        if axis.categories and where not in (None, "", ":"):
            if str(where) not in axis.categories:
                hint = suggestion(str(where), axis.categories)
                raise UsageError(f"--mask: {self.reference.name} has no bin labelled {where!r}.{hint}")
            return np.array([label == str(where) for label in axis.categories])
        if isinstance(where, Real) or (isinstance(where, str) and where and ":" not in where):
            low = high = parsing.number(where, "--mask")
        else:
            low, high = parsing.interval(where or ":", "--mask")
        if low == high:
            covered = (lower - slack[:-1] <= low) & (low < upper - slack[1:])
        else:
            covered = (upper - slack[1:] > low) & (lower + slack[:-1] < high)
        if not covered.any():
            raise UsageError(
                f"--mask {where} touches no bin of {self.reference.name}. It takes a position on the axis, "
                f"which runs from {lower[0]:g} to {upper[-1]:g}."
            )
        return np.asarray(covered)


def _positioned(axis: Axis) -> Axis:
    """An axis without edges has bin n at the position n, counting from 1 as ROOT and the messages do."""
    if not (axis.numbered or axis.categories):
        return axis
    return replace(axis, edges=np.arange(0.5, len(axis) + 1, dtype=np.float64), numbered=False)


def _slack(axis: Axis) -> Floats:
    """How far each edge may be from the number that means it."""
    width = np.diff(axis.edges).min()
    return np.asarray(np.clip(_ROUNDING * np.abs(axis.edges), _ROUNDING * width, width / 10))


def _is_single(mask: Any) -> bool:
    return isinstance(mask, str | tuple) or not isinstance(mask, Iterable)


def _mask_text(where: Any) -> str:
    if isinstance(where, tuple | list):
        return ":".join(map(_mask_text, where))
    return "" if where is None else parsing.plain(where)
