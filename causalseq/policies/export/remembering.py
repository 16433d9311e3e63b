"""The source of one step of each policy with memory. A memory of zeros opens an episode."""

import numpy as np

from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.export.program import Program
from causalseq.policies.recurrent import RecurrentPolicy
from causalseq.policies.window import Window

_STEPS = '"steps": memory["steps"] + 1'


def window_step(window: Window, inner: str, program: Program) -> None:
    """`inner` names the function of the window."""
    width = len(program.state_names)
    size = len(window.empty(width)) - width
    program.memory = {"steps": 1, "past": size}
    program.constant("WINDOW", list(window.names), "What the policy reads, from its own memory.")
    program.constant("READ", window.columns, "The places of those among the state and the past.")
    program.constant("REST", window.rest, "What stands for an action before the first.")
    read = f"""
        # Before the first step, the first state and the resting action stand in.
        before = np.concatenate([states, 0 * memory["steps"] + REST], axis=1)
        past = np.where(memory["steps"] == 0, np.tile(before, {window.history}), memory["past"])
        window = np.concatenate([states, past], axis=1)[:, READ]
    """
    act, last = f"actions = {inner}(window)", "actions"
    if window.labels is not None:
        act, last = _choice(f"{inner}(window)", program), "last"
    remember = f"""
        past = np.concatenate([states, {last}, past], axis=1)[:, :{size}]
        return actions, {{{_STEPS}, "past": past}}
    """
    _add_step(
        program,
        "The past holds each step's state and action, the latest first.",
        read,
        act,
        remember,
    )


def recurrent_step(policy: RecurrentPolicy, program: Program) -> None:
    width = len(policy.weights["loop"])
    program.memory = {"hidden": width, "last": len(policy.weights["level"])}
    think = f"""
        hidden = memory["hidden"]
        inputs = np.concatenate([{program.standardised(policy.states)}, memory["last"]], axis=1)
        driven, looped = inputs @ DRIVE + BIAS, hidden @ LOOP
        gates = 0.5 + 0.5 * np.tanh(0.5 * (driven + looped)[:, :{2 * width}])
        change, recall = gates[:, :{width}], gates[:, {width}:]
        proposal = np.tanh(driven[:, {2 * width}:] + recall * looped[:, {2 * width}:])
        hidden = hidden + change * (proposal - hidden)
        outputs = inputs @ DIRECT + hidden @ READOUT + LEVEL
    """
    if policy.labels is None:
        act = f"actions, last = {program.in_units(policy.actions, 'outputs')}, outputs"
    else:
        act = _choice(program.softmax("outputs"), program)
    for name, weights in policy.weights.items():
        program.constant(name.upper(), np.asarray(weights))
    remember = 'return actions, {"hidden": hidden, "last": last}'
    _add_step(
        program, "A gated recurrent unit reads the state and its last action.", think, act, remember
    )


def habits_step(policy: DynamicPolicy, aim: str, limited: str, program: Program) -> None:
    """Only the habits that the policy has. `aim` names π, and `limited` formats a clipped value."""
    law, opens = policy.law, policy._arrays()
    sums, idle = law.integral.any() or law.drift.any(), opens["idle"].any()
    if not (law.delays.any() or law.inertia.any() or law.derivative.any() or sums or idle):
        return
    program.memory = {"steps": 1}
    lines = ['steps = memory["steps"]', *_late_states(policy, program)]
    alike = (law.delays == law.delays[0]).all() and len(set(opens["held"])) == 1
    if alike:
        lines.append(f"settled = {aim}(seen[:, 0])")
    else:
        each = f"{aim}(seen[:, k])[:, k] for k in range({len(law.gain)})"
        lines.append(f"settled = np.column_stack([{each}])")
    push, acts = "settled", ""
    if idle:
        program.constant(
            "IDLE", opens["idle"], "Whether an action stays at zero for the first step."
        )
        lines.append("acts = ~(IDLE & (steps == 0))")
        acts = "acts * ({})"
    if sums:
        program.memory["total"] = len(law.gain)
        program.constant("INTEGRAL", law.integral, "(action, state): gains for each step.")
        program.constant("DRIFT", law.drift, "What a set point adds to the integral at each step.")
        added = (acts or "{}").format("(INTEGRAL * seen).sum(axis=2) + DRIFT")
        lines.append(f'total = memory["total"] + {added}')
        push += " + total"
    if law.derivative.any():
        program.constant("DERIVATIVE", law.derivative, "(action, state): gains on a step's change.")
        push += " + (DERIVATIVE * (seen - earlier(DELAYS + 1))).sum(axis=2)"
    action = "settled"
    if (push := (acts or "{}").format(push)) != action:
        lines.append(f"push = {push}")
        action = "push"
    if law.inertia.any():
        program.memory["smooth"] = len(law.gain)
        program.constant("INERTIA", law.inertia)
        comment = "Before the first step, an action is OPENS_SETTLED * settled + OPENS_AT."
        program.constant("OPENS_SETTLED", opens["settled"], comment)
        program.constant("OPENS_AT", law.first)
        lines += [
            'last = np.where(steps == 0, OPENS_SETTLED * settled + OPENS_AT, memory["smooth"])',
            f"smooth = INERTIA * last + (1 - INERTIA) * {action}",
        ]
        action = "smooth"
    kept = "".join(f', "{part}": {part}' for part in list(program.memory)[1:])
    lines.append(f'memory = {{"steps": steps + 1{kept}}}')
    lines.append(f"return {limited.format(action)}, memory")
    _add_step(program, "The settled response, through the expert's habits.", *lines)


def _late_states(policy: DynamicPolicy, program: Program) -> list[str]:
    """The lines that define `seen`, the (n, action, state) states that each action responds to."""
    law, held = policy.law, policy._arrays()["held"]
    width, reach = len(policy.state_names), int(law.delays.max()) + bool(law.derivative.any())
    if not reach:
        return ["seen = states[:, None]"]
    program.memory["past"] = reach * width
    program.constant("DELAYS", law.delays.astype(int), "(action, state), in steps.")
    shown = ""
    if not held.all():
        comment = "Whether an action takes the first state to have always held, or else zeros."
        program.constant("HELD", held[:, None], comment)
        shown = " * (HELD | (lags <= steps[:, None]))"
    lines = f"""
        # The latest state comes first. The episode's first stands in for any before it.
        past = np.where(steps == 0, np.tile(states, {reach}), memory["past"])
        recent = np.concatenate([states, past], axis=1)
        past = recent[:, :{reach * width}]

        def earlier(lags):
            return recent[:, lags * {width} + np.arange({width})]{shown}

        seen = earlier(DELAYS)  # (n, action, state)
    """
    return [lines]


def _choice(chances: str, program: Program) -> str:
    return f"""
        actions = choose({chances})
        last = actions[:, None] == np.arange({len(program.labels or ())})
    """


def _add_step(program: Program, summary: str, *body: str) -> None:
    takes = "states, memory" + ", choose" * (program.labels is not None)
    program.function("_step", summary, *body, takes=takes)
