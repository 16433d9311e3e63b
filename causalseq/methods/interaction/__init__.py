"""What the learners that act share.

`rollouts` runs a learner in a model and `vector` in Gymnasium; both return `Episodes`, which have
no place for a reward or a latent variable. An `arena` alternates those with a method's update,
which is in `aggregation`, `adversarial` or `planning`. `session` leads from a problem to its fit.
`scripted` runs a fixed rule in place of a learner, for `HybridIV` and `Deconfounded`.
"""
