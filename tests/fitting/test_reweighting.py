import numpy as np
import pytest

from hepbayes.fitting.integration import correction, sampling
from hepbayes.fitting.integration.coordinates import guess
from hepbayes.fitting.model.assembly import Assembler, Request
from hepbayes.fitting.specify import specify


@pytest.mark.parametrize("depth", [600, 735, 800])
def test_a_point_that_the_surrogate_all_but_excludes_gets_no_more_than_its_exact_weight(depth):
    """At the middle depth its weight is a subnormal number."""
    templates = {"a": [1, 0, 30, 2], "b": [0, 2, 1, 4]}
    models = Assembler([specify([40, 9, 25, 60], templates)]).build([Request(0, (), ())])
    start, rng = guess(models), np.random.default_rng(0)
    u = start.centre[..., None] + 3 * start.scale[..., None] * rng.uniform(-1, 1, (1, 2, 2048))
    arguments = models, start.coordinates, u, np.zeros((1, 2048)), rng.normal(size=(2, 2048))
    exact, cloud = (sampling.weigh(*arguments, exact=flag) for flag in (True, False))
    best = cloud.weights.argmax()
    cloud.log_density[0, best] -= depth
    cloud.weights[0, best] = np.exp(-depth)
    corrected = correction.correct(models, cloud, correction.pilot(models, cloud), np.array([1e-9])).cloud
    assert corrected.log_evidence == pytest.approx(exact.log_evidence, abs=0.02)


def test_a_noisy_round_that_makes_up_the_evidence_makes_up_its_error():
    def moments(log_evidence, error):
        empty = np.zeros((1, 0))
        return sampling.Moments(
            np.array([log_evidence]), empty, empty[..., None], empty[..., None], np.array([[error**2]])
        )

    pooled = moments(0.0, 0.001).pooled(moments(30.0, 1.0), np.array([1e-6]))
    assert pooled.noise[0, 0] == pytest.approx(1, rel=1e-3)
