"""What a declared graph says that the expert sees, and the log's state lacks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from causalseq.diagnosis.binding import Binding
from causalseq.diagnosis.findings import Note


class Hidden(NamedTuple):
    """With no graph, nothing is known to be hidden.

    Attributes:
        known: Latent variables that reach the action, and the world by some other way. Noise that
            only moves actions is not among them.
        lasting: Whether a history can tell more about those than the present state does.
        contexts: Latent constants that reach a time-indexed action through nothing recorded.
        context_moves_states: Whether one of those moves the states other than through actions.
        unlisted: Recorded nodes that the expert reads, though the state leaves them out.
    """

    known: tuple[str, ...] = ()
    lasting: bool = False
    contexts: tuple[str, ...] = ()
    context_moves_states: bool = False
    unlisted: tuple[str, ...] = ()

    @classmethod
    def of(cls, binding: Binding) -> Hidden:
        variables, actions = binding.graph.variables, binding.action_variables
        latent = {name for name, variable in variables.items() if variable.latent}

        def causes(names: Iterable[str], through: set[str] = latent) -> set[str]:
            """The ancestors of `names`, along paths that keep within `through`."""
            found, waiting = set[str](), list(names)
            while waiting:
                parents = {parent.name for parent in variables[waiting.pop()].parents} & through
                waiting += parents - found
                found |= parents
            return found

        behind = causes(actions)
        known = behind & causes(set(variables) - actions - behind)
        measured = {variable.measures for variable in variables.values()}
        lasting = any(not variables[n].indexed or n in causes([n]) for n in known - measured)
        seen = causes(name for name in actions if variables[name].indexed)
        contexts = tuple(name for name, v in variables.items() if name in seen and not v.indexed)
        moves = not causes(binding.state_variables, set(variables) - actions).isdisjoint(contexts)
        return cls(tuple(sorted(known)), lasting, contexts, moves, (*binding.unlisted_inputs(),))

    def unlisted_note(self) -> Note | None:
        return Note("unlisted_inputs", names=self.unlisted) if self.unlisted else None
