"""Car-following logs, and a physical simulation of the follower that shares no code with replay."""

import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import shared_data
from causalseq.data import select_episodes

STEP, WINDOW, STRETCHES = 0.1, 200, 32
DRIVER = ["follower_speed(m/s)", "leader_speed(m/s)", "gap"]


def ngsim(data=None, marked=True):
    return cs.read(
        (data or shared_data()) / "ngsim" / "NGSIM.csv",
        state=DRIVER,
        action="follower_acc(m/s^2)",
        episode="trajectory_number",
        time="Time",
        derive={"gap": "`leader_position(m)` - `follower_position(m)`"},
        exogenous=DRIVER[1] if marked else None,
    )


def cruise_control(follower):
    """One run, cut into stretches, less those with a standstill."""
    frame = pd.read_csv(shared_data() / "fhwa_acc" / "data_example.csv")
    frame["stretch"] = np.arange(len(frame)) * STRETCHES // len(frame)
    slowest = frame.filter(like="Speed").min(axis=1).groupby(frame["stretch"]).transform("min")
    return _platoon(frame[slowest > 1], follower)


def test_track(follower):
    """OpenACC's one run, cut into stretches that are each a window long."""
    frame = pd.read_csv(shared_data() / "openacc" / "handling_part40.csv", skiprows=5)
    frame["stretch"] = np.arange(len(frame)) // (WINDOW + 2)
    whole = frame[f"IVS{follower}"].notna().groupby(frame["stretch"]).transform("all")
    return _platoon(frame[whole], follower)


def _platoon(frame, follower):
    own, lead = f"Speed{follower + 1}", f"Speed{follower}"
    return cs.Demonstrations.from_frame(
        frame,
        state=[own, lead, f"IVS{follower}"],
        action="accel",
        derive={"accel": f"rate({own})"},
        episode="stretch",
        time="Time",
        exogenous=lead,
    )


def folds(demos):
    """Four times: the log less every fourth episode, and those episodes."""
    for fold in range(4):
        held = np.arange(demos.episodes) % 4 == fold
        yield tuple(select_episodes(demos, np.flatnonzero(part)) for part in (~held, held))


def gap_misses(policy, demos):
    """How far the gap is from the logged one at each step, as the policy follows the leader."""
    misses = []
    for episode in range(demos.episodes):
        log = demos.states[demos.episode == episode]
        for start in range(0, len(log) - WINDOW, WINDOW):
            agent, speed, miss = policy.start(), log[start, 0], 0.0
            for state in log[:start]:
                agent(state)
            for logged_speed, lead, gap in log[start : start + WINDOW]:
                push = agent([speed, lead, gap + miss])[0]
                speed, miss = speed + STEP * push, miss + STEP * (logged_speed - speed)
                misses.append(miss)
    return np.array(misses)


def root_mean_square(values):
    return float(np.sqrt(np.mean(np.square(values))))
