"""Finding a family's networks, and their weights."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import keras

from dfkeras.errors import DFKerasError, abridge
from dfkeras.training.state import name_weights

if TYPE_CHECKING:
    from dfkeras.training.model import Model

log = logging.getLogger(__name__)


def attribute_networks(model: keras.Model) -> dict[str, keras.Layer]:
    return {name: value for name, value in vars(model).items() if isinstance(value, keras.Layer)}


def contained_networks(model: keras.Model) -> dict[str, keras.Layer]:
    """Those in lists, tuples and dicts, named like `heads_0` and `heads_left`.

    One that is an attribute too, or is part of another network, is left out.
    """
    attributes = attribute_networks(model)
    members = [
        member
        for name, value in vars(model).items()
        if name != "_layers" and not name.startswith("_self_")  # Keras' and TensorFlow's own records of the layers
        for member in _members(name, value)
    ]
    taken = {id(network) for network in attributes.values()}
    for _, network in members:
        taken.update(id(layer) for layer in network._flatten_layers(include_self=False))
    found: dict[str, keras.Layer] = {}
    for name, network in members:
        if id(network) in taken:
            continue
        if name in found or name in attributes:
            raise DFKerasError(f"{type(model).__name__} has two networks that would be called {name}. Rename one.")
        found[name] = network
        taken.add(id(network))
    return found


def _members(name: str, value: Any) -> Iterator[tuple[str, keras.Layer]]:
    if isinstance(value, keras.Layer):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if isinstance(item, keras.Layer | Mapping | list | tuple):
                yield from _members(f"{name}_{str(key).replace('/', '_')}", item)
    elif isinstance(value, list | tuple):
        yield from _members(name, dict(enumerate(value)))


def give_lasting_paths(model: keras.Model) -> None:
    """Start each weight's path with its network's name. Optimizers name their variables after the path."""
    # Attributes last, so that a layer which one shares with a contained network is named after the attribute.
    for name, network in (contained_networks(model) | attribute_networks(model)).items():
        for path, weight in name_weights(network, name):
            weight._path = path
    if len({weight.path for weight in model.weights}) < len(model.weights):
        raise DFKerasError(f"{type(model).__name__} has weights of one name in one layer. Name each.")


def learnable_weights(networks: Iterable[keras.Layer]) -> list[keras.Variable]:
    """The weights that gradients could change, frozen or not, in the order of their paths."""
    layers = [layer for network in networks for layer in network._flatten_layers()]
    weights = {id(weight): weight for layer in layers for weight in layer._trainable_variables}
    return sorted(weights.values(), key=lambda weight: weight.path)


def batch_norms(model: keras.Model) -> list[keras.layers.BatchNormalization]:
    return [layer for layer in model._flatten_layers() if isinstance(layer, keras.layers.BatchNormalization)]


def require_objectives(model: "Model") -> None:
    """Refuse a model with nothing to train, or with a trainable weight that no optimizer would change."""
    family = type(model).__name__
    owned = {id(weight) for networks in model.objectives().values() for weight in learnable_weights(networks)}
    left_out = [weight.path for weight in model.trainable_weights if id(weight) not in owned]
    if left_out:
        problem = (
            f"No objective of {family} trains {abridge(left_out, 3)}. Put each weight in a layer that "
            "objectives() lists, or set its trainable to False."
        )
        if not model.step.numpy():
            raise DFKerasError(problem)
        log.warning(problem)  # a model that has trained this way must be able to go on
    if not model.trained_weights():
        raise DFKerasError(
            f"{family} has no weight to train. Leave a network unfrozen, and build each in make_networks: "
            "start a Sequential with keras.Input, for example."
        )
