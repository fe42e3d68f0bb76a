"""The covariance over all models, and what each result's variance is due to.

A label's share is the variance between its values. Within a model, the parts are those of a normal posterior:
something measured with variance σ² contributes (its covariance with the result)²/σ², be it a nuisance's
auxiliary measurement, a prior or a bin of a template. The rest is the data's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hepbayes.arrays import Bools, Floats, Ints
from hepbayes.fitting.integration.cells import numbered
from hepbayes.fitting.integration.marginalisation import Joint
from hepbayes.fitting.summary.postfit import Bins, Scatter


class Spread:
    """The moments of `Layout`'s quantities and, after them, the numeric labels."""

    def __init__(self, joint: Joint, probabilities: Floats, label_stds: dict[int, float]) -> None:
        self.joint, self.probabilities = joint, probabilities
        layout, spec = joint.layout, joint.spec
        self.label_values = np.array([[cell.point[place] for cell in joint.cells] for place in label_stds])
        self.label_values = self.label_values.reshape(len(label_stds), len(joint.cells))
        means = np.vstack([np.array([node.posterior.mean for node in joint.nodes]).T, self.label_values])
        means = means - means[:, [probabilities.argmax()]]
        self.deviations = means - (means @ probabilities)[:, None]
        self.within = np.zeros((len(means), len(means)))
        own = slice(layout.quantities)
        for probability, node in zip(probabilities.tolist(), joint.nodes, strict=True):
            self.within[own, own] += probability * node.posterior.covariance
        self.covariance = self.within + self.deviations * probabilities @ self.deviations.T

        self.names = {
            f"{name}.{kind}": index
            for name, kinds in layout.indices().items()
            for kind, index in kinds.items()
            if index is not None
        }
        self.places = dict(enumerate(label_stds, start=layout.quantities))
        for index, place in self.places.items():
            self.names[spec.labels[place].name] = index
            # A cell's own width adds to a label's variance, and to no covariance.
            self.covariance[index, index] = max(self.covariance[index, index], label_stds[place] ** 2)
        self.results = {
            name: index
            for name, index in self.names.items()
            if not layout.first_fraction <= index < layout.first_strength
            and self.covariance[index, index] > 0
        }
        self.nuisances = {name: layout.first_nuisance + index for index, name in enumerate(layout.nuisances)}
        self.names.update(self.nuisances)

    def tracked(self, sample: Scatter) -> Floats:
        """The results at a sample's points: the labels, and the other quantities within their models."""
        within = sample.quantities - self.deviations[: len(sample.quantities), sample.cells]
        return np.vstack([within, self.label_values[:, sample.cells]])[list(self.results.values())]

    def matrix(self) -> dict[str, Any]:
        """The covariance, with the names of its rows."""
        rows = list(self.names.values())
        return {"names": list(self.names), "matrix": self.covariance[rows][:, rows].tolist()}

    def impacts(self) -> dict[str, dict[str, float]]:
        """How far each result moves with one posterior deviation of each nuisance."""
        rows = list(self.results.values())
        return {
            name: dict(
                zip(
                    self.results,
                    (self.covariance[i, rows] / self.covariance[i, i] ** 0.5).tolist(),
                    strict=True,
                )
            )
            for name, i in self.nuisances.items()
        }

    def shares(self, channels: Sequence[Bins]) -> dict[str, dict[str, float]]:
        """For each result, the fractions of its variance. `channels` must track the results, in order."""
        rows = np.array(list(self.results.values()), dtype=np.intp)
        total = self.covariance[rows, rows]
        is_label = rows >= self.joint.layout.quantities
        labels = self._between(rows, is_label)
        rest = np.maximum(total - sum(labels.values()), 0.0)

        linked = np.where(is_label[:, None], self.covariance[rows], self.within[rows])
        measured = {
            name: linked[:, index] ** 2 / width**2 for name, (index, width) in self._measured().items()
        }
        # Where the posterior is not normal, these may claim more than there is.
        squeeze = rest / np.maximum(sum(measured.values()), rest + 1e-300)
        measured = {name: part * squeeze for name, part in measured.items()}
        rest = np.maximum(rest - sum(measured.values()), 0.0)

        by_templates = np.minimum(self._by_templates(rows, channels), rest)
        parts = {"data": rest - by_templates, "templates": by_templates, **labels, **measured}
        fractions = (np.array(list(parts.values())) / total).T.tolist()
        return {
            name: dict(zip(parts, row, strict=True))
            for name, row in zip(self.results, fractions, strict=True)
        }

    def _between(self, rows: Ints, is_label: Bools) -> dict[str, Floats]:
        """The variance between each label's values. Their interactions are shared out in proportion."""
        effects = {}
        weighted = self.deviations[rows] * self.probabilities
        for place, label in enumerate(self.joint.spec.labels):
            groups = numbered(cell.point[place] for cell in self.joint.cells)
            sums = np.array([np.bincount(groups, row) for row in weighted]).reshape(
                len(rows), max(groups) + 1
            )
            effect = sums**2 @ (1 / (np.bincount(groups, self.probabilities) + 1e-300))
            effects[f"label/{label.name}"] = effect * [self.places.get(row) != place for row in rows.tolist()]
        between = (weighted * self.deviations[rows]).sum(1)
        scale = between / (sum(effects.values()) + 1e-12 * between + 1e-300)
        return {
            name: effect * np.where(is_label, np.minimum(scale, 1.0), scale)
            for name, effect in effects.items()
        }

    def _measured(self) -> dict[str, tuple[int, float]]:
        """The quantity and the width of each nuisance's prior, and of each bell-shaped prior on a source."""
        measured = {f"nuisance/{name}": (index, 1.0) for name, index in self.nuisances.items()}
        for strength in self.joint.layout.strengths:
            key = f"{strength.name}.{'yield' if strength.on_yield else 'strength'}"
            if strength.prior.kind in ("normal", "lognormal", "gamma") and key in self.names:
                measured[f"prior/{strength.name}"] = (self.names[key], strength.prior.bulk[1])
        return measured

    def _by_templates(self, rows: Ints, channels: Sequence[Bins]) -> Floats:
        """The variance that the templates' bins bring to each result.

        One more event in a template acts as one fewer in the data, and adds to its own source's yield.
        """
        layout = self.joint.layout
        members = np.zeros((len(self.covariance), len(layout.components)))
        members[: len(layout.entries)] = layout.in_entry
        variance = np.zeros(len(rows))
        for bins, model in zip(channels, self.joint.nodes[0].models.channels, strict=True):
            excess = bins.excess.sum(0)
            direct = members[rows][:, model.components] @ bins.excess * model.weight
            gain = bins.response + direct / (bins.expected + excess)
            variance += (gain * (gain * excess - 2 * direct) + direct * model.weight).sum(1)
        return np.maximum(variance, 0.0)
