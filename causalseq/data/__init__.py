"""Demonstrations, and one reader for each format that they come in."""

from causalseq.data.demonstrations import Demonstrations
from causalseq.data.export import row_keys, select_episodes, to_padded

__all__ = ["Demonstrations", "row_keys", "select_episodes", "to_padded"]
