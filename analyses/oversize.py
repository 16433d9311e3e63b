"""How soon a small file that declares a huge shape is refused, in a process held to 1 GB."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from analyses.common import write_table
from tests.data.formats.test_oversize import OVERSIZED


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


def refused(name, folder):
    path = OVERSIZED[name](folder)
    words = ["fit", path, "--state", "observations", "--action", "actions"]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "causalseq", *words],
        capture_output=True,
        text=True,
        preexec_fn=capped,
    )
    assert done.returncode == 2, done.stderr
    assert "limit" in done.stderr, done.stderr
    return [name, f"{path.stat().st_size:,}", time.perf_counter() - start]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [refused(name, Path(scratch)) for name in OVERSIZED]
    write_table("reading", pd.DataFrame(rows, columns=["File", "Bytes", "Seconds"]), "oversize")
