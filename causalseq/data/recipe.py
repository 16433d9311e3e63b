"""The arguments that say how a log's columns become demonstrations."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from causalseq.data.checks import names_of
from causalseq.data.expressions import mentioned, split_lag
from causalseq.data.labels import declared_labels
from causalseq.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """The arguments of `read`, in one form. Whatever is empty is left to the source."""

    state: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    episode: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    derive: Mapping[str, str] = field(default_factory=dict)
    discrete: bool | tuple[Any, ...] | None = None
    encoding: str | None = None
    decimal: str | None = None

    @classmethod
    def of(
        cls,
        state: Any = None,
        action: Any = None,
        episode: Any = None,
        time: Any = None,
        extra: Any = None,
        derive: Any = None,
        discrete: Any = None,
        encoding: Any = None,
        decimal: Any = None,
    ) -> "Recipe":
        """Check the arguments as the user gave them."""
        derive = {} if derive is None else derive
        if not isinstance(derive, Mapping) or not all(
            isinstance(text, str) and text.strip() for pair in derive.items() for text in pair
        ):
            raise InputError(
                'derive must map names to expressions, as in {"accel": "rate(speed)"}, '
                f"not {derive!r}."
            )
        if decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(
                f"encoding {encoding!r} is unknown. Common ones are utf-8, cp1252 and utf-16."
            ) from None
        return cls(
            state=names_of("state", state),
            action=names_of("action", action),
            episode=names_of("episode", episode),
            time=names_of("time", time),
            extra=names_of("extra", extra),
            derive={name.strip(): text for name, text in derive.items()},
            discrete=None if discrete is None else declared_labels(discrete) or bool(discrete),
            encoding=encoding,
            decimal=decimal,
        )

    def completed(self, source: "Recipe") -> "Recipe":
        """This recipe, with the source's own roles wherever it names none."""
        discrete = self.discrete
        if self.action in ((), source.action) and discrete in (None, True):
            discrete = source.discrete or discrete
        return replace(
            self,
            state=self.state or source.state,
            action=self.action or source.action,
            episode=self.episode or source.episode,
            time=self.time or source.time,
            discrete=discrete,
        )

    def mentioned(self) -> set[str]:
        """Every name that may be a column's, by which a header is recognised."""
        names = {*self.state, *self.action, *self.episode, *self.time, *self.extra}
        names |= {split_lag(name)[0] for name in names}
        return names.union(*map(mentioned, self.derive.values()))

    def record(self) -> dict[str, Any]:
        """The recipe as JSON holds it. `Recipe.of(**record)` restores it."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
