"""From histograms and options to a `Problem`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.errors import UsageError, refuse_keywords
from hepbayes.histogram import Axis, Histogram, as_histogram, with_edges
from hepbayes.results import split_unit
from hepbayes.unfolding import options
from hepbayes.unfolding.binning import Side, check_bins, lacks_edges
from hepbayes.unfolding.measurement import data_of, is_weighted, replicas_of
from hepbayes.unfolding.orientation import TRUTH_AXES
from hepbayes.unfolding.problem import Method, Problem
from hepbayes.unfolding.publishing import Publication
from hepbayes.unfolding.simulation import Simulation
from hepbayes.unfolding.variations import variations_of


def specify(
    data: Any,
    response: Any,
    *,
    truth_axis: str | None = None,
    response_holds: str | None = None,
    truth: Any = None,
    reco: Any = None,
    misses: Any = None,
    fakes: Any = None,
    edges: Any = None,
    truth_edges: Any = None,
    data_covariance: Any = None,
    background: Any = None,
    background_uncertainty: Mapping[str, float | str] | float | str | None = None,
    variation: Mapping[str, Any] | None = None,
    replicas: Any = None,
    prior: Any = None,
    iterations: int | str = 4,
    fakes_by: str = "cause",
    smoothing: float = 0.0,
    covariance: str | None = None,
    propagation: str | None = None,
    regularisation: bool | None = None,
    as_published: bool = False,
    draws: int | None = None,
    seed: int = 0,
    per_width: bool | None = None,
    luminosity: float | str | None = None,
    luminosity_uncertainty: float | str = 0.0,
    normalise: bool = False,
    prediction: Any = None,
    stress: Any = None,
    closure_data: Any = None,
    closure_truth: Any = None,
    **unknown: Any,
) -> Problem:
    """Check the inputs of an unfolding. The keywords are the options of `hepbayes unfold`.

    Spectra and matrices are UHI histograms or arrays. Options that take NAME=LOC take a mapping.
    """
    refuse_keywords(unknown, specify)
    options.choice("truth-axis", truth_axis, TRUTH_AXES)
    options.choice("response-holds", response_holds, ("events", "probabilities"))
    options.choice("fakes-by", fakes_by, ("cause", "purity"))
    if response is None:
        raise UsageError("an unfolding needs a response.")
    observed = as_histogram(data, "data")
    check_bins(observed.values.size, observed.name)
    if edges is not None:
        observed = with_edges(observed, edges)
    covariance, propagation = _error_options(
        observed, covariance, propagation, as_published, data_covariance is not None
    )

    sources = {
        "response": response,
        "truth": truth,
        "reco": reco,
        "misses": misses,
        "fakes": fakes,
        "prior": prior,
    }
    simulation = Simulation(observed, sources, truth_axis, truth_edges, response_holds)
    reco_side, truth_side = simulation.reco, simulation.truth
    uncertainties = {
        name: options.fraction("background-uncertainty", value)
        for name, value in options.named(background_uncertainty, "background").items()
    }
    model = simulation.model(options.named(background, "background"), uncertainties)
    if draws is None:
        draws = 2000 if propagation == "sampling" else 10_000
    method = Method(
        shape=truth_side.shape,
        iterations=options.iteration_count(iterations),
        covariance=covariance,
        propagation=propagation,
        fakes_by=fakes_by,
        smoothing=options.amount("smoothing", smoothing),
        regularisation=not as_published if regularisation is None else bool(regularisation),
        as_published=bool(as_published),
        draws=options.whole("draws", draws, 2, options.MAX_DRAWS),
        seed=options.whole("seed", seed, 0, 2**63 - 1),
    )
    publication = _publication(truth_side, per_width, luminosity, bool(normalise))
    luminosity_uncertainty = options.fraction("luminosity-uncertainty", luminosity_uncertainty)
    settings = {
        "truth_axis": simulation.sample.matrix.truth_axis,
        "response_holds": simulation.holds,
        "prior": _prior_name(prior, simulation.holds == "probabilities" and truth is None),
        **_method_settings(method, data_covariance is not None),
        "background_uncertainty": uncertainties,
        "per_width": publication.widths is not None,
        "luminosity": publication.luminosity,
        "luminosity_uncertainty": luminosity_uncertainty,
        "normalise": publication.normalised,
    }
    return Problem(
        data=data_of(simulation.data, data_covariance, reco_side),
        model=model,
        method=method,
        publication=publication,
        reco_axes=reco_side.axes,
        truth_axes=truth_side.axes,
        variations=variations_of(simulation, model, options.named(variation, "variation")),
        luminosity_uncertainty=luminosity_uncertainty,
        predictions={
            name: truth_side.read(each, f"prediction {name}").values
            for name, each in options.named(prediction, "prediction").items()
        },
        stress={
            name: truth_side.spectrum(each, f"stress {name}")
            for name, each in options.named(stress, "stress").items()
        },
        closure=_closure(closure_data, closure_truth, reco_side, truth_side),
        replicas={} if replicas is None else replicas_of(replicas, reco_side),
        inputs=tuple(simulation.inputs),
        notes=tuple(simulation.notes),
        settings=settings,
    )


def _error_options(
    data: Histogram, covariance: str | None, propagation: str | None, as_published: bool, own_matrix: bool
) -> tuple[str, str]:
    """How the data fluctuate, and how that reaches the result."""
    options.choice("covariance", covariance, options.COVARIANCES)
    options.choice("propagation", propagation, options.PROPAGATIONS)
    propagation = propagation or ("last" if as_published else "full")
    if own_matrix and covariance not in (None, "poisson"):
        raise UsageError(
            f"--data-covariance and --covariance {covariance} both say how the data fluctuate. Keep one."
        )
    if propagation == "sampling" and (own_matrix or covariance not in (None, "poisson")):
        raise UsageError(
            "--propagation sampling takes the data as Poisson counts, so it takes no other covariance."
        )
    if covariance is None:
        paper = as_published and not own_matrix and propagation != "sampling"
        covariance = "sum-of-multinomials" if paper else "poisson"
    if covariance != "poisson" and is_weighted(data):
        raise UsageError(
            f"{data.name} is weighted, but the covariance {covariance} is for counts. "
            "Use --covariance poisson."
        )
    return covariance, propagation


def _publication(
    truth: Side, per_width: bool | None, luminosity: float | str | None, normalise: bool
) -> Publication:
    """Unit area divides by the bins' widths, unless the user asks for fractions."""
    unit = ""
    if luminosity is not None:
        if normalise:
            raise UsageError(
                "--normalise divides the luminosity out again. Keep one of --normalise and --luminosity."
            )
        luminosity, unit = options.luminosity(luminosity)
    has_edges = not any(map(lacks_edges, truth.axes))
    if per_width and not has_edges:
        raise UsageError("--per-width needs the true bins' edges, which no input has. Add --truth-edges.")
    widths = None
    if per_width or (per_width is None and normalise and has_edges):
        widths = np.ravel(reduce(np.multiply.outer, [np.diff(axis.edges) for axis in truth.axes]))
        unit = unit and _per_width(unit, truth.axes)
    return Publication(widths, luminosity, normalise, truth.with_flow, unit)


def _per_width(unit: str, axes: Sequence[Axis]) -> str:
    """As in "fb/GeV". An axis whose title has no unit, such as a rapidity, adds none."""
    widths = [each for axis in axes if (each := split_unit(axis.title)[1])]
    return "/".join([unit, *(f"({each})" if "/" in each else each for each in widths)])


def _closure(measured: Any, generated: Any, reco: Side, truth: Side) -> tuple[Floats, Floats] | None:
    if measured is None and generated is None:
        return None
    if measured is None or generated is None:
        raise UsageError("a closure test needs both --closure-data and --closure-truth.")
    return reco.read(measured, "closure data").values, truth.read(generated, "closure truth").values


def _prior_name(prior: Any, flat_by_default: bool) -> str:
    if prior is None:
        return "flat" if flat_by_default else "generated"
    return prior if isinstance(prior, str) else "given"


def _method_settings(method: Method, own_matrix: bool) -> dict[str, Any]:
    """The seed is in force only where something is drawn."""
    settings = {
        "iterations": method.iterations or "auto",
        "fakes_by": method.fakes_by,
        "smoothing": method.smoothing,
        "covariance": "given" if own_matrix else method.covariance,
        "propagation": method.propagation,
        "regularisation": method.regularisation,
        "as_published": method.as_published,
    }
    if method.propagation in ("toys", "sampling"):
        settings |= {"draws": method.draws, "seed": method.seed}
    return settings
