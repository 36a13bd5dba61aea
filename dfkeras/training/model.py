"""The base class of every family. A family declares; this class trains."""

import bisect
import contextlib
import inspect
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from dfkeras.errors import DFKerasError, suggest
from dfkeras.faces.drawn import PEOPLE, Look, draw
from dfkeras.ops import Tensor
from dfkeras.optimizers import WeightAveraging, unwrap
from dfkeras.settings.base import ModelSettings
from dfkeras.settings.checking import check
from dfkeras.training import batches, compiling, keras_files, loops, older_files
from dfkeras.training.batches import Batch
from dfkeras.training.devices import best_precision, runs_on_gpu
from dfkeras.training.inference import Inference
from dfkeras.training.metrics import TermMeans
from dfkeras.training.networks import (
    attribute_networks,
    batch_norms,
    contained_networks,
    give_lasting_paths,
    learnable_weights,
    require_objectives,
)
from dfkeras.training.noise import Noise
from dfkeras.training.step import train_on_replica
from dfkeras.training.terms import Terms, by_log_name, checked_groups, per_sample
from dfkeras.training.training_mode import adapt_layers

if TYPE_CHECKING:
    from dfkeras.data import Samples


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
    batch_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that the arrays of `fit(x, y)`, or of a dataset of tuples, get in a batch."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keras_files.register(cls)

    def __init__(self, *, precision: str = "auto", seed: int = 0, name: str | None = None, **settings: Any) -> None:
        # Only the networks compute in reduced precision: inputs and losses stay float32.
        super().__init__(name=name, dtype="float32")
        self.precision = best_precision() if precision == "auto" else precision
        self.settings: Any = check(self.Settings, settings, type(self).__name__)
        self.seed, self.on_gpu = seed, runs_on_gpu()
        self.step = self.add_weight(shape=(), initializer="zeros", dtype="int64", trainable=False, name="step")
        self.step._path = "step"
        self._finds_contained_networks = True
        self._has_older_optimizers = False
        with _building(self.precision, seed):
            self.make_networks()
        self._keras_paths = tuple(weight.path for weight in self.weights)
        give_lasting_paths(self)
        self._trainable_as_built = keras_files.trainable_flags(self)
        self.built = True
        self.seconds_waiting_for_data, self.wants_first_weights = 0.0, True
        self._term_means, self._inference = TermMeans(), Inference(self)

    # What a family declares.

    def make_networks(self) -> None:
        """Assign each network, already built, to an attribute, or to a list or dict in one."""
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
        """Scores of held-out samples, one of them called `loss`. By default, its terms and those under `scores`."""
        objective = next(iter(self.objectives()))
        groups = checked_groups(self.loss_terms(batch, noise), [objective], noise.places.shape[0])
        scored = {name: groups[name] for name in (objective, "scores") if name in groups}
        return {"loss": sum(groups[objective].values())} | by_log_name(scored)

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
        shape: Any
        if hasattr(self.settings, "resolution"):
            shape = (self.settings.resolution, self.settings.resolution, getattr(self.settings, "channels", 3))
        else:
            shape = list(getattr(next(iter(self.networks.values())), "input_shape", []))[1:]
        if len(shape) != 3 or not shape[0] or shape[0] != shape[1] or shape[2] not in (1, 3):
            raise DFKerasError(f"To export, {type(self).__name__} needs an `example_inputs` method.")
        return {"images": np.stack([draw(name, Look(), shape[0])[0][..., : shape[2]] for name in PEOPLE])}

    def call_inputs(self, data: Any) -> tuple[Any, ...]:
        """The arguments of `call`, from one batch of what `predict` was given."""
        return batches.call_arguments(self, data)

    def match_dataset(self, dataset: Any, training: bool) -> None:
        """Make a script's dataset agree with the settings, or refuse it. It may be any data that Keras accepts."""

    # Training.

    @property
    def phase(self) -> int:
        if not (starts := self.phase_starts()):
            return 0
        with tf.init_scope():
            return bisect.bisect(starts, int(self.step.numpy()))

    def running_statistics(self) -> list[keras.Variable]:
        """Weights that the forward pass changes, and that a skipped step must therefore put back."""
        return [weight for norm in batch_norms(self) for weight in norm._non_trainable_variables]

    @property
    def networks(self) -> dict[str, keras.Layer]:
        """By the name of the attribute. Those in a list or dict are named like `heads_0` and `heads_left`."""
        if not self._finds_contained_networks:
            return attribute_networks(self)
        return attribute_networks(self) | contained_networks(self)

    def trained_weights(self) -> dict[str, list[keras.Variable]]:
        weights = {
            name: [weight for weight in learnable_weights(networks) if weight.trainable]
            for name, networks in self.objectives().items()
        }
        return {name: group for name, group in weights.items() if group}

    def compile(
        self,
        optimizer: Any = None,
        loss: None = None,
        *,
        preset: str = "default",
        accumulate: int = 1,
        run_eagerly: bool = False,
        jit_compile: bool | str = "auto",
        **keras_arguments: Any,
    ) -> None:
        """Prepare for `fit`. Keras' other arguments are refused, `loss` and `metrics` among them.

        Args:
            optimizer: any Keras optimizer or `OptimizerSettings`, copied for each objective, or a
                dict of them by objective. By default, that of the family's `preset`.
            accumulate: take each replica's batch in this many slices, to save memory.
            jit_compile: run the networks under XLA. `auto` does so on a GPU.
        """
        compiling.refuse_unused_arguments({"loss": loss} | keras_arguments)
        if accumulate > 1 and self.mixes_samples:
            raise DFKerasError(f"{type(self).__name__} compares the samples of a batch, so accumulate must be 1.")
        # Frozen weights get state too, so that it outlasts freezing and thawing.
        weights = {name: learnable_weights(networks) for name, networks in self.objectives().items()}
        with self.distribute_strategy.scope():
            optimizers = compiling.build_optimizers(self, compiling.choose_optimizers(self, optimizer, preset), weights)
            super().compile(optimizers, run_eagerly=run_eagerly, jit_compile=False)
        self._has_older_optimizers = False
        self.accumulate = accumulate
        wants_xla = self.on_gpu if jit_compile == "auto" else bool(jit_compile)
        shares_statistics = bool(batch_norms(self)) and self.distribute_strategy.num_replicas_in_sync > 1  # XLA cannot
        self.fuse_networks = wants_xla and not (run_eagerly or self.mixes_samples or shares_statistics)
        self._inference = Inference(self)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Keras' `fit`, inside every callback that is a context manager. It shuffles only if asked to.

        Keras tells callbacks nothing of an exception, so this is how one can save on the way out.
        """
        given = inspect.signature(super().fit).bind(*args, **kwargs).arguments
        if "shuffle" not in given:  # datasets shuffle themselves, and Keras would warn of being asked to
            kwargs["shuffle"] = False
        batches.refuse_weights(given.get("sample_weight"), given.get("class_weight"))
        batches.refuse_endless(given.get("validation_data"), given.get("validation_steps"), "validation_steps")
        self.match_dataset(given.get("x"), training=True)
        self.match_dataset(given.get("validation_data"), training=False)
        callbacks = given.get("callbacks")
        listed = callbacks.callbacks if isinstance(callbacks, keras.callbacks.CallbackList) else callbacks
        with contextlib.ExitStack() as stack:
            for callback in keras.tree.flatten(listed):
                if isinstance(callback, contextlib.AbstractContextManager):
                    stack.enter_context(callback)
            return super().fit(*args, **kwargs)

    def train_on_batch(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        strategy = self.distribute_strategy
        return super().train_on_batch(batches.share_out(strategy, x), batches.share_out(strategy, y), *args, **kwargs)

    def train_step(self, batch: Batch) -> Terms:
        return train_on_replica(self, batch)

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is not None and not force:
            return
        require_objectives(self)
        if self.accumulate > 1 and any(norm.trainable for norm in batch_norms(self)):
            raise DFKerasError("BatchNormalization needs the whole batch at once, so accumulate must be 1.")
        older_files.upgrade_optimizers(self)
        if self.wants_first_weights and not self.step.numpy():
            self.load_first_weights()
        adapt_layers(self)
        self.train_function: Any = loops.make_train_function(self)

    def _assert_compile_called(self, method_name: str | None = None) -> None:
        if self.compiled:
            super()._assert_compile_called(method_name)
        elif method_name not in ("evaluate", "test_on_batch"):  # scoring needs no optimizer
            raise DFKerasError(f"Call compile() before {method_name}(). With no arguments, it uses good defaults.")

    def _maybe_symbolic_build(self, *args: Any, **kwargs: Any) -> None:
        """Everything is built already, and Keras' version would swallow a batch."""

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self._term_means.by_name.values())

    def reset_metrics(self) -> None:
        self._term_means = TermMeans()

    # Scoring and predicting, on the weights that results come from.

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """Keras' `evaluate`, of the `held_out_terms`."""
        given = inspect.signature(super().evaluate).bind(*args, **kwargs).arguments
        batches.refuse_weights(given.get("sample_weight"))
        batches.refuse_endless(given.get("x"), given.get("steps"), "steps")
        self.match_dataset(given.get("x"), training=False)
        return super().evaluate(*args, **kwargs)

    def test_step(self, batch: Batch) -> Terms:
        with batches.explaining_lookups(self, batch):
            scores = self.held_out_scores(self.prepared(batch))
        return {name: values.mean() for name, values in scores.items()}

    def held_out_scores(self, batch: Batch) -> dict[str, np.ndarray]:
        """The `held_out_terms` of a batch, with one value a sample."""
        terms, size = self.infer(self.held_out_terms, batch, noise=True), batches.size_of(batch)
        if "loss" not in terms:
            raise DFKerasError(f"One of the held_out_terms of {type(self).__name__} should be called loss.")
        return {name: per_sample(name, terms[name], size).numpy() for name in dict.fromkeys(["loss", *terms])}

    def make_test_function(self, force: bool = False) -> None:
        self.test_function = loops.make_test_function(self)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """Keras' `predict`, of `call`. Pictures are uint8, or floats in [0, 1]."""
        given = inspect.signature(super().predict).bind(*args, **kwargs).arguments
        batches.refuse_endless(given["x"], given.get("steps"), "steps")
        self.match_dataset(given["x"], training=False)
        return super().predict(*args, **kwargs)

    def predict_step(self, data: Any) -> Any:
        keras_files.require_call(self, "predict")
        return self.infer(self.call, *tf.nest.map_structure(batches.as_floats, self.call_inputs(data)))

    def make_predict_function(self, force: bool = False) -> None:
        self.predict_function = loops.make_predict_function(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = keras.tree.map_structure(batches.as_floats, (args, kwargs))
        return super().__call__(*args, **kwargs)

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
        data = self._inference.last_batch
        if data is None:
            return None
        batch: Batch = batches.as_batch(self, self.distribute_strategy.experimental_local_results(data)[0])
        return batch

    def get_weights(self) -> list[np.ndarray]:
        """The values of `weights` that results come from: the averages, if there are any. `step` is the first."""
        averages = {id(weight): average for averager in self.averagers() for weight, average in averager.averaged()}
        return [averages.get(id(weight), weight).numpy() for weight in self.weights]

    def set_weights(self, weights: Any) -> None:
        """Take what `get_weights` gave, `step` included. Results then come from exactly these values."""
        super().set_weights(weights)
        for averager in self.averagers():  # or results would go on coming from the old weights
            averager.count.assign(0)

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        """Keras' `load_weights`. If the file has no averages, results come from its weights."""
        counts = [(averager.count, averager.count.numpy()) for averager in self.averagers()]
        for variable, _ in counts:
            variable.assign(0)
        try:
            super().load_weights(*args, **kwargs)
        except Exception:
            for variable, count in counts:
                variable.assign(count)
            raise

    # Keras' file formats.

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """Keras' `export` of `call`, in float32, with the weights that results come from."""
        keras_files.require_call(self, "export")
        copy = self.from_config(self.get_config() | {"precision": "float32"})
        copy.set_weights(self.get_weights())
        signature = input_signature or keras_files.input_signature(self)
        keras.Model.export(copy, filepath, format, verbose, signature, **kwargs)

    def save_assets(self, folder: str) -> None:
        keras_files.save_trainable_flags(self, folder)

    def load_assets(self, folder: str | None) -> None:
        keras_files.load_trainable_flags(self, folder)

    def get_config(self) -> dict[str, Any]:
        return self.settings.model_dump() | {"precision": self.precision, "seed": self.seed, "name": self.name}

    def described(self) -> dict[str, Any]:
        """Its class and arguments as plain data, laid out as in a .keras file."""
        config = self.get_config() | self.settings.model_dump(mode="json")
        return {"module": type(self).__module__, "class_name": type(self).__name__, "config": config}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Model":
        return cls(**config)

    def get_compile_config(self) -> dict[str, Any] | None:
        if not self.compiled:
            return None
        members = {member.name: member for member in self.optimizer.optimizers}
        return {
            "optimizer": keras.saving.serialize_keras_object(members),
            "accumulate": self.accumulate,
            "covers_contained_networks": not self._has_older_optimizers,
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(keras.saving.deserialize_keras_object(config["optimizer"]), accumulate=config["accumulate"])
        if not config.get("covers_contained_networks"):
            older_files.use_older_optimizers(self)


@contextlib.contextmanager
def _building(precision: str, seed: int) -> Iterator[None]:
    """New layers take their precision from Keras' policy and their seeds from `random`."""
    policy, state = keras.config.dtype_policy(), random.getstate()
    try:
        keras.config.set_dtype_policy(precision)
    except ValueError as error:
        choices = ("auto", "float32", "mixed_bfloat16", "mixed_float16")
        raise DFKerasError(f"There is no precision {precision!r}. {suggest(precision, choices)}") from error
    random.seed(seed)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)
        random.setstate(state)
