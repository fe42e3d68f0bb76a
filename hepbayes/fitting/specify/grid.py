"""The models: the combinations of label values for which every source has a template."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from hepbayes.errors import InputError, UsageError, suggestion
from hepbayes.fitting.priors import Prior
from hepbayes.fitting.specification import Label, LabelValue, Point
from hepbayes.fitting.specify import parsing
from hepbayes.fitting.specify.parsing import Weights, plain
from hepbayes.fitting.specify.sources import Draft

MOST_MODELS = 100_000
FEWEST_POINTS_OF_A_QUANTITY = 5


def build(
    drafts: Sequence[Draft],
    priors: Mapping[str, Prior | Weights],
    kinds: Mapping[str, bool],
    as_published: bool,
    notes: list[str],
) -> tuple[tuple[Label, ...], tuple[Point, ...]]:
    """The labels and their grid. Each draft is left with the templates that a model uses, in order.

    `kinds` says whether a label is continuous, where the user has.
    """
    families = [draft for draft in drafts if draft.labels]
    if not families:
        return (), ((),)
    _spell_mixed_labels(families)
    names, models = join([(draft.name, draft.labels, draft.templates) for draft in families])
    for place, name in enumerate(names):
        _note_dropped(name, {model[place] for model in models}, families, notes)

    odds = {}
    for place, name in enumerate(names):
        weights = _odds(
            name, priors.get(name), {model[place] for model in models}, kinds.get(name), as_published
        )
        if weights is not None:
            odds[name] = weights
            models = [model for model in models if weights.get(model[place], 1) > 0]
    if not models:
        raise UsageError("the priors on the labels leave no model that has templates.")
    models.sort()

    labels = tuple(
        _label(name, sorted(set(values)), priors.get(name), odds.get(name), kinds.get(name), as_published)
        for name, values in zip(names, zip(*models, strict=True), strict=True)
    )
    full = math.prod(len(label.values) for label in labels)
    if len(models) < full:
        notes.append(f"the grid of {' × '.join(names)} has gaps: {len(models)} of its {full} models exist.")
    for draft in families:
        places = [names.index(name) for name in draft.labels]
        points = sorted({tuple(model[place] for place in places) for model in models})
        draft.templates = {point: draft.templates[point] for point in points}
    return labels, tuple(models)


def spell_fixed_words(priors: Mapping[str, Any], drafts: Sequence[Draft]) -> dict[str, Any]:
    """A `Prior` holds only numbers, so `fixed(pythia)` becomes weights that rule out the others."""
    spelt = dict(priors)
    for name, prior in priors.items():
        if match := re.fullmatch(r"\s*fixed\s*\((.+)\)\s*", str(prior), re.IGNORECASE):
            found = [_values(draft, name) for draft in drafts if name in draft.labels]
            values = set.intersection(*found) if found else set()
            if any(isinstance(value, str) for value in values):
                words = sorted(map(plain, values))
                chosen = find_value(match[1].strip(), words, f"--prior {name}")
                spelt[name] = {word: float(word == chosen) for word in words}
    return spelt


def _values(draft: Draft, label: str) -> set[LabelValue]:
    return {point[draft.labels.index(label)] for point in draft.templates}


def kinds(discrete: Collection[str], continuous: Collection[str], known: Collection[str]) -> dict[str, bool]:
    """Whether each label that the user named is continuous."""
    for option, names in (("--discrete", discrete), ("--continuous", continuous)):
        for name in names:
            if name not in known:
                hint = suggestion(name, known) or " A label is a placeholder in a source's locator."
                raise UsageError(f"{option}: there is no label {name!r}.{hint}")
            if name in discrete and name in continuous:
                raise UsageError(f"the label {name} is both --discrete and --continuous. Keep one.")
    return dict.fromkeys(discrete, False) | dict.fromkeys(continuous, True)


def _spell_mixed_labels(families: Sequence[Draft]) -> None:
    """A label with both numbers and words, such as 0.5, 2 and nominal, is all words."""
    seen = {
        (name, isinstance(value, str))
        for draft in families
        for point in draft.templates
        for name, value in zip(draft.labels, point, strict=True)
    }
    mixed = {name for name, is_text in seen if (name, not is_text) in seen}
    for draft in families:
        if mixed.intersection(draft.labels):
            spelt = {
                point: tuple(
                    plain(v) if name in mixed else v for name, v in zip(draft.labels, point, strict=True)
                )
                for point in draft.templates
            }
            draft.templates = {spelt[point]: each for point, each in draft.templates.items()}
            draft.variations = {spelt[point]: each for point, each in draft.variations.items()}


def join(families: Sequence[tuple[str, Sequence[str], Iterable[Point]]]) -> tuple[list[str], list[Point]]:
    """The natural join of families, each a name, labels and points. It is counted before it is made."""
    order = list(dict.fromkeys(label for _, labels, _ in families for label in labels))
    names: list[str] = []
    models: list[Point] = [()]
    # Families with most labels go first: they can only narrow what the others would multiply.
    for family, labels, points in sorted(families, key=lambda family: -len(family[1])):
        shared = [place for place, label in enumerate(labels) if label in names]
        fresh = [place for place, label in enumerate(labels) if label not in names]
        extensions = defaultdict(list)
        for point in points:
            extensions[tuple(point[i] for i in shared)].append(tuple(point[i] for i in fresh))
        columns = [names.index(labels[place]) for place in shared]
        matches = [extensions[tuple(model[i] for i in columns)] for model in models]
        names += [labels[place] for place in fresh]
        if (count := sum(map(len, matches))) > MOST_MODELS:
            raise InputError(
                f"the grid of {' × '.join(names)} makes {count} models, past the limit of {MOST_MODELS}.\n"
                "Take fewer values, as in {mass=120,125}, or make a label a nuisance with --shape."
            )
        models = [model + more for model, found in zip(models, matches, strict=True) for more in found]
        if not models:
            common = ", ".join(labels[place] for place in shared)
            raise InputError(
                f"{family} has no value of {common} in common with the other sources.\n"
                "Labels with the same name move together: rename one if they should not."
            )
    columns = [names.index(name) for name in order]
    return order, models if names == order else [tuple(model[i] for i in columns) for model in models]


def _note_dropped(name: str, kept: set[LabelValue], families: Sequence[Draft], notes: list[str]) -> None:
    several = len({draft.channel for draft in families}) > 1
    has = {
        draft.address if several else draft.source: _values(draft, name)
        for draft in families
        if name in draft.labels
    }
    if dropped := set().union(*has.values()) - kept:
        lacking = [family for family, values in has.items() if not dropped <= values] or ["a source"]
        values = ", ".join(map(plain, sorted(dropped)))
        notes.append(f"the grid has gaps: {name} = {values} is left out, as {lacking[0]} lacks templates.")


def _is_quantity(values: Collection[LabelValue], continuous: bool | None, as_published: bool) -> bool:
    numeric = not isinstance(next(iter(values)), str)
    by_default = numeric and len(values) >= FEWEST_POINTS_OF_A_QUANTITY and not as_published
    return by_default if continuous is None else continuous


def _odds(
    name: str,
    prior: Prior | Weights | None,
    values: set[LabelValue],
    continuous: bool | None,
    as_published: bool,
) -> dict[LabelValue, float] | None:
    """The prior odds of alternatives, where the prior states them. Fixing one rules out the others."""
    place = f"--prior {name}"
    if (
        isinstance(prior, Prior)
        and prior.kind == "fixed"
        and not _is_quantity(values, continuous, as_published)
    ):
        chosen = find_value(prior.parameters[0], values, place)
        return {value: float(value == chosen) for value in values}
    if not isinstance(prior, dict):
        return None
    if continuous:
        raise UsageError(f"{place}: weights are for alternatives, and {name} is --continuous.")
    odds = {find_value(text, values, place): weight for text, weight in prior.items()}
    if missing := values - odds.keys():
        raise UsageError(f"{place} needs a weight for {', '.join(map(plain, sorted(missing)))} too.")
    return odds


def find_value(given: LabelValue, values: Collection[LabelValue], place: str) -> LabelValue:
    """The one of a label's values that the user means."""
    numeric = not isinstance(next(iter(values)), str)
    value = parsing.label_number(given, place) if numeric else plain(given)
    if value not in values:
        raise UsageError(f"{place}: {plain(given)} is not among {', '.join(map(plain, sorted(values)))}.")
    return value


def _label(
    name: str,
    values: list[LabelValue],
    prior: Prior | Weights | None,
    odds: Mapping[LabelValue, float] | None,
    continuous: bool | None,
    as_published: bool,
) -> Label:
    if odds is not None:
        return Label(name, tuple(values), False, weights=tuple(odds[value] for value in values))
    numbers = [value for value in values if not isinstance(value, str)]
    if continuous and len(numbers) < 2:
        shown = ", ".join(map(plain, values))
        raise UsageError(f"--continuous {name} needs two or more values, all numbers. It has {shown}.")
    continuous = _is_quantity(values, continuous, as_published)
    if not isinstance(prior, Prior) or prior.kind == "flat":
        return Label(name, tuple(values), continuous)
    if not numbers:
        raise UsageError(
            f"--prior {name}: {prior.kind} needs a label whose values are numbers. "
            f"Give the odds of alternatives as weights({values[0]}=1,…)."
        )
    if not _reaches(prior, numbers, continuous):
        raise UsageError(
            f"--prior {name}={parsing.prior_text(prior)} is zero wherever there are templates, "
            f"from {plain(numbers[0])} to {plain(numbers[-1])}."
        )
    return Label(name, tuple(values), continuous, prior)


def _reaches(prior: Prior, values: Sequence[float], continuous: bool) -> bool:
    if prior.kind in ("fixed", "uniform"):
        low, high = prior.support
        return (
            low <= values[-1] and high >= values[0] if continuous else any(low <= v <= high for v in values)
        )
    return prior.kind == "normal" or values[-1] > 0
