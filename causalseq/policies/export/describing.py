"""Which policies can be exported, and the source of those without memory."""

from functools import singledispatch
from typing import Any

import numpy as np

from causalseq.errors import InputError
from causalseq.policies.base import Policy
from causalseq.policies.corrected import CorrectedPolicy
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.export.program import Program
from causalseq.policies.export.remembering import habits_step, recurrent_step, window_step
from causalseq.policies.linear import LinearPolicy
from causalseq.policies.mlp import MLPPolicy
from causalseq.policies.parametric_policy import ParametricChoice, ParametricPolicy
from causalseq.policies.recurrent import RecurrentPolicy
from causalseq.policies.softmax import SoftmaxPolicy
from causalseq.policies.tabular import LookupPolicy, TabularPolicy
from causalseq.policies.window import WindowPolicy

# By the class's name, since importing some of these loads JAX, and one is in a later layer.
_REFUSED = {
    "ModulePolicy": "your own Equinox module",
    "ModelPolicy": "the decision of your own Model",
    "BeliefPolicy": "which acts on a model's beliefs",
    "ContextPolicy": "Deconfounded's belief about a hidden context",
}


def program_of(policy: Policy) -> Program:
    program = Program(policy.state_names, policy._legend, getattr(policy, "labels", None))
    if isinstance(policy, RecurrentPolicy):
        recurrent_step(policy, program)
    elif isinstance(policy, WindowPolicy):
        program.labels = policy.window.labels
        window_step(policy.window, response(policy.inner, program), program)
    elif isinstance(policy, DynamicPolicy):
        _dynamic(policy, program)
    else:
        program.respond = response(policy, program)
    return program


@singledispatch
def response(policy: Any, program: Program) -> str:
    """Add a policy without memory to the program, and return its function's name."""
    name = type(policy).__name__
    what = f"{name} ({_REFUSED[name]})" if name in _REFUSED else name
    raise InputError(
        f"A {what} cannot be exported. Deploy it with causalseq.load and policy.start(), or fit a "
        "class that exports: Linear, Dynamic, MLP, Tabular, Recurrent or Parametric."
    )


@response.register
def _linear(policy: LinearPolicy, program: Program) -> str:
    gain = program.constant("GAIN", policy.gain, "(action, state)")
    intercept = program.constant("INTERCEPT", policy.intercept)
    summary = "A gain on each column, and a constant."
    return program.function("_linear", summary, f"return states @ {gain}.T + {intercept}")


@response.register
def _mlp(policy: MLPPolicy, program: Program) -> str:
    return _network(policy, program, program.in_units(policy.actions, "outputs"))


@response.register
def _classifier(policy: SoftmaxPolicy, program: Program) -> str:
    return _network(policy, program, program.softmax("outputs"))


def _network(policy: MLPPolicy | SoftmaxPolicy, program: Program, result: str) -> str:
    lines, last = [f"inputs = {program.standardised(policy.states)}"], "inputs"

    def layer(number: int, reads: str) -> str:
        weights, bias = policy.layers[number - 1]
        weights = program.constant(f"WEIGHTS_{number}", np.asarray(weights), "(in, out)")
        return f"{reads} @ {weights} + {program.constant(f'BIAS_{number}', np.asarray(bias))}"

    summary = "A linear function of the standardised state."
    if len(policy.layers) > 1:
        summary = "A network whose last layer reads both the state and the last hidden layer."
        silu = program.helper(
            "_silu", "x * sigmoid(x), with no overflow.", "return 0.5 * x * (1 + np.tanh(0.5 * x))"
        )
        for number in range(1, len(policy.layers)):
            lines.append(f"hidden = {silu}({layer(number, last)})")
            last = "hidden"
        last = "np.concatenate([inputs, hidden], axis=1)"
    lines += [f"outputs = {layer(len(policy.layers), last)}", f"return {result}"]
    return program.function("_network", summary, *lines)


@response.register
def _table(policy: TabularPolicy | LookupPolicy, program: Program) -> str:
    known = program.constant("KNOWN", policy.index.states, "The states that the log had.")
    table = program.constant("TABLE", policy.table[:-1], "A row for each of them.")
    other = program.constant("OTHERWISE", policy.table[-1], "For every other state.")
    body = f"""
        same = (states.astype(np.float32)[:, None] == {known}).all(axis=2)
        rows = np.where(same.any(axis=1, keepdims=True), same @ {table}, {other})
        return np.where(np.isnan(states).any(axis=1, keepdims=True), np.nan, rows)
    """
    return program.function("_table", "Each state's row, matched in single precision.", body)


@response.register
def _corrected(policy: CorrectedPolicy, program: Program) -> str:
    return _sum(program, policy.base, policy.correction)


def _sum(program: Program, *policies: Policy) -> str:
    terms = " + ".join(f"{response(policy, program)}(states)" for policy in policies)
    return program.function("_corrected", "A policy and a linear correction.", f"return {terms}")


@response.register
def _parametric(policy: ParametricPolicy, program: Program) -> str:
    from causalseq.policies.export.law import law_function  # it loads JAX

    if policy._settled is not None:
        return response(policy._settled, program)
    law = law_function(policy, program)
    if not isinstance(policy, ParametricChoice):
        return law
    body = "return " + program.softmax(f"{law}(states)")
    return program.function("_chances", "The law gives each label's logit.", body)


def _dynamic(policy: DynamicPolicy, program: Program) -> None:
    linear = LinearPolicy(policy.state_names, policy.law.gain, policy.law.intercept)
    if policy.network is None:
        aim = response(linear, program)
    elif linear.gain.any() or linear.intercept.any():
        aim = _sum(program, policy.network, linear)
    else:
        aim = response(policy.network, program)
    program.respond, limited = aim, "{}"
    if np.isfinite(policy.limits).any():
        low = program.constant("LOWEST", policy.limits[0], "Each action's limits.")
        limited = f"np.clip({{}}, {low}, {program.constant('HIGHEST', policy.limits[1])})"
        body = "return " + limited.format(f"{aim}(states)")
        program.respond = program.function("_limited", "The response, within the limits.", body)
    habits_step(policy, aim, limited, program)
