"""The default policy beside cloning in closed loop, on parts of real logs that it did not see."""

import sys
import warnings

import numpy as np
import pandas as pd

import causalseq as cs
from analyses import following
from analyses.common import write_table
from models import brake_light, lqg

SEEDS = 100


def held_out(name, demos):
    gap, chosen, squares, misses = f"replay_error[{demos.state_names[2]}]", [], [], []
    for training, test in following.folds(demos):
        fit = cs.fit(training)
        policies = {"clone": fit.bc, "default": fit.policy}
        table = cs.audit(test, policies, following.WINDOW)
        squares.append([*table[gap][:2] ** 2, table.attrs["windows"]])
        misses.append([following.gap_misses(policy, test) for policy in policies.values()])
        chosen.append(fit.audit.attrs["policy"])
    *squares, windows = np.transpose(squares)
    learned = np.sqrt(np.average(squares, axis=1, weights=windows))
    physical = [following.root_mean_square(each) for each in np.hstack(misses)]
    print(name, physical, learned, chosen, file=sys.stderr)
    shares = [f"{own / clone:.3f}" for clone, own in (physical, learned)]
    pairs = [f"{clone:.2f}, {own:.2f}" for clone, own in (physical, learned)]
    counts = pd.Series(chosen).value_counts().items()
    picks = "; ".join(f"`{policy}` × {count}" for policy, count in counts)
    return [name, pairs[0], shares[0], pairs[1], shares[1], picks]


def drivers():
    logs = {"NGSIM": following.ngsim()}
    logs |= {f"`fhwa_acc`, follower {i}": following.cruise_control(i) for i in range(1, 5)}
    logs |= {f"OpenACC, follower {i}": following.test_track(i) for i in range(2, 6)}
    columns = ["Log", "Simulated (m)", "Share", "`cs.audit` (m)", "Its share", "Chosen"]
    rows = [held_out(name, demos) for name, demos in logs.items()]
    write_table("replay", pd.DataFrame(rows, columns=columns), "drivers")


def ranking():
    rows, gain = [], np.asarray(lqg.K)
    for order in (1, 5, 10):
        model = lqg.model(order=order)
        cloned = cs.fit(model.demonstrate(20, 200, seed=SEEDS), cs.BC()).policy.gain
        policies = {
            share: lambda states, k=gain + share * (cloned - gain): states @ k.T
            for share in (0, 0.5, 1)
        }
        tables = [cs.audit(model.demonstrate(20, 200, seed=s), policies)[:3] for s in range(SEEDS)]
        ranked = [
            np.mean([table[column].is_monotonic_increasing for table in tables])
            for column in ("replay_error", "action_error")
        ]
        difference, low, high = np.transpose([t.iloc[2, -3:] for t in tables])
        covered = np.mean((low < difference.mean()) & (difference.mean() < high))
        rows.append([f"Lasts {order + 1} steps", *(f"{x:.0%}" for x in (*ranked, covered))])
    columns = ["Noise", "Ranked rightly by replay", "By one-step error", "Interval covers"]
    write_table("replay", pd.DataFrame(rows, columns=columns), "ranking")


def copycats():
    model = brake_light.model()
    demos, access = model.demonstrate(50, 200), {"env": model.env, "expert": model.expert}
    policies = {
        "Clone": cs.fit(demos, cs.BC()).policy,
        "DAgger": cs.fit(demos, cs.DAgger(), policy=cs.Tabular(), **access).policy,
    }
    table = cs.audit(model.demonstrate(20, 200, seed=1), policies)
    write_table("replay", table[["action_error", "copycat"]].reset_index(), "copycats")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in (drivers, ranking, copycats):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
