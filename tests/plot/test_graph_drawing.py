import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from causalseq import Graph, InputError
from tests.graph.worked import tcn, worked


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def labels(ax):
    return [text.get_text().strip() for text in ax.texts if text.get_bbox_patch()]


def arrows(ax):
    return [child for child in ax.get_children() if isinstance(child, FancyArrowPatch)]


@pytest.mark.parametrize("name", ["instrument", "tcn_long", "context_with_tcn"])
def test_every_edge_is_drawn_and_no_labels_overlap(name):
    ax = worked(name).draw(steps=3)
    ax.figure.draw_without_rendering()
    assert len(arrows(ax)) == worked(name).to_networkx(steps=3).number_of_edges()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_the_default_shows_the_longest_lag_on_a_figure_that_pyplot_shows():
    ax = tcn(5).draw()
    assert labels(ax).count("u") == 6
    assert ax.figure is pyplot.gcf()


def test_names_stay_text_on_the_axes_given():
    ax = Figure().subplots()
    assert Graph.parse('"$x^$" <-> "<b>y"').draw(ax=ax) is ax
    ax.figure.draw_without_rendering()  # as mathtext, the first name would not parse
    assert sorted(labels(ax)) == ["$x^$", "<b>y"]


@pytest.mark.parametrize("steps", [0, 1.5, 10**9])
def test_refused_steps(steps):
    with pytest.raises(InputError, match="steps"):
        tcn(1).draw(steps=steps)
