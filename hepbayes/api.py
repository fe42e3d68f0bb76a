"""The Python function that stands for `hepbayes fit`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hepbayes import parallel
from hepbayes.errors import UsageError
from hepbayes.fitting.inference import infer
from hepbayes.fitting.specify import specify
from hepbayes.fitting.summary.result import FitResult


def fit(
    data: Any,
    source: Mapping[str, Any] | None = None,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    **options: Any,
) -> FitResult:
    """Fit templates to the data. `to_dict()` of the result is the JSON that the command writes.

    `data` is a UHI histogram or an array, or a mapping of channels' names to them. Each source is a
    histogram, a `Varied` or a `Family`, or a mapping of channels' names to those. The keywords are the
    command's options, as `hepbayes.fitting.specify.specify` lists them.

    >>> fit(data, {"top": Family("mass", {165: h165, 170: h170, 175: h175}), "bkg": background})
    """
    spec = specify(data, source, **options)
    if spec.truth and not spec.asimov:
        raise UsageError("`truth` says what `asimov` expects. Add asimov=True, or fix a value with `prior`.")
    with parallel.executor(jobs, scheduler) as map_:
        return infer(spec, map_)
