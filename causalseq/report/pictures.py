"""The report's plots, as images that the page itself holds."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from causalseq import plot
from causalseq.graph.causal_graph import fewest_steps
from causalseq.plot.autocorrelation import has_predictive_check
from causalseq.plot.graph import draw as draw_graph
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.replay.roles import with_exogenous
from causalseq.results.evidence import error_draws, evidence
from causalseq.results.habits import remembers
from causalseq.results.parameters import parameters
from causalseq.stats.subsamples import study_sample

if TYPE_CHECKING:
    from causalseq.graph import Graph
    from causalseq.results.result import Fit

_PANELS, _EVIDENCE_PANELS = 4, 2
_MOST_STEPS, _MOST_NODES, _MOST_EDGES = 7, 60, 200
# Text stays text, so the browser's fonts cover every script; the salt makes the page repeatable.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "causalseq", "font.size": 10}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@dataclass(frozen=True)
class Picture:
    source: str
    description: str
    inches: float


@dataclass
class Pictures:
    """Each part's pictures. `graph_is_cut` if some edge reaches further back than is drawn."""

    replays: list[Picture] = field(default_factory=list)
    policy: list[Picture] = field(default_factory=list)
    groups: list[Picture] = field(default_factory=list)
    steps: list[Picture] = field(default_factory=list)
    errors: list[Picture] = field(default_factory=list)
    lags: list[Picture] = field(default_factory=list)
    residuals: list[Picture] = field(default_factory=list)
    predictive: list[Picture] = field(default_factory=list)
    graph: Picture | None = None
    graph_is_cut: bool = False


def pictures(fit: Fit) -> Pictures:
    """Every plot that applies to this fit, whatever the user's own matplotlib settings."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawn = _of_fit(fit)
        if fit.graph is not None and (steps := _steps(fit.graph)):
            drawn.graph = _encoded(draw_graph(fit.graph, steps).figure, "The causal graph")
            drawn.graph_is_cut = steps < fewest_steps(fit.graph)
    return drawn


def _of_fit(fit: Fit) -> Pictures:
    found, drawn = evidence(fit), Pictures()
    states, actions = found.demos.state_names, found.demos.action_names

    # Earlier states are no instruments under habits, and clipped residuals are not the noise.
    habitual = isinstance(fit.policy, DynamicPolicy)
    clipped = bool(np.isfinite(getattr(fit.policy, "limits", np.inf)).any())

    def panel(draw: Callable[..., Any], description: str, **names: str) -> Picture:
        figure = Figure(figsize=(4.5, 3.5))
        top = 0.93 if fit.verdict == "identified" else 0.88
        draw(fit, figure.add_axes((0.22, 0.25, 0.75, top - 0.25)), **names)
        return _encoded(figure, description.format(**names))

    def replay(fit: Fit, ax: Any) -> None:
        policies = {"This fit": fit.policy} | ({} if found.bc is None else {"Cloning": fit.bc})
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the page has them
            plot.replay(with_exogenous(study_sample(fit.demos), fit._exogenous), policies, ax)

    if fit._doubted and fit._record["facts"]["measure"] == "replay_error":
        drawn.replays.append(panel(replay, "A stretch of the log, and its replay"))
    if found.has_curves:
        for rank, (row, column) in enumerate(found.ranked[:_PANELS]):
            names = {"action": actions[row], "state": states[column]}
            drawn.policy.append(panel(plot.policy, "{action} against {state}", **names))
            if remembers(fit.policy):
                step = "The response of {action} to a step in {state}"
                drawn.steps.append(panel(plot.step_response, step, **names))
            if rank < _EVIDENCE_PANELS and not habitual and len(found.lag_profile.lags) > 1:
                gain = "The gain from {state} to {action} against the lag"
                drawn.lags.append(panel(plot.lags, gain, **names))
    else:
        for action in actions[:_PANELS]:
            drawn.policy.append(panel(plot.policy, "{action} along the log", action=action))
    for each in [x for x in parameters(fit) if x.by_group is not None][:_PANELS]:
        drawn.groups.append(panel(plot.forest, "{parameter} in each group", parameter=each.name))
    if error_draws(fit):
        drawn.errors.append(panel(plot.errors, "The posterior of the policy's error"))
    for row in [] if clipped else found.persistent[:_EVIDENCE_PANELS]:
        description = "The autocorrelation of the residuals of {action}"
        drawn.residuals.append(panel(plot.residuals, description, action=actions[row]))
    if has_predictive_check(fit):
        drawn.predictive.append(panel(plot.predictive_check, "The posterior predictive check"))
    return drawn


def _steps(graph: Graph) -> int:
    """How many steps can be drawn and still be read; 0 if not even two."""
    variables = graph.variables.values()
    needed = 2 if any(variable.indexed for variable in variables) else 1
    for steps in range(min(max(3, fewest_steps(graph)), _MOST_STEPS), needed - 1, -1):
        edges = sum(max(steps - (p.lag or 0), 0) for v in variables for p in v.parents)
        edges += steps * len(graph.bidirected)
        if steps * len(variables) <= _MOST_NODES and edges <= _MOST_EDGES:
            return steps
    return 0


def _encoded(figure: Any, description: str) -> Picture:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=_NO_METADATA)
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(source, description, figure.get_figwidth())
