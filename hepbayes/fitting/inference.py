"""From a specification to a result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hepbayes import __version__
from hepbayes.errors import HepbayesError
from hepbayes.fitting.integration.marginalisation import marginalise
from hepbayes.fitting.model.reach import check_possible
from hepbayes.fitting.specification import Specification
from hepbayes.fitting.summary import best_fits, diagnostics, estimates, histograms, postfit, samples, searches
from hepbayes.fitting.summary.result import FitResult
from hepbayes.fitting.summary.variance import Spread
from hepbayes.parallel import Map


def infer(spec: Specification, map: Map = map) -> FitResult:
    """Fit, with `map` to share the models among workers."""
    if spec.asimov:
        from hepbayes.fitting.toys import asimov

        spec = asimov(spec)
    check_possible(spec)
    (joint,) = marginalise([spec], map, each_model=True)
    probabilities = joint.probabilities()
    integration = diagnostics.integration(joint, probabilities)
    (found,) = estimates.describe([joint], each_model=True)
    for entry in joint.layout.entries:
        found["sources"][entry.name] |= estimates.role(joint, entry)

    absent = searches.absences(joint, map)
    log_bayes_factors = searches.log_bayes_factors(joint, absent)
    for name, without in absent.items():
        diagnostics.check_bayes_factor(name, log_bayes_factors[name], without)
    described = list(found["labels"].values())
    for place, label in enumerate(described):
        label["log_bayes_factors"] = searches.log_bayes_factors_given(joint, absent, place)

    stds = {place: label["estimate"]["std"] for place, label in enumerate(described) if label["estimate"]}
    spread = Spread(joint, probabilities, stds)
    scatter = postfit.scatter(joint, probabilities)
    bins, deviance, p_value = postfit.describe(scatter, spread.tracked(scatter))
    goodness = histograms.goodness_of_fit(joint, bins, deviance, p_value)
    yields = np.array([source["yield"]["mean"] for source in found["sources"].values()])
    return FitResult(
        **found,
        log_evidence=searches.log_evidence(joint),
        log_bayes_factors=log_bayes_factors,
        covariance=spread.matrix(),
        variance_shares=spread.shares(bins),
        impacts=spread.impacts(),
        goodness_of_fit=goodness,
        channels=histograms.channels(joint, bins, yields),
        asimov=spec.asimov,
        inputs=[dict(each) for each in spec.inputs],
        diagnostics={
            "integration": integration,
            "pooling": joint.pooling,
            "warnings": diagnostics.warnings(joint, absent, spread, found, goodness),
            "notes": [*spec.notes, *diagnostics.notes(joint, probabilities)],
        },
        provenance={"version": __version__, "settings": dict(spec.settings)},
        evidence_procedure=best_fits.describe(joint) if spec.evidence_procedure else None,
        samples=samples.draw(joint, probabilities, spread.names) if spec.samples else None,
    )


def infer_many(
    specs: Sequence[Specification], per_value: bool = False
) -> list[dict[str, Any] | HepbayesError]:
    """Fit specifications that differ in their numbers alone, in one batch.

    Each gives the `sources`, `labels` and `nuisances` of its result, or its error. With `per_value`, the
    labels have the sources given each of their values.
    """
    joints = marginalise(specs, map, each_model=per_value)
    outcomes: list[dict[str, Any] | HepbayesError] = list(estimates.describe(joints, each_model=per_value))
    for index, joint in enumerate(joints):
        try:
            check_possible(joint.spec)
            diagnostics.integration(joint, joint.probabilities())
        except HepbayesError as error:
            outcomes[index] = error
    return outcomes
