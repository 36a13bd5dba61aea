"""The base class of every family. A family declares; this class trains."""

import bisect
import contextlib
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from dfkeras.errors import DFKerasError, suggest
from dfkeras.faces.drawn import PEOPLE, Look, draw
from dfkeras.ops import Tensor
from dfkeras.optimizers import WeightAveraging, build_optimizer, unwrap
from dfkeras.optimizers.fusing import fuse_updates
from dfkeras.optimizers.replicas import allow_own_updates
from dfkeras.settings.base import ModelSettings
from dfkeras.settings.training import OptimizerSettings
from dfkeras.training.devices import best_precision, runs_on_gpu
from dfkeras.training.inference import Inference
from dfkeras.training.metrics import TermMeans
from dfkeras.training.optimizer_group import OptimizerGroup
from dfkeras.training.state import name_weights
from dfkeras.training.step import Noise, train_on_replica

if TYPE_CHECKING:
    from dfkeras.data import Samples

Batch = dict[str, Tensor]
Terms = dict[str, Tensor]
"""Named losses, each with one value a sample."""


class Model(keras.Model):
    """A Keras model with several objectives, each minimised by its own optimizer.

    Args:
        precision: `auto`, `float32`, `mixed_bfloat16` or `mixed_float16`.
        seed: decides the first weights and all noise.
        settings: the keys of the family's `Settings`.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    sums_over_batch: ClassVar[bool] = False
    """Differentiate the sum over the batch rather than the mean, as DeepFaceLab does."""
    mixes_samples: ClassVar[bool] = False
    """A sample's loss depends on the rest of the batch, which rules out `accumulate` and XLA."""
    watched: ClassVar[str] = "loss"
    """The logged term whose rise means a collapse."""
    ranks_by_val_loss: ClassVar[bool] = True
    """A lower `val_loss` means better results. False if it can rise while they improve, as a GAN's can."""
    pictures_per_sample: ClassVar[int] = 1

    def __init__(self, *, precision: str = "auto", seed: int = 0, name: str | None = None, **settings: Any) -> None:
        # Only the networks compute in reduced precision: inputs and losses stay float32.
        super().__init__(name=name, dtype="float32")
        self.precision = best_precision() if precision == "auto" else precision
        self.settings: Any = self.Settings(**settings)
        self.seed, self.on_gpu = seed, runs_on_gpu()
        self.step = self.add_weight(shape=(), initializer="zeros", dtype="int64", trainable=False, name="step")
        with _building(self.precision, seed):
            self.make_networks()
        self.step._path = "step"
        for network_name, network in self.networks.items():
            for path, weight in name_weights(network, network_name):
                weight._path = path  # optimizers name their variables after it
        if len({weight.path for weight in self.weights}) < len(self.weights):
            raise DFKerasError(f"{type(self).__name__} has weights of one name in one layer. Name each.")
        self.built = True
        self.seconds_waiting_for_data, self.wants_first_weights = 0.0, True
        self._term_means, self._inference = TermMeans(), Inference(self)

    # What a family declares.

    def make_networks(self) -> None:
        """Assign each network, already built, to an attribute."""
        raise NotImplementedError

    def load_first_weights(self) -> None:
        """Fetch any pretrained weights. It happens only if training starts from step 0."""

    def objectives(self) -> dict[str, list[keras.Layer]]:
        """The networks that each optimizer trains. The first objective is logged as `loss`."""
        return {"main": list(self.networks.values())}

    def prepared(self, batch: Batch) -> Batch:
        """Augmentation that is left for the device, before `loss_terms`."""
        return batch

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        """The terms that each objective minimises. Terms under any other key are only logged.

        Tensors under `kept` go to `after_update` instead.
        """
        raise NotImplementedError

    def after_update(self, kept: Batch) -> None:
        """Change state that has no gradient, given what `loss_terms` kept of the whole batch."""
        for layer in self._flatten_layers():
            if isinstance(layer, keras.layers.SpectralNormalization):
                for weight, value in zip((layer.vector_u, layer.kernel), layer.normalized_weights(), strict=True):
                    weight.assign(value)

    def phase_starts(self) -> list[int]:
        """Steps at which the computation changes, so that it is traced again for the next `phase`."""
        return []

    def held_out_terms(self, batch: Batch, noise: Noise) -> Terms:
        """Scores of held-out samples, one of them called `loss`. By default, with the terms under `scores`."""
        terms = self.loss_terms(batch, noise)
        return {"loss": sum(terms[next(iter(self.objectives()))].values())} | terms.get("scores", {})

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        """The columns of a preview sheet: (N, H, W, 1 or 3) in [0, 1], by caption."""
        return {}

    def samples(self, data: Any, seed: int) -> "Samples":
        """The training and held-out samples that the `data:` section describes."""
        raise NotImplementedError

    def restarted_networks(self, previous: dict[str, Any]) -> list[str]:
        """The networks that must start afresh when a run moves to these settings from `previous`."""
        return []

    def figures(self, samples: Any) -> dict[str, float]:
        """What `dfkeras evaluate` reports besides the held-out terms."""
        return {}

    def predictions(self, source: Path | None, options: Any) -> Iterator[tuple[Path, Any]]:
        """What `dfkeras predict` writes, by file name: pictures (.png), arrays (.npy) or plain data (.json)."""
        raise DFKerasError(f"{type(self).__name__} has no `predictions` method.")

    def example_inputs(self) -> dict[str, Any]:
        """The arguments of `call` by name, for export. An axis 0 of length two is the batch."""
        side, channels = self.settings.resolution, getattr(self.settings, "channels", 3)
        return {"images": np.stack([draw(name, Look(), side)[0][..., :channels] for name in PEOPLE])}

    # Training.

    @property
    def phase(self) -> int:
        if not (starts := self.phase_starts()):
            return 0
        with tf.init_scope():
            return bisect.bisect(starts, int(self.step.numpy()))

    def running_statistics(self) -> list[keras.Variable]:
        """Weights that the forward pass changes, and that a skipped step must therefore put back."""
        norms = [each for each in self._flatten_layers() if isinstance(each, keras.layers.BatchNormalization)]
        return [weight for norm in norms for weight in (norm.moving_mean, norm.moving_variance)]

    @property
    def networks(self) -> dict[str, keras.Layer]:
        return {name: value for name, value in vars(self).items() if isinstance(value, keras.Layer)}

    def trained_weights(self) -> dict[str, list[keras.Variable]]:
        weights = {name: _weights_of(group, trainable=True) for name, group in self.objectives().items()}
        return {name: group for name, group in weights.items() if group}

    def compile(
        self,
        optimizer: Any = None,
        *,
        preset: str = "default",
        accumulate: int = 1,
        run_eagerly: bool = False,
        jit_compile: bool | str = "auto",
    ) -> None:
        """Prepare for `fit`.

        Args:
            optimizer: any Keras optimizer or `OptimizerSettings`, copied for each objective, or a
                dict of them by objective. By default, that of the family's `preset`.
            accumulate: take each replica's batch in this many slices, to save memory.
            jit_compile: run the networks under XLA. `auto` does so on a GPU.
        """
        if accumulate > 1 and self.mixes_samples:
            raise DFKerasError(f"{type(self).__name__} compares the samples of a batch, so accumulate must be 1.")
        objectives = self.objectives()
        given = optimizer if isinstance(optimizer, dict) else {next(iter(objectives)): optimizer}
        for name in set(given) - set(objectives):
            raise DFKerasError(f"This model has no objective {name!r}. {suggest(name, objectives)}")
        default = OptimizerSettings(**self.Settings.recipe(preset, {}).get("optimizer", {}))
        with self.distribute_strategy.scope():
            members = {}
            for name, networks in objectives.items():
                choice = given.get(name) if name in given or given is optimizer else _copy_of(optimizer)
                members[name] = self._make_optimizer(choice or default)
                # Frozen weights get state too, so that it outlasts freezing and thawing.
                members[name].build(_weights_of(networks, trainable=False))
                allow_own_updates(members[name].variables)
            super().compile(OptimizerGroup(members), run_eagerly=run_eagerly, jit_compile=False)
        self.accumulate = accumulate
        wants_xla = self.on_gpu if jit_compile == "auto" else bool(jit_compile)
        self.fuse_networks = wants_xla and not run_eagerly and not self.mixes_samples
        self._inference = Inference(self)

    def _make_optimizer(self, choice: Any) -> keras.Optimizer:
        is_settings = isinstance(choice, OptimizerSettings)
        optimizer = build_optimizer(choice, self.seed) if is_settings else keras.optimizers.get(choice)
        if optimizer._distribution_strategy is not self.distribute_strategy:  # made outside the scope
            optimizer = _copy_of(optimizer)
        fuse_updates(list(unwrap(optimizer))[-1])
        scales_loss = any(isinstance(each, keras.optimizers.LossScaleOptimizer) for each in unwrap(optimizer))
        if scales_loss and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            raise DFKerasError("LossScaleOptimizer must be outermost. Leave it out: it is added when needed.")
        if self.precision == "mixed_float16" and not scales_loss:
            return keras.optimizers.LossScaleOptimizer(optimizer)
        return optimizer

    def fit(self, *args: Any, shuffle: bool = False, callbacks: Any = None, **kwargs: Any) -> Any:
        """Keras' `fit`, inside every callback that is a context manager.

        Keras tells callbacks nothing of an exception, so this is how one can save on the way out.
        """
        listed = callbacks.callbacks if isinstance(callbacks, keras.callbacks.CallbackList) else callbacks
        with contextlib.ExitStack() as stack:
            for callback in keras.tree.flatten(listed):
                if isinstance(callback, contextlib.AbstractContextManager):
                    stack.enter_context(callback)
            return super().fit(*args, shuffle=shuffle, callbacks=callbacks, **kwargs)

    def train_step(self, batch: Batch) -> Terms:
        return train_on_replica(self, batch)

    def test_step(self, batch: Batch) -> Terms:
        return keras.tree.map_structure(np.mean, self.infer(self.held_out_terms, self.prepared(batch), noise=True))

    def make_train_function(self, force: bool = False) -> None:
        """Replaces Keras' own, which cannot reduce logs over machines or time the wait for data."""
        if self.train_function is not None and not force:
            return
        if self.wants_first_weights and not self.step.numpy():
            self.load_first_weights()
        strategy = self.distribute_strategy
        names: dict[int, list[str]] = {}

        def on_all_replicas(batch: Batch, phase: int) -> Tensor:
            return strategy.reduce("MEAN", strategy.run(stacked_step, (batch, phase)), axis=None)

        @tf.autograph.experimental.do_not_convert
        def stacked_step(batch: Batch, phase: int) -> Tensor:
            logs = self.train_step(batch)
            names[phase] = list(logs)
            return tf.stack(list(logs.values()))

        run = on_all_replicas if self.run_eagerly else tf.function(on_all_replicas, autograph=False)

        def train_function(batches: Iterator[Batch]) -> dict[str, float]:
            start = time.perf_counter()
            batch = next(batches)
            self._inference.last_batch = batch
            self.seconds_waiting_for_data += time.perf_counter() - start
            values = run(batch, phase := self.phase).numpy().tolist()
            return self._record(dict(zip(names[phase], values, strict=True)))

        self.train_function: Any = train_function

    def make_test_function(self, force: bool = False) -> None:
        strategy = self.distribute_strategy

        def test_function(batches: Iterator[Batch]) -> dict[str, float]:
            batch = next(batches)
            whole = strategy.gather(batch, axis=0) if strategy.num_replicas_in_sync > 1 else batch
            return self._record({name: float(value) for name, value in self.test_step(whole).items()})

        self.test_function = test_function

    def _maybe_symbolic_build(self, *args: Any, **kwargs: Any) -> None:
        """Everything is built already, and Keras' version would swallow a batch."""

    def _record(self, logs: dict[str, float]) -> dict[str, float]:
        self._term_means.update(logs)
        return logs

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self._term_means.by_name.values())

    def reset_metrics(self) -> None:
        self._term_means = TermMeans()

    # Results.

    def averagers(self) -> list[WeightAveraging]:
        members = self.optimizer.optimizers if self.compiled else []
        return [each for member in members for each in unwrap(member) if isinstance(each, WeightAveraging)]

    def infer(self, method: Callable[..., Any], *inputs: Any, noise: bool = False, traced: bool = True) -> Any:
        """Run a method of this model, compiled, on the averaged weights if there are any.

        With `noise`, the method gets a `Noise` that is the same at every call. Strings among the
        inputs are constants. Returns NumPy arrays.
        """
        return self._inference(method, inputs, noise, traced)

    def last_batch(self) -> Batch | None:
        """The first replica's part of the batch just trained on."""
        batch = self._inference.last_batch
        return batch and self.distribute_strategy.experimental_local_results(batch)[0]

    def get_weights(self) -> list[np.ndarray]:
        """The values of `weights` that results come from: the averages, if there are any. `step` is the first."""
        averages = {id(weight): average for averager in self.averagers() for weight, average in averager.averaged()}
        return [averages.get(id(weight), weight).numpy() for weight in self.weights]

    def set_weights(self, weights: Any) -> None:
        """Take what `get_weights` gave, `step` included. Results then come from exactly these values."""
        super().set_weights(weights)
        for averager in self.averagers():  # or results would go on coming from the old weights
            averager.count.assign(0)

    # Saving as .keras.

    def get_config(self) -> dict[str, Any]:
        return self.settings.model_dump() | {"precision": self.precision, "seed": self.seed, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Model":
        return cls(**config)

    def get_compile_config(self) -> dict[str, Any] | None:
        if not self.compiled:
            return None
        members = {member.name: member for member in self.optimizer.optimizers}
        return {"optimizer": keras.saving.serialize_keras_object(members), "accumulate": self.accumulate}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))


def _weights_of(networks: list[keras.Layer], trainable: bool) -> list[keras.Variable]:
    """The weights that gradients could change, or only those that are not frozen just now."""
    layers = [layer for network in networks for layer in network._flatten_layers()]
    weights = {id(weight): weight for layer in layers for weight in layer._trainable_variables}.values()
    return sorted((weight for weight in weights if weight.trainable or not trainable), key=lambda w: w.path)


def _copy_of(optimizer: Any) -> Any:
    is_optimizer = isinstance(optimizer, keras.Optimizer)
    return type(optimizer).from_config(optimizer.get_config()) if is_optimizer else optimizer


@contextlib.contextmanager
def _building(precision: str, seed: int) -> Iterator[None]:
    """New layers take their precision from Keras' policy and their seeds from `random`."""
    policy, state = keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy(precision)
    random.seed(seed)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)
        random.setstate(state)
