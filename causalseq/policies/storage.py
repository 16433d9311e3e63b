"""Policies and posterior draws as JSON and plain arrays, with no pickle.

An object is saved as its kind and its dataclass fields, unless it has `_saved` and `_restored`. A
field holds arrays, JSON values, other such objects, and tuples or dictionaries of those.
"""

import dataclasses
from pkgutil import resolve_name
from typing import Any

import numpy as np

from causalseq.errors import InputError

# A kind and its field names are part of the saved format. Its class may move or be renamed.
KINDS = {
    "contextual": "causalseq.policies.contextual:ContextPolicy",
    "corrected": "causalseq.policies.corrected:CorrectedPolicy",
    "dynamic": "causalseq.policies.dynamic:DynamicPolicy",
    "dynamic/draws": "causalseq.policies.dynamic_draws:DynamicDraws",
    "dynamic/law": "causalseq.stats.habits:Law",
    "last_layer": "causalseq.policies.last_layer:LastLayerDraws",
    "linear": "causalseq.policies.linear:LinearPolicy",
    "linear/draws": "causalseq.policies.linear:LinearDraws",
    "mlp/units": "causalseq.stats.least_squares:Units",
    "mlp": "causalseq.policies.mlp:MLPPolicy",
    "model": "causalseq.scm.model_policy:ModelPolicy",
    "model/draws": "causalseq.scm.model_draws:ModelDraws",
    "module": "causalseq.policies.module:ModulePolicy",
    "parametric": "causalseq.policies.parametric_policy:ParametricPolicy",
    "parametric/choice": "causalseq.policies.parametric_policy:ParametricChoice",
    "parametric/draws": "causalseq.policies.parametric_draws:ParametricDraws",
    "parametric/formula": "causalseq.policies.formula:Formula",
    "recurrent": "causalseq.policies.recurrent:RecurrentPolicy",
    "reward/table": "causalseq.policies.reward:TableReward",
    "reward/network": "causalseq.policies.reward:NetworkReward",
    "softmax": "causalseq.policies.softmax:SoftmaxPolicy",
    "softmax/draws": "causalseq.policies.softmax:SoftmaxDraws",
    "tabular/index": "causalseq.policies.tabular:StateIndex",
    "tabular": "causalseq.policies.tabular:TabularPolicy",
    "tabular/continuous": "causalseq.policies.tabular:LookupPolicy",
    "tabular/draws": "causalseq.policies.tabular:TabularDraws",
    "window/layout": "causalseq.policies.window:Window",
    "window": "causalseq.policies.window:WindowPolicy",
    "window/draws": "causalseq.policies.window:WindowDraws",
}
_KIND_OF = {home: kind for kind, home in KINDS.items()}
_FEWEST_SHARED = 1000


def fields_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def pack(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, with its arrays moved into `arrays` under keys that begin with `name`."""
    if dataclasses.is_dataclass(value):
        kind = _KIND_OF.get(f"{type(value).__module__}:{type(value).__name__}")
        if kind is None:
            raise InputError(f"A {type(value).__name__} cannot be saved: it is not a fitted kind.")
        fields = value._saved() if hasattr(value, "_saved") else fields_of(value)
        return {"kind": kind, **pack(fields, name, arrays)}
    if isinstance(value, dict):
        return {"fields": {key: pack(item, f"{name}.{key}", arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [pack(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__array__"):
        return {"array": _entered(np.asarray(value), name, arrays)}
    return value


def _entered(array: np.ndarray, name: str, arrays: dict[str, np.ndarray]) -> str:
    """Its key. Draws that both the experts and the posterior hold are entered once."""
    for key, other in arrays.items() if array.size >= _FEWEST_SHARED else ():
        if other.dtype == array.dtype and np.array_equal(other, array):
            return key
    arrays[name] = array
    return name


def unpack(record: Any, arrays: Any, like: Any = None) -> Any:
    """Undo `pack`. Lists come back as tuples. `like` is the module that `load` was given."""
    if isinstance(record, list):
        return tuple(unpack(item, arrays, like) for item in record)
    if not isinstance(record, dict):
        return record
    if "array" in record:
        return arrays[record["array"]]
    fields = {key: unpack(item, arrays, like) for key, item in record["fields"].items()}
    if "kind" not in record:
        return fields
    stored = resolve_name(KINDS[record["kind"]])
    return stored._restored(fields, like) if hasattr(stored, "_restored") else stored(**fields)
