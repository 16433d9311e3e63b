"""The problem at a glance: cloning a disturbed controller's log learns another controller."""

import numpy as np
from matplotlib.figure import Figure

import causalseq as cs
from analyses.common import write_figure
from models import lqg

STEP = 0.1  # seconds
EXPERT = {"color": "#22303c", "linewidth": 5, "alpha": 0.3}
CLONED = {"color": "#d9730d", "linewidth": 2, "linestyle": (0, (4, 1.5))}
FITTED = {"color": "#1668b3", "linewidth": 2}


def expert(states):
    return states @ np.asarray(lqg.K).T


def positions(policy, steps=100):
    """The undisturbed closed loop, let go at position 1."""
    states = [np.array([1.0, 0.0])]
    for _ in range(steps):
        states.append(np.asarray(lqg.A) @ states[-1] + np.asarray(lqg.B) @ policy(states[-1]))
    return np.array(states)[:, 0]


def main():
    demos = lqg.model(order=5).demonstrate(episodes=20, steps=200)
    fit = cs.fit(demos)
    print(fit)

    figure = Figure(figsize=(8.6, 3.3), layout="constrained")
    learned, run = figure.subplots(1, 2)
    near = np.abs(demos.states[:, 0]) < 0.2
    learned.plot(demos.states[near, 1], demos.actions[near], ".", color="#8b949c", ms=4, mew=0)
    sweep = np.array([[0.0, -1.5], [0.0, 1.5]])
    for name, policy, style in (
        ("The expert", expert, EXPERT),
        ("Behavioural cloning", fit.bc, CLONED),
        ("causalseq, from the same log", fit.policy, FITTED),
    ):
        learned.plot(sweep[:, 1], policy(sweep), **style)
        response = positions(policy)
        run.plot(STEP * np.arange(len(response)), response, label=name, **style)
    learned.set(xlabel="Velocity", ylabel="Action, near position 0", xlim=(-1.5, 1.5), ylim=(-6, 6))
    learned.set_title("Cloning fits the log, and misses the expert", loc="left", size=11)
    run.set(xlabel="Seconds", ylabel="Position")
    run.set_title("So the cloned controller rings", loc="left", size=11)
    run.legend(frameon=False)
    for ax in (learned, run):
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(nbins=6)
    write_figure("problem", figure)


if __name__ == "__main__":
    main()
