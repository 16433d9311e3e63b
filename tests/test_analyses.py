"""The studies are too long to run here, but each must still find all that it imports."""

import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import scipy.stats  # noqa: F401 (while it loads, it would take the stand-in for torch as real)

SCRIPTS = sorted(path.stem for path in (Path(__file__).parents[1] / "analyses").glob("*.py"))
# The peers and simulators of the `benchmarks` extra, which the tests do not install.
PEERS = ["ciflypy", "pgmpy", "pgmpy.base", "pgmpy.inference", "torch"]
PEERS += ["gymnasium.envs.box2d", "gymnasium.envs.box2d.lunar_lander"]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_study_imports(script, monkeypatch):
    for peer in PEERS:
        monkeypatch.setitem(sys.modules, peer, MagicMock())
    import_module(f"analyses.{script}")
