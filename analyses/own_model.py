"""A user's own model and graph against a log: verdicts, calibration, identifiability and tests."""

import os
import re
import sys
import time
import warnings
from collections import Counter

import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import causalseq as cs
from analyses.common import DOCS, shared_data, write_figure, write_table
from analyses.recovery import examples
from analyses.unknown_weights import with_unknown_weights
from causalseq.graph.causal_graph import with_variable
from causalseq.testing import graphs, lagged_graphs
from causalseq.testing.linear_family import SIZES, Family
from models import gusts, inertia, two_loads

FIRST_SEED = 1000  # earlier ones were used while the checks were written
PAGE = "own_model"


def verdicts():
    world, rows = gusts.model().do(gain=-2.0, gust=1.0), []
    for name, model in (("Right", gusts.model()), ("Fresh noise", gusts.model(lasting=False))):
        found, gains, covered = Counter(), [], []
        for seed in range(FIRST_SEED, FIRST_SEED + 50):
            fit = cs.fit(world.demonstrate(20, 200, seed), model=model, seed=seed)
            mean, low, high = fit.summary().loc["gain", ["mean", "low", "high"]]
            found[fit.verdict] += 1
            gains.append(mean)
            covered.append(low < -2 < high)
        rows.append(
            {"Model": name}
            | {f"`{each}`": f"{found[each] / 50:.0%}" for each in ("identified", "contradicted")}
            | {"Gain": f"{np.median(gains):.2f}", "Covered": f"{np.mean(covered):.0%}"}
        )
    write_table(PAGE, pd.DataFrame(rows), "verdicts")


def uneven_choices():
    """Each episode has its own sensitivity, which enters through a curve and so is sampled."""
    return cs.Model(
        cs.Graph.parse("s[t] -> a[t] <- b; b [latent]"),
        {
            "s": dist.Normal(),
            "b": lambda v: dist.LogNormal(v["level"], v["spread"]),
            "a": lambda v: dist.Bernoulli(logits=v["b"] * v["s[t]"]),
        },
        priors={"level": dist.Normal(0.0, 0.5), "spread": dist.HalfNormal(0.5)},
    )


def calibration():
    loads, choices, rows = two_loads.model(), uneven_choices(), []
    brief = {"draws": 200, "warmup": 200, "chains": 2}
    gust = gusts.model()
    for name, model, method, keywords in (
        ("`infer`, gusts", gust, gust.infer, brief),
        ("`infer`, uneven choices", choices, choices.infer, brief),
        ("`fit`, two loads", loads, loads, {}),
    ):
        result = cs.calibrate(
            model, method, 100, episodes=12, steps=30, seed=FIRST_SEED, **keywords
        )
        runs = result["runs"]
        print(name, Counter(runs["verdict"].values.tolist()), set(runs["failure"].values.tolist()))
        for quantity, ranks in result["prior_sbc"].items():
            covered = float(result["coverage"]["all"].sel(quantity=quantity, level=0.9))
            p_value = stats.kstest(ranks[0], "uniform").pvalue
            rows.append((name, f"`{quantity}`", f"{covered:.0%}", f"{p_value:.2f}"))
    write_table(PAGE, pd.DataFrame(rows, columns=["Method", "Quantity", "Covered", "p"]), "ranks")


def effective_count():
    model, counts = two_loads.model(), []
    world = model.do(gain=-1.0, trim=-1.5, memory=0.7, scale=0.5)
    for seed in range(FIRST_SEED, FIRST_SEED + 10):
        tree = model.infer(world.demonstrate(100, 20, seed), seed, draws=250, warmup=200)
        means = tree["posterior"].dataset.mean(("chain", "draw"))
        counts.append(
            [
                arviz_stats.loo(tree).p,
                *(means[n].item() for n in ("gain", "trim", "memory", "scale")),
            ]
        )
    columns = ["Effective count", "`gain`", "`trim`", "`memory`", "`scale`"]
    cells = [f"{np.mean(each):.2f} ± {np.std(each, ddof=1):.2f}" for each in np.transpose(counts)]
    write_table(PAGE, pd.DataFrame([cells], columns=columns), "loo")


def identifiability():
    rows = []
    for noise in (0.0, 0.3):
        table = inertia.model(noise).identifiable(20, 200).reset_index()
        table["tied_with"] = table["tied_with"].map(", ".join)
        rows.append(table.assign(Dynamics="Noisy" if noise else "Exact").round(2))
    write_table(PAGE, pd.concat(rows).set_index("Dynamics").reset_index(), "inertia")
    rows = []
    for kind, strategy in (("Without time", graphs(5)), ("Lagged", lagged_graphs(4))):
        found = Counter()
        for graph in examples(strategy, 30):
            model, effect = with_unknown_weights(graph)
            if effect is not None:
                route = cs.identify(graph).identified
                told = bool(model.identifiable(20, 100).loc[effect, "identified"])
                found[route, told] += 1
                if route and not told:
                    print(graph)
        shares = (f"{found[x, True]} of {found[x, True] + found[x, False]}" for x in (True, False))
        rows.append((kind, *shares))
    write_table(PAGE, pd.DataFrame(rows, columns=["Graphs", "With a route", "Without"]), "routes")


def graph_tests():
    rows = []
    for kind, strategy in (("Without time", graphs()), ("Lagged", lagged_graphs())):
        true, wrong, named = [], [], []
        for seed, graph in enumerate(examples(strategy, 200), FIRST_SEED):
            family, random = Family(graph), np.random.default_rng(seed)
            weights = family.random_weights(random)
            demos = family.demonstrate(weights, 4000, seed)
            if ((table := graph.test(demos))["outcome"] != "skipped").any():
                true.append((table["outcome"] == "failed").any())
            seen = {name for name, variable in graph.variables.items() if not variable.latent}
            for (cause, effect), weight in zip(family.edges, weights, strict=True):
                if abs(weight) >= SIZES[0] and {cause.name, effect.name} <= seen:
                    own = _without(graph, cause, effect, demos)
                    if own is not None:
                        wrong.append(own[0])
                        named.append(own[1])
        cells = (f"{np.mean(each):.1%} of {len(each)}" for each in (true, wrong))
        rows.append((kind, *cells, f"{np.mean(named):.1%}"))
    columns = ["Graphs", "True graphs rejected", "Rejected for a missing edge", "That edge named"]
    write_table(PAGE, pd.DataFrame(rows, columns=columns), "graphs")


def _without(graph, cause, effect, demos):
    """Whether the graph less an edge is rejected, and for that edge. None if that has no test."""
    parents = [parent for parent in graph.variables[effect.name].parents if parent != cause]
    if any(effect.name in (one.name, other.name) for one, other in graph.bidirected):
        return None
    table = with_variable(graph, effect.name, parents=parents).test(demos)
    ends = table["claim"].map(lambda claim: set(claim.split(" | ")[0].split(" _||_ ")))
    own = table.loc[ends == {str(cause), str(effect)}, "outcome"]
    if (own == "skipped").all():
        return None
    return (table["outcome"] == "failed").any(), (own == "failed").any()


def learning_rule():
    """Runs the manual's own example."""
    page = (DOCS / "model-fits.md").read_text(encoding="utf-8")
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "rlddm" in x)
    os.chdir(shared_data() / "bandit_pst")
    names, start = {}, time.perf_counter()
    exec(code, names)
    print(f"{time.perf_counter() - start:.0f} seconds")
    rows = []
    for rule, fit in names["fits"].items():
        loo, compared = arviz_stats.loo(fit.posterior), names["ranking"].loc[rule]
        failed = ", ".join(f"`{c.code}`" for c in fit.diagnosis.checks if c.failed)
        behind = f"{abs(compared['elpd_diff']):.0f} ± {compared['dse']:.0f}" * bool(
            compared["rank"]
        )
        rows.append((rule, f"{loo.elpd:,.0f}", behind, f"{loo.p:.1f}", f"`{fit.verdict}`", failed))
    columns = ["Rule", "elpd", "Behind by", "Effective count", "Verdict", "Failed"]
    write_table(PAGE, pd.DataFrame(rows, columns=columns), "rules")
    figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
    cs.plot.forest(names["fit"], left, parameter="rate")
    cs.plot.predictive_check(names["fit"], right)
    write_figure("learning_rates", figure)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The chains have not mixed")
    studies = (verdicts, calibration, effective_count, identifiability, graph_tests, learning_rule)
    for study in studies:
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
