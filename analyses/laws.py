"""Laws of the user's own: recovery, the approximation beside NUTS, cost, and real drivers."""

import gc
import sys
import time
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import MCMC, NUTS

import causalseq as cs
from analyses import drivers, following
from analyses.common import write_figure, write_table
from analyses.drivers import PRIORS, TRUTH, drive, idm
from tests import plant

SEEDS = range(1000, 1050)
POOLED, HIERARCHY = cs.Parametric(idm, PRIORS), cs.Parametric(idm, PRIORS, varying="headway")


def scored(fit, truth, headways=None):
    """The verdict, each logarithm's error, whether each interval covers, and the drivers'."""
    posterior = fit.posterior["posterior"]
    errors = [abs(np.log(posterior[name].median().item() / truth[name])) for name in truth]
    ends = {name: posterior[name].quantile([0.05, 0.95]).values for name in truth}
    covered = [ends[name][0] < truth[name] < ends[name][1] for name in truth]
    own = np.nan
    if headways is not None:
        drawn = posterior.get("headway_by_group", posterior["headway"])
        own = np.median(np.abs(np.log(drawn.median(["chain", "draw"]).values / headways)))
    return fit.verdict == "identified", errors, covered, own


def summarised(scores):
    verdicts, errors, covered, own = map(np.array, zip(*scores, strict=True))
    covers = ", ".join(f"{x:.0%}" for x in covered.mean(0))
    each = "" if np.isnan(own).all() else f"{np.median(own):.3f}"
    medians = (f"{x:.3f}" for x in np.median(errors, axis=0))
    return [*medians, each, f"{covered.mean():.0%} ({covers})", f"{verdicts.mean():.0%}"]


def recovery():
    leaders, rows = drivers.real_leaders(), []
    for spread, name, method, policy in (
        (0, "Least squares", cs.BC(), POOLED),
        (0, "`Auto`", cs.Auto(), POOLED),
        (0.25, "`Auto`, pooled", cs.Auto(), POOLED),
        (0.25, '`Auto`, `varying="headway"`', cs.Auto(), HIERARCHY),
    ):
        logs = (drive(leaders, seed, spread) for seed in SEEDS)
        scores = [
            scored(cs.fit(demos, method, policy=policy), TRUTH, headways if spread else None)
            for demos, headways in logs
        ]
        rows.append(["Vary" if spread else "Alike", name, *summarised(scores)])
    columns = ["Drivers", "Fit", "Headway", "Standstill", "Acceleration", "Each driver's headway"]
    write_table("laws", pd.DataFrame(rows, columns=[*columns, "Covered", "`identified`"]), "idm")


def coverage():
    """Fifty seeds tell a coverage only to within about four points."""
    leaders, seeds = drivers.real_leaders(), range(SEEDS.stop, SEEDS.stop + 200)
    scores = [scored(cs.fit(drive(leaders, seed)[0], policy=POOLED), TRUTH) for seed in seeds]
    row = summarised(scores)
    columns = ["Headway", "Standstill", "Acceleration", "Covered", "`identified`"]
    write_table("laws", pd.DataFrame([row[:3] + row[4:]], columns=columns), "coverage")


def second_law():
    leaders, truth, limits = drivers.real_leaders(), drivers.OPTIMAL_TRUTH, (-1.5, 1.0)
    law = cs.Parametric(drivers.optimal_velocity, drivers.OPTIMAL_PRIORS)
    scores, found, cloned = [], [], []
    for seed in SEEDS:
        demos = drive(leaders, seed, law=law.law, truth=truth, delay=3, limits=limits)[0]
        scores.append(scored(fit := cs.fit(demos, policy=cs.Dynamic(law)), truth))
        delay = fit.posterior["posterior"]["delay"].median()
        found.append(delay == 3 and tuple(np.ravel(fit.policy.limits)) == limits)
        cloned.append([abs(np.log(fit.bc.parameters[name] / truth[name])) for name in truth])
    row = summarised(scores)
    rows = [
        ["Least squares", *(f"{x:.3f}" for x in np.median(cloned, axis=0)), "", "", ""],
        ["`Auto`, `Dynamic(law)`", *row[:4], f"{np.mean(found):.0%}", *row[5:]],
    ]
    columns = ["Fit", *map(str.capitalize, truth), "Delay and limits found", "Covered"]
    write_table("laws", pd.DataFrame(rows, columns=[*columns, "`identified`"]), "second")


def linear():
    def line(s, p):
        return p["gains"] @ jnp.array([s["p"], s["v"]]) + p["intercept"]

    priors = {"gains": dist.Normal(0, 100).expand([2]), "intercept": dist.Normal(0, 100)}
    rows = []
    for name, method, noise in (
        ("`BC`, white noise", cs.BC(), {"weights": (1,)}),
        ("`Auto`, noise that lasts 2 steps", cs.Auto(), {}),
        ("`DoubIL`, the same", cs.DoubIL(), {}),
        (
            "`Adjustment`, AR(1)",
            cs.Adjustment(),
            {"weights": (1,), "feedback": 0.8, "process": 0.1},
        ),
    ):
        apart, widths, covered = [], [], []
        for seed in SEEDS:
            demos = plant.log(seed, **noise)
            own = cs.fit(demos, method, policy=cs.Parametric(line, priors)).posterior["posterior"]
            theirs = cs.fit(demos, method, policy=cs.Linear()).posterior["posterior"]
            pair = [np.reshape(x.values, (-1, 2)) for x in (own["gains"], theirs["coefficients"])]
            apart.append(np.abs(pair[0].mean(0) - pair[1].mean(0)) / pair[1].std(0))
            widths.append(pair[0].std(0) / pair[1].std(0))
            covered.append([np.abs((x < plant.K).mean(0) - 0.5) < 0.45 for x in pair])
        covers = (f"{x:.0%}" for x in np.mean(covered, axis=(0, 2)))
        rows.append([name, f"{np.median(apart):.2f}", f"{np.median(widths):.2f}", *covers])
    columns = ["Fit", "Distance, in sd", "Ratio of sd", "The law covers", "`Linear` covers"]
    write_table("laws", pd.DataFrame(rows, columns=columns), "linear")


def by_hand(demos, varies):
    """The same model, as one would write it in NumPyro."""
    states, actions = dict(zip(drivers.STATE, demos.states.T, strict=True)), demos.actions[:, 0]
    driver, first = demos.episode // 2, demos.step == 0
    p = {name: numpyro.sample(name, prior) for name, prior in PRIORS.items()}
    if varies:
        spread = numpyro.sample("headway_spread", dist.FoldedDistribution(dist.StudentT(4, 0, 0.5)))
        with numpyro.plate("drivers", driver.max() + 1):
            own = numpyro.sample("headway_by_group", dist.LogNormal(jnp.log(p["headway"]), spread))
        p["headway"] = own[driver]
    feedback = numpyro.sample("feedback", dist.Uniform(-1, 1))
    shock = numpyro.sample("shock", dist.LogNormal(-1, 2))
    noise = actions - idm(states, p)
    expected = jnp.where(first, 0, feedback * jnp.roll(noise, 1))
    scale = jnp.where(first, shock / jnp.sqrt(1 - feedback**2), shock)
    numpyro.sample("noise", dist.Normal(expected, scale), obs=noise)


def sampled_by_hand(demos, varies):
    chains = MCMC(
        NUTS(partial(by_hand, demos, varies)),
        num_warmup=1000,
        num_samples=1000,
        num_chains=4,
        chain_method="sequential",
        progress_bar=False,
    )
    chains.run(jax.random.key(0))
    return {name: np.asarray(draws) for name, draws in chains.get_samples().items()}


def timed(work):
    """With its compilation, as a user meets it."""
    jax.clear_caches()
    gc.collect()
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def beside_nuts():
    leaders, rows, told = drivers.real_leaders(), [], cs.NoiseModel(lag=0, autoregressive=1)
    cs.fit(drive(leaders, 0)[0], policy=POOLED)  # imports are not timed
    for name, policy in (("Alike", POOLED), ("Vary", HIERARCHY)):
        figures = []
        for seed in SEEDS[:3]:
            demos = drive(leaders, seed, 0.25 * bool(policy.varying))[0]
            theirs, slow = timed(partial(sampled_by_hand, demos, bool(policy.varying)))
            fit, quick = timed(partial(cs.fit, demos, told, policy=policy))
            searching = timed(partial(cs.fit, demos, policy=policy))[1]
            own, apart, widths = fit.posterior["posterior"], [], []
            for key in own.keys() & theirs.keys():
                ours, spread = own[key].values[0], theirs[key].std(0)
                apart.append(np.max(np.abs(ours.mean(0) - theirs[key].mean(0)) / spread))
                widths.append(np.max(np.abs(ours.std(0) / spread - 1)))
            figures.append([max(apart), max(widths), slow, quick, searching])
        apart, widths = np.max(figures, axis=0)[:2]
        slow, *ours = np.median(figures, axis=0)[2:]
        shares = (f"{each:.1f} s ({each / slow:.3f})" for each in ours)
        rows.append([name, f"{apart:.2f}", f"{widths:.0%}", f"{slow:.0f} s", *shares])
    columns = ["Drivers", "Largest gap in a mean, in sd", "In an sd", "By hand"]
    write_table("laws", pd.DataFrame(rows, columns=[*columns, "Same model", "`Auto`"]), "nuts")


def many_groups():
    rows = []
    for count in (50, 200, 800):
        scores, seconds = [], []
        for seed in SEEDS[:10]:
            leaders = drivers.made_up_leaders(count, 100, seed + len(SEEDS))
            demos, headways = drive(leaders, seed, 0.25, trips=1)
            fit, took = timed(partial(cs.fit, demos, policy=HIERARCHY))
            scores.append(scored(fit, TRUTH, headways))
            seconds.append(took)
        rows.append([count, f"{np.median(seconds):.1f}", *summarised(scores)[-3:]])
    columns = ["Drivers", "Seconds", "Each driver's headway", "Covered", "`identified`"]
    write_table("laws", pd.DataFrame(rows, columns=columns), "groups")


def real_law(s, p):
    speed, lead, gap = (s[name] for name in following.DRIVER)
    closing = speed * (speed - lead) / (2 * jnp.sqrt(p["push"] * p["braking"]))
    wanted = p["standstill"] + speed * p["headway"] + closing
    return p["push"] * (1 - (speed / 30) ** 4 - (wanted / gap) ** 2)


def real_drivers():
    demos = following.ngsim()
    priors = PRIORS | {"standstill": dist.LogNormal(2, 0.5), "braking": dist.LogNormal(0.4, 0.5)}
    law = cs.Parametric(real_law, priors, varying=["headway", "standstill"])
    late = cs.Dynamic(law, delay=True, inertia=False, integral=False, derivative=False)
    fits = {
        "The law, by least squares": partial(
            cs.fit, method=cs.BC(), policy=cs.Parametric(real_law, priors)
        ),
        "The law, with a hierarchy and a delay": partial(cs.fit, policy=late),
        "The same, with any habits": partial(cs.fit, policy=cs.Dynamic(law)),
        "Linear, by least squares": partial(cs.fit, method=cs.BC()),
        "Linear, by `Auto`": cs.fit,
    }
    rows = []
    for name, fitter in fits.items():
        fit = fitter(demos)
        misses = [
            following.gap_misses(fitter(training).policy, test)
            for training, test in following.folds(demos)
        ]
        cells = ["" for _ in priors]
        if "law" in name or "same" in name:
            ends = (fit.posterior["posterior"][key].quantile([0.5, 0.05, 0.95]) for key in priors)
            cells = ["{:.2f} ({:.2f} to {:.2f})".format(*each.values) for each in ends]
        gap = following.root_mean_square(np.concatenate(misses))
        rows.append([name, *cells, f"{gap:.2f}", f"`{fit.verdict}`"])
        if fitter is fits["The law, with a hierarchy and a delay"]:
            write_figure("ngsim_headways", cs.plot.forest(fit, parameter="headway").figure)
    columns = ["Fit", "Headway (s)", "Standstill (m)", "Acceleration (m/s²)", "Braking (m/s²)"]
    table = pd.DataFrame(rows, columns=[*columns, "Gap (m)", "Verdict"])
    write_table("case_studies", table, "ngsim")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in (recovery, coverage, second_law, linear, beside_nuts, many_groups, real_drivers):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
