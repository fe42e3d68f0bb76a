"""Which terms share a strength, and the prior of each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hepbayes.errors import InputError, UsageError, suggestion
from hepbayes.fitting.priors import Prior
from hepbayes.fitting.specification import Channel, Label, Point, Strength, Term
from hepbayes.fitting.specify import parsing
from hepbayes.fitting.specify.parsing import Weights
from hepbayes.fitting.specify.sources import Directory, Draft, matching
from hepbayes.fitting.specify.terms import filled

_FREE, _AS_STORED = Prior(), Prior("fixed", (1.0,))
_OF_NUISANCES = " A nuisance is always unit normal: change its κ or its scale, or leave it out."


def parse_priors(
    given: Mapping[str, Any], labels: Collection[str], directory: Directory
) -> dict[str, Prior | Weights]:
    """The priors by their keys, each of which is a label, NAME.strength or NAME.yield."""
    for key in given:
        if key not in labels and key.rpartition(".")[2] not in ("strength", "yield"):
            names = [*directory.sources, *directory.groups]
            known = [*labels, *(f"{name}.{quantity}" for name in names for quantity in ("strength", "yield"))]
            hint = (
                f" Did you mean '{key}.strength'?"
                if key.partition("@")[0] in names
                else suggestion(key, known) or _OF_NUISANCES
            )
            raise UsageError(f"--prior: {key!r} is not NAME.strength, NAME.yield or a label.{hint}")
    return {key: parsing.prior(value, f"--prior {key}") for key, value in given.items()}


def assign(
    directory: Directory, priors: Mapping[str, Prior | Weights], per_channel: str | Iterable[str]
) -> dict[Draft, Strength]:
    """Each draft's strength. A prior on NAME@CHANNEL gives it one of its own, and overrides that on NAME."""
    owner = {draft: directory.group_of.get(draft, draft.source) for draft in directory.drafts}
    apart = set(_whole(directory, directory.find_all(per_channel, "--per-channel"), "--per-channel"))
    stated: dict[Draft, tuple[tuple[bool, bool], str]] = {}
    for key in priors:
        pattern, place = key.rpartition(".")[0], f"--prior {key}"
        drafts = _whole(directory, directory.find(pattern, place), place)
        if "@" in pattern:
            apart.update(drafts)
        # The more particular key wins: a channel over all of them, and a name over a glob.
        rank = ("@" in pattern, not any(letter in pattern for letter in "*?["))
        for draft in drafts:
            if draft in stated and stated[draft][0] == rank:
                raise UsageError(
                    f"{place} and {stated[draft][1]} are both priors of {owner[draft]}. Keep one."
                )
            stated[draft] = max(stated.get(draft, (rank, key)), (rank, key))

    strengths = {}
    for draft, name in owner.items():
        key = stated[draft][1] if draft in stated else ""
        name = f"{name}@{draft.channel}" if draft in apart else name
        if key:
            strengths[draft] = Strength(name, _truncated(priors[key], key), key.endswith(".yield"))
        else:
            strengths[draft] = Strength(name, _AS_STORED if draft.background else _FREE)
    for name in sorted({owner[draft] for draft in apart}):
        _refuse_split_yield(name, [draft for draft in owner if owner[draft] == name], stated)
    return strengths


def _whole(directory: Directory, drafts: list[Draft], place: str) -> list[Draft]:
    """The drafts, if they take in each group either whole or not at all, in the channels that they are in."""
    chosen = set(drafts)
    for draft in drafts:
        group = directory.group_of.get(draft)
        if group and not all(d in chosen for d in directory.groups[group] if d.channel == draft.channel):
            raise UsageError(
                f"{place}: {draft.source} shares the strength of its group. Name {group} instead."
            )
    return drafts


def _refuse_split_yield(name: str, drafts: Sequence[Draft], stated: Mapping[Draft, tuple[Any, str]]) -> None:
    for key in (stated[draft][1] for draft in drafts if draft in stated):
        if key.endswith(".yield") and "@" not in key:
            raise UsageError(
                f"--prior {key}: {name} has a strength per channel, so no one strength decides its yield. "
                f"Give a prior for each, as in {name}@{drafts[0].channel}.yield."
            )


def _truncated(prior: Prior | Weights, key: str) -> Prior:
    """A prior that has weight at or above zero, where a source's is cut off."""
    if isinstance(prior, dict):
        raise UsageError(f"--prior {key}: weights are for the alternatives of a label.")
    if (prior.kind == "fixed" and prior.parameters[0] < 0) or (
        prior.kind == "uniform" and prior.parameters[1] <= 0
    ):
        raise UsageError(
            f"--prior {key}={parsing.prior_text(prior)}: strengths and yields can't be negative."
        )
    return prior


def against_absence(patterns: Sequence[str], strengths: Sequence[Strength]) -> tuple[str, ...]:
    """The strengths whose Bayes factors are asked for."""
    priors = {strength.name: strength.prior for strength in strengths}
    chosen: list[str] = []
    for pattern in patterns:
        place = f"--bayes-factor {pattern}"
        if not (names := matching(pattern, priors)):
            raise UsageError(f"{place}: no strength has that name. The strengths are {', '.join(priors)}.")
        for name in names:
            if priors[name].kind == "flat":
                raise UsageError(
                    f"{place}: the flat prior of {name} has no normalisation, so its odds are not defined.\n"
                    f"Give it a proper one, such as --prior '{name}.strength=uniform(0,10)'."
                )
        chosen += names
    return tuple(dict.fromkeys(chosen))


def check_models(
    strengths: Iterable[Strength],
    terms: Sequence[Term],
    channels: Sequence[Channel],
    labels: Sequence[Label],
    grid: Sequence[Point],
) -> None:
    """Refuse a source that is empty in some models, where its prior can't do without it.

    An improper prior has no normalisation, so it cancels from the odds of two models only if both have it.
    """
    used = {channel.name: channel.used for channel in channels}
    holding = [filled(term, used[term.channel]) for term in terms]
    if all(holds.all() for holds in holding):
        return
    names = [label.name for label in labels]
    for strength in strengths:
        present = np.zeros(len(grid), dtype=bool)
        for term, holds in zip(terms, holding, strict=True):
            if term.strength == strength.name:
                at = dict(zip(term.points, holds, strict=True))
                places = [names.index(name) for name in term.labels]
                present |= [at[tuple(model[place] for place in places)] for model in grid]
        if present.all():
            continue
        model = grid[int(np.argmin(present))]
        where = ", ".join(
            f"{name} = {parsing.plain(value)}" for name, value in zip(names, model, strict=True)
        )
        if strength.prior.kind == "flat":
            raise UsageError(
                f"{strength.name} is empty at {where} but not in other models, and under its flat prior such "
                f"models have no defined odds.\nGive it a proper prior, such as --prior "
                f"'{strength.name}.strength=uniform(0,10)'."
            )
        if strength.on_yield:
            raise InputError(
                f"{strength.name} is empty at {where}, so it can't have the yield that its prior asks for. "
                f"Put the prior on {strength.name}.strength."
            )
