"""Filling a sentence with facts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from string import Formatter
from typing import Any

from causalseq.diagnosis.explanation import Explanation
from causalseq.phrases import counted, listed
from causalseq.stats.route import Route

# A template for `str.format`, or a function that takes the facts by keyword.
Sentence = str | Callable[..., str]


class _Filler(Formatter):
    """Adds the format `steps`, and words explanations, routes and sequences."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "steps":
            return steps(value)
        return format(value, format_spec) if format_spec else described(value)


def filled(sentence: Sentence, facts: Mapping[str, Any]) -> str:
    return sentence(**facts) if callable(sentence) else _Filler().format(sentence, **facts)


def steps(count: int) -> str:
    return "one step" if count == 1 else f"{count} steps"


def described(value: Any) -> str:
    match value:
        case Explanation():
            return " and ".join(_parts(value)) or "no confounding"
        case Route(given=given) if value.is_regression:
            plain = "plain regression (behavioural cloning)"
            return f"adjustment for {listed(given, 4)}" if given else plain
        case Route(instruments=instruments, given=given):
            held = f" given {listed(given, 4)}" if given else ""
            return f"the instruments {listed(instruments, 4)}{held}"
        case [*names]:
            return listed(names)
    return str(value)


def _parts(explanation: Explanation) -> Iterator[str]:
    noise, habits = explanation.noise, explanation.habits
    if habits.delays:
        low, high = min(filter(None, habits.delays)), max(habits.delays)
        late = f"{low} to {high} steps" if low < high else counted(high, "step")
        yield f"an expert who reacts {late} late"
    if habits.inertia:
        yield "an expert with inertia"
    if explanation.sensor:
        yield "a noisy sensor"
    if noise.offset:
        yield "an offset in each episode"
    if noise.autoregressive and noise.order:
        yield f"noise that fades gradually (ARMA({noise.autoregressive}, {noise.order}))"
    elif noise.autoregressive:
        yield f"noise that fades gradually (AR({noise.autoregressive}))"
    elif noise.order:
        yield f"noise that lasts {noise.order + 1} steps"
