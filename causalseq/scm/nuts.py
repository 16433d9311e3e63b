"""What every run of NUTS records."""

# NumPyro's extra fields, and ArviZ's name for each in the group `sample_stats`.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
    "adapt_state.step_size": "step_size",
}
