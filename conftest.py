"""Settings shared by the tests and by the examples in docstrings."""

import os
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run one process a core, where threaded BLAS only gets in its own way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
# Most of the suite's time is compilation, and many tests compile the same programs.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parent / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")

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


@pytest.fixture
def ctrl_c():
    """A function that sends a real interrupt, even where a background job would ignore one."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)
