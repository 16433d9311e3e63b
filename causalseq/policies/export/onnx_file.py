"""A program as an ONNX model."""

from __future__ import annotations

import json
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

import causalseq
from causalseq.phrases import listed
from causalseq.policies.choice import Labels
from causalseq.policies.export.program import Program

if TYPE_CHECKING:
    from causalseq.policies.export.recording import Recorded

_IR_VERSION = 8  # the oldest that has the operator set, so that older runtimes open the file


def onnx_file(program: Program) -> bytes:
    from onnx import helper

    from causalseq.policies.export.recording import OPSET, Recorded, Recording

    if program.legend.blurred:
        warnings.warn(
            "ONNX takes the state in single precision, which blurs "
            f"{listed(program.legend.blurred)}: the values lie too far from zero. Subtract a "
            "constant with derive= (--derive) and fit again, or export to .py.",
            stacklevel=4,
        )
    recording = Recording()
    widths = {"state": len(program.state_names), "memory": memory_width(program)}
    inputs = {
        name: Recorded(recording, name, np.zeros((1, width), np.float32))
        for name, width in widths.items()
        if width
    }
    with np.errstate(all="ignore"):  # the examples are zeros, where a law may be undefined
        outputs = _outputs(program, **inputs)

    def declared(name: str, array: Recorded) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(array.example.dtype)
        return helper.make_tensor_value_info(name, kind, ["n", *array.example.shape[1:]])

    graph = helper.make_graph(
        recording.nodes + [helper.make_node("Identity", [x.name], [y]) for y, x in outputs.items()],
        "policy",
        [declared(*each) for each in inputs.items()],
        [declared(*each) for each in outputs.items()],
        list(recording.constants.values()),
    )
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="causalseq",
        producer_version=causalseq.__version__,
    )
    helper.set_model_props(model, {key: json.dumps(x) for key, x in program.facts.items()})
    return model.SerializeToString()


def memory_width(program: Program) -> int:
    """Each number is kept as a float32 and its remainder, or a long integral would drift."""
    return 2 * sum(program.memory.values())


def _outputs(program: Program, state: Recorded, memory: Recorded | None = None) -> dict[str, Any]:
    functions, states, outputs = program.compiled(), state.astype(float), {}

    def choose(chances: Recorded) -> Recorded:
        outputs["probabilities"] = chances.astype(np.float32)
        return chances.argmax(axis=1)

    if memory is None:
        actions = functions[str(program.respond)](states)
        actions = actions if program.labels is None else choose(actions)
    else:
        choosing = () if program.labels is None else (choose,)
        actions, parts = functions["_step"](states, _unpacked(memory, program), *choosing)
        outputs = {"next_memory": _packed([parts[name] for name in program.memory]), **outputs}
    if program.labels is None:
        return {"action": actions.astype(np.float32), **outputs}
    numbers = _numbers(program.labels)
    return {
        "action": state.recording.node("Gather", [numbers, actions], numbers[:1])[:, None],
        **outputs,
    }


def _unpacked(memory: Recorded, program: Program) -> dict[str, Recorded]:
    ends = np.cumsum(list(program.memory.values())).tolist()
    whole = memory[:, : ends[-1]] + memory[:, ends[-1] :]
    places = zip(program.memory, [0, *ends], ends, strict=False)
    return {name: whole[:, start:end] for name, start, end in places}


def _packed(parts: list[Any]) -> Any:
    whole = np.concatenate(parts, axis=1)
    rounded = whole.astype(np.float32)
    return np.concatenate([rounded, whole - rounded], axis=1).astype(np.float32)


def _numbers(labels: Labels) -> np.ndarray:
    """Labels that are numbers as they are, and words by their order."""
    if all(isinstance(label, int) for label in labels):
        return np.array(labels, np.int64)
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels, np.float32)
    return np.arange(len(labels), dtype=np.int64)
