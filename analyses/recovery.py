"""What `identify` promises on random graphs, each method recovers."""

import pandas as pd
from hypothesis import HealthCheck, given, settings

import causalseq as cs
from analyses.common import write_table
from causalseq.testing import check_recovery, graphs, lagged_graphs

METHODS = [cs.Auto(), cs.Adjustment(), cs.DoubIL(), cs.ResiduIL(), cs.BC()]


def examples(strategy, count=15):
    found = {}

    @settings(max_examples=3 * count, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(strategy)
    def collect(graph):
        found[graph] = None

    collect()
    return list(found)[-count:]  # the first are the simplest


def outcome(graph, method):
    try:
        verdicts = check_recovery(graph, method, models=1)["verdict"]
    except AssertionError as error:
        if not isinstance(method, cs.BC):
            print(graph, error, sep="\n")
        return {"Failed": 1, "Passed as `identified`": 0}
    return {"Failed": 0, "Passed as `identified`": int((verdicts == "identified").all())}


def main():
    rows = [
        {"Kind": kind, "Method": f"`{type(method).__name__}`", "Graphs": 1}
        | {"Identifiable": int(cs.identify(graph).identified)}
        | outcome(graph, method)
        for kind, strategy in (("without time", graphs()), ("lagged", lagged_graphs()))
        for graph in examples(strategy)
        for method in METHODS
    ]
    totals = pd.DataFrame(rows).groupby(["Kind", "Method"], sort=False).sum()
    write_table("recovery", totals.reset_index())


if __name__ == "__main__":
    main()
