"""The small languages of --prior, --norm, --range, --rebin and --mask."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hepbayes.errors import UsageError, suggestion
from hepbayes.fitting.priors import Prior

# Each prior's parameters, what they must satisfy, and that in words.
_PRIORS: dict[str, tuple[tuple[str, ...], Any, str]] = {
    "flat": ((), lambda: True, ""),
    "fixed": (("v",), lambda v: True, ""),
    "uniform": (("lo", "hi"), lambda lo, hi: lo < hi, "lo must be below hi"),
    "normal": (("mean", "sd"), lambda mean, sd: sd > 0, "sd must be positive"),
    "lognormal": (
        ("median", "kappa"),
        lambda median, kappa: median > 0 and kappa > 1,
        "the median must be positive, and kappa is a factor above 1, such as 1.1 for 10%",
    ),
    "gamma": (("shape", "scale"), lambda shape, scale: shape > 0 and scale > 0, "both must be positive"),
}
_CALL = re.compile(r"\s*(\w+)\s*(?:\((.*)\)\s*)?", re.DOTALL)
# A κ below this is far more likely a fraction, typed as if it were a factor.
_SMALLEST_KAPPA = 0.51

Weights = dict[str, float]
Interval = tuple[float, float]


class Norm(NamedTuple):
    """The factors at θ = −1 and θ = +1 on some sources, or on all if none is named."""

    down: float
    up: float
    sources: tuple[str, ...]

    def __str__(self) -> str:
        symmetric = self.down == 1 / self.up and self.up >= _SMALLEST_KAPPA
        kappa = repr(self.up) if symmetric else f"{self.down!r}/{self.up!r}"
        return f"{kappa}:{','.join(self.sources)}" if self.sources else kappa


def number(value: Any, place: str) -> float:
    """A finite number. `place` says where it was given, for the message."""
    try:
        parsed = float(value.replace("−", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed):
        raise UsageError(f"{place}: {value!r} is not a finite number.")
    return parsed


def label_number(value: Any, place: str) -> float:
    """A number that may be spelt as in a histogram's name: 172p5."""
    return number(re.sub(r"(?<=\d)p(?=\d)", ".", value) if isinstance(value, str) else value, place)


def names(value: bool | str | Iterable[str]) -> list[str]:
    """Names, from text with commas between them or from a list of such texts. True means all."""
    if isinstance(value, bool):
        return ["*"] * value
    texts = [value] if isinstance(value, str) else value
    return [name for text in texts for part in str(text).split(",") if (name := part.strip())]


def prior(value: Any, place: str) -> Prior | Weights:
    """`normal(1, 0.1)` and the like, or the odds of alternatives: `weights(pythia=2, herwig=1)`."""
    if isinstance(value, Mapping):
        return _weights([(str(name), odds) for name, odds in value.items()], place)
    text = str(value)
    call = _CALL.fullmatch(text)
    kind = call[1].lower() if call else text
    if call is None or kind not in (*_PRIORS, "weights"):
        known = ", ".join(map(_signature, _PRIORS))
        hint = f" To fix it, write fixed({text})." if re.fullmatch(r"[\d.]+", text) else ""
        hint = hint or suggestion(kind, _PRIORS) or f" The priors are {known} and weights(VALUE=odds,…)."
        raise UsageError(f"{place}: {text!r} is not a prior.{hint}")
    arguments = call[2].split(",") if call[2] and call[2].strip() else []
    if kind == "weights":
        return _weights([argument.rpartition("=")[::2] for argument in arguments], place)

    parameters, holds, rule = _PRIORS[kind]
    if len(arguments) != len(parameters):
        raise UsageError(f"{place}: {text!r} must be {_signature(kind)}.")
    numbers = tuple(number(argument, place) for argument in arguments)
    if not all(each == 0 or 1e-30 <= abs(each) <= 1e30 for each in numbers):
        raise UsageError(f"{place}: the numbers in {text!r} must be 0, or from 1e-30 to 1e30 in size.")
    if not holds(*numbers):
        raise UsageError(f"{place}: in {_signature(kind)}, {rule}; it is {text!r}.")
    return Prior(kind, numbers)


def prior_text(parsed: Prior | Weights) -> str:
    """A prior as --prior takes it."""
    if isinstance(parsed, dict):
        return f"weights({','.join(f'{name}={plain(odds)}' for name, odds in parsed.items())})"
    return str(parsed)


def plain(value: float | str) -> str:
    """A number or a label's value as one would type it: 170, and not 170.0."""
    return value if isinstance(value, str) else repr(float(value)).removesuffix(".0")


def _signature(kind: str) -> str:
    parameters = _PRIORS[kind][0]
    return f"{kind}({','.join(parameters)})" if parameters else kind


def _weights(pairs: list[tuple[str, Any]], place: str) -> Weights:
    if not all(name.strip() for name, _ in pairs):
        raise UsageError(f"{place}: each weight needs its value, as in weights(pythia=2,herwig=1).")
    weights = {name.strip(): number(odds, place) for name, odds in pairs}
    if len(weights) < len(pairs):
        raise UsageError(f"{place}: a value has two weights. Keep one.")
    if max(weights.values(), default=0) <= 0 or min(weights.values()) < 0:
        raise UsageError(f"{place}: no weight may be negative, and at least one must be positive.")
    return weights


def norm(value: Any, place: str) -> Norm:
    """KAPPA or DOWN/UP, and then perhaps :SOURCE,… as in `0.95/1.04:ttbar,single_top`."""
    size, colon, sources = str(value).partition(":")
    factors = [number(factor, place) for factor in size.split("/")]
    if len(factors) > 2 or (colon and not names(sources)):
        raise UsageError(f"{place}: {value!r} must be KAPPA[:SOURCE,…] or DOWN/UP[:SOURCE,…].")
    if not all(1e-6 < factor < 1e6 for factor in factors):
        raise UsageError(f"{place}: κ is a positive factor, such as 1.025 for 2.5%; it is {size!r}.")
    if len(factors) == 1 and (kappa := factors[0]) < _SMALLEST_KAPPA:
        raise UsageError(
            f"{place}: κ is a factor. For {100 * kappa:g}%, write {1 + kappa:g}; "
            f"for a factor of {kappa:g}, write {1 / kappa:g}/{kappa:g}."
        )
    down, up = factors if len(factors) == 2 else (1 / factors[0], factors[0])
    return Norm(down, up, tuple(names(sources)))


def per_axis(value: Any) -> list[Any]:
    """One entry for each axis, from text with commas between them or from a sequence."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if isinstance(value, Iterable) else [value]


def interval(value: Any, place: str) -> Interval:
    """LO:HI or a pair. An end that is left out, or None, is open."""
    ends = [end.strip() for end in value.split(":")] if isinstance(value, str) else per_axis(value)
    if len(ends) != 2:
        raise UsageError(f"{place}: {value!r} must be LO:HI. Either end may be left out.")
    low, high = (
        open_end if end in (None, "", open_end, str(open_end)) else number(end, place)
        for end, open_end in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise UsageError(f"{place}: in {value!r}, LO must not be above HI.")
    return low, high
