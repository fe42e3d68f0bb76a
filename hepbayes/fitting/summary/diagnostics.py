"""Whether a fit can be trusted: its integration error, and what a physicist should know before quoting it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.errors import ConvergenceError
from hepbayes.fitting.integration.effort import TOLERANCE
from hepbayes.fitting.integration.marginalisation import Joint, Node
from hepbayes.fitting.model.reach import impossible_events
from hepbayes.fitting.summary.cautions import corrections, sparse_templates, worth
from hepbayes.fitting.summary.variance import Spread
from hepbayes.fitting.templates.gamma import LEAST_FREE_SHAPE

Caution = tuple[str, str]

POOR_FIT = 1e-3
ALIKE = -0.9
# A label's posterior is cut off if the density at an end of its grid is this much of the peak's.
AT_EDGE = 0.5
SEEN = 3.0
_REMEDY = "Constrain or group the sources that look alike, or drop nuisances that the data pull far."


def integration(joint: Joint, probabilities: Floats) -> dict[str, Any]:
    """The errors of the results over all models, which must be within the tolerance."""
    posteriors = [node.posterior for node in joint.nodes]
    error = float(probabilities @ [posterior.error for posterior in posteriors])
    if not error <= TOLERANCE:
        raise ConvergenceError(
            f"the posterior could not be integrated: its error is still {error:.1%} of σ, and "
            f"{TOLERANCE:.0%} is needed.\n{_REMEDY}"
        )
    return {
        "error": error,
        "log_evidence_error": _evidence_error(joint, probabilities),
        "evaluations": sum(posterior.evaluations for posterior in posteriors),
    }


def check_bayes_factor(name: str, log_factor: float, without: Joint) -> None:
    """Of the fit without a source only the evidence is used, and a huge factor needs fewer of its digits."""
    error = _evidence_error(without, without.probabilities())
    if not error <= TOLERANCE * max(abs(log_factor), 1):
        raise ConvergenceError(
            f"the fit without {name}, for its Bayes factor, could not be integrated.\n{_REMEDY}"
        )


def _evidence_error(joint: Joint, probabilities: Floats) -> float:
    return float(probabilities @ [node.posterior.evidence_error for node in joint.nodes])


def warnings(
    joint: Joint,
    absent: Mapping[str, Joint],
    spread: Spread,
    found: Mapping[str, Any],
    goodness: Mapping[str, Any],
) -> list[dict[str, str]]:
    """Everything about this fit that deserves a second look."""
    node = joint.nodes[int(spread.probabilities.argmax())]
    yields = {entry.name: node.posterior.mean[row] for row, entry in enumerate(joint.layout.entries)}
    fitted = np.array([yields[strength.name] for strength in joint.layout.strengths])
    cautions = [
        *_poor_fit(joint, goodness),
        *_unrivalled(absent),
        *_at_edges(joint, found["labels"], found["sources"]),
        *_on_grid(joint),
        *_alike(joint, spread),
        *sparse_templates(node.models, node.row, fitted),
        *_tiny_templates(joint, node),
    ]
    return [{"code": code, "message": message} for code, message in cautions]


def notes(joint: Joint, probabilities: Floats) -> list[str]:
    """What the fit did that a reader would not expect."""
    node = joint.nodes[int(probabilities.argmax())]
    return [*corrections(float(node.models.bias[node.row])), *_rough_models(joint)]


def _rough_models(joint: Joint) -> Iterator[str]:
    """A note on models whose budget ran out, but which weigh too little to spoil the results over all."""
    errors = [node.posterior.error for node in joint.nodes[: len(joint.spec.grid)]]
    if rough := sum(error > TOLERANCE for error in errors):
        yield (
            f"{rough} of the {len(errors)} models could be integrated only roughly. Before quoting one "
            "of them alone, look at its integration_error."
        )


def _poor_fit(joint: Joint, goodness: Mapping[str, Any]) -> Iterator[Caution]:
    if goodness["p_value"] < POOR_FIT:
        worst = goodness["worst_bin"]
        where = worst["name"] + (f" of {worst['channel']}" if len(joint.spec.channels) > 1 else "")
        yield (
            "poor-fit",
            f"The model does not describe the data. The worst is {where}, with {worst['observed']:.6g} "
            f"events where the templates expect {worst['expected']:.3g} ({worst['residual']:+.1f}σ).",
        )


def _unrivalled(absent: Mapping[str, Joint]) -> Iterator[Caution]:
    for name, without in absent.items():
        if found := impossible_events(without.spec):
            yield (
                "no-background",
                f"{found[0].upper()}{found[1:]}, and every template but that of {name} is exactly 0 there. "
                "So its Bayes factor is infinite, and the number given means nothing. Add the background "
                "that could reach that bin, or widen the bins used to where it has simulated events.",
            )


def _at_edges(joint: Joint, labels: Mapping[str, Any], sources: Mapping[str, Any]) -> Iterator[Caution]:
    for label in joint.spec.labels:
        described = labels[label.name]
        if described["estimate"] is None or len(label.values) < 3 or label.prior.kind == "fixed":
            continue
        # A search over alternatives that has seen no signal measures nothing, wherever its posterior leans.
        carriers = [source["yield"] for source in sources.values() if label.name in source["labels"]]
        if not label.continuous and all(each["mean"] < SEEN * each["std"] for each in carriers):
            continue
        values = np.array(label.values)
        order = values.argsort()
        height = np.array(described["probability"])[order]
        if label.continuous:
            height = height / np.gradient(values)
        ends = height[[0, -1]] > AT_EDGE * height.max()
        # One that is high at both ends is flat, and one that its prior ends is not cut by the grid.
        low, high = label.prior.support
        if ends.sum() == 1 and (low < values.min() if ends[0] else high > values.max()):
            side, value = ("lower", values.min()) if ends[0] else ("upper", values.max())
            yield (
                "label-at-edge",
                f"The posterior of {label.name} piles up at the {side} end of its grid, {value:g}. "
                "Its estimate depends on where the grid stops: add templates beyond it.",
            )


def _on_grid(joint: Joint) -> Iterator[Caution]:
    for name, methods in joint.pooling.items():
        if "grid" in methods:
            yield (
                "not-pooled",
                f"The templates of {name} don't predict their neighbours, so the fit stays on the grid. "
                "The label's error is at least a cell's width, and may not cover.",
            )


def _alike(joint: Joint, spread: Spread) -> Iterator[Caution]:
    """Pairs of strengths whose yields only trade events with each other."""
    layout, covariance = joint.layout, spread.covariance
    names = {layout.strengths[index].name for index in layout.varied}
    varied = [(row, entry.name) for row, entry in enumerate(layout.entries) if entry.name in names]
    for (one, first), (other, second) in combinations(varied, 2):
        scale = (covariance[one, one] * covariance[other, other]) ** 0.5
        if covariance[one, other] < ALIKE * scale:
            yield (
                "sources-alike",
                f"The data can't tell {first} from {second}: their yields' correlation is "
                f"{covariance[one, other] / scale:.2f}. Quote their sum, --group them, or give one a prior.",
            )


def _tiny_templates(joint: Joint, node: Node) -> Iterator[Caution]:
    for index in np.flatnonzero(joint.layout.counts_events).tolist():
        if (events := node.models.widths[node.row, index] ** -2) <= LEAST_FREE_SHAPE:
            yield (
                "tiny-template",
                f"The template of {joint.layout.strengths[index].name} is worth {worth(events)}, so its "
                "strength has too long a tail for a mean and a deviation. Quote its yield, or an interval.",
            )
