"""One account of why a log's residuals are not white."""

from __future__ import annotations

from dataclasses import dataclass, replace

from causalseq.data import Demonstrations
from causalseq.inference.arma import Noise
from causalseq.inference.routes import Term


@dataclass(frozen=True)
class Explanation:
    """The noise's shape, and what the expert reads if that is not just the present state.

    Attributes:
        delays: How late the expert reacts to each state column; empty for not at all.
        inertia: Whether each action also follows its own last value.
    """

    noise: Noise = Noise()  # noqa: RUF009 (it is frozen)
    delays: tuple[int, ...] = ()
    inertia: bool = False

    @property
    def reads_past(self) -> bool:
        return self.inertia or bool(self.delays)

    @property
    def size(self) -> int:
        """How many parameters each action needs beyond a plain regression's."""
        return self.noise.size + self.inertia + bool(self.delays)

    @property
    def finite(self) -> bool:
        """Whether old enough states are instruments."""
        return self.size == self.noise.order

    def with_order(self, order: int) -> Explanation:
        return replace(self, noise=replace(self.noise, order=order))

    def nests(self, other: Explanation) -> bool:
        reads = self.inertia >= other.inertia and other.delays in ((), self.delays)
        return reads and self.noise.nests(other.noise)

    def state(self, demos: Demonstrations) -> tuple[str, ...]:
        """The `state=` that holds all that this expert reads."""
        delays = self.delays or [0] * len(demos.state_names)
        names = [str(Term(*pair)) for pair in zip(demos.state_names, delays, strict=True)]
        names += [str(Term(name, 1)) for name in demos.action_names if self.inertia]
        return tuple(dict.fromkeys(names))

    def __str__(self) -> str:
        noise, parts = self.noise, []
        if self.delays:
            low, high = min(filter(None, self.delays)), max(self.delays)
            steps = f"{low} to {high} steps" if low < high else f"{high} step{'s' * (high > 1)}"
            parts.append(f"an expert who reacts {steps} late")
        if self.inertia:
            parts.append("an expert with inertia")
        if noise.offset:
            parts.append("an offset in each episode")
        if noise.autoregressive:
            orders = (
                f"{noise.autoregressive}, {noise.order}" if noise.order else noise.autoregressive
            )
            parts.append(f"noise that fades gradually (AR{'MA' * bool(noise.order)}({orders}))")
        elif noise.order:
            parts.append(f"noise that lasts {noise.order + 1} steps")
        return " and ".join(parts) or "no confounding"
