"""Counterfactual replay: how a policy would have fared under a log's own disturbances.

`windows` cuts the log into stretches, a `plant` says what an action does, and `rollout` lets a
policy act in each. `contenders` puts any policy in one form, `baselines` adds the trivial ones,
`copycat` intervenes on a policy's last action, and `scores` sums all that by episode.
"""
