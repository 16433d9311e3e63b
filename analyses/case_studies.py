"""Car following on NGSIM, and the US interest rate: two logs with no known policy."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import causalseq as cs
from analyses.common import shared_data, write_figure, write_table

DRIVER = ["follower_speed(m/s)", "leader_speed(m/s)", "gap"]
FOLLOWING = cs.Graph.parse("""
    lead[t-1] -> lead[t]; {gap[t-1] lead[t-1] speed[t-1]} -> gap[t]
    {speed[t-1] accel[t-1]} -> speed[t]; {gap[t] speed[t] lead[t] u[t]} -> accel[t]
    u[t-1] -> u[t]; u [latent]; {gap speed} [deterministic]
""")


def drives(state):
    return cs.read(
        shared_data() / "ngsim" / "NGSIM.csv",
        state=state,
        action="follower_acc(m/s^2)",
        episode="trajectory_number",
        time="Time",
        derive={"gap": "`leader_position(m)` - `follower_position(m)`"},
    )


def rates(state):
    path = shared_data() / "us_macro" / "macrodata.csv"
    return cs.read(path, state=state, action="tbilrate", time=["year", "quarter"])


def table(fits, names):
    rows = []
    for label, fit in fits.items():
        print(f"--- {label}\n{fit.diagnosis.reason}\n{fit.diagnosis.advice}")
        gains = fit.summary().filter(like="coefficients", axis=0)
        shown = [f"{g.mean:.3f} ± {(g.high - g.low) / 2:.3f}" for g in gains.itertuples()]
        residual = (fit.demos.actions - fit.policy.predict(fit.demos))[:, 0]
        follows = (np.diff(fit.demos.step) == 1) & (np.diff(fit.demos.episode) == 0)
        now, before = pd.Series(residual[1:][follows]), pd.Series(residual[:-1][follows])
        memory = f"{now.corr(before):.2f}"
        rows.append([label, *shown, *[""] * (len(names) - len(shown)), memory, f"`{fit.verdict}`"])
    return pd.DataFrame(rows, columns=["Fit", *names, "Residual autocorrelation", "Verdict"])


def strays(fit, steps=200):
    """How far, in metres, a follower under this policy leaves the logged gap within 20 seconds."""
    misses, demos = [], fit.demos
    for episode in range(demos.episodes):
        log = demos.states[demos.episode == episode]
        for start in range(0, len(log) - steps, steps // 2):
            agent, (speed, lead, gap) = fit.policy.start(), log[start]
            for _, next_lead, logged in log[start + 1 : start + steps + 1]:
                push = agent([speed, lead, gap])[0]
                speed, lead, gap = speed + 0.1 * push, next_lead, gap + 0.1 * (lead - speed)
                misses.append(gap - logged)
    return f"{np.sqrt(np.mean(np.square(misses))):.2f}"


def car_following():
    demos = drives(DRIVER)
    auto = cs.fit(demos)
    fits = {"`BC`": cs.fit(demos, cs.BC())}
    fits |= {f"`DoubIL(lag={lag})`": cs.fit(demos, cs.DoubIL(lag)) for lag in (1, 10)}
    fits["`Auto`"] = auto
    fits["`Dynamic(delay=10)`"] = cs.fit(demos, policy=cs.Dynamic(delay=10))
    columns = {"speed": DRIVER[0], "lead": DRIVER[1], "accel": demos.action_names}
    fits["The leader as instrument"] = cs.fit(demos, graph=FOLLOWING, columns=columns)
    cars = table(fits, ["Own speed", "Leader's speed", "Gap"])
    cars.insert(4, "Strays by (m)", list(map(strays, fits.values())))
    write_table("case_studies", cars, "cars")
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    cs.plot.lags(fits["`DoubIL(lag=10)`"], ax=figure.subplots())
    write_figure("ngsim_lags", figure)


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
    write_table("case_studies", table(fits, ["Inflation", "Unemployment", "Last rate"]), "rates")


if __name__ == "__main__":
    car_following()
    interest_rate()
