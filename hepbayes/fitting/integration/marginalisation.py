"""The posterior over all models (Eq. 3.1 and 4.1), for one fit or for many toys together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.integration import modes
from hepbayes.fitting.integration.cells import MOST_DIVISIONS, Cell, Grid, divide
from hepbayes.fitting.integration.effort import Effort
from hepbayes.fitting.integration.posterior import Posterior, integrate
from hepbayes.fitting.model.assembly import Assembler, Request
from hepbayes.fitting.model.layout import Layout
from hepbayes.fitting.model.models import Models
from hepbayes.fitting.specification import Specification
from hepbayes.parallel import Map

# Bins of all terms and models in one task. It is fixed, so that no result depends on the number of workers.
TASK_SIZE = 2**14
MOST_MODELS = 256


@dataclass(frozen=True, eq=False)
class Node:
    """An integrated model: the `row`th of its batch. The evidence procedure adds its best fit."""

    models: Models
    row: int
    posterior: Posterior
    log_likelihood: float | None = None
    best_strengths: Floats | None = None


@dataclass(eq=False)
class Joint:
    """One fit's cells, each with its node. The first are the grid's own points, in order.

    `smooth` are the labels along which the templates, and so the evidence, vary smoothly.
    """

    spec: Specification
    layout: Layout
    grid: Grid
    cells: list[Cell]
    log_priors: Floats
    nodes: list[Node] = field(default_factory=list)
    smooth: list[int] = field(default_factory=list)
    pooling: dict[str, str] = field(default_factory=dict)

    def log_weights(self) -> Floats:
        """What the data say for each integrated cell: its evidence, or its likelihood at the best fit."""
        return np.array(
            [n.posterior.log_evidence if n.log_likelihood is None else n.log_likelihood for n in self.nodes]
        )

    def log_mass(self) -> Floats:
        """The log posterior of each integrated cell, not normalised."""
        mass: Floats = self.log_weights() + self.log_priors.sum(0)[: len(self.nodes)]
        return mass

    def probabilities(self) -> Floats:
        """P(cell | D)."""
        return normalised(self.log_mass())

    def refine(self) -> None:
        """Divide the cells near the peak, along each label that they don't resolve."""
        if not self.smooth:
            return
        log_mass = self.log_mass()
        places = self.grid.unresolved(self.cells, log_mass, self.smooth)
        if places:
            self.divide(places, self.grid.worth_dividing(self.cells, log_mass))

    def divide(self, places: Sequence[int], chosen: list[int]) -> None:
        """Cut the chosen cells in three along each of these labels in turn."""
        for place in places:
            for index in chosen.copy():
                self.cells[index], *sides = divide(self.cells[index], place)
                chosen += range(len(self.cells), len(self.cells) + 2)
                self.cells += sides
        self.log_priors = self.grid.log_priors(self.cells)


def normalised(log_mass: Floats) -> Floats:
    """Probabilities in proportion to these masses."""
    mass: Floats = np.exp(log_mass - log_mass.max())
    mass /= mass.sum()
    return mass


def marginalise(
    specs: Sequence[Specification], map: Map, each_model: bool, assembler: Assembler | None = None
) -> list[Joint]:
    """Integrate every model of specifications that differ in their numbers alone, and refine their grids."""
    assembler, grid = assembler or Assembler(specs), Grid(specs[0])
    cells = grid.cells()
    cells += grid.pinned(cells)
    log_priors = grid.log_priors(cells)
    joints = [Joint(spec, assembler.layout, grid, cells.copy(), log_priors) for spec in specs]
    _integrate_new(joints, assembler, map, each_model)
    for fit, joint in enumerate(joints):
        joint.pooling, stepwise = assembler.pooling(fit)
        joint.smooth = [
            place
            for place in grid.quantities
            if grid.labels[place].name not in stepwise and grid.labels[place].prior.kind != "fixed"
        ]
        # Refining looks near the best cells, and would miss a narrow peak that lies between grid points.
        places = [
            place
            for place in joint.smooth
            for _ in range(max(each.divisions(grid.labels[place].name) for each in assembler.lookups[fit]))
        ]
        if places:
            joint.divide(places, np.flatnonzero(joint.log_priors.sum(0) > -np.inf).tolist())
    if any(len(joint.cells) > len(joint.nodes) for joint in joints):
        _integrate_new(joints, assembler, map, each_model=False)
    unresolved = joints
    for _ in range(MOST_DIVISIONS):
        for joint in unresolved:
            joint.refine()
        if not (unresolved := [joint for joint in unresolved if len(joint.cells) > len(joint.nodes)]):
            break
        _integrate_new(joints, assembler, map, each_model=False)
    return joints


def _integrate_new(joints: Sequence[Joint], assembler: Assembler, map: Map, each_model: bool) -> None:
    """Give a node to every cell that has none."""
    spec = joints[0].spec
    requests = [
        Request(fit, cell.point, spec.grid[cell.model])
        for fit, joint in enumerate(joints)
        for cell in joint.cells[len(joint.nodes) :]
    ]
    models = assembler.build(requests)
    fits = np.array([request.fit for request in requests])
    log_prior = np.concatenate([joint.log_priors.sum(0)[len(joint.nodes) :] for joint in joints])
    best = np.array([joint.log_mass().max(initial=-np.inf) for joint in joints])
    rivals = fits
    if spec.evidence_procedure:
        # Integrals can't tell which models this procedure will neglect, so none competes with another.
        rivals, best = np.arange(len(fits)), np.full(len(fits), -np.inf)

    size = min(max(TASK_SIZE // sum(channel.mean[0].size for channel in models.channels), 1), MOST_MODELS)
    if len(joints) > 1:
        # Toys are shared among the workers already.
        size *= 4
    elif models.layout.dimension > 4:
        # Each such model may take seconds, so it is worth a worker to itself.
        size = min(size, -(-len(models) // 32))
    runs = [slice(start, start + size) for start in range(0, len(models), size)]
    tasks = [
        (models[run], Effort(rivals[run], log_prior[run], best.copy(), len(spec.grid), each_model))
        for run in runs
    ]
    work = partial(_integrate, spec.seed, spec.evidence_procedure)
    outcomes = chain.from_iterable(map(work, tasks) if len(tasks) > 1 else [work(tasks[0])])
    for row, (fit, outcome) in enumerate(zip(fits.tolist(), outcomes, strict=True)):
        joints[fit].nodes.append(Node(models, row, *outcome))


def _integrate(
    seed: int, maximise: bool, task: tuple[Models, Effort]
) -> list[tuple[Posterior, float | None, Floats | None]]:
    """One worker's task: each model's posterior and, for the evidence procedure, its best fit."""
    models, effort = task
    posteriors = integrate(models, effort, seed)
    if not maximise:
        return [(posterior, None, None) for posterior in posteriors]
    near = [
        each.coordinates.to_points(each.proposal.centres[:, 0, :, None])[0][0, :, 0] for each in posteriors
    ]
    values, strengths = modes.best_fit(models, np.array(near))
    return list(zip(posteriors, values.tolist(), strengths, strict=True))
