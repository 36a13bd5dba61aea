"""Lasting names for everything that a checkpoint holds.

weights/<network>/<layer>/<variable>
optimizers/<objective>/<optimizer>/<variable>
"""

import re
from collections.abc import Iterable, Iterator

import keras

from dfkeras import optimizers
from dfkeras.checkpoints import SavedState
from dfkeras.errors import DFKerasError
from dfkeras.optimizers import unwrap
from dfkeras.optimizers.wrappers import own_variables

# Part of the checkpoint format, so they outlast any renaming of the classes. Others go by their class's name.
_OPTIMIZER_IDS = {
    optimizers.AdaBelief: "AdaBelief",
    optimizers.GradientClipping: "GradientClipping",
    optimizers.LearningRateDropout: "LearningRateDropout",
    optimizers.RMSprop: "RMSprop",
    optimizers.Scheduled: "Scheduled",
    optimizers.Spectral: "Spectral",
    optimizers.WeightAveraging: "WeightAveraging",
}


def name_weights(layer: keras.Layer, prefix: str) -> Iterator[tuple[str, keras.Variable]]:
    """Paths that do not depend on what else this process has built, as Keras' numbered names do."""
    for variable in (*layer._trainable_variables, *layer._non_trainable_variables):
        yield f"{prefix}/{re.sub(r'^variable_[0-9]+$', 'variable', variable.name)}", variable
    children = [child for child in layer._flatten_layers(include_self=False, recursive=False) if child.weights]
    for position, child in enumerate(children):
        kind = type(child).__name__.lower()
        automatic = re.sub(r"_\d+$|_", "", child.name) == kind
        yield from name_weights(child, f"{prefix}/{f'{kind}{position}' if automatic else child.name}")


def optimizer_id(optimizer: keras.Optimizer) -> str:
    return _OPTIMIZER_IDS.get(type(optimizer), type(optimizer).__name__)


def optimizer_prefix(objective: str, optimizer: keras.Optimizer) -> str:
    return f"optimizers/{objective}/{optimizer_id(optimizer)}"


def slot_name(weight_path: str, slot: str) -> str:
    """The name that Keras gives an optimizer's variable for a weight."""
    return f"{weight_path.replace('/', '_')}_{slot}"


def named_state(model: keras.Model) -> dict[str, keras.Variable]:
    """Every variable of a model and its optimizers. Those of a plain Keras model go by position."""
    optimizer = getattr(model, "optimizer", None)
    if not hasattr(model, "networks"):
        if optimizer is not None and not optimizer.built:
            with model.distribute_strategy.scope():
                optimizer.build(model.trainable_variables)
        groups = {"weights": [*model.weights], "optimizers": optimizer.variables if optimizer else []}
        groups["seeds"] = [variable for variable in model.variables if "seed_generator" in variable.path]
        return {f"{group}/{at}": variable for group in groups for at, variable in enumerate(groups[group])}
    state = {f"weights/{weight.path}": weight for weight in model.weights}
    for member in optimizer.optimizers if optimizer else []:
        for stage in unwrap(member):
            prefix = optimizer_prefix(member.name, stage)
            state |= {f"{prefix}/{variable.name}": variable for variable in own_variables(stage)}
    return state


def load_results(weights: Iterable[keras.Variable], saved: SavedState) -> None:
    """Assign the averages where the run kept any, and otherwise the weights themselves."""
    averages = [name.removesuffix("count") for name in saved if name.endswith("/WeightAveraging/count") and saved[name]]
    for weight in weights:
        candidates = (prefix + slot_name(weight.path, "average") for prefix in averages)
        assign_saved(weight, saved, next((name for name in candidates if name in saved), f"weights/{weight.path}"))


def assign_saved(variable: keras.Variable, saved: SavedState, name: str) -> None:
    if name not in saved:
        raise DFKerasError(f"{saved.path} lacks {name}.")
    if (value := saved[name]).shape != tuple(variable.shape):
        raise DFKerasError(f"{name} is {value.shape} in {saved.path}, but {tuple(variable.shape)} in this model.")
    variable.assign(value)


def current_step(model: keras.Model) -> int:
    """Steps taken so far, by a dfkeras model or a plain one."""
    return int((model.step if hasattr(model, "networks") else model.optimizer.iterations).numpy())
