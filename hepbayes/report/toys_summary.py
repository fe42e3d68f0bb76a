"""The terminal summary of an ensemble test."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console

from hepbayes.report import text
from hepbayes.report.numbers import count, measurement, number
from hepbayes.results import Record, label_text

_MOST_ROWS = 30
_DATA = {"poisson": "Poisson", "fixed-total": "fixed total", "fixed-truth": "fixed truth"}


def render(result: Record, console: Console) -> None:
    """Print what was drawn, each quantity's accuracy and calibration, and any expected limits."""
    failed = f", {len(result['failed'])} failed" if result["failed"] else ""
    detail = count(result["toys"], "toy") + failed
    text.heading(console, f"hepbayes toys {result['command']}", detail, first=True)
    text.line(console, f"truth: {result['origin']}")
    _fluctuating(result, console)
    if "iterations" in result:
        _iterations(result["iterations"], console)
    text.inputs(result, console)

    quantities, shown = result["quantities"], _shown(result)
    if shown:
        _accuracy(shown, console)
        _calibration(shown, result.get("average"), console)
        if len(shown) < len(quantities):
            text.line(console, f"… and {len(quantities) - len(shown)} more in the result", "dim")
    _limits(result.get("limits", ()), console)
    text.diagnostics(result, console)


def preview(plan: Record, console: Console) -> None:
    """Print what --dry-run adds to the tested command's own preview."""
    text.heading(console, "Ensemble", f"{count(plan['toys'], 'toy')}, seed {plan['seed']}")
    _fluctuating(plan, console)


def _shown(result: Record) -> list[Record]:
    """The first quantities, and any that a warning names.

    Strengths and fractions mostly repeat their yields, and would push the rest off the screen.
    """
    quantities = result["quantities"]
    searched = {limit["name"] for limit in result.get("limits", ())}
    main = [
        q["name"] for q in quantities if q["kind"] not in ("strength", "fraction") or q["name"] in searched
    ]
    warned = [warning.get("quantities", []) for warning in result["diagnostics"]["warnings"]]
    names = {name for group in (main, *warned) for name in group[:_MOST_ROWS]}
    return [q for q in quantities if q["name"] in names]


def _iterations(chosen: Record, console: Console) -> None:
    span = f"from {min(chosen['per_toy'])} to {max(chosen['per_toy'])}"
    unsettled = f"{count(chosen['not_settled'], 'toy')} did not settle"
    text.line(console, f"iterations: auto, median {chosen['median']:g}, {span}; {unsettled}")


def _fluctuating(plan: Record, console: Console) -> None:
    parts = [f"data ({_DATA[plan['toy_data']]})" if part == "data" else part for part in plan["fluctuate"]]
    text.line(console, f"fluctuating: {', '.join(parts)}")


def _figure(figure: Record) -> str:
    """Toys of a few events repeat each other, and what little they differ by is the integration's noise."""
    value, error = figure["value"], figure["error"] or 0
    if value is None:
        return "–"
    return measurement(value, error) if error > 1e-4 * abs(value) else number(value)


def _fixed(figure: Record, scale: float = 1, decimals: int = 2) -> str:
    """Pulls and coverage have a known size, and read best as columns of equal width."""
    parts = [scale * part for part in (figure["value"], figure["error"]) if part is not None]
    return " ± ".join(f"{part:z.{decimals}f}" if abs(part) < 1e4 else number(part) for part in parts) or "–"


def _truth(quantity: Record) -> str:
    """A truth that differs from toy to toy is shown by its mean, which says nothing for a nuisance."""
    if len(set(quantity["per_toy"]["truth"])) == 1:
        return number(quantity["truth"], 4)
    return "drawn" if quantity["kind"] == "nuisance" else f"≈{number(quantity['truth'], 4)}"


def _accuracy(quantities: Sequence[Record], console: Console) -> None:
    text.heading(console, "Accuracy", "± is the Monte Carlo error")
    rows = [
        [
            q["name"],
            _truth(q),
            _figure(q["bias"]),
            _figure(q["rmse"]),
            number(q["mean_error"]["value"]),
        ]
        for q in quantities
    ]
    text.table(console, ["", "truth", "bias", "RMSE", "mean error"], rows)


def _calibration(quantities: Sequence[Record], average: Record | None, console: Console) -> None:
    def coverage(figures: Record) -> list[str]:
        return [_fixed(figures[name], 100, 1) for name in ("coverage68", "coverage95")]

    text.heading(console, "Pulls and coverage", "right errors give 0, 1, 68.3 and 95")
    rows = [[q["name"], _fixed(q["pull_mean"]), _fixed(q["pull_width"]), *coverage(q)] for q in quantities]
    if average:
        rows.append(["all bins", "", "", *coverage(average)])
    text.table(console, ["", "pull mean", "pull width", "68% covers", "95% covers"], rows)


def _limits(limits: Sequence[Record], console: Console) -> None:
    """One table for each source and credibility: of the strength, or of the yield where it has none."""
    tables: dict[tuple[str, float], list[Record]] = {}
    for limit in limits:
        tables.setdefault((limit["name"], limit["credibility"]), []).append(limit)
    for (name, credibility), rows in tables.items():
        if name.endswith(".yield") and (f"{name.removesuffix('.yield')}.strength", credibility) in tables:
            continue
        text.heading(console, "Expected limits", f"on {name}, at {100 * credibility:g}% credibility")
        headers = ["", "−2σ", "−1σ", "median", "+1σ", "+2σ", "observed"]
        text.table(console, headers, map(_limit_row, rows[:_MOST_ROWS]))
        text.omitted(console, len(rows), _MOST_ROWS, "limit")


def _limit_row(limit: Record) -> list[str]:
    scope = "overall" if limit["label"] is None else f"{limit['label']} = {label_text(limit['value'])}"
    (lowest, highest), (low, high) = limit["band95"], limit["band68"]
    cells = [number(figure["value"]) for figure in (lowest, low, high, highest)]
    observed = "–" if limit["observed"] is None else number(limit["observed"])
    return [scope, *cells[:2], _figure(limit["median"]), *cells[2:], observed]
