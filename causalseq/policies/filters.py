"""Acting on a belief about what the expert sees, whether a model gives it or it was learned."""

from typing import Any, Protocol


class Filter(Protocol):
    """A pytree that tracks hypotheses. A state or an action comes with whether it is known."""

    def propose(self, memory: Any, state: Any) -> tuple[Any, Any]:
        """Each hypothesis's probability, and the expert's action, or its distribution, under it."""

    def update(self, memory: Any, state: Any, action: Any) -> Any:
        """The memory after the step."""


def filter_step(choose: Any, tracker: Filter, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    """A `Controller`'s step. `choose(weights, actions, key)` turns the proposal into an action."""
    action = choose(*tracker.propose(memory, (state, True)), key)
    return tracker.update(memory, (state, True), (action, True)), action
