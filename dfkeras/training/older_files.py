"""Opening files in which networks held in lists and dicts have no names of their own.

Such a checkpoint has their weights under Keras' numbered names. In it, and in a .keras file of the same age, the
optimizers have state for them only if the family's `objectives` listed them one by one.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import keras
import numpy as np

from dfkeras.checkpoints import SavedState
from dfkeras.optimizers import unwrap
from dfkeras.optimizers.wrappers import own_variables
from dfkeras.training.compiling import build_optimizers, copy_of
from dfkeras.training.networks import contained_networks, learnable_weights
from dfkeras.training.state import named_state, slot_name

if TYPE_CHECKING:
    from dfkeras.training.model import Model


class _Renamed(Mapping[str, np.ndarray]):
    """A checkpoint whose arrays go by other names. All else about it is unchanged."""

    def __init__(self, saved: SavedState, readers: dict[str, Callable[[], np.ndarray]]) -> None:
        self._saved = saved
        self._readers = readers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._saved, name)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def with_current_names(saved: SavedState, model: keras.Model) -> SavedState:
    """The checkpoint as this model would have written it. Most are returned as they are."""
    old_paths = _old_paths(saved, model)
    if not old_paths:
        return saved
    readers: dict[str, Callable[[], np.ndarray]] = {name: partial(saved.__getitem__, name) for name in saved}
    for path, old_path in old_paths.items():
        readers[f"weights/{path}"] = readers.pop(f"weights/{old_path}")
        for name in saved:
            optimizer, _, variable = name.rpartition("/")
            if name.startswith("optimizers/") and variable.startswith(slot_name(old_path, "")):
                slot = variable.removeprefix(slot_name(old_path, ""))
                readers[f"{optimizer}/{slot_name(path, slot)}"] = readers.pop(name)

    # A weight that was never trained starts with fresh optimizer state, and is its own average.
    saved_optimizers = {name.rpartition("/")[0] for name in saved if name.startswith("optimizers/")}
    for (name, fresh), path in itertools.product(named_state(model).items(), old_paths):
        optimizer, _, variable = name.rpartition("/")
        if name not in readers and optimizer in saved_optimizers and variable.startswith(slot_name(path, "")):
            is_average = variable == slot_name(path, "average")
            readers[name] = readers[f"weights/{path}"] if is_average else fresh.numpy
    return cast(SavedState, _Renamed(saved, readers))


def _old_paths(saved: SavedState, model: keras.Model) -> dict[str, str]:
    """The saved path of each weight of a contained network, by its current path."""
    if not hasattr(model, "networks"):
        return {}
    networks = contained_networks(model)
    missing = [w for w in model.weights if w.path.split("/")[0] in networks and f"weights/{w.path}" not in saved]
    # The numbers in the names depend on the process that saved them, but the order is that of `model.weights`.
    saved_weights = itertools.takewhile(lambda name: name.startswith("weights/"), saved)
    known = {f"weights/{weight.path}" for weight in model.weights}
    unknown = [name for name in saved_weights if name not in known]
    if not missing or [saved[name].shape for name in unknown] != [tuple(weight.shape) for weight in missing]:
        return {}
    return {weight.path: name.removeprefix("weights/") for weight, name in zip(missing, unknown, strict=True)}


def use_older_optimizers(model: "Model") -> None:
    """Give a compiled model optimizers with the variables that an older .keras file holds, in its order."""
    contained = contained_networks(model)
    if not contained:
        return
    old_paths = {
        id(weight): keras_path if weight.path.split("/")[0] in contained else weight.path
        for weight, keras_path in zip(model.weights, model._keras_paths, strict=True)
    }
    model._finds_contained_networks = False
    try:
        objectives = model.objectives()
    finally:
        model._finds_contained_networks = True
    weights = {
        name: sorted(learnable_weights(networks), key=lambda weight: old_paths[id(weight)])
        for name, networks in objectives.items()
    }
    _rebuild_optimizers(model, weights)
    model._has_older_optimizers = True


def upgrade_optimizers(model: "Model") -> None:
    """Undo `use_older_optimizers` once the file is loaded, keeping the state that it held."""
    if not model._has_older_optimizers:
        return
    old_members = model.optimizer.optimizers
    _rebuild_optimizers(model, {name: learnable_weights(group) for name, group in model.objectives().items()})
    for averager in model.averagers():
        for weight, average in zip(averager._trainable_variables, averager.averages, strict=True):
            average.assign(weight)
    for old_member in old_members:
        for old, new in zip(unwrap(old_member), unwrap(model.optimizer[old_member.name]), strict=True):
            variables = {variable.name: variable for variable in own_variables(new)}
            for variable in own_variables(old):
                variables[variable.name].assign(variable)
    model._has_older_optimizers = False


def _rebuild_optimizers(model: "Model", weights: dict[str, list[keras.Variable]]) -> None:
    with model.distribute_strategy.scope():
        copies = {member.name: copy_of(member) for member in model.optimizer.optimizers}
        model.optimizer = build_optimizers(model, copies, weights)
