"""Every real log, from the command line to a report."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from analyses.common import shared_data, write_table

OPTIONS = {
    "ngsim/NGSIM.csv": "--derive 'gap=`leader_position(m)` - `follower_position(m)`' "
    "--state 'follower_speed(m/s)' 'leader_speed(m/s)' gap --action 'follower_acc(m/s^2)' "
    "--episode trajectory_number --time Time",
    "openacc/handling_part40.csv": "--derive 'accel=rate(Speed6)' --state Speed6 Speed5 IVS5 "
    "--action accel --time Time",
    "fhwa_acc/data_example.csv": "--derive 'accel=rate(Speed2)' --state Speed2 Speed1 IVS1 "
    "--action accel --time Time",
    "us_macro/macrodata.csv": "--state infl unemp --action tbilrate --time year quarter",
    "dryer/dryer.csv": "--state JacketTemperature DryerTemperatureSP --action JacketTemperatureSP "
    "--episode batch_id --time ClockTime",
    "bandit_pst/rlddm_data.csv": "--state 'response[t-1]' 'feedback[t-1]' --action response "
    "--discrete --episode subj_idx cond --time trial",
    "lerobot_v21_g1": "",
    "lerobot_v3_g1": "",
    "lerobot_v3_rebot": "",
    "minari/pendulum-box-v0": "",
    "minari/cartpole-dict-v0": "",
    "d4rl_style_push_ball/trajectories.hdf5": "",
}


def fitted(name, folder):
    words = ["fit", shared_data() / name, *shlex.split(OPTIONS[name]), "--json", "--out", folder]
    done = subprocess.run(
        [sys.executable, "-m", "causalseq", *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (folder / "report.html").exists()
    record = json.loads(done.stdout)
    print(name, record["reason"], file=sys.stderr)
    sizes = [f"{record[size]:,}" for size in ("episodes", "steps")]
    return [
        f"`{name}`",
        *sizes,
        record["method"],
        f"`{record['verdict']}`",
        record["reason"].split(". ")[0],
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [fitted(name, Path(scratch) / "run") for name in OPTIONS]
    columns = ["Log", "Episodes", "Steps", "Method", "Verdict", "The reason begins"]
    write_table("real_logs", pd.DataFrame(rows, columns=columns))
