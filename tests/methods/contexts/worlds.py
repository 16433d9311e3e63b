"""Small worlds with a hidden context, written without the library."""

import gymnasium as gym
import numpy as np

import causalseq as cs


def bandit_arrays(episodes=100, steps=60, arms=4, error=0.15, noise=0.2, seed=0, switch=False):
    random = np.random.default_rng(seed)
    right = random.integers(arms, size=(episodes, 1 + switch)).repeat(steps // (1 + switch), 1)
    wrong = (right + random.integers(1, arms, size=right.shape)) % arms
    pulls = np.where(random.random(right.shape) < error, wrong, right)
    signals = (pulls == right) ^ (random.random(right.shape) < noise)
    return np.pad(signals[:, :-1], [(0, 0), (1, 0)]).astype(float), pulls


def bandit_log(*sizes, **settings):
    arrays = bandit_arrays(*sizes, **settings)
    return cs.Demonstrations.from_arrays(*arrays, state="s", discrete=True)


class Bandit(gym.Env):
    """Its rewards are NaN and its `info` is empty: `right` is for the tests alone."""

    def __init__(self, arms=4, noise=0.2, first=0):
        self.observation_space = gym.spaces.Discrete(2)
        self.action_space, self.noise = gym.spaces.Discrete(arms, start=first), noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right = self.action_space.start + self.np_random.integers(self.action_space.n)
        return 0, {}

    def step(self, action):
        signal = (action == self.right) ^ (self.np_random.random() < self.noise)
        return int(signal), np.nan, False, False, {}


def late_rate(policy, env, episodes=60, steps=80):
    rights = []
    for seed in range(episodes):
        agent, (state, _) = policy.start(seed + 1000), env.reset(seed=seed)
        for step in range(steps):
            action = agent(state)
            state = env.step(action)[0]
            rights += [action == env.right] * (step >= steps // 2)
    return np.mean(rights)


def corridor_log(seed, episodes=100, steps=30):
    """The expert walks toward a hidden end of nine cells, so its position also shows that end."""
    random = np.random.default_rng(seed)
    end = random.integers(2, size=(episodes, 1))
    actions, cues = (end ^ (random.random((episodes, steps)) < wrong) for wrong in (0.075, 0.3))
    places = [np.full(episodes, 4)]
    for action in actions.T[:-1]:
        places.append(np.clip(places[-1] + 2 * action - 1, 0, 8))
    states = np.dstack([np.transpose(places), cues]).astype(float)
    return cs.Demonstrations.from_arrays(states, actions, discrete=True)


def tracking_log(gains, targets, noise=1.0, lasting=0, episodes=40, steps=100, seed=0):
    """`x += 0.3 a`, under `a = gain (x - target) + noise`. The column h hints at the target."""
    random = np.random.default_rng(seed)
    context = np.arange(episodes) % len(targets)
    gain, target = np.array(gains)[context], np.array(targets)[context]
    shocks = noise * random.normal(size=(episodes, steps + 1))
    shocks = shocks[:, 1:] + lasting * shocks[:, :-1]
    x, rows = 2 * random.normal(size=episodes), []
    for shock in shocks.T:
        action = gain * (x - target) + shock
        rows.append([x, target + 3 * random.normal(size=episodes), action])
        x = x + 0.3 * action
    rows = np.transpose(rows, (2, 0, 1))
    return cs.Demonstrations.from_arrays(rows[..., :2], rows[..., 2], state=["x", "h"], action="a")


def logit_log(logit, seed=0):
    """A choice of two by `logit(x, side, time)`. The second state column hints at the side."""
    random = np.random.default_rng(seed)
    side, x = np.arange(60)[:, None] % 2 * 2 - 1, random.normal(size=(60, 50))
    actions = logit(x, side, np.arange(50) / 50) + random.logistic(size=x.shape) > 0
    states = np.dstack([x, side + 2 * random.normal(size=x.shape)])
    return cs.Demonstrations.from_arrays(states, actions.astype(int), discrete=True)
