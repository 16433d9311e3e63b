"""Where the analyses put their tables and figures."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


def write_table(page: str, table: pd.DataFrame, label: str = "table") -> None:
    """Print `table`, and put it between the `label` markers of docs/results/`page`.md."""
    rows = [list(table.columns), ["---"] * table.shape[1], *table.itertuples(index=False)]
    text = "".join(f"| {' | '.join(map(_cell, row))} |\n" for row in rows)
    print(text)
    path = DOCS / "results" / f"{page}.md"
    start, end = f"<!-- {label} -->", f"<!-- /{label} -->"
    written, found = re.subn(
        f"{start}.*?{end}",
        lambda _: f"{start}\n\n{text}\n{end}",
        path.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    if not found:
        sys.exit(f"{path} needs the markers {start} and {end}")
    path.write_text(written, encoding="utf-8")


def write_figure(name: str, figure: Figure) -> None:
    figure.savefig(DOCS / "figures" / f"{name}.png", dpi=110, bbox_inches="tight")


def shared_data() -> Path:
    """The real logs, which the repository does not hold."""
    if "CAUSALSEQ_SHARED" not in os.environ:
        sys.exit("Set CAUSALSEQ_SHARED to the folder whose data/ holds the real logs.")
    return Path(os.environ["CAUSALSEQ_SHARED"]) / "data"


def command(*words):
    """What a causalseq command prints under --json."""
    words = [sys.executable, "-m", "causalseq", *words, "--json"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
