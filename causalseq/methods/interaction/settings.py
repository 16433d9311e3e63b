"""The settings that the learners that act have in common."""

from dataclasses import dataclass
from typing import ClassVar

from causalseq.errors import whole_number
from causalseq.methods.method import Access, Method


def check_sizes(rounds: int | None, episodes: int | None) -> None:
    for name, size in (("rounds", rounds), ("episodes", episodes)):
        if size is not None:
            whole_number(name, size, most=10_000)


@dataclass(frozen=True)
class Acting(Method):
    """A method that alternates rounds of its own episodes with an update."""

    access: ClassVar[Access] = "online"

    rounds: int | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        check_sizes(self.rounds, self.episodes)


def matching_rounds(remembers: bool) -> int:
    """A memory starts from nothing, where the rest of a policy starts from a clone."""
    return 150 if remembers else 60
