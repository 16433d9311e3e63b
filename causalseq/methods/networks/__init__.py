"""What the offline methods share when the policy is a network. Start at `alternation`.

Every fit begins as a `clone` and ends by solving its `final_layer`, whose draws, with the
`learning_curve`, are the posterior. A fit by instruments is judged by its `critic`.

Only `state_samplers`, DoubIL's first stage, loads JAX on import.
"""
