"""Where each parameter and each reported quantity of a fit sits in its arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hepbayes.fitting.specification import Specification, Term


class Component(NamedTuple):
    """The terms of one source that share a strength and belong to the same groups."""

    source: str
    strength: str
    groups: tuple[str, ...]


class Entry(NamedTuple):
    """A source, a group or a SOURCE@CHANNEL in the result. It has no `strength` if it has several."""

    name: str
    role: str
    components: tuple[int, ...]
    strength: int | None


class Layout:
    """Each component has a yield, and entries are sums of components.

    The parameters are the strengths that are not fixed, then for each prior on a yield the size of the
    template's true total, then the nuisances. The quantities are the entries' yields, the entries'
    fractions, the strengths and the nuisances.
    """

    def __init__(self, spec: Specification) -> None:
        self.strengths = spec.strengths
        self.nuisances = [nuisance.name for nuisance in spec.nuisances]
        names = [strength.name for strength in spec.strengths]
        keys = [Component(term.source, term.strength, _groups(spec, term)) for term in spec.terms]
        self.components = list(dict.fromkeys(keys))
        self.component_of = np.array([self.components.index(key) for key in keys])
        self.strength_of = np.array([names.index(component.strength) for component in self.components])
        self.in_strength = np.equal.outer(np.arange(len(names)), self.strength_of).astype(float)
        self.entries = self._entries(names)
        self.in_entry = np.zeros((len(self.entries), len(self.components)))
        for row, entry in zip(self.in_entry, self.entries, strict=True):
            row[list(entry.components)] = 1

        kinds = [strength.prior.kind for strength in spec.strengths]
        self.varied = [index for index, kind in enumerate(kinds) if kind != "fixed"]
        self.is_free = np.array([kind == "flat" for kind in kinds])
        # No yield is the same as no strength, and a prior flat in either is the default one.
        self.on_yield = [
            index
            for index, strength in enumerate(spec.strengths)
            if strength.on_yield and kinds[index] != "flat" and strength.prior.support[1] > 0
        ]
        # These are sampled as numbers of events, and their strengths have a tail from the templates' totals.
        self.counts_events = self.is_free.copy()
        self.counts_events[self.on_yield] = True
        self.dimension = len(self.varied) + len(self.on_yield) + len(self.nuisances)

        entries = len(self.entries)
        self.first_fraction, self.first_strength = entries, 2 * entries
        self.first_nuisance = 2 * entries + len(names)
        self.quantities = self.first_nuisance + len(self.nuisances)

    def _entries(self, strengths: list[str]) -> list[Entry]:
        found: dict[str, dict[str, list[int]]] = {"source": {}, "group": {}, "channel": {}}
        for index, component in enumerate(self.components):
            found["source"].setdefault(component.source, []).append(index)
            for group in component.groups:
                found["group"].setdefault(group, []).append(index)
            if component.strength not in (component.source, *component.groups):
                found["channel"].setdefault(component.strength, []).append(index)
        entries = []
        for role, named in found.items():
            for name, parts in named.items():
                own = {strengths.index(self.components[part].strength) for part in parts}
                entries.append(Entry(name, role, tuple(parts), own.pop() if len(own) == 1 else None))
        return entries

    def indices(self) -> dict[str, dict[str, int | None]]:
        """For each entry, where its yield, strength and fraction are among the quantities."""
        return {
            entry.name: {
                "yield": index,
                "strength": None if entry.strength is None else self.first_strength + entry.strength,
                "fraction": self.first_fraction + index,
            }
            for index, entry in enumerate(self.entries)
        }

    def kind(self, entry: Entry) -> str:
        """Whether an entry is free, constrained or fixed: the loosest of its strengths."""
        kinds = {self.strengths[self.strength_of[part]].prior.kind for part in entry.components}
        return "free" if "flat" in kinds else "fixed" if kinds == {"fixed"} else "constrained"


def _groups(spec: Specification, term: Term) -> tuple[str, ...]:
    names = {term.source, f"{term.source}@{term.channel}"}
    return tuple(group for group, members in spec.groups.items() if names.intersection(members))
