"""Copies of an environment as it now is, with whatever was changed after it was made."""

import io
import pickle
import warnings
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

_COPY_HOOKS = ("__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


def exact_copies(env: Any, count: int) -> list[Any]:
    """Independent copies; none if they cannot be made, or might act otherwise than `env`."""
    pickler = _LocalPickler(stream := io.BytesIO())
    try:
        pickler.dump(env)
        return [_LocalUnpickler(stream.getvalue(), pickler.shared).load() for _ in range(count)]
    except Exception:  # a lock, a pointer or a socket each refuses in its own way
        return []


def pickled(work: Any) -> bytes:
    """`work` for another process, with any environment in it as it now is, if that can be."""
    try:
        _StatePickler(stream := io.BytesIO()).dump(work)
    except (TypeError, pickle.PicklingError):
        rebuilt = cloudpickle.dumps(work)
        warn_of_inexact_copies()
        return rebuilt
    return stream.getvalue()


def warn_of_inexact_copies() -> None:
    warnings.warn(
        "The environment copies itself in its own way, which may forget what was changed after it "
        "was made. Leave out executor= to use the environment itself.",
        stacklevel=2,
    )


class _StatePickler(cloudpickle.Pickler):
    """Pickles MuJoCo environments whole. Their `EzPickle` keeps only a constructor's arguments."""

    def reducer_override(self, value: Any) -> Any:
        if _rebuilds_itself(value):
            return _blank, (type(value),), vars(value), None, None, _restore
        if isinstance(value, np.ndarray) and _views_a_simulator(value):
            raise pickle.PicklingError("a copy would cut an array off from the memory it views")
        return super().reducer_override(value)


class _LocalPickler(_StatePickler):
    """For this process, in which copies share functions and classes."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.shared: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, FunctionType | ModuleType | type):
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "step") and hasattr(type(value), "reset") and _unsure(value):
            raise pickle.PicklingError("its copies may differ from it")
        return super().reducer_override(value)


class _LocalUnpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, shared: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.shared = shared

    def persistent_load(self, index: int) -> Any:
        return self.shared[index]


def _rebuilds_itself(value: Any) -> bool:
    # By name, since Gymnasium is optional, and Gym and PettingZoo have the same class.
    return any(base.__name__ == "EzPickle" for base in type(value).__mro__)


def _unsure(env: Any) -> bool:
    """Whether it copies itself in its own way, or has a patched method that steps the original."""
    bases = [base for base in type(env).__mro__[:-1] if base.__name__ != "EzPickle"]
    hooked = any(hook in vars(base) for base in bases for hook in _COPY_HOOKS)
    patched = (name for name in getattr(env, "__dict__", ()) if hasattr(type(env), name))
    return hooked or any(isinstance(vars(env)[name], FunctionType) for name in patched)


def _views_a_simulator(array: np.ndarray) -> bool:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.flags.writeable and not isinstance(array.base, bytes | memoryview | None)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _restore(env: Any, state: dict[str, Any]) -> None:
    vars(env).update(state)
