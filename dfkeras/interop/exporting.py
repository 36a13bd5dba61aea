"""Writing a run's model as one file, and checking that file before it gets its name."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from dfkeras.errors import DFKerasError, import_extra
from dfkeras.files import PathLike
from dfkeras.outputs import Output
from dfkeras.runs import load

log = logging.getLogger(__name__)

_TOLERANCE = 5e-3  # about one grey level
_DEEPFACELAB_OUTPUTS = {
    "dst_mask": "out_face_mask:0",
    "face": "out_celeb_face:0",
    "src_mask": "out_celeb_face_mask:0",
    "mask": "out_mask:0",
}


def export_model(run: Any, file: PathLike, overwrite: bool = False) -> None:
    """Write a model with the weights that its results come from.

    Args:
        run: a run folder, a checkpoint, a .keras file or a model.
        file: `.keras`; `.onnx`, in RGB; or `.dfm`, which is ONNX with DeepFaceLab's names and BGR.
    """
    suffix = Path(file).suffix.lower()
    if suffix not in (".keras", ".onnx", ".dfm"):
        raise DFKerasError(f"{file} should end in .keras, .onnx or .dfm.")
    output = Output(file, [run], overwrite)
    model = load(run)
    from dfkeras.training.keras_files import require_call  # only now, since it loads TensorFlow

    if suffix == ".dfm" and not (hasattr(model, "swap") or hasattr(model, "segment")):
        raise DFKerasError(".dfm is for swap models and segmenters. Export this family as .onnx or .keras.")
    with output.publishing() as partial:
        if suffix == ".keras":
            expected = _by_name(model.get_weights())
            results = _by_name(_write_keras(model, partial))
        else:
            require_call(model, "export ONNX")
            inputs = model.example_inputs()
            expected = _by_name(model.infer(model.call, *inputs.values()))
            results = _write_onnx(model, partial, inputs, expected, suffix == ".dfm")
        error = np.max([np.abs(results[name] - expected[name]).max() for name in expected])
        if not error <= _TOLERANCE:
            raise DFKerasError(f"The export differs from the model by {error:.2g}, so it was not written.")
    log.info("Wrote %s, which agrees with the model to %.1g", output.path, error)


def _by_name(outputs: Any) -> dict[str, Any]:
    if isinstance(outputs, dict):
        return outputs
    if hasattr(outputs, "_asdict"):
        return dict(outputs._asdict())
    if isinstance(outputs, list | tuple):
        return {f"output{at}": output for at, output in enumerate(outputs)}
    return {"mask": outputs}


def _write_keras(model: Any, path: Path) -> list[np.ndarray]:
    """Returns the weights of the model that the file gives back."""
    import keras

    lower_case = path.with_suffix(".keras")  # Keras insists
    model.save(lower_case)
    copy = keras.saving.load_model(lower_case)
    lower_case.replace(path)
    return list(copy.get_weights())


def _write_onnx(
    model: Any, path: Path, inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray], as_deepfacelab: bool
) -> dict[str, np.ndarray]:
    import keras
    import tensorflow as tf

    converter, onnx, runtime = (import_extra(name, "onnx") for name in ("tf2onnx", "onnx", "onnxruntime"))
    input_names = ["in_face:0", "morph_value:0"][: len(inputs)] if as_deepfacelab else list(inputs)
    output_names = (
        {k: v for k, v in _DEEPFACELAB_OUTPUTS.items() if k in outputs} if as_deepfacelab else {k: k for k in outputs}
    )

    def reorder(x: Any) -> Any:
        return x[..., ::-1] if as_deepfacelab and x.shape[-1] == 3 else x

    # The converter copies constants many times over, 20 GB for the default model, so kernels go through it as inputs.
    kernels = {f"kernel{at}": weight for at, weight in enumerate(model.weights) if weight.name == "kernel"}

    def compute(*tensors: Any) -> list[Any]:
        with keras.StatelessScope(list(zip(kernels.values(), tensors[len(inputs) :], strict=True))):
            results = _by_name(model.call(*map(reorder, tensors[: len(inputs)])))
        return [reorder(results[name]) for name in output_names]

    signature = [
        tf.TensorSpec((None, *array.shape[1:]) if len(array) == 2 else array.shape, array.dtype, f"input{at}")
        for at, array in enumerate(inputs.values())
    ]
    signature += [tf.TensorSpec(weight.shape, "float32", name) for name, weight in kernels.items()]
    graph, _ = converter.convert.from_function(
        tf.function(compute, autograph=False), signature, opset=12 if "face" in outputs else 13
    )
    _embed(graph.graph, kernels, onnx)
    ends = [*graph.graph.input, *graph.graph.output]
    renamed = {end.name: name for end, name in zip(ends, [*input_names, *output_names.values()], strict=True)}
    for end in ends:
        end.name = renamed[end.name]
    for node in graph.graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for end, name in zip(graph.graph.output, output_names, strict=True):  # the converter loses these
        shape = ("batch", *outputs[name].shape[1:])
        end.CopyFrom(onnx.helper.make_tensor_value_info(end.name, onnx.TensorProto.FLOAT, shape))
    if hasattr(model.settings, "face_type"):
        onnx.helper.set_model_props(graph, {"face_type": model.settings.face_type})
    path.write_bytes(graph.SerializeToString())

    session = runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    feed = {
        name: np.ascontiguousarray(reorder(array)) for name, array in zip(input_names, inputs.values(), strict=True)
    }
    return dict(zip(output_names, map(reorder, session.run(None, feed)), strict=True))


def _embed(graph: Any, kernels: dict[str, Any], onnx: Any) -> None:
    """Turn these inputs into constants, transposed beforehand wherever the graph would do that first."""
    constants = {}
    for node in list(graph.node):
        for name in set(node.input) & set(kernels):
            if node.op_type == "Transpose":
                constants[node.output[0]] = kernels[name].numpy().transpose(node.attribute[0].ints)
                graph.node.remove(node)
            else:
                constants[name] = kernels[name].numpy()
    for end in [each for each in graph.input if each.name in kernels]:
        graph.input.remove(end)
    graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
