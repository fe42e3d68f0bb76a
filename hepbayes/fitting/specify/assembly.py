"""`specify`: the options of `fit`, checked and applied in turn."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from hepbayes.errors import UsageError, refuse_keywords
from hepbayes.fitting.specification import Label, LabelValue, Nuisance, Specification
from hepbayes.fitting.specify import binning, grid, observed, parsing, strengths, systematics, terms
from hepbayes.fitting.specify.sources import Directory, gather

MOST_SAMPLES = 10_000_000
# Too few points fall further out in a tail to place a limit there.
LEAST_CREDIBILITY, MOST_CREDIBILITY = 0.001, 0.999

Names = str | Iterable[str]


def specify(
    data: Any,
    source: Mapping[str, Any] | None = None,
    *,
    background: Mapping[str, Any] | None = None,
    group: Mapping[str, Names] | None = None,
    per_channel: Names = (),
    prior: Mapping[str, Any] | None = None,
    discrete: Names = (),
    continuous: Names = (),
    exact: Names = (),
    shape: Names | Mapping[str, float] | None = None,
    no_shape: Names = (),
    norm: Names | Mapping[str, Any] = (),
    edges: Any = None,
    range: Any = None,
    rebin: Any = None,
    mask: Any = None,
    data_as: str | None = None,
    asimov: bool = False,
    truth: Mapping[str, Any] | None = None,
    credibility: float | Iterable[float] = (),
    bayes_factor: Names = (),
    samples: int = 0,
    evidence_procedure: bool = False,
    as_published: bool = False,
    seed: int = 0,
    **unknown: Any,
) -> Specification:
    """The model that `hepbayes.fit` fits. The keywords are the options of `hepbayes fit`.

    `data` is a UHI histogram or an array, or a mapping of channels' names to them. Each entry of `source` and
    of `background` is a histogram, a `Varied` or a `Family`, or a mapping of channels' names to those.
    `edges`, `range`, `rebin` and `mask` may be such mappings too.
    """
    refuse_keywords(unknown, specify)
    sources, background = _mapping(source, "source"), _mapping(background, "background")
    _check_choices(data, data_as, asimov, samples, seed)
    notes: list[str] = []
    given = observed.histograms(data, (sources, background))
    drafts = gather(sources, background, list(given))
    directory = Directory(drafts, _mapping(group, "group"))

    label_names = dict.fromkeys(name for draft in drafts for name in draft.labels)
    stated_priors = grid.spell_fixed_words(_mapping(prior, "prior"), drafts)
    priors = strengths.parse_priors(stated_priors, label_names, directory)
    kinds = grid.kinds(parsing.names(discrete), parsing.names(continuous), label_names)
    labels, models = grid.build(drafts, priors, kinds, as_published, notes)
    on_sources = {key: value for key, value in priors.items() if key not in label_names}
    strength_of = strengths.assign(directory, on_sources, per_channel)

    binnings = binning.per_channel(given, drafts, edges, range, rebin, mask)
    notes += [note for bins in binnings.values() for note in bins.notes]
    channels = observed.channels(given, binnings, asimov, data_as, notes)

    without_statistics = set(directory.find_all(exact, "--exact"))
    scales, shapes = systematics.shapes(drafts, binnings, without_statistics, shape, no_shape, notes)
    norms = systematics.parse_norms(norm)
    factors = systematics.factors(norms, directory)

    guarded = not (as_published or evidence_procedure)
    kept = terms.build(
        directory, binnings, strength_of, without_statistics, shapes, factors, notes, guarded=guarded
    )
    in_use = tuple({strength_of[draft].name: strength_of[draft] for draft in kept}.values())
    tested = strengths.against_absence(parsing.names(bayes_factor), in_use)
    if labels:
        strengths.check_models(in_use, list(kept.values()), channels, labels, models)

    moving = {name for term in kept.values() for name in (*term.shapes, *term.norms)}
    nuisance_names = [name for name in dict.fromkeys([*scales, *norms]) if name in moving]
    _check_names(label_names, nuisance_names, samples)
    groups = {name: members for name in directory.groups if (members := directory.members(name, kept))}
    stated, levels = _truth(_mapping(truth, "truth"), labels), _credibility(credibility)
    settings = {
        "as_published": as_published,
        "evidence_procedure": evidence_procedure,
        "asimov": asimov,
        "seed": seed,
    }
    optional = {
        "background": list(dict.fromkeys(draft.source for draft in drafts if draft.background)),
        "group": {name: list(members) for name, members in groups.items()},
        "per_channel": parsing.names(per_channel),
        "prior": {key: parsing.prior_text(value) for key, value in priors.items()},
        "discrete": [label.name for label in labels if not label.continuous],
        "continuous": [label.name for label in labels if label.continuous],
        "exact": parsing.names(exact),
        "shape": scales,
        "norm": {name: list(map(str, entries)) for name, entries in norms.items()},
        "bins": {name: bins.settings for name, bins in binnings.items() if bins.settings},
        "data_as": data_as,
        "truth": stated,
        "credibility": list(levels),
        "bayes_factor": list(tested),
        "samples": samples,
    }
    return Specification(
        channels=channels,
        terms=tuple(kept.values()),
        strengths=in_use,
        groups=groups,
        labels=labels,
        grid=models,
        nuisances=tuple(Nuisance(name, scales.get(name, 1.0)) for name in nuisance_names),
        as_published=as_published,
        evidence_procedure=evidence_procedure,
        asimov=asimov,
        truth=stated,
        credibility=levels,
        bayes_factors=tested,
        samples=samples,
        seed=seed,
        inputs=(*observed.describe({} if asimov else given), *terms.describe(drafts, without_statistics)),
        notes=tuple(notes),
        settings=settings | {key: value for key, value in optional.items() if value},
    )


def _mapping(given: Any, keyword: str) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise UsageError(f"`{keyword}` must be a mapping from names, such as a dict.")
    return given


def _check_choices(data: Any, data_as: str | None, asimov: bool, samples: int, seed: int) -> None:
    if data is None and not asimov:
        raise UsageError("there are no data to fit. Add --data LOC, or --asimov to fit the expectation.")
    if data_as is not None and data_as not in observed.DATA_KINDS:
        raise UsageError(f"--data-as is {' or '.join(observed.DATA_KINDS)}, not {data_as!r}.")
    if not isinstance(samples, Integral) or not 0 <= samples <= MOST_SAMPLES:
        raise UsageError(f"--samples is a whole number up to {MOST_SAMPLES}, not {samples}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"--seed is a whole number from 0 up, not {seed}.")


def _check_names(labels: Collection[str], nuisances: Collection[str], samples: int) -> None:
    """Labels and nuisances are keys of the same tables in the result."""
    for name in nuisances:
        if name.endswith((".strength", ".yield", ".fraction")):
            raise UsageError(f"the nuisance {name} is named like a source's quantity. Rename it.")
        if name in labels:
            raise UsageError(f"{name} is both a label and a nuisance. Rename the placeholder.")
    if samples and "weight" in (*labels, *nuisances):
        raise UsageError("--samples keeps the name 'weight' for itself. Rename that label or nuisance.")


def _truth(given: Mapping[str, Any], labels: Sequence[Label]) -> dict[str, LabelValue]:
    """The values, as numbers or as a label's words. `fitting.truth` checks that the model has them."""
    values = {label.name: label.values for label in labels}
    truth: dict[str, LabelValue] = {}
    for key, value in given.items():
        place = f"--truth {key}"
        if key in values and isinstance(values[key][0], str):
            truth[key] = grid.find_value(value, values[key], place)
            continue
        truth[key] = number = parsing.label_number(value, place)
        if number < 0 and key.endswith((".strength", ".yield")):
            raise UsageError(f"{place}: strengths and yields can't be negative.")
    return truth


def _credibility(given: Any) -> tuple[float, ...]:
    texts = [given] if isinstance(given, Real | str) else given
    levels = [parsing.number(level, "--credibility") for text in texts for level in parsing.per_axis(text)]
    for level in levels:
        if not LEAST_CREDIBILITY <= level <= MOST_CREDIBILITY:
            raise UsageError(
                f"--credibility lies from {LEAST_CREDIBILITY} to {MOST_CREDIBILITY}, as 0.9 does for 90%; "
                f"it is {parsing.plain(level)}. The posterior is not resolved further out."
            )
    return tuple(sorted(set(levels)))
