"""What Keras' own file formats need to know of a family."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras

from dfkeras.errors import DFKerasError

if TYPE_CHECKING:
    from dfkeras.training.model import Model

_TRAINABLE_FILE = "trainable.json"


def register(family: type) -> None:
    """Let `keras.saving.load_model` find a user's family once its module is imported."""
    if family.__module__.startswith("dfkeras."):
        return
    # By its bare name too, which is what a script that defines the class itself saves.
    keras.saving.get_custom_objects()[family.__name__] = family
    if family.__module__ != "__main__":
        keras.saving.register_keras_serializable(family.__module__)(family)


def trainable_flags(model: keras.Model) -> tuple[bool, ...]:
    """Whether each layer that has weights is trainable, and then each weight."""
    return tuple(part.trainable for part in _freezable_parts(model))


def _freezable_parts(model: keras.Model) -> list[Any]:
    return [*(layer for layer in model._flatten_layers() if layer.weights), *model.weights]


def save_trainable_flags(model: "Model", folder: str) -> None:
    """A family is rebuilt from its settings, which do not say what a script has frozen or thawed since."""
    flags = trainable_flags(model)
    # Only if needed, since Keras unpacks a file with any asset into a temporary folder to load it.
    if flags != model._trainable_as_built:
        Path(folder, _TRAINABLE_FILE).write_text(json.dumps(flags))


def load_trainable_flags(model: keras.Model, folder: str | None) -> None:
    if folder is None or not Path(folder, _TRAINABLE_FILE).exists():
        return
    flags = json.loads(Path(folder, _TRAINABLE_FILE).read_text())
    for part, trainable in zip(_freezable_parts(model), flags, strict=True):
        if isinstance(part, keras.Layer):
            part._trainable = trainable  # the setter would overrule layers that this one shares with another
        else:
            part.trainable = trainable
    if model.compiled:  # which Keras does before it loads anything
        model._compiled_trainable_state = {layer: layer.trainable for layer in model._flatten_layers()}


def require_call(model: keras.Model, purpose: str) -> None:
    if not has_call(model):
        raise DFKerasError(
            f"To {purpose}, {type(model).__name__} needs a `call` method from its inputs to its results."
        )


def has_call(model: keras.Model) -> bool:
    return type(model).call is not keras.Model.call


def input_signature(model: "Model") -> list[keras.InputSpec]:
    """That of `call`, for any number of samples."""
    signature = []
    for name, example in model.example_inputs().items():
        shape = (None, *example.shape[1:]) if len(example) == 2 else example.shape
        signature.append(keras.InputSpec(dtype=example.dtype.name, shape=shape, name=name))
    return signature
