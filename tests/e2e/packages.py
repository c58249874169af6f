"""Driving a package with stock ONNX Runtime, from its documented ports and its workflow alone."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import yaml

from harness import run

# The library inside the onnxruntime wheel.
[WHEEL_RUNTIME] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")


def export(model, folder, *arguments, **options):
    run("export", model, "-o", folder, *arguments, **options)
    for graph in folder.rglob("*.onnx"):
        onnx.checker.check_model(graph, full_check=True)
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def metadata(package):
    return yaml.safe_load((package / "inference_metadata.yaml").read_text())


class Graph:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.inputs = {port.name: port for port in self.session.get_inputs()}

    def __call__(self, **inputs):
        names = [port.name for port in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, {k: np.asarray(v) for k, v in inputs.items()}), strict=True))


class CachedDecoder(Graph):
    def __init__(self, path, batch=1):
        super().__init__(path)
        self.mask = np.zeros((batch, 0), np.int64)
        self.cache = {
            name: np.zeros((batch, port.shape[1], 0, port.shape[3]), np.float16 if "16" in port.type else np.float32)
            for name, port in self.inputs.items()
            if name.startswith("past_key_values.")
        }

    def extend(self, mask=None, **inputs):
        """The logits of the new rows. `mask` has a 0 for each that is padding."""
        rows = np.asarray(next(iter(inputs.values()))).shape[:2]
        self.mask = np.c_[self.mask, np.ones(rows, np.int64) if mask is None else mask]
        inputs["position_ids"] = np.maximum(self.mask.cumsum(1) - 1, 0)[:, -rows[1] :]
        if "attention_mask" in self.inputs:
            inputs["attention_mask"] = self.mask
        outputs = self(**inputs, **self.cache)
        self.cache = {name: outputs[name.replace("past_key_values", "present")] for name in self.cache}
        return outputs["logits"]


def run_workflow(package, **request):
    """The tokens that each row emits. `request` is keyed by role, or by an application input's name."""
    document = metadata(package)
    workflow = document["pipeline"]["workflow"]
    batch = len(request["prompt_tokens"])
    eos = request.get("eos_token_ids", document["package"]["tokenizer"]["special_tokens"]["eos_token_id"])
    request = {"eos_token_lengths": len(eos), **request, "eos_token_ids": [eos] * batch}
    values = {}
    for name, declared in workflow["inputs"].items():
        given = request.get(declared["role"].get("role") or declared["source"].get("name"), declared.get("default"))
        contract = declared["contract"]
        values[name] = np.asarray(given, contract["dtype"])
        if values[name].ndim == 0:
            values[name] = np.full([batch if size == "batch" else size for size in contract["shape"]], values[name])
    graphs = {name: Graph(package / c["implementation"]["artifact"]) for name, c in workflow["components"].items()}
    emitted = [[] for _ in range(batch)]

    def perform(steps):
        for step in steps:
            if step["kind"] == "emit":
                for row in np.flatnonzero(values[step["when"]]):
                    emitted[row] += values[step["value"]][row].tolist()
            else:
                results = graphs[step["component"]](**{port: values[name] for port, name in step["inputs"].items()})
                values.update({name: results[port] for port, name in step["outputs"].items()})

    [loop] = workflow["steps"]
    perform(loop["setup"])
    values.update({name: values[cell["initializer"]] for name, cell in workflow["state"].items()})
    for iteration in range(values[loop["max_iterations"]][0]):
        if not values[loop["continue_when"]].any():
            break
        values[loop["iteration"]["value"]] = np.array([iteration])
        perform(loop["steps"])
        values.update({carry["cell"]: values[carry["next"]] for carry in loop["carried"]})
    return emitted
