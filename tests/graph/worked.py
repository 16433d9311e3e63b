"""The graphs in graphs/, and pieces to build variants from."""

from pathlib import Path

from causalseq import Graph

FOLDER = Path(__file__).resolve().parents[2] / "graphs"
LOOP = "s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]; "


def worked(name):
    return Graph.read(FOLDER / f"{name}.dag")


def tcn(order):
    shocks = " ".join(f"u[t-{lag}]" for lag in range(order + 1))
    return Graph.parse(LOOP + f"{{{shocks}}} -> a[t]; u [latent]; s [deterministic]")
