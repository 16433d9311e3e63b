"""What the tests of replay share."""

import numpy as np

from tests import plant


def true_plant(states, actions):
    return states @ plant.A.T + actions @ plant.B.T


def line(gain):
    return lambda states: states @ np.transpose(gain)


class Foreign:
    """Another library's policy: `start` takes no arguments, and nothing else can be seen."""

    def __init__(self, start):
        self.start = start


def smooth(inertia, delay=0):
    def start():
        seen, last = [], [0.0]

        def agent(state):
            seen.append(state)
            push = plant.K @ seen[max(len(seen) - 1 - delay, 0)]
            last[0] = inertia * last[0] + (1 - inertia) * push
            return last[0]

        return agent

    return Foreign(start)


def by_hand(policy, states, actions, steps, step=true_plant):
    """Each state's root mean square error in replay, one window and one step at a time."""
    misses = []
    for logged, taken in zip(states, actions, strict=True):
        jolts = logged[1:] - step(logged[:-1], taken[:-1])
        for first in range(0, len(logged) - steps + 1, steps):
            agent, now = policy.start(), logged[first]
            for earlier in logged[:first]:
                agent(earlier)
            for t in range(first, min(first + steps, len(jolts))):
                now = step(now[None], np.reshape(agent(now), (1, -1)))[0] + jolts[t]
                misses.append(now - logged[t + 1])
    return np.sqrt(np.mean(np.square(misses), axis=0))
