"""The report's terms and numbers, for a reader who knows control and not causal inference."""

from __future__ import annotations

import math

HEADLINES = {
    "identified": "The log pins the expert's policy down.",
    "weak": "The log says too little. Do not rely on this policy yet.",
    "contradicted": "The log contradicts what this fit assumes. Do not rely on this policy.",
    "unidentified": "This log cannot tell what the expert's policy is. Do not rely on this one.",
    None: "The log alone cannot vouch for this policy. Test it before you rely on it.",
}


MEASURES = {
    "kappa": "How much the instruments magnify noise. 1 is ideal.",
    "strength": "How clearly the instruments move the least moved direction. More is better.",
    "epsilon": "The squared error that the network left in its own training objective.",
    "delta": "The squared error that comes from simulating the states imperfectly.",
    "game_value": "How much of the residual the instruments still predict, squared. 0 is ideal.",
    "cloned_value": "The same for the cloned network.",
    "held_out_error": "The RMS distance from logged actions that were not fitted, noise included.",
    "held_out_accuracy": "The share of held-out choices that the policy thinks likeliest.",
    "labels": "How many times the expert was asked.",
    "distance_before": "How far the policy's runs were from the log before it learned by acting.",
    "distance": "How far the policy's runs are from the log. 0 is ideal.",
    "contexts": "How many hidden situations the expert was found to tell apart.",
    "coverage": "The share of a learner's likely mistakes whose outcome the data show.",
    "revealed": "The belief in the true situation that the states give by an episode's end.",
}

LATENT_ROLES = {
    "decision": "what the expert meant to do",
    "shock": "noise that nobody recorded",
    "true state": "the true state, which the sensor reads",
    "offset": "a constant of each episode",
    "integral": "the sum of the states that the expert has seen",
}


def number(value: float, digits: int = 3) -> str:
    """A figure to some significant digits, with a true minus sign."""
    if math.isnan(value):
        return "none"
    text = f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value + 0:.{digits}g}"
    return text.replace("inf", "∞").replace("-", "−")


def span(ends: tuple[float | None, float | None], digits: int = 3) -> str:
    """An interval, with digits enough to show its width. None is an unbounded end."""
    low = -math.inf if ends[0] is None else ends[0]
    high = math.inf if ends[1] is None else ends[1]
    width, size = high - low, max(abs(low), abs(high))
    # Rounding moves an end by at most a sixth of the width.
    needed = (
        math.floor(math.log10(size)) + 1 - math.floor(math.log10(width / 3))
        if 0 < width < math.inf
        else 0
    )
    enough = min(max(digits, needed), 7)
    return f"{number(low, enough)} to {number(high, enough)}"


def sentence(text: str) -> str:
    """With a capital. Unlike `str.capitalize`, it leaves names and acronyms alone."""
    return text[:1].upper() + text[1:]
