"""Declaring a law, and taking its fit to a file, a page and the command line."""

import json
import pickle
import re

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import causalseq as cs
from analyses import drivers
from causalseq.cli import main
from tests.methods.parametric.examples import DRIVERS, REAL, draws, scatter, unlike_drivers


@pytest.mark.parametrize(
    ("law", "priors", "varying", "words"),
    [
        (lambda s, p: p["k"] * s["y"], {"k": REAL}, (), "reads 'y', and there is no state"),
        (lambda s, p: p["c"] * s["x"], {"k": REAL}, (), "reads 'c', and there is no prior"),
        (lambda s, p: jnp.log(s["x"]), {"k": REAL}, (), "at step 1 of episode 0, where x = -0.13"),
        (lambda s, p: [p["k"], s["x"]], {"k": REAL}, (), "returns shape (2,)"),
        (lambda s, p: {"v": p["k"]}, {"k": REAL}, (), "lacks 'u'"),
        (lambda s, p: max(p["k"], s["x"]), {"k": REAL}, (), "jnp.where"),
        (lambda s, p: p["k"], {"k": 2.0}, (), "prior of 'k' must be a NumPyro"),
        (lambda s, p: p["k"], {"k": dist.Poisson(1)}, (), "prior of 'k' must be a continuous"),
        (lambda s, p: p["k"], {"k": REAL}, ["c"], "varying= names 'c'"),
        (lambda s, p: p["draw"], {"draw": REAL}, (), "uses the name 'draw'"),
        (lambda s, p: p["k"][0], {"k": REAL.expand([101])}, (), "may have 100 parameters"),
    ],
)
def test_a_faulty_law_is_refused_by_name(law, priors, varying, words):
    with pytest.raises(cs.InputError, match=re.escape(words)):
        cs.fit(scatter(np.tanh), policy=cs.Parametric(law, priors, varying))


def test_a_run_opens_with_its_own_law_and_no_other(tmp_path):
    fit = unlike_drivers()[0]
    fit.save(tmp_path)
    opened, states = cs.load(tmp_path, like=DRIVERS), fit.demos.states[:5]
    for policy in (opened.policy, pickle.loads(pickle.dumps(fit.policy))):
        np.testing.assert_array_equal(policy.of("d3")(states), fit.policy.of("d3")(states))
    pd.testing.assert_frame_equal(opened.summary(), fit.summary())
    changed = cs.Parametric(lambda s, p: 1.01 * drivers.idm(s, p), drivers.PRIORS)
    for like, words in ((None, "holds no code"), (changed, "not the law that was fitted")):
        with pytest.raises(cs.InputError, match=words):
            cs.load(tmp_path, like=like)


def test_the_forest_plot_and_the_report_show_each_group(tmp_path):
    fit = unlike_drivers()[0]
    ax, medians = cs.plot.forest(fit), np.median(draws(fit, "headway_by_group"), axis=0)
    assert [x.get_text() for x in ax.get_yticklabels()] == [f"d{at}" for at in medians.argsort()]
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), np.sort(medians))
    fit.report(tmp_path / "report.html")
    assert "standstill" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_command_line_fits_and_applies_a_law_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gains = np.linspace(1, 2, 10)[:, None]
    scatter(lambda x: gains * x**3).to_frame().to_csv("log.csv", index=False)
    (tmp_path / "law.py").write_text(
        "import causalseq as cs, numpyro.distributions as dist\nprint('loaded')\n"
        "policy = cs.Parametric(lambda s, p: p['k'] * s['x'] ** 3, {'k': dist.Normal(0, 3)}, 'k')\n"
    )
    columns = ["log.csv", "--state", "x", "--action", "u", "--episode", "episode"]
    assert main(["fit", *columns, "--policy", "law.py", "--json", "--out", "run"]) == 0
    record = json.loads(capsys.readouterr().out)["parameters"]["k"]
    own = [each["mean"] for each in record["by_group"].values()]
    np.testing.assert_allclose(own, gains[:, 0], atol=0.1)
    assert record["spread"]["low"] < gains.std() < record["spread"]["high"]

    assert main(["predict", "run", "log.csv"]) == 2
    assert main(["predict", "run", "log.csv", "--policy", "law.py", "--out", "out.csv"]) == 0
    cubes = pd.read_csv("log.csv")["x"] ** 3
    np.testing.assert_allclose(pd.read_csv("out.csv")["u"], record["mean"] * cubes)
    (tmp_path / "broken.py").write_text("x = 1\n1 / 0\n")
    assert main(["fit", *columns, "--policy", "broken.py"]) == 2
    assert "line 2: ZeroDivisionError" in capsys.readouterr().err
