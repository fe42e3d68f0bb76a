"""The options that need no histogram, as numbers or as the text that the shell gives."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from hepbayes.errors import UsageError, suggestion
from hepbayes.unfolding.problem import MAX_ITERATIONS

COVARIANCES = ("poisson", "multinomial", "sum-of-multinomials")
PROPAGATIONS = ("full", "last", "toys", "sampling")
MAX_DRAWS = 1_000_000

_INVERSE_UNIT = re.compile(r"(.*[\d.])\s*(?:/\s*(\w+)|i(\w?b)|([^\W\d]\w*?)\s*(?:\^?\{?[-−]1\}?|⁻¹))")


def choice(option: str, value: Any, allowed: Collection[str]) -> None:
    """Refuse a value that is given but not allowed."""
    if value is not None and not (isinstance(value, str) and value in allowed):
        raise UsageError(
            f"--{option} is one of {', '.join(allowed)}, not {value!r}.{suggestion(str(value), allowed)}"
        )


def whole(option: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UsageError(f"--{option} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def iteration_count(value: Any) -> int | None:
    """None for "auto"."""
    text = str(value).strip().lower()
    if text == "auto":
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_ITERATIONS):
        raise UsageError(
            f"--iterations must be 'auto' or a whole number from 1 to {MAX_ITERATIONS:,}, not {value!r}."
        )
    return int(text)


def amount(option: str, value: Any) -> float:
    """A finite number that is not negative."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise UsageError(f"--{option} must be a number of 0 or more, not {value!r}.")
    return float(value)


def fraction(option: str, value: Any) -> float:
    """A relative uncertainty, as 0.05 or as "5%"."""
    text = str(value).strip()
    try:
        number = amount(option, float(text.removesuffix("%")))
    except ValueError:
        raise UsageError(f"--{option} takes a fraction such as 0.05 or 5%, not {value!r}.") from None
    if text.endswith("%"):
        return number / 100
    if number > 1:
        raise UsageError(
            f"--{option} {text} would be {number:.0%}. Write it as a fraction or with a percent sign."
        )
    return number


def luminosity(value: Any) -> tuple[float, str]:
    """The number, and the cross-section's unit: "36.1/fb", "36.1 fb^-1" and "36.1 ifb" give 36.1 and "fb"."""
    text, unit = str(value).strip(), ""
    if match := _INVERSE_UNIT.fullmatch(text):
        text, unit = match[1], match[2] or match[3] or match[4]
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text), unit
    raise UsageError(f"--luminosity must be a number above 0, such as 36.1 or 36.1/fb, not {value!r}.")


def named(value: Any, option: str) -> dict[str, Any]:
    """Inputs by name. A lone one is named after its option, and nested mappings give dotted names."""
    if not isinstance(value, Mapping):
        return {} if value is None else {option: value}
    flat: dict[str, Any] = {}
    for name, item in value.items():
        if isinstance(item, Mapping):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in named(item, option).items()}
        else:
            flat[str(name)] = item
    return flat
