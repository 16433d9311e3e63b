"""What cloning and the learners that act share.

In NumPy: `coding` turns a log into a learner's units and trained weights into a policy,
`regression` has the fits that need no network, and `choosing` picks a policy class.

In JAX: `learners` are the policy classes while they train, and `supervised` fits them to labels.
`rollouts` runs them in a model and `vector` in Gymnasium; both return `Episodes`, which have no
place for a reward or a latent variable. An `arena` alternates those with a method's update, which
is in `aggregation`, `adversarial` or `planning`. `session` leads from a problem to its fit.
"""
