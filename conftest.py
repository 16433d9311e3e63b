"""Settings shared by the tests and by the examples in docstrings."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run one process a core, where threaded BLAS only gets in its own way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs and graph cases, which the repository does not hold."""
    folder = os.environ.get("CAUSALSEQ_SHARED")
    if not folder:
        pytest.skip("set CAUSALSEQ_SHARED to the folder that holds data/ and cases/")
    return Path(folder)
