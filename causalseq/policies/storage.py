"""Policies and posterior draws as JSON and plain arrays, with no pickle."""

from __future__ import annotations

import dataclasses
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from causalseq.errors import InputError

_KINDS: dict[str, type[Stored]] = {}


class Stored:
    """A dataclass that a saved run can hold, declared as `class X(Stored, kind="linear/draws")`.

    A kind and its field names are part of the saved format. The kind's first word is the module
    of `causalseq.policies` that defines it. A field holds arrays, JSON values, other stored
    objects, and tuples or string-keyed dictionaries of those.
    """

    _kind: ClassVar[str | None] = None

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._kind = kind
        if kind:
            _KINDS[kind] = cls

    def _saved(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    @classmethod
    def _restored(cls, fields: dict[str, Any], like: Any) -> Self:
        """Undo `_saved`. `like` is the network that the user passed to `load`, if any."""
        return cls(**fields)


def pack(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, with its arrays moved into `arrays` under keys that begin with `name`."""
    if isinstance(value, Stored):
        if value._kind is None:
            raise InputError(f"A {type(value).__name__} cannot be saved: it is not a fitted kind.")
        return {"kind": value._kind, **pack(value._saved(), name, arrays)}
    if isinstance(value, dict):
        return {"fields": {key: pack(item, f"{name}.{key}", arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [pack(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__array__"):
        arrays[name] = np.asarray(value)
        return {"array": name}
    return value


def unpack(record: Any, arrays: Any, like: Any = None) -> Any:
    """Undo `pack`. Lists come back as tuples."""
    if isinstance(record, list):
        return tuple(unpack(item, arrays, like) for item in record)
    if not isinstance(record, dict):
        return record
    if "array" in record:
        return arrays[record["array"]]
    fields = {key: unpack(item, arrays, like) for key, item in record["fields"].items()}
    if "kind" not in record:
        return fields
    import_module(f"causalseq.policies.{record['kind'].partition('/')[0]}")
    return _KINDS[record["kind"]]._restored(fields, like)
