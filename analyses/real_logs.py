"""Every real log, from the command line to a report."""

import shlex
import sys
import tempfile
from pathlib import Path

import pandas as pd

from analyses.common import command, shared_data, write_table

OPTIONS = {
    "ngsim/NGSIM.csv": "--derive 'gap=`leader_position(m)` - `follower_position(m)`' "
    "--state 'follower_speed(m/s)' 'leader_speed(m/s)' gap --action 'follower_acc(m/s^2)' "
    "--episode trajectory_number --time Time --exogenous 'leader_speed(m/s)'",
    "openacc/handling_part40.csv": "--derive 'accel=rate(Speed6)' --state Speed6 Speed5 IVS5 "
    "--action accel --time Time --exogenous Speed5",
    "fhwa_acc/data_example.csv": "--derive 'accel=rate(Speed2)' --state Speed2 Speed1 IVS1 "
    "--action accel --time Time --exogenous Speed1",
    "us_macro/macrodata.csv": "--state infl unemp --action tbilrate --time year quarter",
    "dryer/dryer.csv": "--state JacketTemperature DryerTemperatureSP --action JacketTemperatureSP "
    "--episode batch_id --time ClockTime",
    "tennessee_eastman/d00_rows.dat": "--no-header --state c12 --action c48",
    "bandit_pst/rlddm_data.csv": "--state 'response[t-1]' 'feedback[t-1]' --action response "
    "--discrete --episode subj_idx cond --time trial",
    "lerobot_v21_g1": "",
    "lerobot_v3_g1": "",
    "lerobot_v3_rebot": "",
    "minari/pendulum-box-v0": "",
    "minari/cartpole-dict-v0": "",
    "d4rl_style_push_ball/trajectories.hdf5": "",
}


def beside_cloning(audit, own):
    """The policy's error less the clone's, as a share of that."""
    row, cloned = audit["rows"][own], audit["rows"]["clone"][audit["measure"]]
    if not row["difference"]:
        return "The clone"
    value, low, high = (f"{row[column] / cloned:+.0%}" for column in ("difference", "low", "high"))
    return f"{value} ({low} to {high})"


def fitted(name, folder):
    path = shared_data() / name
    record = command("fit", path, *shlex.split(OPTIONS[name]), "--out", folder)
    assert (folder / "report.html").exists()
    print(name, record["reason"], file=sys.stderr)
    held_out, whole = record["audit"], command("audit", folder, path)
    return [
        f"`{name}`",
        *(f"{record[size]:,}" for size in ("episodes", "steps")),
        record["method"],
        f"`{record['verdict']}`",
        beside_cloning(whole, "policy"),
        beside_cloning(held_out, held_out["policy"]) if held_out else "",
        record["reason"].split(". ")[0],
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [fitted(name, Path(scratch) / "run") for name in OPTIONS]
    columns = ["Log", "Episodes", "Steps", "Method", "Verdict", "Replay, beside cloning"]
    columns += ["Held out", "The reason begins"]
    write_table("real_logs", pd.DataFrame(rows, columns=columns))
