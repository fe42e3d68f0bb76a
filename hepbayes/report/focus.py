"""Which of a fit's many quantities its reader most likely came for. Summaries and plots lead with those."""

from __future__ import annotations

from hepbayes.results import Record


def grouped_sources(fit: Record) -> set[str]:
    """The members of all groups."""
    return {member for source in fit["sources"].values() for member in source.get("members", ())}


def measured_sources(fit: Record) -> list[str]:
    """Sources and groups with a strength of their own: free ones first, and of those, ones with a label."""
    sources, members = fit["sources"], grouped_sources(fit)
    names = [name for name, source in sources.items() if source["kind"] != "fixed" and name not in members]
    return sorted(names, key=lambda name: (not sources[name].get("labels"), sources[name]["kind"] != "free"))


def ranked_sources(fit: Record) -> list[str]:
    """All sources and groups, the measured ones first."""
    return list(dict.fromkeys([*measured_sources(fit), *fit["sources"]]))


def searched_sources(fit: Record) -> list[str]:
    """Sources to quote limits for: all if a credibility was asked for, else those that may be absent."""
    yields = {name: fit["sources"][name]["yield"] for name in measured_sources(fit)}
    return [
        name
        for place, (name, summary) in enumerate(yields.items())
        if "upper" in summary or _reaches_zero(summary) or (place == 0 and _is_unseen(summary))
    ]


def _reaches_zero(summary: Record) -> bool:
    return bool(summary["interval95"][0] < 0.1 * summary["std"])


def _is_unseen(summary: Record) -> bool:
    """Short of 3σ a signal is not evidence, and its paper quotes a limit."""
    return bool(summary["mean"] < 3 * summary["std"])


def leading_quantities(fit: Record) -> list[str]:
    """Measured labels, then each measured source's strength or, if it has none, its yield.

    In a search the limit matters more than the mass, so the source that is searched for comes first.
    """
    sources = measured_sources(fit)
    labels = [name for name, label in fit["labels"].items() if is_quantity(label)]
    sizes = [f"{name}.{size_of(fit['sources'][name])}" for name in sources]
    is_search = bool(sources) and _is_unseen(fit["sources"][sources[0]]["yield"])
    ordered = [*sizes[:1], *labels, *sizes[1:]] if is_search else [*labels, *sizes]
    return [name for name in ordered if name in fit["variance_shares"]]


def is_quantity(label: Record) -> bool:
    """Whether a label is shown as something measured. A long grid is, even if summed point by point."""
    return label["estimate"] is not None and len(label["values"]) >= (2 if label["continuous"] else 5)


def size_of(source: Record) -> str:
    """What to call a source's size by: its strength, unless each channel has its own."""
    return "yield" if source["strength"] is None else "strength"


def ranked_nuisances(fit: Record, quantity: str | None) -> list[str]:
    """Nuisances by their impact on the quantity or, without one, by how far the data pull them."""
    if quantity is None:
        return sorted(fit["nuisances"], key=lambda name: -abs(fit["nuisances"][name]["mean"]))
    return sorted(fit["nuisances"], key=lambda name: -abs(fit["impacts"][name].get(quantity, 0)))


def grouped_shares(shares: Record) -> dict[str, float]:
    """A variance's shares with the nuisances as one, the priors as one, and each label by its name."""
    grouped: dict[str, float] = {}
    for cause, share in shares.items():
        kind, _, own = cause.partition("/")
        name = f"{kind}s" if kind in ("nuisance", "prior") else own or kind
        grouped[name] = grouped.get(name, 0) + share
    return grouped
