"""Whether cloning can match an expert who sees more than the log, and from which inputs.

This is the π-backdoor of Zhang, Kumor and Bareinboim (2020) and its sequential form (Kumor, Zhang
and Bareinboim, 2021). Going from the last action to the first, with the later ones already cloned,
each must either have no effect on the reward, or inputs that block its back-door paths to it.
"""

from collections.abc import Sequence
from typing import overload

from causalseq.errors import InputError
from causalseq.graph.causal_graph import Graph, Nodes, as_graph, find_nodes
from causalseq.graph.horizon import horizon_of
from causalseq.graph.separation import closure, joined, separator
from causalseq.graph.structure import Node
from causalseq.graph.unrolling import Unrolling

Inputs = tuple[str, ...]
Policy = dict[str, set[Node]]  # for each action variable, its inputs when it acts at step t


@overload
def imitable(graph: Graph, action: str = ..., reward: Nodes = ...) -> Inputs | None: ...
@overload
def imitable(
    graph: Graph, action: list[str] | tuple[str, ...], reward: Nodes = ...
) -> dict[str, Inputs] | None: ...
def imitable(
    graph: Graph, action: Nodes = "a[t]", reward: Nodes = "r[t]"
) -> Inputs | dict[str, Inputs] | None:
    """The inputs from which a cloned policy earns the expert's reward, or `None` if there are none.

    A time-indexed action is cloned at every step, from the same inputs. Any further input may
    spoil the guarantee. `()` means that the policy should look at nothing.

    Args:
        graph: The causal graph of the expert at work.
        action: A node. Or a list of them in the order that they are taken, which gives a
            dictionary with the inputs of each.
        reward: A node or several. It may be latent, and is never an input.

    Examples:
        >>> seen = "s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]; {s[t] a[t]} -> r[t]"
        >>> imitable(Graph.parse(seen))
        ('s[t]',)
        >>> imitable(Graph.parse(seen + "; a[t] <- c -> r[t]; c [latent]")) is None
        True
    """
    graph = as_graph(graph)
    actions, rewards = find_nodes(graph, action), find_nodes(graph, reward)
    if not actions or not rewards:
        raise InputError("Name at least one action and one reward.")
    for node in actions:
        if node.name in {name for name, _ in rewards}:
            raise InputError(f"{node.name} is both action and reward. Name different variables.")
        if graph.variables[node.name].latent:
            raise InputError(f"{node} is latent, so it cannot be cloned. Name the logged action.")
    policy = _Cloning(graph, actions, rewards).policy()
    if policy is None:
        return None
    inputs = {
        str(node): tuple(
            str(seen.earlier(node.lag)) for seen in sorted(policy[node.name], key=Node.recency)
        )
        for node in actions
    }
    return inputs[str(actions[0])] if isinstance(action, str) else inputs


class _Cloning:
    def __init__(self, graph: Graph, actions: Sequence[Node], rewards: Sequence[Node]) -> None:
        horizon = horizon_of(graph)
        self.reach = horizon.reach if horizon.indexed else 0
        self.unrolling = unrolling = Unrolling(graph, [*actions, *rewards], 2 * self.reach)
        self.rewards = unrolling.numbers(rewards)
        self.names = _in_causal_order(graph, [node.name for node in actions])
        lags = range(unrolling.newest, unrolling.oldest_asked + self.reach + 1)
        last_first = [graph.variables[name] for name in reversed(self.names)]
        self.turns = [Node(v.name, lag) for lag in lags for v in last_first if v.indexed]
        self.turns += [v.now for v in last_first if not v.indexed]
        unseen = {name for name, _ in rewards}
        self.observed = {
            number
            for number, variable in enumerate(unrolling.variables)
            if not variable.latent and variable.name not in unseen
        }

    def policy(self) -> Policy | None:
        """Inputs that serve at every step, with as short a memory as doubling finds."""
        blind: Policy = {name: set() for name in self.names}
        memories = sorted({0, self.reach, *(2**k for k in range(self.reach.bit_length()))})
        for memory in memories:
            policy, wider = None, self._widened(blind, memory)
            while wider is not None and wider != policy:
                policy, wider = wider, self._widened(wider, memory)
            if wider is not None:
                return wider
        return None

    def _widened(self, policy: Policy, memory: int) -> Policy | None:
        """`policy` with what each turn needs besides, if `memory` steps of history can supply it.

        The separator nearest the reward adds the least to what earlier actions must block. A
        policy that comes back unchanged meets the criterion at every turn.
        """
        unrolling, expert = self.unrolling, self.unrolling.dag
        cloned, wider = expert.copy(), {name: set(inputs) for name, inputs in policy.items()}
        later: set[int] = set()
        for turn in self.turns:
            action = unrolling.number(turn)
            later |= closure(expert.children, [action], avoid=later)
            inputs = set(unrolling.numbers(node.earlier(turn.lag) for node in wider[turn.name]))
            effects, cloned.children[action] = cloned.children[action], []
            confounded = joined(cloned, [action], self.rewards, inputs)
            cloned.children[action] = effects
            if confounded and action in closure(cloned.parents, self.rewards):
                back_doors = cloned.copy()
                for child in effects:
                    back_doors.rewire(child, set(cloned.parents[child]) - {action})
                visible = {n for n in self.observed - later if self._recalls(turn, n, memory)}
                needed = separator(back_doors, self.rewards, [action], visible, including=inputs)
                if needed is None:
                    return None
                inputs = needed
                wider[turn.name] = {unrolling.node(n).earlier(-(turn.lag or 0)) for n in inputs}
            cloned.rewire(action, inputs)
            cloned.noisy[action] = True
        return wider

    def _recalls(self, turn: Node, node: int, memory: int) -> bool:
        lag = self.unrolling.lags[node]
        return lag is None or (turn.lag is not None and 0 <= lag - turn.lag <= memory)


def _in_causal_order(graph: Graph, names: Sequence[str]) -> list[str]:
    """The action variables in the order given, except that none comes before a cause of it."""
    causes: dict[str, set[str]] = {}
    for name, variable in graph.variables.items():
        causes[name] = {name}.intersection(names).union(
            *(causes[parent.name] for parent in variable.parents if not parent.lag)
        )
    place = {name: i for i, name in enumerate(names)}
    return sorted(
        place, key=lambda name: (max(map(place.__getitem__, causes[name])), len(causes[name]))
    )
