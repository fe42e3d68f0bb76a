"""Ensembles of template fits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.ensembles.fit_truth import ToyTruth, choose_truth, fit_data, is_constrained
from hepbayes.ensembles.plan import Names, Plan, make_plan
from hepbayes.ensembles.result import NOT_FINITE, Limit, Quantity, ToysResult, check_some_succeeded
from hepbayes.errors import HepbayesError, UsageError, suggestion
from hepbayes.fitting.inference import infer_many
from hepbayes.fitting.specification import LabelValue, Specification, Term
from hepbayes.fitting.specify import specify
from hepbayes.fitting.specify.terms import filled
from hepbayes.fitting.toys import Simulation, toy_data
from hepbayes.fitting.truth import TrueModel, Truth, check_keys, members, stated_strengths, strengths_of
from hepbayes.parallel import Map, executor
from hepbayes.results import quantity_of

Fit = Mapping[str, Any]
Limits = dict[tuple[str, float, str | None, LabelValue | None], float]  # by the first fields of a Limit

# A batch holds about this many template bins: enough to amortise Python, few enough to share out.
_BATCH_BINS = 50_000
_MOST_IN_BATCH = 100


@dataclass(frozen=True, eq=False)
class FitEnsemble:
    """A model, and how to make its toys. `search` names the sources whose expected limits are wanted."""

    spec: Specification
    plan: Plan
    search: tuple[str, ...]


class _Place(NamedTuple):
    """Where a fit keeps a summary. `kind` is yield, strength or fraction of a source, label or nuisance."""

    name: str
    kind: str

    @property
    def key(self) -> str:
        return self.name if self.kind in ("label", "nuisance") else f"{self.name}.{self.kind}"


class _Toy(NamedTuple):
    """What is kept of one fit: for each place its truth, mean, σ and both intervals' ends; and each limit."""

    summaries: dict[_Place, tuple[float, ...]]
    limits: Limits


def toys_fit(
    data: Any,
    source: Mapping[str, Any] | None = None,
    *,
    toys: int = 1000,
    fluctuate: Names | None = None,
    toy_data: str = "poisson",
    search: Names = (),
    jobs: int = 1,
    scheduler: str | None = None,
    **options: Any,
) -> ToysResult:
    """Test a fit on toys. `to_dict()` of the result is the JSON that `hepbayes toys fit` writes.

    The keywords are that command's options, and the rest is as for `hepbayes.fit`.

    >>> toys_fit(data, {"signal": signal, "bkg": background}, truth={"signal.yield": 50}, toys=500)
    """
    planned = ensemble(specify(data, source, **options), toys, fluctuate, toy_data, search)
    with executor(jobs, scheduler) as map_:
        return run(planned, map_)


def ensemble(
    spec: Specification, toys: int, fluctuate: Names | None, toy_data: str, search: Names
) -> FitEnsemble:
    """Check the options. A source whose truth is stated as 0 is searched for, and the other way round."""
    plan = make_plan(toys, fluctuate, toy_data, spec.seed, ("data", "templates", "nuisances"))
    terms = members(spec)
    check_keys(spec, spec.truth)
    stated = stated_strengths(spec, spec.truth, terms)
    fixed = {strength.name for strength in spec.strengths if strength.prior.kind == "fixed"}
    free = [name for name in terms if fixed.isdisjoint(strengths_of(spec, name, terms))]

    names = [search] if isinstance(search, str) else list(search)
    truth = dict(spec.truth)
    for name in names:
        if name not in free:
            raise UsageError(
                f"--search needs a source with a free strength, not {name!r}.{suggestion(name, free)}"
            )
        truth |= {f"{each}.strength": 0.0 for each in strengths_of(spec, name, terms) if each not in stated}
    absent = [key.rpartition(".")[0] for key in stated.values() if truth[key] == 0]
    spec = replace(spec, truth=truth)
    if not spec.nuisances and not any(is_constrained(strength) for strength in spec.strengths):
        plan = replace(plan, fluctuate=tuple(part for part in plan.fluctuate if part != "nuisances"))
        if not plan.fluctuate:
            raise UsageError("--fluctuate nuisances: the model has none, so all toys would be the same.")
    TrueModel(spec, truth).predict(truth)  # refuses a truth that the model can't take, before any fit
    plan.check_size(3 * len(spec.strengths) + len(spec.labels) + len(spec.nuisances))
    return FitEnsemble(spec, plan, tuple(dict.fromkeys(names + [name for name in absent if name in free])))


def run(ensemble: FitEnsemble, map_: Map) -> ToysResult:
    """Draw and fit the toys."""
    spec, plan = ensemble.spec, ensemble.plan
    truth = choose_truth(spec, "nuisances" in plan.fluctuate)
    model = TrueModel(spec, truth.held)
    simulations = [Simulation(spec, term) for term in spec.terms] if "templates" in plan.fluctuate else []
    batches = map_(partial(_fit_batch, ensemble, truth, model, simulations), plan.chunks(_batch_size(spec)))
    outcomes = [outcome for batch in batches for outcome in batch]

    failed = {toy: outcome for toy, outcome in enumerate(outcomes) if isinstance(outcome, str)}
    check_some_succeeded(plan, failed)
    toys = [outcome for outcome in outcomes if isinstance(outcome, _Toy)]
    quantities = {each.name: each for each in _quantities(spec, toys)}
    settings = {**spec.settings, "search": list(ensemble.search)}
    limits = _limits(ensemble, toys)
    return ToysResult(
        "fit", plan, truth.origin, quantities, failed, limits, spec.inputs, spec.notes, settings
    )


def _batch_size(spec: Specification) -> int:
    bins = len(spec.grid) * sum(term.sumw[0].size for term in spec.terms)
    return min(max(_BATCH_BINS // (bins * (1 + len(spec.nuisances)) ** 2), 1), _MOST_IN_BATCH)


def _fit_batch(
    ensemble: FitEnsemble, truth: ToyTruth, model: TrueModel, simulations: Sequence[Simulation], toys: range
) -> list[_Toy | str]:
    """One worker's task. A toy that fails gives its reason."""
    spec, plan = ensemble.spec, ensemble.plan
    prediction = model.predict(truth.held)
    outcomes: dict[int, _Toy | str] = {}
    specs, true_values = {}, {}
    for toy in toys:
        rng = plan.stream(toy)
        if truth.varies:
            prediction = model.predict(truth.draw(rng))
        channels = toy_data(
            spec, prediction.contents, rng if "data" in plan.fluctuate else None, plan.toy_data
        )
        terms = tuple(simulation.draw(rng) for simulation in simulations) or spec.terms
        if empty := _without_events(spec, terms):
            outcomes[toy] = f"the simulation of {empty[0]} came out empty, so its strength can't be fitted."
        else:
            specs[toy] = replace(spec, channels=channels, terms=terms, asimov=False, truth={})
            true_values[toy] = prediction.values
    fits = infer_many(list(specs.values()), per_value=bool(ensemble.search)) if specs else []
    for toy, fit in zip(specs, fits, strict=True):
        outcomes[toy] = _outcome(fit, true_values[toy], ensemble)
    return [outcomes[toy] for toy in toys]


def _without_events(spec: Specification, terms: Sequence[Term]) -> list[str]:
    """The strengths to be fitted that have no template."""
    used = {channel.name: channel.used for channel in spec.channels}
    present = {term.strength for term in terms if filled(term, used[term.channel]).any()}
    return [each.name for each in spec.strengths if each.name not in present and each.prior.kind != "fixed"]


def _outcome(fit: Fit | HepbayesError, truth: Truth, ensemble: FitEnsemble) -> _Toy | str:
    if isinstance(fit, HepbayesError):
        return str(fit)
    toy = _Toy(_summaries(fit, truth), _uppers(fit, ensemble))
    numbers = chain(*toy.summaries.values(), toy.limits.values())
    return toy if all(map(math.isfinite, numbers)) else NOT_FINITE


def _summaries(fit: Fit, truth: Truth) -> dict[_Place, tuple[float, ...]]:
    places = [_Place(name, "label") for name in fit["labels"]]
    places += [_Place(name, kind) for name in fit["sources"] for kind in ("yield", "strength", "fraction")]
    places += [_Place(name, "nuisance") for name in fit["nuisances"]]
    return {
        place: (
            float(truth[place.key]),
            found["mean"],
            found["std"],
            *found["interval68"],
            *found["interval95"],
        )
        for place in places
        if (found := quantity_of(fit, place.key)) is not None
    }


def _uppers(fit: Fit, ensemble: FitEnsemble) -> Limits:
    """Each searched source's limits, over all models and at each value of each label."""
    if not ensemble.search:
        return {}
    scopes: list[tuple[str | None, LabelValue | None, Fit]] = [(None, None, fit["sources"])]
    for label, found in fit["labels"].items():
        scopes += [(label, *pair) for pair in zip(found["values"], found["sources"], strict=True)]
    limits = {}
    for name in ensemble.search:
        for kind in ("strength", "yield"):
            for label, value, sources in scopes:
                if summary := sources.get(name, {}).get(kind):
                    for level, upper in {"0.95": summary["upper95"], **summary.get("upper", {})}.items():
                        limits[f"{name}.{kind}", float(level), label, value] = upper
    return limits


def _quantities(spec: Specification, toys: Sequence[_Toy]) -> Iterator[Quantity]:
    """All that the fit estimates. A fixed quantity has no pull, and an absent signal has no true mass.

    Where all sources are absent, no fraction has a truth either.
    """
    first = toys[0].summaries
    present = [term for term in spec.terms if first.get(_Place(term.source, "yield"), (0,))[0] > 0]
    for place in first:
        if place.kind == "label" and not any(place.name in term.labels for term in present):
            continue
        if place.kind == "fraction" and not present:
            continue
        table: Floats = np.array([toy.summaries[place] for toy in toys])
        truth, estimate, error = table[:, :3].T
        if np.any(error > 1e-9 * np.abs(estimate)) or np.any(np.abs(estimate - truth) > 1e-9 * np.abs(truth)):
            intervals = {"68": table[:, 3:5], "95": table[:, 5:7]}
            yield Quantity(place.key, place.kind, truth, estimate, error, intervals)


def _limits(ensemble: FitEnsemble, toys: Sequence[_Toy]) -> list[Limit]:
    if not ensemble.search:
        return []
    observed = {} if ensemble.spec.asimov else _uppers(fit_data(ensemble.spec, per_value=True), ensemble)
    return [
        Limit(*key, observed.get(key), np.array([toy.limits[key] for toy in toys])) for key in toys[0].limits
    ]
