"""BC, DoubIL and ResiduIL in plain PyTorch, with the settings that Swamy et al. (2022) released.

The networks are 256×256, and each method takes 50,000 steps on batches of 128 with the previous
state as its instrument. Arrays are (episode, step, dim).
"""

import torch
from torch import nn

STEPS, BATCH = 50_000, 128


def network(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, outputs)
    )


def batches(*arrays):
    flat = [torch.tensor(array, dtype=torch.float32).flatten(0, 1) for array in arrays]
    for _ in range(STEPS):
        rows = torch.randint(len(flat[0]), (BATCH,))
        yield [array[rows] for array in flat]


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def clone(states, actions):
    policy = network(states.shape[-1], actions.shape[-1])
    optimiser = torch.optim.Adam(policy.parameters(), lr=3e-4, weight_decay=1e-3, fused=True)
    for state, action in batches(states, actions):
        descend(optimiser, (policy(state) - action).square().mean())
    return policy


def doubil(states, actions, cloned, dynamics):
    """Each of the loss's two factors averages two simulated states."""
    policy = network(states.shape[-1], actions.shape[-1])
    optimiser = torch.optim.Adam(policy.parameters(), lr=3e-4, weight_decay=1e-3, fused=True)
    spread = float((actions - as_numpy(cloned)(states)).std())
    for before, action in batches(states[:, :-1], actions[:, 1:]):
        with torch.no_grad():
            drawn = dynamics(before, cloned(before) + spread * torch.randn(4, *action.shape))
            miss = policy(drawn[:2]).mean(0) - action
        descend(optimiser, (miss * (policy(drawn[2:]).mean(0) - action)).mean())
    return policy


def residuil(states, actions):
    policy, critic = (network(states.shape[-1], actions.shape[-1]) for _ in range(2))
    players = [OptimisticAdam(player) for player in (policy, critic)]
    for before, state, action in batches(states[:, :-1], states[:, 1:], actions[:, 1:]):
        guess, residual = critic(before), action - policy(state)
        descend(players[0], (2 * residual * guess.detach() + 0.05 * residual.square()).mean())
        with torch.no_grad():
            residual = action - policy(state)
        descend(players[1], (guess.square() - 2 * residual * guess).mean() + 1e-3 * guess.norm())
    return policy


class OptimisticAdam:
    """Twice this step's Adam update less the last step's, with no momentum."""

    def __init__(self, module, rate=5e-5, memory=0.01, decay=1e-3):
        self.zero_grad, self.rate, self.memory, self.decay = module.zero_grad, rate, memory, decay
        self.slots = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in module.parameters()]

    @torch.no_grad()
    def step(self):
        for weight, square, previous in self.slots:
            gradient = weight.grad.add(weight, alpha=self.decay * (weight.ndim > 1))
            square.mul_(self.memory).addcmul_(gradient, gradient, value=1 - self.memory)
            weight.add_(previous, alpha=self.rate)
            torch.div(gradient, square.sqrt().add_(1e-8), out=previous)
            weight.sub_(previous, alpha=2 * self.rate)


def as_numpy(policy):
    return lambda states: policy(torch.tensor(states, dtype=torch.float32)).detach().numpy()
