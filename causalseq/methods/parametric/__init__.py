"""A law's priors, under whichever route or noise its method finds. Start at `alternation.fit_law`.

A `likelihood` is that of `noisy_actions`, of `moment_conditions` or of `choices`. With the priors
and the groups it makes a `target`, whose `peaks` are found by Gauss-Newton. The posterior is drawn
by `importance` sampling, or by NUTS from the NumPyro `program`. `estimates` names the draws.
"""
