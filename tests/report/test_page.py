import base64
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import causalseq as cs
from causalseq.policies.window import MemoryPolicy
from causalseq.report import notebook_view, tables
from causalseq.report.pages import page
from tests.report import fits


class Page(HTMLParser):
    """What a reader sees: the text, the text of each kind of tag, and that of each picture."""

    def __init__(self, html):
        super().__init__()
        self.html, self.inside, self.sections, self.pictures, self.tag = html, {}, [], [], None
        self.feed(html)
        self.text = " ".join(
            re.sub(r"(?s)<head>.*</head>|<style>.*</style>|<.*?>", " ", html).split()
        )

    def handle_starttag(self, tag, attributes):
        self.tag, attributes = tag, dict(attributes)
        if tag == "section":
            self.sections.append(attributes["id"])
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].split(",")[1]))
            self.pictures.append(" ".join(svg.itertext()))

    def handle_endtag(self, tag):
        self.tag = None

    def handle_data(self, data):
        self.inside.setdefault(self.tag, []).append(data)


@cache
def page_of(make):
    return Page(fits.html(make))


def test_the_verdict_and_the_next_step_come_before_the_evidence():
    fit, shown = fits.identified(), page_of(fits.identified)
    assert shown.html.startswith("<!doctype html>")
    assert shown.text.startswith("Verdict: identified")
    assert shown.text.index(fit.diagnosis.advice) < shown.text.index("The policy, against cloning")
    order = ["policy", "error", "lag", "residuals", "graph", "checks", "sampler", "terms"]
    assert shown.sections == order
    assert "Do not rely" not in shown.text + "".join(shown.pictures)
    assert cs.Graph.parse(shown.inside["textarea"][0]) == fit.graph


def test_the_tables_hold_the_fits_own_figures():
    fit, shown = fits.identified(), page_of(fits.identified)
    row = re.search(r"gap (\S+) (\S+) to (\S+) (\S+)", shown.text.replace("−", "-"))
    expected = [*fit.summary().loc["coefficients[push, gap]", ["mean", "low", "high"]]]
    np.testing.assert_allclose(np.array(row.groups(), float), [*expected, fit.bc.gain[0, 0]], 5e-3)
    assert f"Cloning {float(fit.posterior['posterior']['bc_error'].mean()):.3g} " in shown.text


def test_a_weak_fit_says_so_on_every_plot_and_gives_its_safe_intervals():
    shown = page_of(fits.weak)
    assert shown.text.startswith("Verdict: weak")
    replay, *plots, _graph = shown.pictures  # a replay rests on no model of the expert
    assert (len(plots), "Logged" in replay) == (6, True)
    assert all("Verdict: weak" in plot for plot in plots)
    assert "−∞ to ∞" in shown.text


@pytest.mark.filterwarnings("error")
def test_names_stay_text():
    fit, shown = fits.awkward(), page_of(fits.awkward)
    assert "<b>x" not in shown.html + notebook_view(fit)
    assert set(fits.AWKWARD) <= set(shown.inside["li"])
    assert all(any(name in text for text in shown.pictures) for name in ("<b>x", "$a^$", "速度"))
    assert cs.Graph.parse(shown.inside["textarea"][0]) == fit.graph
    assert shlex.split(shown.inside["pre"][1]) == ["--state", *fit.diagnosis.suggested_state]


def test_many_columns_stay_small_and_show_what_matters():
    shown = page_of(fits.wide)
    assert len(shown.html) < 500_000
    assert "Joint7" in shown.pictures[0]
    assert "Joint19" in shown.pictures[0]
    assert "The other 660 are in" in shown.text
    assert "the 8 largest of 26" in shown.text


def test_the_explanations_that_were_weighed_are_listed():
    text = Page(page(cs.fit(fits.loop(episodes=10)))).text
    assert "Noise that lasts 3 steps yes 0" in text
    assert re.search(r"No confounding no [\d,]{3}", text)


def test_a_model_of_fading_noise_warns_that_no_lag_is_right():
    warning = "It expects every lag to be biased"
    fit = cs.fit(fits.loop(episodes=10), cs.NoiseModel(lag=0, autoregressive=1))
    assert warning in Page(page(fit)).text
    assert warning not in page_of(fits.identified).text


def test_only_markov_chains_get_a_samplers_checks():
    assert "Divergences" not in page_of(fits.identified).text
    assert all(passed for *_, passed in tables.chains(fits.sampled())["checks"])
    text = Page(page(fits.sampled(apart=1.0, divergences=7))).text
    assert re.search(r"missed Largest R-hat 1\.[1-9].*missed Divergences 7 ", text)
    assert text.index("The sampler misses") < text.index("The policy, against cloning")
    assert "Does the model reproduce the log?" in text


def test_a_fit_with_only_a_policy_and_one_step_episodes():
    shown = Page(page(fits.bare(fits.identified().policy, fits.loop(steps=1))))
    assert shown.text.startswith("No verdict")
    assert shown.sections == ["policy", "error", "terms"]
    assert "no posterior" in shown.text
    assert all("No verdict" in plot for plot in shown.pictures)


def test_a_window_of_history_is_reported_by_its_terms():
    fit = cs.fit(fits.loop(episodes=10), cs.BC(), policy=cs.Linear(history=1))
    assert "push[t-1]" in Page(page(fit)).inside["td"]


def test_discrete_actions_are_shown_by_the_probability_of_the_logged_one():
    states = np.random.default_rng(0).integers(2, size=(20, 30))
    demos = cs.Demonstrations.from_arrays(states, states, discrete=True)
    fit = cs.fit(demos, cs.BC(), policy=cs.Tabular())
    fitted, blind = cs.plot.policy(fit, Figure().subplots()).lines
    assert fitted.get_ydata().min() > 0.95
    np.testing.assert_allclose(blind.get_ydata(), 0.5, atol=0.03)
    shown = Page(page(fit))
    assert "lag" not in shown.sections
    assert "total variation" in shown.text


def test_a_policy_with_memory_is_shown_along_an_episode():
    class Repeating(MemoryPolicy):
        _controller = None

        def predict(self, demos):
            return np.roll(demos.actions, 1, axis=0)

    fit = fits.bare(Repeating(), fits.loop())
    logged, fitted = cs.plot.policy(fit, Figure().subplots()).lines
    np.testing.assert_array_equal(fitted.get_ydata()[1:], logged.get_ydata()[:-1])
    assert Page(page(fit)).sections == ["policy", "error", "residuals", "terms"]


@pytest.mark.filterwarnings("error")
def test_constant_columns_and_an_exact_expert():
    states = np.random.default_rng(0).normal(size=(10, 30, 2)) * [1, 0]
    fit = cs.fit(cs.Demonstrations.from_arrays(states, 2 * states), cs.BC())
    shown = Page(page(replace(fit, graph=None)))
    assert "residuals" not in shown.sections
    assert not re.search(r"\bnan\b", shown.text + " ".join(shown.pictures))


def test_the_users_matplotlib_settings_neither_matter_nor_change():
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert page(fits.identified()) == page_of(fits.identified).html
        assert matplotlib.rcParams["text.usetex"]


def test_a_loaded_run_gives_the_same_page_without_jax_or_arviz(tmp_path):
    fits.identified().save(tmp_path / "run")
    script = (
        "import sys, causalseq; fit = causalseq.load(sys.argv[1]); fit._repr_html_();"
        "assert 'matplotlib' not in sys.modules; fit.report(sys.argv[2]);"
        "assert not [name for name in sys.modules if name.startswith(('jax', 'arviz'))]"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "run", tmp_path / "r.html"], check=True
    )
    assert (tmp_path / "r.html").read_text(encoding="utf-8") == page_of(fits.identified).html


@pytest.mark.parametrize("make", [fits.identified, fits.weak, fits.wide])
def test_the_notebooks_view_is_small_and_styles_only_itself(make):
    shown = Page(make()._repr_html_())
    assert shown.text.startswith(f"Verdict: {make().verdict}")
    assert len(shown.html) < 12_000
    selectors = re.findall(r"(?m)^(.+?) \{", "".join(shown.inside["style"]))
    assert selectors
    assert all(one.startswith(".causalseq") for line in selectors for one in line.split(", "))
