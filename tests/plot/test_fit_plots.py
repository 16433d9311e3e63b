import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import causalseq as cs
from tests.report import fits

PLOTS = [cs.plot.policy, cs.plot.errors, cs.plot.lags, cs.plot.residuals]


def axes():
    return Figure().subplots()


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def test_every_public_name_is_a_function_even_if_a_module_shares_it():
    assert all(callable(getattr(cs.plot, name)) for name in cs.plot.__all__)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("plot", PLOTS)
def test_the_verdict_comes_first_and_names_stay_text(plot):
    ax, settings = axes(), dict(matplotlib.rcParams)
    names = {"state": "$a^$"} if plot in (cs.plot.policy, cs.plot.lags) else {}
    assert plot(fits.awkward(), ax, **names) is ax
    ax.figure.draw_without_rendering()  # as mathtext, the name would not parse
    assert ax.get_title().startswith("Verdict: contradicted")
    assert all(name in ax.get_xlabel() + ax.get_ylabel() for name in names.values())
    assert plot(fits.identified(), axes()).get_title() == ""
    assert dict(matplotlib.rcParams) == settings


def test_without_axes_it_opens_a_figure_that_pyplot_shows():
    figure = cs.plot.errors(fits.identified()).figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_the_lines_have_the_two_policies_slopes():
    fit = fits.identified()
    ax = cs.plot.policy(fit, axes(), state="gap")
    for label, policy in (("This fit", fit.policy), ("Cloning", fit.bc)):
        assert np.polyfit(*line(ax, label).T, 1)[0] == pytest.approx(policy.gain[0, 0])


def test_the_lag_plot_runs_from_cloning_to_the_fit():
    fit = fits.identified()
    ax = cs.plot.lags(fit, axes(), state="gap")
    assert line(ax, "Cloning (lag 0)")[0] == pytest.approx([0, fit.bc.gain[0, 0]])
    assert line(ax, "From that lag")[1] == pytest.approx([2, fit.policy.gain[0, 0]])


def test_each_errors_density_peaks_among_its_own_draws():
    fit = fits.identified()
    ax = cs.plot.errors(fit, axes())
    for label, name in (("This fit", "policy_error"), ("Cloning", "bc_error")):
        values, heights = line(ax, label).T
        low, high = np.quantile(fit.posterior["posterior"][name], [0.2, 0.8])
        assert low < values[heights.argmax()] < high


def test_cloning_is_not_compared_with_itself():
    legend = cs.plot.residuals(fits.awkward(), axes()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["This fit", "Chance"]


def test_the_predictive_check_shows_the_log_against_the_models_band():
    ax = cs.plot.predictive_check(fits.sampled(), axes())
    assert line(ax, "Log").tolist() == [[1, 0.6], [2, 0.3], [3, 0.5]]
    band = ax.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 3, 1].max() == pytest.approx(0.1645, abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: cs.plot.lags(fit, state="sped"), "Did you mean 'speed'"),
        (lambda fit: cs.plot.residuals(fit, action=0), "no action 0"),
        (lambda fit: cs.plot.policy(fit.policy), "not a LinearPolicy"),
        (lambda fit: cs.plot.policy(fit, "gap"), "ax= takes"),
        (lambda fit: cs.plot.predictive_check(fit), "sampler='nuts'"),
        (lambda fit: cs.plot.errors(fits.bare(fit.policy, fit.demos)), "no posterior"),
        (lambda fit: cs.plot.lags(fits.bare(fit.policy, fits.loop(steps=1))), "longer episodes"),
    ],
)
def test_a_refusal_says_why_and_leaves_no_figure(call, message):
    before = pyplot.get_fignums()
    with pytest.raises(cs.InputError, match=message):
        call(fits.identified())
    assert pyplot.get_fignums() == before
