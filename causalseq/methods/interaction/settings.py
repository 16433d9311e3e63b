"""The settings that the learners that act have in common."""

from causalseq.errors import whole_number


def check_sizes(rounds: int | None, episodes: int | None) -> None:
    for name, size in (("rounds", rounds), ("episodes", episodes)):
        if size is not None:
            whole_number(name, size, most=10_000)


def matching_rounds(remembers: bool) -> int:
    """A memory starts from nothing, where the rest of a policy starts from a clone."""
    return 150 if remembers else 60
