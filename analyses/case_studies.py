"""Car following on NGSIM, and the US interest rate: two logs with no known policy."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import causalseq as cs
from analyses import following
from analyses.common import shared_data, write_figure, write_table
from causalseq.data import select_episodes

FOLLOWING = cs.Graph.parse("""
    lead[t-1] -> lead[t]; {gap[t-1] lead[t-1] speed[t-1]} -> gap[t]
    {speed[t-1] accel[t-1]} -> speed[t]; {gap[t] speed[t] lead[t] u[t]} -> accel[t]
    u[t-1] -> u[t]; u [latent]; {gap speed} [deterministic]
""")


def rates(state):
    path = shared_data() / "us_macro" / "macrodata.csv"
    return cs.read(path, state=state, action="tbilrate", time=["year", "quarter"])


def table(fits, names, state):
    rows = []
    for label, fit in fits.items():
        print(f"--- {label}\n{fit}")
        gains = fit.summary().filter(like="coefficients", axis=0)
        shown = [f"{g.mean:.3f} ± {(g.high - g.low) / 2:.3f}" for g in gains.itertuples()]
        own = fit.audit.loc[fit.audit.attrs["policy"]]
        errors = [f"{own[column]:.2f}" for column in ("action_error", state) if column]
        rows.append([label, *shown, *[""] * (len(names) - len(shown)), *errors, f"`{fit.verdict}`"])
    errors = ["One-step error", "Gap in replay (m)"][: 1 + bool(state)]
    return pd.DataFrame(rows, columns=["Fit", *names, *errors, "Verdict"])


def car_following():
    demos = following.ngsim()
    fits = {"`BC`": cs.fit(demos, cs.BC())}
    fits |= {f"`DoubIL(lag={lag})`": cs.fit(demos, cs.DoubIL(lag)) for lag in (1, 10)}
    fits["`Auto`"] = cs.fit(demos)
    fits["`Dynamic(delay=10)`"] = cs.fit(demos, policy=cs.Dynamic(delay=10))
    speed, lead, _ = demos.state_names
    columns = {"speed": speed, "lead": lead, "accel": demos.action_names}
    fits["The leader as instrument"] = cs.fit(demos, cs.DoubIL(), graph=FOLLOWING, columns=columns)
    cars = table(fits, ["Own speed", "Leader's speed", "Gap"], "replay_error[gap]")
    write_table("case_studies", cars, "cars")
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    cs.plot.lags(fits["`DoubIL(lag=10)`"], ax=figure.subplots())
    write_figure("ngsim_lags", figure)


def unseen_drivers():
    """The README's picture."""
    figure = Figure(figsize=(8.6, 3.3), layout="constrained")
    window, everyone = figure.subplots(1, 2)
    errors = []
    for fold, (training, test) in enumerate(following.folds(following.ngsim())):
        fit = cs.fit(training)
        policies = {"causalseq": fit.policy, "Cloning": fit.bc}
        if not fold:
            cs.plot.replay(test, policies, window, state="gap")
        for driver in range(test.episodes):
            own = select_episodes(test, [driver])
            misses = (following.gap_misses(policy, own) for policy in policies.values())
            errors.append(list(map(following.root_mean_square, misses)))
    errors = np.array(sorted(errors, key=lambda pair: -pair[1]))
    drivers = np.arange(len(errors))
    everyone.vlines(drivers, *errors.T, color="#8b949c", linewidth=1)
    for values, line, marker in zip(errors.T, window.lines[1:], "os", strict=True):
        everyone.plot(drivers, values, marker, color=line.get_color(), markersize=5)
    window.legend(window.lines, ["The driver", *policies], frameon=False)
    window.set(xlabel="Seconds", ylabel="Gap to the leader (m)")
    window.set_title("A real driver that neither fit has seen", loc="left", size=11)
    everyone.set(xlabel="Each driver, held out", ylabel="Error in the gap (m)", xticks=[], ylim=0)
    wins = np.sum(errors[:, 0] < errors[:, 1])
    everyone.set_title(f"Nearer than cloning for {wins} of {len(errors)}", loc="left", size=11)
    everyone.spines[["top", "right"]].set_visible(False)
    write_figure("ngsim_replay", figure)


def interest_rate():
    demos = rates(["infl", "unemp"])
    auto = cs.fit(demos)
    smoothed = rates(cs.fit(demos, policy=cs.Linear()).diagnosis.suggested_state)
    fits = {
        "`BC`": cs.fit(demos, cs.BC()),
        "`DoubIL(lag=1)`": cs.fit(demos, cs.DoubIL(1)),
        "`Auto`": auto,
        "`BC`, suggested state": cs.fit(smoothed, cs.BC()),
        "`Auto`, suggested state": cs.fit(smoothed),
    }
    names = ["Inflation", "Unemployment", "Last rate"]
    write_table("case_studies", table(fits, names, None), "rates")


if __name__ == "__main__":
    car_following()
    unseen_drivers()
    interest_rate()
