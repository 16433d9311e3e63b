"""Training policies, and running them.

`trainer` is the one loop that fits a network to a log, on the held-out split of `splits`, and
`adam` the one optimiser. `rollout` runs episodes in compiled code, and `playing` in Gymnasium.
`sample` and `coding` standardise a log. `learners` are the policy classes while they learn from
labels or by acting.

Only `adam`, `learners`, `supervised` and `rollout` load JAX.
"""
