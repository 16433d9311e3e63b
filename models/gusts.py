"""A driver holds a speed in gusts that last two steps. The gain and the gusts' size are unknown."""

import numpyro.distributions as dist

import causalseq as cs

LOOP = "s[t-1] -> s[t] <- a[t-1]; s[t] -> pi[t] -> a[t]; pi [latent, deterministic]"


def model(lasting=True):
    """Without `lasting`, it wrongly takes the noise on the pedal to be fresh at each step."""
    mechanisms = {
        "s": lambda v: dist.Normal(v["s[t-1]"] + 0.2 * v["a[t-1]"], 0.05),
        "pi": lambda v: v["gain"] * v["s[t]"],
        "a": lambda v: dist.Normal(v["pi[t]"], v["gust"]),
    }
    if lasting:
        mechanisms["u"] = lambda v: dist.Normal(0.0, v["gust"])
        mechanisms["a"] = lambda v: v["pi[t]"] + v["u[t]"] + v["u[t-1]"]
    return cs.Model(
        cs.Graph.parse(LOOP + "; {u[t] u[t-1]} -> a[t]; u [latent]" * lasting),
        mechanisms,
        initial={"s": dist.Normal(0.0, 1.0)},
        priors={"gain": dist.Normal(-2.0, 0.6), "gust": dist.LogNormal(0.0, 0.5)},
        decision="pi",
    )
