"""With no graph, the log's explanations are weighed against one another. Start at `decision.weigh`.

`ranking` runs a `search` on each `design` that the log calls for: fresh or cut (`openings`), with
or without a sensor, and with what is `hidden` found. The search alternates a `habit_search` and a
`noise_search`, from the starts that `screening` gives. Its `ledger` scores each `likelihood` by
BIC. `noise_checks` tests the best, `rivals` says what it leaves open, and `noise_end` what
instruments alone show.
"""
