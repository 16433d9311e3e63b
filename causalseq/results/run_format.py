"""A fit as a manifest and files of arrays. docs/saved-runs.md describes the format."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from causalseq.threads import one_blas_thread

if TYPE_CHECKING:
    from causalseq.results.result import Fit

FORMAT, VERSION = "causalseq run", 2
_TRIED_ROWS = 200  # more than any policy's window
_PACKED = {"policy": "policy", "bc": "bc", "reward": "reward", "experts": "_experts"}
# Version 1 knew a check by its name alone.
_VERSION_1_CODES = {
    "Capacity": "capacity",
    "Cloning against instruments": "hausman",
    "Constant context": "constant_context",
    "Expert without memory": "memoryless_expert",
    "Exploration": "exploration",
    "Held-out strength": "held_out_strength",
    "Joint instrument strength": "instrument_strength",
    "Linear expert": "linearity",
    "Markov states": "markov",
    "Moment violation": "moment_violation",
    "Noise model against instruments": "hausman",
    "Over-identification": "overidentification",
    "Posterior predictive": "posterior_predictive",
    "Precision": "precision",
    "Residual autocorrelation": "residual_autocorrelation",
    "Sampler": "sampler",
    "Sampling": "sampler",
    "Steady expert": "steady_expert",
    "The past adds nothing": "past_adds_nothing",
    "Unpredictable shocks": "innovations",
}


def write_contents(fit: Fit, contents: Path) -> dict[str, Any]:
    """Write the arrays and the demonstrations, and give the manifest."""
    from causalseq.data import save_demonstrations
    from causalseq.policies.storage import pack
    from causalseq.results.array_file import write_arrays

    arrays: dict[str, Any] = {}
    groups = None
    if fit.posterior is not None:
        groups = {
            group.path.lstrip("/"): group.to_dataset().to_dict(data="array")
            for group in fit.posterior.leaves
        }
    audited = fit._doubted or isinstance(fit._audit, dict) or "_record" in vars(fit)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "contents": contents.name,
        "method": fit.method,
        "lag": fit.lag,
        "graph": None if fit.graph is None else str(fit.graph),
        "diagnosis": _record(fit.diagnosis),
        **{key: pack(getattr(fit, name), key, arrays) for key, name in _PACKED.items()},
        "posterior": pack(groups, "posterior", arrays),
        "exogenous": fit._exogenous,
        "columns": fit._columns,
        "audit": fit._record if audited else None,
    }
    write_arrays(contents / "arrays.npz", arrays)
    save_demonstrations(fit.demos, contents)
    return manifest


def read_contents(manifest: dict[str, Any], contents: Path, like: Any) -> Fit:
    """The fit, tried once, so that damage raises here and not when the fit is used."""
    import xarray as xr

    from causalseq.data import load_demonstrations
    from causalseq.diagnosis.check import Code
    from causalseq.diagnosis.wording import Diagnosis, WordedCheck
    from causalseq.graph import Graph
    from causalseq.policies.storage import unpack
    from causalseq.results.array_file import read_arrays
    from causalseq.results.result import Fit

    arrays = read_arrays(contents / "arrays.npz")
    packed = {name: unpack(manifest[key], arrays, like) for key, name in _PACKED.items()}
    groups = unpack(manifest["posterior"], arrays)
    diagnosis = _with_tuples(manifest["diagnosis"])
    checks = diagnosis["checks"]
    if manifest["version"] == 1:
        checks = [check | {"code": _VERSION_1_CODES[check["name"]]} for check in checks]
    diagnosis["checks"] = tuple(WordedCheck(**c | {"code": Code(c["code"])}) for c in checks)
    posterior = None
    if groups is not None:
        datasets = {name: xr.Dataset.from_dict(group) for name, group in groups.items()}
        posterior = xr.DataTree.from_dict(datasets)
    demos = load_demonstrations(contents)
    fit = Fit(
        method=manifest["method"],
        demos=demos,
        diagnosis=Diagnosis(**diagnosis),
        lag=manifest["lag"],
        graph=None if manifest["graph"] is None else Graph.parse(manifest["graph"]),
        posterior=posterior,
        _audit=manifest.get("audit"),
        _exogenous=tuple(manifest.get("exogenous", demos.exogenous_names)),
        _columns=manifest.get("columns"),
        **packed,
    )
    with one_blas_thread():
        _try_out(fit)
    return fit


def _try_out(fit: Fit) -> None:
    import numpy as np

    from causalseq.data import select_rows
    from causalseq.data.recipe import Recipe
    from causalseq.diagnosis.check import Verdict

    said, demos = fit.diagnosis, fit.demos
    numbers = [fit.lag, *said.measures.values(), *(check.p_value or 0 for check in said.checks)]
    numbers += [weighed["deficit"] or 0 for weighed in said.explanations]
    texts = [*demos.state_names, *demos.action_names, *demos.extra_names]
    texts += [*(said.suggested_state or ()), *(weighed["name"] for weighed in said.explanations)]
    if not (
        said.verdict in (None, *get_args(Verdict))
        and all(isinstance(number, int | float) for number in numbers)
        and all(isinstance(text, str) for text in texts)
    ):
        raise TypeError("a field holds the wrong kind of value")
    Recipe.of(**demos.recipe or {})
    str(fit)
    if fit._audit is not None:
        repr(fit.audit)
    first = select_rows(demos, np.flatnonzero(demos.usable)[:_TRIED_ROWS])
    for policy in (fit.policy, fit.bc or fit.policy):
        policy.predict(first)
    if fit._experts is not None:
        fit._experts.squared_errors_of(first, fit.policy)


def _record(diagnosis: Any) -> dict[str, Any]:
    record = dataclasses.asdict(diagnosis)
    del record["_remarks"]
    for check in record["checks"]:
        del check["facts"]
    return record


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
