"""The simulation's inputs, read into a model on one binning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.errors import InputError, UsageError, suggestion
from hepbayes.histogram import (
    Axis,
    Histogram,
    ResponseParts,
    as_histogram,
    as_response,
    edges_per_axis,
    with_edges,
)
from hepbayes.unfolding.binning import Side, check_bins, could_be, lacks_edges, merged, size_of
from hepbayes.unfolding.migration import Sample, response_of
from hepbayes.unfolding.orientation import RESIDUE, Matrix, orient, titles_disagree
from hepbayes.unfolding.problem import Background, Model

Sources = Mapping[str, Any]
"""Histograms or arrays by their part in the simulation: response, truth, reco, misses, fakes, prior."""

SAMPLE_PARTS = ("response", "truth", "reco", "misses", "fakes")
_ODD_EFFICIENCY = 0.01


class Simulation:
    """Settles the orientation and the binning from the nominal inputs, and reads all others alike.

    `holds` says whether the response's cells are "events" or "probabilities".
    """

    def __init__(
        self, data: Histogram, sources: Sources, truth_axis: str | None, truth_edges: Any, holds: str | None
    ) -> None:
        self.inputs: list[dict[str, Any]] = []
        self.notes: list[str] = []
        given, parts = histograms_of(sources)
        name = given["response"].name
        if parts is not None:
            if truth_axis in ("x", "rows"):
                raise UsageError(f"{name} is a RooUnfoldResponse, whose true axis is y. Drop --truth-axis.")
            truth_axis, holds = "y", "events"
        with_flow = parts is not None and parts.overflow and len(data.axes) == 1
        true_spectra = [given[part] for part in ("truth", "misses", "prior") if part in given]
        totals = given.get("reco"), given.get("truth")
        matrix, clue = orient(given["response"], data, true_spectra, totals, truth_axis)
        if clue:
            self.notes.append(f"The true axis of {name} is {matrix.truth_axis}, by {clue}.")

        self.reco = Side(merged(matrix.reco_axes, data.axes), data.name, with_flow, self.inputs)
        truth_axes = self._truth_axes(matrix, true_spectra, truth_edges)
        self.truth = Side(truth_axes, f"the true side of {name}", with_flow, self.inputs)
        check_bins(size_of(truth_axes), self.truth.name)
        self.data = self.reco.read(data, "data")

        self.sample = self.read_sample(matrix, given)
        self.response, self.holds = response_of(self.sample, self.reco, self.truth, holds)
        self._prior = self.read_prior(sources["prior"], "prior")
        self.notes += self._assumptions(parts)

    def model(self, backgrounds: Mapping[str, Any], uncertainties: Mapping[str, float]) -> Model:
        """The nominal model."""
        if unknown := sorted(uncertainties.keys() - backgrounds.keys()):
            raise UsageError(
                f"--background-uncertainty names {unknown[0]!r}, which is no background."
                f"{suggestion(unknown[0], backgrounds)}"
            )
        read = {}
        for name, source in backgrounds.items():
            histogram = self.reco.read(source, f"background {name}")
            read[name] = Background(histogram.values, histogram.variances, uncertainties.get(name, 0.0))
        return Model(self.response, read, self._prior)

    def read_sample(self, matrix: Matrix, given: Mapping[str, Histogram], label: str = "") -> Sample:
        """`label` starts the inputs' roles."""
        if "response" in given:
            self.inputs.append(given["response"].describe() | {"role": f"{label}response"})
        sides = {"truth": self.truth, "reco": self.reco, "misses": self.truth, "fakes": self.reco}
        spectra = {
            part: side.read(given[part], label + part) for part, side in sides.items() if part in given
        }
        return Sample(matrix, **spectra)

    def read_prior(self, source: Any, role: str) -> Floats | None:
        if source is None:
            return None
        if isinstance(source, str):
            if source != "flat":
                raise UsageError(f"a prior is a histogram or 'flat', not {source!r}.")
            return np.ones(self.truth.size)
        prior = self.truth.spectrum(source, role)
        if not (prior * self.response.migration.sum(0) > 0).any():
            raise InputError(f"the {role} is empty wherever the response has events. Check its binning.")
        return prior

    def _assumptions(self, roounfold: ResponseParts | None) -> Iterator[str]:
        """What the inputs were taken to mean, where the user may have meant something else."""
        sample, response, name = self.sample, self.response, self.sample.matrix.histogram.name
        if roounfold is None and titles_disagree(sample.matrix):
            yield f"The true axis of {name} is taken as {sample.matrix.truth_axis}, against its titles."
        if self.holds == "events" and not (sample.truth or sample.misses):
            effect = (
                "the only misses are in the flow bins of"
                if response.misses.any()
                else "the efficiency is 1 in"
            )
            yield f"Without --truth or --misses, {effect} {name}."
        if self.holds == "probabilities" and (best := response.efficiency.max()) < _ODD_EFFICIENCY:
            yield (
                f"{name} is taken as probabilities, with an efficiency of at most {best:.2g}. "
                "If it holds events of small weight, add --response-holds events."
            )
        if roounfold is not None and not self.reco.with_flow:
            outside = response.fakes.sum() - roounfold.fakes.values.sum()
            if outside > RESIDUE * response.migration.sum():
                yield (
                    f"{outside:.6g} events of {name} are truly out of range, and count as fakes. "
                    "RooUnfold leaves them out, so its values differ, and fail its own closure test."
                )

    def _truth_axes(self, matrix: Matrix, true_spectra: Sequence[Histogram], edges: Any) -> tuple[Axis, ...]:
        axes = matrix.truth_axes
        for spectrum in true_spectra:
            if could_be(axes, spectrum.axes):
                axes = merged(axes, spectrum.axes)
        if edges is not None:
            return _with_edges(axes, edges, f"the true side of {matrix.histogram.name}")
        reco_has_edges = not all(axis.numbered for axis in self.reco.axes)
        if all(map(lacks_edges, axes)) and reco_has_edges and could_be(axes, self.reco.axes):
            self.notes.append(
                "The true bins have no edges of their own, and took the data's. --truth-edges gives others."
            )
            return tuple(replace(axis, title="") for axis in self.reco.axes)
        return axes


def histograms_of(sources: Sources, label: str = "") -> tuple[dict[str, Histogram], ResponseParts | None]:
    """The sample's parts and the prior, as far as given, and the RooUnfoldResponse if there is one."""
    given = {part: source for part in (*SAMPLE_PARTS, "prior") if (source := sources.get(part)) is not None}
    if isinstance(given.get("prior"), str):
        del given["prior"]
    parts = None
    if "response" in given:
        given["response"] = as_response(given["response"], f"{label}response")
    if isinstance(given.get("response"), ResponseParts):
        parts = given["response"]
        if twice := [part for part in SAMPLE_PARTS[1:] if part in given]:
            raise UsageError(
                f"{parts.migration.name} is a RooUnfoldResponse, with its own {twice[0]}. Drop the other."
            )
        # Its own fakes lack the events that are truly out of range, which its measured spectrum has.
        given |= {"response": parts.migration, "truth": parts.truth, "reco": parts.reco}
    return {part: as_histogram(source, label + part) for part, source in given.items()}, parts


def _with_edges(axes: tuple[Axis, ...], edges: Any, name: str) -> tuple[Axis, ...]:
    """Edges for several axes also give a flattened side its shape."""
    shape, edges = [len(axis) for axis in axes], edges_per_axis(edges, name)
    if len(edges) > len(axes) == 1:
        shape = [len(each) - 1 for each in edges]
        if np.prod(shape) != len(axes[0]):
            raise InputError(
                f"{name} has {len(axes[0])} bins, but --truth-edges give {' × '.join(map(str, shape))}."
            )
        axes = tuple(map(Axis.of_size, shape))
    return with_edges(replace(as_histogram(np.zeros(shape), name), axes=axes), edges).axes
