"""What the offline methods share when the policy is a network. Start at `alternation`.

Every fit begins as a `clone` and ends by solving its `final_layer`, whose draws, with refits
to `half_samples`, are the posterior. A fit by instruments starts from its `first_stage`, is judged
by its `critic`, and solves only its `linear_part`.

Only DoubIL's `state_density` and `state_simulation` load JAX on import.
"""
