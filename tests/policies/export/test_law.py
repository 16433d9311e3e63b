import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import causalseq as cs
from causalseq.cli import main
from causalseq.policies.formula import Formula
from causalseq.policies.parametric_policy import ParametricPolicy
from tests.policies.export.exported import assert_both_files_act_alike, module_of
from tests.test_saved_runs import EXPECTED, RUNS, opened

Y = 'y"]\n{0}'
SHAPES = {"k": (), "w'": (2, 2)}
VALUES = np.array([1.5, 0.3, -0.8, 2.0, 0.1])
STATES = np.vstack([np.random.default_rng(0).normal(size=(30, 2)), [[0, 1], [0, -1], [1, 0]]])
UNARY = "abs sign floor ceil round exp exp2 expm1 cbrt square sin cos tan sinh cosh tanh arcsinh"


def policy_of(law, outputs):
    formula = Formula(law, ("x", Y), SHAPES, tuple(range(outputs)), (VALUES, STATES[:4]))
    return ParametricPolicy(("x", Y), formula, VALUES)


def arithmetic(s, p):
    x, y, k = s["x"], s[Y], p["k"]
    shared = k - (x - y)
    return [
        k * (1 - (x / 3) ** 4 - ((2 + k * x) / (5 + y)) ** 2),
        shared / (k * (3 + shared**2)) - -x,
        (-x) ** 2 - (x**2) ** k + (4 + y) ** -2 + 2.0**x + (k**k) ** y,
        x % 0.7 + y // 0.3 + x.astype(int) // 2,
        k,
        3.0,
    ]


def elementary(s, p):
    x, inside = s["x"], jnp.tanh(s[Y])
    return [
        *(getattr(jnp, name)(x) for name in UNARY.split()),
        *(f(inside) for f in (jnp.arcsin, jnp.arccos, jnp.arctan, jnp.arctanh, jnp.log1p)),
        *(f(2 + inside) for f in (jnp.log, jnp.log10, jnp.sqrt, jnp.arccosh, jax.lax.rsqrt)),
        *(f(x) for f in (jax.nn.sigmoid, jax.nn.softplus, jax.nn.relu)),
        jnp.arctan2(s[Y], x),
        jnp.hypot(s[Y], x),
        1e12 * jnp.log1p(1e-12 * x),
    ]


def branches(s, p):
    x, y = s["x"], s[Y]
    return [
        jnp.where(x > 0, jnp.sqrt(x), -p["k"]),
        jnp.where((x <= y) & ~(y >= 1) | (x == 0), x, y) + ((x < 0) != (y < 0)) * 2,
        jnp.clip(x, -0.5, p["k"]) + jnp.minimum(x, y) * jnp.maximum(x, 0),
        jax.lax.cond(x > y, lambda: x * y, lambda: p["k"] + y),
        p["w'"].ravel()[(x + 1).astype(int)],
        (~jnp.array([x > 0, True])).sum(),
        jnp.searchsorted(jnp.array([0, 1]), x) + 3 * jnp.digitize(x, jnp.array([0, 1])),
        jnp.interp(x, jnp.array([-1, 0, 0.5]), jnp.array([2, p["k"], 3])),
    ]


def arrays(s, p):
    v, w = jnp.stack([s["x"], s[Y]]), p["w'"]
    return [
        *jnp.tanh(w @ v + np.array([1, 2])),
        *(v @ w)[::-1],
        *jax.nn.softmax(v).at[0].set(p["k"]),
        jax.lax.cumprod(w * v, axis=1, reverse=True)[1, 0],
        jnp.einsum("ij,ij->j", w, jnp.outer(v, v + 1))[1],
        jnp.append(v, 1.0)[np.array([2, 0])].prod() + w.T.sum(0)[1] + v.max() - v.min(),
        jnp.linalg.norm(v) * jnp.any(v > 1) + jnp.cumsum(v)[1],
    ]


@pytest.mark.parametrize(
    ("law", "outputs"), [(arithmetic, 6), (elementary, 33), (branches, 8), (arrays, 10)]
)
def test_a_law_acts_as_it_does_in_jax(law, outputs, tmp_path):
    policy = policy_of(law, outputs)
    module, graph = assert_both_files_act_alike(policy, STATES[None], tmp_path)
    assert np.isnan(module.policy([[0, np.nan]])).all()
    assert np.isnan(graph(state=[[0, np.nan]])["action"]).all()


def test_a_law_reads_as_it_was_written(tmp_path):
    module_of(policy_of(lambda s, p: p["k"] * (1 - (p["k"] * s["x"] / 2) ** 2), 1), tmp_path)
    assert 'p["k"] * (1.0 - (p["k"] * s["x"] / 2.0) ** 2)' in (tmp_path / "exported.py").read_text()


@pytest.mark.parametrize(
    ("law", "cause"),
    [
        (lambda s, p: jax.scipy.special.erf(s["x"]), "'erf'"),
        (lambda s, p: jax.lax.while_loop(lambda x: x < 1, lambda x: x + 1, s["x"]), "'while'"),
        (lambda s, p: jax.random.normal(jax.random.key(0)), "random"),
    ],
)
def test_an_operation_that_cannot_be_exported_is_named(law, cause, tmp_path):
    with pytest.raises(cs.InputError, match=f"Parametric.*{cause}"):
        policy_of(law, 1).export(tmp_path / "law.onnx")


def test_a_law_whose_constant_has_changed_since_the_fit_is_refused(tmp_path):
    scale = 1.0
    policy = policy_of(lambda s, p: scale * s["x"], 1)
    policy(STATES)
    scale = 2.0
    with pytest.raises(cs.InputError, match="other actions"):
        policy.export(tmp_path / "law.py")


def test_the_command_takes_the_law_from_a_file_and_never_overwrites_it(tmp_path):
    source = "from tests.test_saved_runs import LAW as policy"
    (tmp_path / "law.py").write_text(source)
    words = ["export", str(RUNS / "v2-law"), "--policy", str(tmp_path / "law.py"), "--out"]
    assert main([*words, str(tmp_path / "law.py")]) == 2
    assert (tmp_path / "law.py").read_text() == source
    assert main([*words, str(tmp_path / "out.py")]) == 0
    exported = runpy.run_path(str(tmp_path / "out.py"))["policy"]
    assert exported([[2.0]]) == pytest.approx(8 * opened("v2-law").policy.parameters["k"])


def test_a_groups_own_law_exports_with_its_columns(tmp_path):
    fit = opened("v2-law")
    module = module_of(fit.policy.of(2), tmp_path)
    assert module.policy([[2.0]]) == pytest.approx(8 * EXPECTED["v2-law"]["by_group"][2])
    assert tuple(module.ACTION) == fit.demos.action_names
