from collections import defaultdict
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given, settings

from causalseq import Graph, InputError, imitable
from causalseq.testing import graphs, lagged_graphs
from tests.graph.worked import LOOP, worked

REWARDED = LOOP + "{s[t] a[t]} -> r[t]; "


def reward_variance(dag, reward, inputs):
    """In a linear Gaussian model, when each action in `inputs` is cloned by regression on them."""
    rng, nodes = np.random.default_rng(0), list(dag)
    weight = defaultdict(lambda: rng.uniform(0.3, 0.8) * rng.choice([-1, 1]))

    def loadings(equations):
        matrix, noise = np.zeros((len(nodes),) * 2), np.ones(len(nodes))
        for i, node in enumerate(nodes):
            terms, noise[i] = equations[node]
            matrix[i, [nodes.index(parent) for parent in terms]] = list(terms.values())
        return dict(zip(nodes, np.linalg.inv(np.eye(len(nodes)) - matrix) * noise, strict=True))

    equations = {node: ({p: weight[p, node] for p in dag.pred[node]}, 1.0) for node in nodes}
    expert = loadings(equations)
    for action, seen in inputs.items():
        design = np.array([expert[node] for node in seen]).reshape(-1, len(nodes)).T
        slopes = np.linalg.lstsq(design, expert[action])[0]
        spread = np.linalg.norm(expert[action] - design @ slopes)
        equations[action] = dict(zip(seen, slopes, strict=True)), spread
    return np.sum(loadings(equations)[reward] ** 2)


def some_inputs_meet_the_criterion(dag, cloned, actions, reward, later=frozenset()):
    """The sequential π-backdoor, by trying every set for every action."""
    if not actions:
        return True
    *earlier, action = actions
    later = later | {action, *nx.descendants(dag, action)}
    pool = [n for n, latent in dag.nodes(data="latent") if not latent and n not in {*later, reward}]
    back_doors = nx.restricted_view(cloned, [], list(cloned.out_edges(action)))
    matters = nx.has_path(cloned, action, reward)
    for inputs in (c for size in range(len(pool) + 1) for c in combinations(pool, size)):
        if not matters or nx.is_d_separator(back_doors, action, reward, set(inputs)):
            edges = [edge for edge in cloned.edges if edge[1] != action]
            rewired = nx.DiGraph(edges + [(node, action) for node in inputs])
            rewired.add_nodes_from(dag)
            if some_inputs_meet_the_criterion(dag, rewired, earlier, reward, later):
                return True
    return False


@settings(max_examples=150)
@given(graphs())
def test_inputs_are_found_exactly_when_some_exist_and_they_earn_the_reward(graph):
    others = [n for n, v in graph.variables.items() if not v.latent and n not in ("x", "y")]
    actions = [name for name in graph.variables if name in ["x", *others[::2]]]
    dag, inputs = graph.to_networkx(), imitable(graph, actions, "y")
    assert (inputs is not None) == some_inputs_meet_the_criterion(dag, dag, actions, "y")
    if inputs is not None:
        assert reward_variance(dag, "y", inputs) == pytest.approx(reward_variance(dag, "y", {}))


@settings(max_examples=60)
@given(lagged_graphs(4, deterministic=False))
def test_cloning_at_every_step_earns_the_reward(graph):
    causes = " ".join(str(v.now) for v in graph.variables.values() if v.name in ("s", "a", "v1"))
    graph = Graph.parse(f"{graph} {{{causes}}} -> r[t]")
    assume(imitable(graph) is not None)
    dag = graph.to_networkx(steps=8)
    inputs = {}
    for lag in range(8):
        action, reward = (f"{name}[t-{lag}]".replace("-0", "") for name in "ar")
        inputs[action] = [node for node in imitable(graph, action, reward) if node in dag]
    assert reward_variance(dag, "r[t]", inputs) == pytest.approx(reward_variance(dag, "r[t]", {}))


@pytest.mark.parametrize(
    ("graph", "inputs"),
    [
        (worked("mdp"), ("s[t]",)),
        (worked("hidden_context_off_policy"), None),
        (worked("brake_light"), None),
        (REWARDED + "{u[t] u[t-1]} -> a[t]; u [latent]", ("s[t]",)),
        (REWARDED + "c -> {a[t] r[t]}", ("s[t]", "c")),
        ("a[t-1] -> light[t]; h[t-1] -> h[t] -> {a[t] r[t]}; a[t] -> r[t]", ("h[t]",)),
        ("s[t] -> a[t] -> r[t]", ()),
        # One cloned step would do with s[t], but the earlier ones decide where it starts.
        (REWARDED + "w[t] -> {a[t] s[t+1]}", ("s[t]", "w[t]")),
        (REWARDED + "w[t] -> {a[t] s[t+1]}; w [latent]", None),
    ],
)
def test_graphs_over_time(graph, inputs):
    assert imitable(Graph.parse(str(graph))) == inputs


def test_an_observed_collider_is_left_out():
    assert imitable(Graph.parse("a -> r; a <-> z <-> r"), "a", "r") == ()


def test_a_later_action_can_make_up_for_an_earlier_one():
    # Only the second action can see z in time, and once it does it can ignore the first.
    graph = Graph.parse("a1[t] <-> z[t+1]; z[t] -> r[t] <- a2[t] <- a1[t-1]")
    assert imitable(graph, "a1[t-1]") is None
    assert imitable(graph, ["a1[t-1]", "a2[t]"]) == {"a1[t-1]": (), "a2[t]": ("z[t]",)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("pi[t]",), "latent"), (("a[t]", "a[t]"), "both"), (("a[t]", "rr[t]"), r"mean 'r\[t\]'")],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        imitable(worked("mdp"), *arguments)
