"""One policy of each kind with memory or discrete actions, with random weights, and its log."""

import numpy as np

import causalseq as cs
from causalseq.policies.tabular import StateIndex
from causalseq.training.coding import Coding
from causalseq.training.learners import Dense, Gated, Lookup

LABELS = [0, 2, 3]
CLASSES = [cs.Linear(history=2), cs.MLP(width=4, history=1), cs.Recurrent(4), cs.Tabular()]
KINDS = [(shape, discrete) for shape in CLASSES for discrete in (False, True)]
KINDS += [(cs.Linear(), True), (cs.MLP(width=4), True)]


def log(discrete, labels=LABELS):
    random = np.random.default_rng(0)
    states = 100 + random.integers(3, size=(4, 12, 2))
    actions = random.choice(labels, (4, 12)) if discrete else random.normal(5, 2, (4, 12, 2))
    return cs.Demonstrations.from_arrays(states, actions, discrete=discrete)


def learner_and_coding(shape, demos):
    random, coding = np.random.default_rng(1), Coding.of(demos, shape, online=True)
    width, size = coding.inputs().shape[1], coding.sizes[1]

    def layer(inputs, outputs):
        return random.normal(0, 0.3, (inputs, outputs)), random.normal(0, 0.3, outputs)

    if isinstance(shape, cs.Tabular):
        index = StateIndex.of(demos.states)
        outputs = random.normal(size=(len(index.states) + 1, size))
        return Lookup.of(coding, index, outputs, 32), coding
    if isinstance(shape, cs.Recurrent):
        learner = Gated.of(coding, layer(*coding.sizes), random)
        learner.weights["readout"] += random.normal(size=(shape.width, size))
        learner.weights["direct"] += random.normal(0, 0.3, (width, size))
        return learner, coding
    if isinstance(shape, cs.MLP):
        return Dense.of(coding, [layer(width, 4), layer(width + 4, size)]), coding
    return Dense.of(coding, [layer(width, size)]), coding


def policy(shape, demos):
    learner, coding = learner_and_coding(shape, demos)
    return learner.policy(coding)
