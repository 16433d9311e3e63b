"""With no graph, the log's explanations are weighed against one another. Start at `decision.weigh`.

`search` climbs through explanations from the starts that `screening` gives, and fits each by its
`likelihood`, which `noise_checks` tests. `openings` asks whether episodes were cut, and `noise_end`
what instruments alone show.
"""
