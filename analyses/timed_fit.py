"""One default fit in a process of its own, by whichever causalseq is first on the path.

It takes an .npz of `states` and `actions`, and perhaps the expert's `gain`, or else a log's folder.
"""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import causalseq as cs


def peak_megabytes():
    """`getrusage` would count the parent's peak as well."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measured(path):
    arrays = dict(np.load(path)) if path.endswith(".npz") else {}
    gain = arrays.pop("gain", None)
    demos = cs.Demonstrations.from_arrays(**arrays) if arrays else cs.read(path)
    few = np.random.default_rng(0).normal(size=(2, 5, 40))
    cs.fit(cs.Demonstrations.from_arrays(*few), cs.BC())  # so that imports are not timed
    before, start = peak_megabytes(), time.process_time()
    fit = cs.fit(demos)
    seconds, peak = time.process_time() - start, peak_megabytes()
    with tempfile.TemporaryDirectory() as folder:
        fit.save(folder)
        saved = sum(file.stat().st_size for file in Path(folder).rglob("*")) / 1e6
    error = np.nan
    if gain is not None:
        error = np.sqrt(((fit.policy(demos.states) - demos.states @ gain.T) ** 2).sum(1).mean())
    costs = {"seconds": seconds, "peak": peak, "added": peak - before, "saved": saved}
    return costs | {"error": error, "verdict": fit.verdict}


if __name__ == "__main__":
    print(json.dumps(measured(sys.argv[1])))
