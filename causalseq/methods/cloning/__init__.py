"""Cloning for discrete actions, tables and memory. The learners that act start from it too.

In NumPy: `coding` turns a log into a learner's units and trained weights into a policy, and
`regression` has the fits that need no network. `residuals` asks what a fit leaves unexplained, by
which `choosing` picks a policy class and `verdict` judges a clone. `draws` is its posterior.

In JAX: `learners` are the policy classes while they train, and `supervised` fits them to labels.
"""

from causalseq.methods.cloning.fitting import clone

__all__ = ["clone"]
