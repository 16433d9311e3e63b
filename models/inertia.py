"""An expert with inertia, under autoregressive noise. Exact dynamics cannot tell the two apart."""

import numpyro.distributions as dist

import causalseq as cs

GRAPH = """
    {s[t-1] a[t-1]} -> s[t]; {s[t] a[t-1]} -> pi[t] -> a[t]; u[t-1] -> u[t] -> a[t]
    u [latent]; pi [latent, deterministic]
"""


def model(process_noise=0.0):
    def dynamics(v):
        mean = 0.9 * v["s[t-1]"] + 0.2 * v["a[t-1]"]
        return dist.Normal(mean, process_noise) if process_noise else mean

    return cs.Model(
        cs.Graph.parse(GRAPH),
        mechanisms={
            "u": lambda v: dist.Normal(v["memory"] * v["u[t-1]"], v["scale"]),
            "s": dynamics,
            "pi": lambda v: v["inertia"] * v["a[t-1]"] + v["gain"] * v["s[t]"],
            "a": lambda v: v["pi[t]"] + v["u[t]"],
        },
        initial={"s": dist.Normal(0.0, 1.0), "u": dist.Normal(0.0, 1.0)},
        priors={
            "gain": dist.Normal(-0.4, 0.3),
            "inertia": dist.Uniform(0.0, 0.9),
            "memory": dist.Uniform(0.0, 0.9),
            "scale": dist.LogNormal(-0.5, 0.3),
        },
        decision="pi",
    )
