"""Bayes factors for a source against its absence."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.integration.marginalisation import Joint, marginalise
from hepbayes.fitting.model.assembly import Assembler
from hepbayes.fitting.model.layout import Layout
from hepbayes.fitting.priors import Prior
from hepbayes.fitting.specification import Strength
from hepbayes.fitting.summary.mixtures import given
from hepbayes.parallel import Map


def absences(joint: Joint, map: Map) -> dict[str, Joint]:
    """The fit again without each source that was asked for, or whose proper prior leaves room for that."""
    spec, fits = joint.spec, {}
    for absent in spec.strengths:
        proper = absent.prior.kind != "flat"
        if absent.name in spec.bayes_factors or (proper and absent.prior.is_loose):
            strengths = tuple(
                Strength(each.name, Prior("fixed", (0.0,))) if each is absent else each
                for each in spec.strengths
            )
            without = replace(spec, strengths=strengths, evidence_procedure=False)
            same_templates = Assembler([spec], instead=Layout(without))
            (fits[absent.name],) = marginalise([without], map, each_model=True, assembler=same_templates)
    return fits


def log_evidence(joint: Joint, cells: list[int] | None = None, log_prior: Floats | None = None) -> float:
    """The evidence averaged over all cells with their priors, or over some with these."""
    nodes = joint.nodes if cells is None else [joint.nodes[cell] for cell in cells]
    log_prior = joint.log_priors.sum(0) if log_prior is None else log_prior
    if log_prior.max() == -np.inf:
        log_prior = np.zeros(len(nodes))
    evidences = np.array([node.posterior.log_evidence for node in nodes])
    return float(np.logaddexp.reduce(evidences + log_prior) - np.logaddexp.reduce(log_prior))


def log_bayes_factors(joint: Joint, absent: dict[str, Joint]) -> dict[str, float]:
    """Over all models."""
    return {name: log_evidence(joint) - log_evidence(without) for name, without in absent.items()}


def log_bayes_factors_given(joint: Joint, absent: dict[str, Joint], place: int) -> list[dict[str, float]]:
    """At each value of a label."""
    factors: list[dict[str, float]] = [{} for _ in joint.spec.labels[place].values]
    for name, without in absent.items():
        for at_value, present, missing in zip(
            factors, given(joint, place), given(without, place), strict=True
        ):
            at_value[name] = log_evidence(joint, *present) - log_evidence(without, *missing)
    return factors
