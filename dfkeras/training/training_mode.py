"""Training mode for a family's layers, without the family passing `training=True`.

Keras hands `training` down from one outermost call, keeps added losses until the next such call, and keeps random
state in the layers. But a family makes many outermost calls in a step, replicas share its layers, and that state is
in no checkpoint. So each layer is adapted to consult the `TrainingPass` of its thread. Outside one, it is unchanged.
"""

import contextvars
import functools
from typing import Any, Self

import keras
import tensorflow as tf

from dfkeras.ops import Tensor
from dfkeras.training.dropout import apply_per_sample
from dfkeras.training.noise import Noise

_FIRST_LAYER_DRAW = 2**30  # far from the family's own draws, so that adding a layer does not change them

_current: contextvars.ContextVar["TrainingPass | None"] = contextvars.ContextVar("training_pass", default=None)


class TrainingPass:
    """One forward pass of one replica. Within it, adapted layers are in training mode."""

    def __init__(self, seed: int, step: Tensor, places: Tensor) -> None:
        self.noise = Noise(seed, step, places, _FIRST_LAYER_DRAW)
        self.added_losses: list[tuple[keras.Layer, Tensor]] = []

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


def adapt_layers(model: keras.Model) -> None:
    """Prepare every layer of a model for `TrainingPass`. Doing it again is harmless."""
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization) and model.distribute_strategy.num_replicas_in_sync > 1:
            layer.synchronized = True  # or each replica would keep statistics of its own
        if "add_loss" in vars(layer):
            continue
        _collect_losses(layer)
        for generator in layer._seed_generators:
            _seed_from_step(generator)
        # `Model.after_update` normalises once a step, however often the layer is called.
        if layer._call_has_training_arg and not isinstance(layer, keras.layers.SpectralNormalization):
            _train_by_default(layer)


def _train_by_default(layer: keras.Layer) -> None:
    stock_call = layer.call

    @functools.wraps(stock_call)
    def call(*args: Any, **kwargs: Any) -> Any:
        current = _current.get()
        if current is None:
            return stock_call(*args, **kwargs)
        if kwargs.get("training") is None:
            kwargs["training"] = True
        if kwargs["training"] is True and args:
            output = apply_per_sample(layer, args[0], current.noise)
            if output is not None:
                return output
        return stock_call(*args, **kwargs)

    layer.call = call


def _collect_losses(layer: keras.Layer) -> None:
    stock_add_loss = layer.add_loss

    def add_loss(loss: Any) -> None:
        current = _current.get()
        if current is None:
            stock_add_loss(loss)
        else:
            current.added_losses += [(layer, each) for each in keras.tree.flatten(loss)]

    layer.add_loss = add_loss


def _seed_from_step(generator: keras.random.SeedGenerator) -> None:
    stock_next = generator.next

    def next_seed(ordered: bool = True) -> Tensor:
        current = _current.get()
        if current is None:
            return stock_next(ordered)
        # The first sample's numbers, so that replicas and slices differ. Each holds 24 random bits.
        return tf.cast(current.noise.uniform(2)[0] * 2**24, generator.state.dtype)

    generator.next = next_seed
