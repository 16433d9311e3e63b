"""The offline methods for networks. Importing this package loads JAX."""

from causalseq.methods.neural.fitting import fit_network

__all__ = ["fit_network"]
