import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import hepbayes


def test_a_fit_is_the_same_for_any_number_of_jobs_and_threads():
    """BLAS shares a sum among its threads only if it is long, so this takes many bins."""
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 20_000)
    signal = hepbayes.Family("m", {m: rng.poisson(40 * x) for m in (1, 2, 3)})
    data, sources = rng.poisson(4 * x + 3), {"s": signal, "b": rng.poisson(30, x.size)}
    with threadpool_limits(2):
        alone, shared = (hepbayes.fit(data, sources, jobs=jobs).to_dict() for jobs in (1, 2))
    with threadpool_limits(1):
        assert alone == shared == hepbayes.fit(data, sources).to_dict()


def test_a_mistyped_keyword_gets_the_nearest_one():
    with pytest.raises(ValueError, match=r"no keyword 'sources'\. Did you mean 'source'"):
        hepbayes.fit([1, 2], sources={"s": [1, 2]})
