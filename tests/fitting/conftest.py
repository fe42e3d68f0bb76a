import pytest

from hepbayes.fitting.integration import effort
from hepbayes.fitting.summary import diagnostics


@pytest.fixture
def rough_integration(monkeypatch):
    """A twentieth of σ is enough for an ensemble, and much quicker."""
    for module, name in (effort, "TARGET"), (effort, "TOLERANCE"), (diagnostics, "TOLERANCE"):
        monkeypatch.setattr(module, name, 0.05)
