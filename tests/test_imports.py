"""ArviZ 1.3 sets NumPyro up to load lazily, after which importing a submodule first breaks it."""

import subprocess
import sys

import pytest

LAZY = """
import importlib.util, sys
spec = importlib.util.find_spec("numpyro")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules["numpyro"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["numpyro"])
"""


@pytest.mark.parametrize(
    "program",
    [
        "import causalseq as cs; cs.Model; from numpyro import factor",
        "import numpyro.distributions; from causalseq.stats.nuts import factor",
    ],
    ids=["theirs after our import", "ours after their import"],
)
def test_factors_work_with_a_lazy_numpyro(program):
    use = "from numpyro.infer.util import log_density\n"
    use += "assert log_density(lambda: factor('f', 2.0), (), {}, {})[0] == 2"
    subprocess.run([sys.executable, "-c", "\n".join([LAZY, program, use])], check=True)
