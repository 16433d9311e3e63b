"""A drawing of a causal graph: a row for each variable and a column for each step."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import BoxStyle, FancyArrowPatch

from causalseq.errors import InputError, whole_number
from causalseq.graph.causal_graph import Graph, fewest_steps
from causalseq.graph.structure import Node
from causalseq.lags import index_text

MOST_NODES = 600
MOST_EDGES = 4_000
MOST_ARRANGED = 20
LONGEST_LABEL = 24
INK, OBSERVED, HIDDEN, FAINT, BAND = "#22303c", "#d6e6f5", "#b4531a", "#66727c", "#e6e6e6"
BULGES = np.array([0, 0.1, -0.1, 0.2, -0.2, 0.3, -0.3, 0.4, -0.4, 0.5, -0.5])  # inches

Places = Mapping[Node, tuple[float, float]]


class _Edge(NamedTuple):
    cause: Node
    effect: Node
    bidirected: bool = False


def draw(
    graph: Graph,
    steps: int | None,
    ax: Axes | None = None,
    new_figure: Callable[..., Figure] = Figure,
) -> Axes:
    """See `Graph.draw`. By default, a new figure is one that pyplot does not know of."""
    places = _places(graph, steps)
    edges = list(_edges(graph, places))
    if len(edges) > MOST_EDGES:
        raise InputError(f"A drawing holds at most {MOST_EDGES:,} edges. Draw fewer steps.")
    labels = {name: _label(name) for name in graph.variables}
    widest = max(map(len, labels.values()))
    cell = np.array([max(1.15, 0.085 * widest + 0.8), 0.8])  # inches, at full size
    points = {node: cell * place for node, place in places.items()}
    corners = np.array(list(points.values()))
    low, high = corners.min(0) - cell * (0.6, 1.1), corners.max(0) + cell * (0.6, 0.85)
    if ax is None:
        size = (high - low) * min(1.0, 24 / max(high - low))
        ax = new_figure(figsize=(max(size[0], 4.0), size[1])).add_axes((0, 0, 1, 1))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    room = np.array(ax.bbox.size) / ax.figure.dpi
    scale = float(np.clip(min(room / (high - low)), 0.1, 1.2))

    boxes = {}
    for node, (x, y) in points.items():
        variable = graph.variables[node.name]
        rounding = 0.05 if variable.deterministic else 0.85
        style = {
            "boxstyle": BoxStyle("round", pad=0.45, rounding_size=rounding),
            "facecolor": "white" if variable.latent else OBSERVED,
            "edgecolor": HIDDEN if variable.latent else INK,
            "linestyle": (0, (3, 1.5)) if variable.latent else "solid",
            "linewidth": 1.1 * scale,
        }
        text = ax.text(x, y, labels[node.name], bbox=style, size=11 * scale, color=INK)
        text.set(ha="center", va="center", parse_math=False, usetex=False, zorder=3)
        boxes[node] = text
        if node.lag and not variable.indexed:
            ax.plot([x, x + cell[0]], [y, y], color=BAND, linewidth=9 * scale, zorder=1)
    for edge in edges:
        hidden = edge.bidirected or graph.variables[edge.cause.name].latent
        arrow = FancyArrowPatch(
            tuple(points[edge.cause]),
            tuple(points[edge.effect]),
            patchA=boxes[edge.cause].get_bbox_patch(),
            patchB=boxes[edge.effect].get_bbox_patch(),
            arrowstyle="<|-|>" if edge.bidirected else "-|>",
            connectionstyle=f"arc3,rad={_bend(edge, points, 0.045 * widest)}",
            color=HIDDEN if hidden else INK,
            linestyle="dotted" if edge.bidirected else "solid",
            linewidth=scale,
            mutation_scale=11 * scale,
            shrinkA=1,
            shrinkB=1,
            zorder=4,  # after the labels, whose boxes are only placed when they are drawn
        )
        ax.add_artist(arrow)
    for lag, x in {n.lag: p[0] for n, p in points.items() if n.lag is not None}.items():
        step = index_text(lag)[1:-1].replace("-", " − ")
        ax.text(x, high[1] - 0.05, step, ha="center", va="top", size=10 * scale, color=FAINT)
    _key(graph, ax, scale)
    return ax


def _label(name: str) -> str:
    if len(name) == 1:
        return f" {name} "  # as wide as it is tall
    return name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…"


def _places(graph: Graph, steps: int | None) -> Places:
    """Each node's column and row. In a graph over time, a constant is repeated in every column."""
    count = len(graph.variables)
    if steps is None:
        steps = max(1, min(max(3, fewest_steps(graph)), MOST_NODES // count))
    steps = whole_number("steps", steps)
    timed = any(v.indexed for v in graph.variables.values())
    if count * (steps if timed else 1) > MOST_NODES:
        raise InputError(
            f"A drawing holds at most {MOST_NODES} nodes. Draw fewer steps or variables."
        )
    if not timed:
        return _layers(graph)
    rows = _rows(graph)
    return {Node(name, lag): (-lag, -row) for row, name in enumerate(rows) for lag in range(steps)}


def _rows(graph: Graph) -> list[str]:
    """An order of the variables that keeps edges short and, where it can, pointing down."""
    edges = {(p.name, v.name, bool(p.lag)) for v in graph.variables.values() for p in v.parents}
    edges |= {(first.name, second.name, True) for first, second in graph.bidirected}

    def clutter(order: list[str]) -> float:
        row = {name: i for i, name in enumerate(order)}
        drops = [(row[effect] - row[cause], lagged) for cause, effect, lagged in edges]
        return sum(abs(d) / 4 if lagged else abs(d) + 0.6 * (d < 0) for d, lagged in drops)

    order = list(graph.variables)
    for name in order * 3 if len(order) <= MOST_ARRANGED else []:
        rest = [other for other in order if other != name]
        moves = ([*rest[:i], name, *rest[i:]] for i in range(len(order)))
        order = min([order, *moves], key=clutter)
    return order


def _layers(graph: Graph) -> Places:
    """A graph without time, with every cause to the left of its effects."""
    variables = graph.variables.values()
    depth: dict[str, int] = {}
    for v in variables:
        depth[v.name] = max((depth[parent.name] + 1 for parent in v.parents), default=0)
    for root in (v for v in variables if not v.parents):  # just before its first effect
        depth[root.name] = (
            min((depth[v.name] for v in variables if root.now in v.parents), default=1) - 1
        )
    places = {}
    for layer in sorted(set(depth.values())):
        members = sorted((v.latent, v.name) for v in variables if depth[v.name] == layer)
        for row, (_, name) in enumerate(members):
            places[Node(name)] = (float(layer), 1.3 * (row - (len(members) - 1) / 2))
    return places


def _edges(graph: Graph, places: Places) -> Iterator[_Edge]:
    oldest = max(node.lag or 0 for node in places)
    for node in places:
        variable = graph.variables[node.name]
        causes = [(parent, False) for parent in variable.parents]
        causes += [
            (earlier, True) for later, earlier in graph.bidirected if later.name == node.name
        ]
        for (name, lag), bidirected in causes:
            cause = Node(name, node.lag).earlier(lag)
            if cause in places and (variable.indexed or (node.lag or 0) == oldest):
                yield _Edge(cause, node, bidirected)


def _bend(edge: _Edge, points: Mapping[Node, np.ndarray], half_label: float) -> float:
    """The gentlest curve that keeps clear of the other nodes, or else the clearest."""
    start, end = points[edge.cause], points[edge.effect]
    others = np.array([p for node, p in points.items() if node not in edge[:2]]).reshape(-1, 2)
    # A bidirected edge always curves, so that a directed one between the same nodes stays visible.
    bends = 2 * (BULGES[5:] if edge.bidirected else BULGES) / np.linalg.norm(end - start)
    near = np.linalg.norm(others - (start + end) / 2, axis=1) < np.linalg.norm(end - start) + 1
    control = (start + end) / 2 + np.outer(bends, (end - start)[::-1] * (1, -1))
    t = np.linspace(0, 1, 41)[:, None, None]
    curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
    gaps = np.abs(curve[:, :, None] - others[near]) / (max(0.26, half_label + 0.15), 0.21)
    clearance = gaps.max(-1).min((0, 2), initial=1.0)
    return float(bends[clearance.argmax()])


def _key(graph: Graph, ax: Axes, scale: float) -> None:
    variables = graph.variables.values()
    entries = [
        ("observed", "o", OBSERVED, INK, True),
        ("latent", "o", "white", HIDDEN, any(v.latent for v in variables)),
        ("deterministic", "s", "white", INK, any(v.deterministic for v in variables)),
    ]
    handles = [
        Line2D([], [], label=label, marker=marker, mfc=fill, mec=rim, ls="", ms=9 * scale)
        for label, marker, fill, rim, present in entries
        if present
    ]
    if len(handles) > 1:
        ax.legend(handles=handles, loc="lower center", ncols=3, frameon=False, fontsize=9 * scale)
