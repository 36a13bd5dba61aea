"""The functions that Keras' `fit`, `evaluate` and `predict` call for each batch.

They replace Keras' own, which cannot reduce logs over machines, time the wait for data, or use averaged weights.
"""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from dfkeras.ops import Tensor
from dfkeras.training.batches import as_batch, require_equal_shares, size_of

if TYPE_CHECKING:
    from dfkeras.training.model import Model

BatchFunction = Callable[[Iterator[Any]], dict[str, float]]


def make_train_function(model: "Model") -> BatchFunction:
    strategy = model.distribute_strategy
    names: dict[int, list[str]] = {}
    own_metrics = [metric for layer in model._flatten_layers() for metric in layer._metrics]

    def on_all_replicas(data: Any, phase: int) -> Tensor:
        require_equal_shares(strategy, data)
        return strategy.reduce("MEAN", strategy.run(stacked_step, (data, phase)), axis=None)

    @tf.autograph.experimental.do_not_convert
    def stacked_step(data: Any, phase: int) -> Tensor:
        logs = model.train_step(as_batch(model, data))
        names[phase] = list(logs)
        return tf.stack(list(logs.values()))

    run = on_all_replicas if model.run_eagerly else tf.function(on_all_replicas, autograph=False)

    def train_function(batches: Iterator[Any]) -> dict[str, float]:
        start = time.perf_counter()
        data = next(batches)
        model._inference.last_batch = data
        model.seconds_waiting_for_data += time.perf_counter() - start
        for metric in own_metrics:  # so that each gives this step's value, as a term does
            metric.reset_state()
        phase = model.phase
        values = run(data, phase).numpy().tolist()
        logs = dict(zip(names[phase], values, strict=True))
        for metric in own_metrics:
            logs.setdefault(metric.name, float(metric.result()))
        model._term_means.update(logs)
        return logs

    return train_function


def make_test_function(model: "Model") -> BatchFunction:
    def test_function(batches: Iterator[Any]) -> dict[str, float]:
        batch = as_batch(model, _gathered(model, next(batches)))
        logs = {name: float(value) for name, value in model.test_step(batch).items()}
        model._term_means.update(logs, size_of(batch))
        return logs

    return test_function


def make_predict_function(model: "Model") -> Callable[[list[Any]], Any]:
    def predict_function(batches: list[Any]) -> Any:
        return tf.nest.map_structure(tf.convert_to_tensor, model.predict_step(_gathered(model, batches[0])))

    return predict_function


def _gathered(model: "Model", data: Any) -> Any:
    """The whole of a batch that Keras may have divided among the replicas."""

    def gather(x: Any) -> Any:
        if isinstance(x, tf.distribute.DistributedValues):
            return model.distribute_strategy.gather(x, axis=0)
        return x

    return tf.nest.map_structure(gather, data)
