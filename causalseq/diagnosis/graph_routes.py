"""The routes that a declared graph allows, in the log's own columns."""

from collections.abc import Sequence
from dataclasses import replace

from causalseq.data import Demonstrations
from causalseq.diagnosis.binding import Binding
from causalseq.errors import InputError
from causalseq.graph.routes import InstrumentSet, conditioning_for, routes
from causalseq.graph.structure import split_node
from causalseq.stats.route import Route, present_state, spread_lags, terms, whole_steps

_MOST_SURPLUS = 12


class GraphRoutes:
    """Asks the graph once, and answers each kind of method."""

    def __init__(self, binding: Binding, demos: Demonstrations) -> None:
        self.graph, self.binding, self._demos = binding.graph, binding, demos
        self._state = present_state(demos)
        self._found = routes(self.graph, binding.treatments, binding.outcomes)
        self.timeless = all(split_node(node).lag is None for node in binding.outcomes)
        self.account = " ".join(self._found.explanation.split())

    def cloning(self) -> Route | None:
        """Plain regression, if nothing needs adjusting for."""
        route = self.adjustment()
        return None if route is None or route.given else route

    def adjustment(self) -> Route | None:
        """Regression with the minimal adjustment, tested by what it makes irrelevant."""
        given, binding = self._found.adjustment, self.binding
        if given is None:
            return None
        held = [*binding.treatments, *given]
        depth = max(split_node(node).lag or 0 for node in held)
        nearby = [
            n for n in binding.observed(range(depth + 3)) if n not in (*held, *binding.outcomes)
        ]
        silent = [
            n for n in nearby[:_MOST_SURPLUS] if self.graph.separated(n, binding.outcomes, held)
        ]
        route = Route(self._state, self._state, binding.terms(given), binding.terms(silent))
        return self._with_memory(route, 0)

    def instruments(self) -> list[Route]:
        """Each set of instruments, and its nearest members with the others as surplus."""
        found = []
        for members in self._found.instrument_sets:
            route = self._route(members)
            reach = route.lag
            nearest = tuple(term for term in route.instruments if term.lag <= reach)
            found.append(route)
            if len(self._demos.state_names) <= len(nearest) < len(route.instruments):
                others = tuple(term for term in route.instruments if term.lag > reach)
                found.append(replace(route, instruments=nearest, surplus=others))
        if len({given for _, given in self._found.separate}) > 1:
            pairs = [
                (term, self.binding.terms(given))
                for node, given in self._found.separate
                for term in self.binding.terms([node])
            ]
            instruments, conditions = zip(*pairs, strict=True)
            found.append(Route(self._state, instruments, conditions=conditions))
        return found + self._spread()

    def _spread(self) -> list[Route]:
        """The instruments that no action moves, at lags spread over their whole memory."""
        variables, moved = self.graph.variables, set(self.binding.action_variables)
        for _ in variables:
            moved |= {
                n for n, each in variables.items() if any(p.name in moved for p in each.parents)
            }
        found = []
        for members in self._found.instrument_sets:
            nodes = sorted(map(split_node, members.instruments), key=lambda node: -(node.lag or 0))
            nearest = {n.name: n for n in nodes if n.lag is not None and n.name not in moved}
            for lags in spread_lags(self._demos) if nearest and not members.given else ():
                spread = [str(node.earlier(lag)) for lag in lags for node in nearest.values()]
                if (
                    conditioning_for(
                        self.graph, self.binding.treatments, self.binding.outcomes, spread
                    )[0]
                    == ()
                ):
                    found.append(Route(self._state, self.binding.terms(spread)))
        return found

    def at(self, lags: Sequence[int]) -> Route:
        """Exactly the states at these lags, refused if the graph forbids them."""
        binding = self.binding
        inputs = [split_node(node) for node in binding.treatments]
        if any(node.lag is None for node in inputs):
            raise InputError(
                "The graph's state has no time index, so it has no lags. Leave lag= out."
            )
        nodes = list(dict.fromkeys(str(node.earlier(lag)) for lag in lags for node in inputs))
        given, reason = conditioning_for(self.graph, binding.treatments, binding.outcomes, nodes)
        if given is None:
            raise InputError(
                f"The graph forbids lag {', '.join(map(str, lags))}. {reason} Leave lag= out to "
                "let the graph choose."
            )
        route = Route(self._state, terms(self._demos.state_names, lags), binding.terms(given))
        valid = (
            self._route(s).instruments for s in self._found.instrument_sets if s.given == given
        )
        surplus = [t for t in next(valid, ()) if t.lag >= min(lags) and t not in route.instruments]
        return self._with_memory(replace(route, surplus=tuple(surplus)), min(lags))

    def claims_markov(self) -> bool:
        """Whether the graph says that only the last step matters for the next state."""
        state, last = self.binding.treatments, self.binding.observed([1])
        older = [node for node in self.binding.observed([2]) if node not in (*last, *state)]
        recorded = {term.column for term in self.binding.terms(last)}
        if not older or set(state) & set(last) or recorded & set(self._demos.extra_names):
            return False
        return self.graph.separated(state, older, last)

    def noise_enters_by_actions(self) -> bool:
        """Whether the action's noise moves nothing else directly, as its likelihood assumes."""
        named = self.binding.action_variables
        latent = {n for n, v in self.graph.variables.items() if v.latent and not v.deterministic}
        shared = {p.name for name in named for p in self.graph.variables[name].parents} & latent
        others = (v for n, v in self.graph.variables.items() if n not in named | shared)
        joined = any((a.name in named) != (b.name in named) for a, b in self.graph.bidirected)
        return not joined and not any(p.name in shared for v in others for p in v.parents)

    def _route(self, members: InstrumentSet) -> Route:
        route = Route(
            self._state, self.binding.terms(members.instruments), self.binding.terms(members.given)
        )
        return self._with_memory(route, route.lag)

    def _with_memory(self, route: Route, lag: int) -> Route:
        """If the state and action just past `lag` are valid too, so is the residual there."""
        past = whole_steps(self._demos, [lag + 1])
        finite = not route.given and set(past) <= {*route.instruments, *route.surplus}
        return replace(route, memory=lag) if finite else route
