"""What a fit has to say besides its checks. None of it bears on the verdict."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any


class Remark(Enum):
    # What the estimate rests on, which is the reason if no check objects
    LIKELIHOOD = auto()
    SENSOR_MODEL = auto()
    INSTRUMENTS = auto()
    INSTRUMENTS_ONLY = auto()
    ADJUSTMENT = auto()
    GRAPH_ROUTE = auto()
    CLONE = auto()
    CONTEXTS = auto()
    NO_CONTEXT = auto()
    # Further assumptions
    SIMPLEST_IS_TRUE = auto()
    MODEL_IS_TRUE = auto()
    UNCONFOUNDED = auto()
    INERTIA_IS_REAL = auto()
    NETWORK_SUFFICES = auto()
    LINEAR_GAUSSIAN = auto()
    # What was done
    LEARNED_FIRST_STAGE = auto()
    LABELLED = auto()
    MATCHED_TRANSITIONS = auto()
    MATCHED_MOMENTS = auto()
    CHOSE_CLASS = auto()
    SKIPPED_IMAGES = auto()
    # Why `Auto` chose its method
    FOR_THE_EXPERT = auto()
    FOR_DECLARED_CONTEXT = auto()
    FOR_FOUND_CONTEXT = auto()
    FOR_POLICY_CLASS = auto()
    FOR_HIDDEN_STATE = auto()
    FOR_CONFOUNDED_GRAPH = auto()
    FOR_FEW_STATES = auto()
    FOR_THE_ENVIRONMENT = auto()
    FOR_FAILED_OFFLINE_FIT = auto()
    FOR_UNSEEN_STATES = auto()
    # Advice
    ASK_THE_EXPERT = auto()
    # Warnings
    NOT_MARKOV = auto()
    COPYCAT = auto()
    UNLISTED_INPUTS = auto()
    LARGE_CORRECTION = auto()
    NOISY_NETWORK_INPUTS = auto()
    SUBSAMPLED = auto()
    UNSETTABLE_ENV = auto()
    UNSIMULATED_ROUTE = auto()
    UNUSED_EXPERT = auto()
    UNUSED_POLICY = auto()
    UNMIXED_CHAIN = auto()
    CONTEXT_UNREVEALED = auto()
    NEEDS_MEMORY = auto()
    NOISE_LASTS = auto()
    WEAK_START = auto()
    # What kind of posterior it is
    CLUSTERED_T = auto()
    GAUSSIAN_AT_MAXIMUM = auto()
    GAUSSIAN_AT_MODE = auto()
    NUTS = auto()
    LAST_LAYER = auto()
    LAPLACE_LOGITS = auto()
    DIRICHLET_TABLE = auto()
    STUDENT_TABLE = auto()


class Note:
    """A remark, and the facts that its sentences need."""

    def __init__(self, remark: Remark, **facts: Any) -> None:
        self.remark, self.facts = remark, facts
