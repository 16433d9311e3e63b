"""The arguments that say how a log's columns become demonstrations."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from causalseq.data.checks import names_of
from causalseq.data.expressions import mentioned, split_lag
from causalseq.data.labels import declared_labels, plain
from causalseq.errors import InputError

_NAMING = ("state", "action", "episode", "time", "extra", "exogenous", "group", "categorical")


@dataclass(frozen=True)
class Recipe:
    """The arguments of `read`, in one form. Whatever is empty is left to the source.

    `levels` is no argument: it holds the labels that each categorical column was found to have.
    """

    state: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    episode: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    derive: Mapping[str, str] = field(default_factory=dict)
    discrete: bool | tuple[Any, ...] | None = None
    encoding: str | None = None
    decimal: str | None = None
    exogenous: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    where: str | None = None
    missing: tuple[Any, ...] = ()
    categorical: tuple[str, ...] = ()
    header: bool = True
    levels: Mapping[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, **given: Any) -> "Recipe":
        """Check the arguments as the user gave them."""
        typed = cls(**{name: value for name, value in given.items() if value is not None})
        derive, decimal, encoding, where = typed.derive, typed.decimal, typed.encoding, typed.where
        if not isinstance(derive, Mapping) or not all(
            isinstance(text, str) and text.strip() for pair in derive.items() for text in pair
        ):
            raise InputError(
                'derive must map names to expressions, as in {"accel": "rate(speed)"}, '
                f"not {derive!r}."
            )
        if not (where is None or (isinstance(where, str) and where.strip())):
            raise InputError(
                f'where must be a condition as text, such as "mode == 1", not {where!r:.60}.'
            )
        if not isinstance(typed.header, bool | np.bool_):
            raise InputError(
                f"header must be True or False, not {typed.header!r}. The header's row is found "
                "by the columns that you name."
            )
        if decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(
                f"encoding {encoding!r} is unknown. Common ones are utf-8, cp1252 and utf-16."
            ) from None
        names: dict[str, Any] = {role: names_of(role, getattr(typed, role)) for role in _NAMING}
        if len(names["group"]) > 1:
            raise InputError("group must be one column's name, such as the driver's.")
        discrete = typed.discrete
        return replace(
            typed,
            **names,
            derive={name.strip(): text for name, text in derive.items()},
            discrete=None if discrete is None else declared_labels(discrete) or bool(discrete),
            missing=_codes(typed.missing),
            header=bool(typed.header),
            levels={name: list(labels) for name, labels in dict(typed.levels).items()},
        )

    def completed(self, source: "Recipe") -> "Recipe":
        """This recipe, with the source's own roles wherever it names none."""
        return replace(
            self,
            state=self.state or source.state,
            action=self.action or source.action,
            episode=self.episode or source.episode,
            time=self.time or source.time,
        )

    def mentioned(self) -> set[str]:
        """Every name that may be a column's, by which a header is recognised."""
        names = {name for role in _NAMING for name in getattr(self, role)}
        names |= {split_lag(name)[0] for name in names}
        return names.union(*map(mentioned, [*self.derive.values(), self.where or ""]))

    def record(self) -> dict[str, Any]:
        """The recipe as JSON holds it. `Recipe.of(**record)` restores it."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}


def _codes(missing: Any) -> tuple[Any, ...]:
    if isinstance(missing, Mapping):
        raise InputError(
            "missing must list the codes, as in [-9999], and they apply to every column. For one "
            'column alone, use where="gap != -9999".'
        )
    single = isinstance(missing, str) or not np.iterable(missing)
    codes = map(plain, [missing] if single else missing)
    # JSON has no infinity, and would spell 1e30 out in full.
    return tuple(c if isinstance(c, str) or abs(c) < 1e15 else str(float(c)) for c in codes)
