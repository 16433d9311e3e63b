"""Both exported files of a policy, held against the policy itself."""

import json
import runpy
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime


def module_of(policy, folder):
    policy.export(folder / "exported.py")
    return SimpleNamespace(**runpy.run_path(str(folder / "exported.py")))


class Graph:
    def __init__(self, file):
        onnx.checker.check_model(file, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(file, options)
        self.inputs = {each.name: each.shape for each in self.session.get_inputs()}
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.metadata = {key: json.loads(value) for key, value in metadata.items()}

    @classmethod
    def of(cls, policy, folder):
        policy.export(folder / "exported.onnx")
        return cls(folder / "exported.onnx")

    def __call__(self, **inputs):
        given = {name: np.asarray(values, np.float32) for name, values in inputs.items()}
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, given), strict=True))

    def along(self, episodes):
        """Each (episode, step, ...) output, with the episodes side by side in one batch."""
        carried, steps = {}, []
        if "memory" in self.inputs:
            carried["memory"] = np.zeros((len(episodes), self.inputs["memory"][1]))
        for states in episodes.swapaxes(0, 1):
            steps.append(self(state=states, **carried))
            carried = dict.fromkeys(carried, steps[-1].get("next_memory"))
        return {name: np.stack([step[name] for step in steps], 1) for name in steps[0]}


def acted(policy, episodes, **options):
    return [list(map(policy.start(**options), episode)) for episode in episodes]


def assert_both_files_act_alike(policy, episodes, folder, discrete=False):
    """On (episode, step, state) states. It returns the module and the graph."""
    episodes = np.asarray(episodes, np.float32).astype(float)
    module, graph = module_of(policy, folder), Graph.of(policy, folder)
    expected, outputs = acted(policy, episodes, greedy=True), graph.along(episodes)
    if discrete:
        assert acted(module, episodes, greedy=True) == expected
        assert acted(module, episodes, seed=3) == acted(policy, episodes, seed=3)
        chosen, labels = outputs["action"][..., 0], graph.metadata["labels"]
        if any(isinstance(label, str) for label in labels):
            chosen = np.array(labels, object)[chosen]
        assert chosen.tolist() == expected
    else:
        np.testing.assert_allclose(acted(module, episodes), expected, 1e-9, 1e-12, strict=True)
        np.testing.assert_allclose(outputs["action"], expected, 3e-7, 1e-9)
        assert outputs["action"].dtype == np.float32
    return module, graph
