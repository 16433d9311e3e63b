"""Learn an expert's policy from confounded logs, with a posterior over its error."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from causalseq.auditing import audit as audit
    from causalseq.calibrating import calibrate as calibrate
    from causalseq.comparing import compare as compare
    from causalseq.data import Demonstrations as Demonstrations
    from causalseq.data import read as read
    from causalseq.errors import InputError as InputError
    from causalseq.fitting import fit as fit
    from causalseq.graph import Graph as Graph
    from causalseq.graph import Instrument as Instrument
    from causalseq.graph import identify as identify
    from causalseq.graph import imitable as imitable
    from causalseq.methods.adjustment import Adjustment as Adjustment
    from causalseq.methods.auto import Auto as Auto
    from causalseq.methods.bc import BC as BC
    from causalseq.methods.dagger import DAgger as DAgger
    from causalseq.methods.deconfounded import Deconfounded as Deconfounded
    from causalseq.methods.doubil import DoubIL as DoubIL
    from causalseq.methods.gail import GAIL as GAIL
    from causalseq.methods.hybrid_iv import HybridIV as HybridIV
    from causalseq.methods.maxent_irl import MaxEntIRL as MaxEntIRL
    from causalseq.methods.noise_model import NoiseModel as NoiseModel
    from causalseq.methods.residuil import ResiduIL as ResiduIL
    from causalseq.policies.base import Policy as Policy
    from causalseq.policies.dynamic import Dynamic as Dynamic
    from causalseq.policies.linear import Linear as Linear
    from causalseq.policies.mlp import MLP as MLP
    from causalseq.policies.parametric import Parametric as Parametric
    from causalseq.policies.recurrent import Recurrent as Recurrent
    from causalseq.policies.tabular import Tabular as Tabular
    from causalseq.results.result import Fit as Fit
    from causalseq.results.saved_runs import load as load
    from causalseq.scm.evaluation import evaluate as evaluate
    from causalseq.scm.model import Model as Model
    from causalseq.scm.recorder import Recorder as Recorder

__version__ = "0.1.0"

# JAX, NumPyro and ArviZ take seconds to import, so each name is loaded when first used.
_HOMES = {
    "Adjustment": "methods.adjustment",
    "Auto": "methods.auto",
    "BC": "methods.bc",
    "DAgger": "methods.dagger",
    "Deconfounded": "methods.deconfounded",
    "Demonstrations": "data",
    "DoubIL": "methods.doubil",
    "Dynamic": "policies.dynamic",
    "Fit": "results.result",
    "GAIL": "methods.gail",
    "Graph": "graph",
    "HybridIV": "methods.hybrid_iv",
    "InputError": "errors",
    "Instrument": "graph",
    "Linear": "policies.linear",
    "MLP": "policies.mlp",
    "MaxEntIRL": "methods.maxent_irl",
    "Model": "scm.model",
    "NoiseModel": "methods.noise_model",
    "Parametric": "policies.parametric",
    "Policy": "policies.base",
    "Recorder": "scm.recorder",
    "Recurrent": "policies.recurrent",
    "ResiduIL": "methods.residuil",
    "Tabular": "policies.tabular",
    "audit": "auditing",
    "calibrate": "calibrating",
    "compare": "comparing",
    "evaluate": "scm.evaluation",
    "fit": "fitting",
    "identify": "graph",
    "imitable": "graph",
    "load": "results.saved_runs",
    "read": "data",
}
# `import *` and `help` fetch every listed name, and must work without the extra that one needs.
__all__ = [name for name in _HOMES if name != "Recorder" or find_spec("gymnasium")]
_IMPORTED_IN = os.getpid()  # by which `parallel` knows a forked worker


def __getattr__(name: str) -> Any:
    if name in ("plot", "testing"):
        return import_module(f"causalseq.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'causalseq' has no attribute {name!r}")
    return getattr(import_module(f"causalseq.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plot", "__version__"]
