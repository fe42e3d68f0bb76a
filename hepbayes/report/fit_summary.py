"""A fit's result on one screen. Long lists show their most telling rows, and say how many more there are."""

from __future__ import annotations

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from rich.console import Console
from rich.text import Text

from hepbayes.report import focus, text
from hepbayes.report.numbers import (
    count,
    interval,
    measurement,
    number,
    percent,
    probability,
    signed,
    significant,
)
from hepbayes.results import Record, label_text, upper_limits

_MOST_SOURCES = 16
_MOST_BARS = 13
_MOST_ROWS = 8
_MOST_LEADING = 4


def render(result: Record, console: Console) -> None:
    """Print the summary."""
    text.heading(console, "Template fit", _scope(result), first=True)
    text.inputs(result, console)
    _sources(result, console)
    for name, label in result["labels"].items():
        _label(name, label, console)
    if len(result["labels"]) > 1:
        _best_models(result["models"], console)
    _limits(result, console)
    _bayes_factors(result["log_bayes_factors"], console)
    if "evidence_procedure" in result:
        _evidence_procedure(result["evidence_procedure"], console)
    _nuisances(result, console)
    _variance_shares(result, console)
    _goodness_of_fit(result, console)
    text.diagnostics(result, console, _facts(result))


def _scope(result: Record) -> str:
    channels = result["channels"].values()
    events = sum(np.dot(channel["data"], channel["used"]) for channel in channels)
    bins = sum(sum(channel["used"]) for channel in channels)
    kind = "Asimov events" if result.get("asimov") else "events"
    sizes = {"channel": len(channels), "model": len(result["models"])}
    parts = [f"{number(events)} {kind} in {count(bins, 'bin')}"]
    return ", ".join(parts + [count(size, noun) for noun, size in sizes.items() if size > 1])


def _measured(summary: Record | None) -> str:
    return "" if summary is None else measurement(summary["mean"], summary["std"])


def _sources(result: Record, console: Console) -> None:
    sources = result["sources"]
    kept = set(focus.ranked_sources(result)[:_MOST_SOURCES])
    rows = [
        [name, *(_measured(source[key]) for key in ("yield", "fraction", "strength")), source["kind"]]
        for name, source in _groups_above_members(sources)
        if name.strip() in kept or name in kept
    ]
    text.heading(console, "Sources", "posterior mean ± standard deviation")
    text.table(console, ["", "yield", "fraction", "strength", ""], rows, "l±±±l")
    text.omitted(console, len(sources), len(rows), "source")


def _groups_above_members(sources: Record) -> list[tuple[str, Record]]:
    """The sources in their order, but with each group's members indented under it."""
    group_of = {member: name for name, source in sources.items() for member in source.get("members", ())}
    rows = []
    for name in dict.fromkeys(group_of.get(name, name) for name in sources):
        rows.append((name, sources[name]))
        rows += [
            (f"  {member}", sources[member])
            for member in sources[name].get("members", ())
            if member in sources
        ]
    return rows


def _label(name: str, label: Record, console: Console) -> None:
    estimate = label["estimate"]
    if focus.is_quantity(label) and estimate["std"]:
        ranges = [
            f"{level}%: {interval(estimate[f'interval{level}'], estimate['std'])}" for level in (68, 95)
        ]
        text.heading(console, f"{name} = {_measured(estimate)}", "  ".join(ranges))
    else:
        mean = f", with mean {_measured(estimate)}" if estimate else ""
        text.heading(console, name, count(len(label["values"]), "value") + mean)
    bars = _bars(label)
    tallest = max(share for _, share in bars)
    rows = [(value, f"{share:.3f}", text.bar(share / tallest, 40)) for value, share in bars]
    text.table(console, [name, "P(K|D)", ""], rows, "rrl")


def _bars(label: Record) -> list[tuple[str, float]]:
    """A label's probabilities in few rows that still sum to 1."""
    names, shares = [label_text(value) for value in label["values"]], np.array(label["probability"])
    if len(names) <= _MOST_BARS:
        return list(zip(names, shares, strict=True))
    if label["estimate"] is None:
        order = np.argsort(-shares, kind="stable")
        best, rest = order[: _MOST_BARS - 1], order[_MOST_BARS - 1 :]
        return [
            *((names[index], shares[index]) for index in best),
            (f"{len(rest)} others", shares[rest].sum()),
        ]
    # Each far tail takes one row, and the bulk is cut into equal runs of neighbours.
    first, last = np.searchsorted(np.cumsum(shares), [0.002, 0.998])
    step = math.ceil((last + 1 - first) / (_MOST_BARS - 2))
    cuts = sorted({0, len(names), *(cut for cut in range(first, last + step + 1, step) if cut < len(names))})
    return [
        (names[start] + (f"–{names[stop - 1]}" if stop - start > 1 else ""), shares[start:stop].sum())
        for start, stop in pairwise(cuts)
    ]


def _best_models(models: list[Record], console: Console) -> None:
    best = sorted(models, key=lambda model: -model["probability"])[:5]
    rows = [[*map(label_text, model["labels"].values()), f"{model['probability']:.3f}"] for model in best]
    text.heading(console, "Most probable models", f"{len(best)} of {len(models)}")
    text.table(console, [*best[0]["labels"], "P(K|D)"], rows, "r" * len(rows[0]))


def _limits(result: Record, console: Console) -> None:
    searched = focus.searched_sources(result)
    if not searched:
        return
    shown = searched[:_MOST_ROWS]
    levels = list(upper_limits(result["sources"][shown[0]]["yield"]))
    rows = [[name, *_limit_cells(result["sources"][name], levels)] for name in shown]
    rows[1:1] = _limits_by_label(result, shown[0], levels)
    headers = [f"{quantity} {100 * level:g}%" for quantity in ("yield", "strength") for level in levels]
    text.heading(
        console, "Expected upper limits" if result.get("asimov") else "Upper limits", "by credibility"
    )
    text.table(console, ["", *headers], rows)
    text.omitted(console, len(searched), len(shown), "source")


def _limits_by_label(result: Record, source: str, levels: list[float]) -> list[list[str]]:
    """The limits at each value of the source's first label, or at evenly spaced ones."""
    rows = []
    for name in result["sources"][source].get("labels", ())[:1]:
        label = result["labels"][name]
        step = math.ceil(len(label["values"]) / _MOST_BARS)
        for value, sources in list(zip(label["values"], label["sources"], strict=True))[::step]:
            rows.append([f"  {name} = {label_text(value)}", *_limit_cells(sources[source], levels)])
    return rows


def _limit_cells(source: Record, levels: list[float]) -> list[str]:
    limits = [upper_limits(source[size]) if source[size] else {} for size in ("yield", "strength")]
    return [f"< {significant(each[level])}" if level in each else "" for each in limits for level in levels]


def _bayes_factors(log_factors: Record, console: Console) -> None:
    if not log_factors:
        return
    # The source whose presence is most in doubt is the one that is searched for.
    ranked = sorted(log_factors.items(), key=lambda item: math.inf if item[1] is None else item[1])
    rows = [[name, *_odds(value)] for name, value in ranked[:_MOST_LEADING]]
    text.heading(console, "Bayes factors", "for each source against its absence")
    text.table(console, ["", "ln B", "odds"], rows)
    text.omitted(console, len(ranked), len(rows), "source")


def _odds(log_factor: float | None) -> list[str]:
    if log_factor is None or math.isinf(log_factor):
        return ["∞", "certain"]
    ratio = "over 1e9" if abs(log_factor) > math.log(1e9) else number(math.exp(abs(log_factor)), 2)
    return [f"{log_factor:z.2f}", f"{ratio} to 1 {'for' if log_factor >= 0 else 'against'}"]


def _evidence_procedure(procedure: Record, console: Console) -> None:
    best = procedure["models"][procedure["best"]]
    where = ", ".join(f"{name} = {label_text(value)}" for name, value in best["labels"].items())
    keys = ("strength", "yield_template", "yield_with_bins")
    rows = [
        [name, *("" if source[key] is None else number(source[key]) for key in keys)]
        for name, source in list(best["sources"].items())[:_MOST_SOURCES]
    ]
    text.heading(console, "Evidence procedure", f"best strengths p{' at ' if where else ''}{where}")
    text.table(console, ["", "p", "p·ΣA", "p·(ΣA + M)"], rows)
    text.omitted(console, len(best["sources"]), len(rows), "source")


def _nuisances(result: Record, console: Console) -> None:
    nuisances = result["nuisances"]
    if not nuisances:
        return
    quantity = next(iter(focus.leading_quantities(result)), None)
    ranked = focus.ranked_nuisances(result, quantity)
    # One that the data pull far from its prior matters whatever its impact.
    pulled = [name for name in ranked[_MOST_ROWS:] if abs(nuisances[name]["mean"]) > 2]
    rows: list[list[text.Cell]] = []
    for name in [*ranked[:_MOST_ROWS], *pulled[:_MOST_LEADING]]:
        impact = result["impacts"][name].get(quantity)
        cell = "" if impact is None else signed(impact)
        rows.append([name, _measured(nuisances[name]), _gauge(nuisances[name]), cell])
    text.heading(console, "Nuisances", f"by impact on {quantity}" if quantity else "by pull")
    text.table(console, ["", "θ", "-2  -1   0  +1  +2", "impact" if quantity else ""], rows, "l±lr")
    text.omitted(console, len(nuisances), len(rows), "nuisance")


def _gauge(summary: Record) -> Text:
    """A nuisance's mean and ±1σ, on a scale from −2 to 2 with four cells to a unit."""
    low, centre, high = (
        min(max(round(4 * (summary["mean"] + side * summary["std"] + 2)), 0), 16) for side in (-1, 0, 1)
    )
    line = " " * (low + 1) + "─" * (centre - low) + "●" + "─" * (high - centre)
    return Text(line, "yellow" if abs(summary["mean"]) > 2 else "cyan")


def _variance_shares(result: Record, console: Console) -> None:
    names = focus.leading_quantities(result)[:_MOST_LEADING]
    shares = {name: focus.grouped_shares(result["variance_shares"][name]) for name in names}
    causes = [cause for row in shares.values() for cause, share in row.items() if share >= 0.005]
    causes = sorted(dict.fromkeys(causes), key=lambda cause: cause == "nuisances")
    if len(causes) < 2:
        return
    rows = [
        [name, *("" if c == name else percent(row.get(c, 0)) for c in causes)] for name, row in shares.items()
    ]
    text.heading(console, "Shares of the variance")
    text.table(console, ["", *causes], rows)


def _goodness_of_fit(result: Record, console: Console) -> None:
    goodness = result["goodness_of_fit"]
    worst = goodness["worst_bin"]
    text.heading(console, "Goodness of fit", f"p {probability(goodness['p_value'])}")
    if not result.get("asimov"):
        channel = f" of {worst['channel']}" if len(result["channels"]) > 1 else ""
        sizes = f"{number(worst['observed'])} seen, {number(worst['expected'])} expected"
        text.line(console, f"worst: {worst['name']}{channel}, with {sizes} ({worst['residual']:+z.1f}σ)")


def _facts(result: Record) -> list[str]:
    integration = result["diagnostics"]["integration"]
    facts = [f"log evidence {result['log_evidence']:z.2f}; integration error {integration['error']:.1%} of σ"]
    methods = Counter(result["diagnostics"]["pooling"].values())
    if methods:
        uses = [
            f"{times} {'on the grid' if method == 'grid' else method}" for method, times in methods.items()
        ]
        facts.append(f"families of templates: {', '.join(uses)}")
    return facts
