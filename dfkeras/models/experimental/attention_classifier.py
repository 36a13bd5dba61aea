"""A classifier of stored feature maps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras.data import Sample, Samples
from dfkeras.data.samples import shuffled, split, spread
from dfkeras.errors import DFKerasError, abridge
from dfkeras.faces.drawn import FACES_EACH, draw, look_of, person_named
from dfkeras.layers import SelfAttention
from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import in_pieces, required
from dfkeras.models.blocks import to_float32
from dfkeras.ops import Tensor
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.settings.experimental import AttentionClassifierSettings, FeatureDataSettings
from dfkeras.stored import read_array
from dfkeras.training import Batch, Model, Noise, Terms


def _drawn_maps(location: str) -> tuple[np.ndarray, np.ndarray]:
    """Drawn faces cut into 7 x 7 patches, each of which is a feature vector."""
    name = person_named(location.removeprefix(DRAWN_PREFIX))
    looks = [look_of(name, index) for index in range(FACES_EACH)]
    pictures = 4 * np.stack([draw(name, look, 56)[0] for look in looks]) - 2
    labels = np.array(["mouth open" if look.mouth_open > 0.2 else "mouth shut" for look in looks])
    return pictures.reshape(-1, 7, 8, 7, 24).swapaxes(2, 3).reshape(-1, 7, 7, 192), labels


def _require_shape(maps: np.ndarray, shape: tuple[int, ...]) -> None:
    if maps.shape[1:] != shape or not len(maps) or maps.dtype.kind not in "fiu":
        raise DFKerasError(f"Expected numbers shaped (N, {', '.join(map(str, shape))}), not {maps.dtype} {maps.shape}.")


class FeatureSamples(Samples):
    def __init__(self, data: FeatureDataSettings, settings: AttentionClassifierSettings, seed: int) -> None:
        self.maps, labels = _drawn_maps(data.features) if data.features.startswith(DRAWN_PREFIX) else data.read()
        _require_shape(self.maps, settings.shape)
        numbers = {name: number for number, name in enumerate(settings.classes)}
        if unknown := sorted(set(labels) - set(numbers)):
            raise DFKerasError(f"{data.features} has labels that are not in model.classes: {abridge(unknown)}.")
        self.labels, self.seed = np.array([numbers[label] for label in labels], "int32"), seed
        self.trained, self.held = split(len(labels), data.hold_out, most_stretches=None)

    def _sample(self, number: int) -> Sample:
        return {"maps": np.asarray(self.maps[number], "float32"), "label": np.asarray(self.labels[number])}

    def training(self, index: int) -> Sample:
        return self._sample(self.trained[shuffled(len(self.trained), index, self.seed)])

    def held_out(self) -> list[Sample]:
        return [self._sample(number) for number in spread(self.held, min(512, len(self.held)))]


@serializable
class AttentionClassifier(Model):
    """Self-attention, a mean over positions and a softmax. The arguments are `AttentionClassifierSettings`' keys."""

    Settings = AttentionClassifierSettings
    batch_keys = ("maps", "label")
    ranks_by_val_loss = False  # cross-entropy rises with confidence, even as accuracy improves

    def make_networks(self) -> None:
        maps = keras.Input(self.settings.shape)
        attended = to_float32(SelfAttention(self.settings.pooled)(maps))
        logits = layers.Dense(len(self.settings.classes))(layers.GlobalAveragePooling2D()(attended))
        self.classifier = keras.Model(maps, [attended, to_float32(logits, "log_softmax")])

    def call(self, maps: Tensor) -> dict[str, Tensor]:
        attended, scores = self.classifier(maps)
        return {"attended": attended, "probabilities": ops.exp(scores)}

    def example_inputs(self) -> dict[str, Any]:
        return {"maps": np.random.default_rng(0).random((2, *self.settings.shape), "float32")}

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        scores = self.classifier(batch["maps"])[1]
        surprise = -ops.sum(ops.one_hot(batch["label"], scores.shape[-1]) * scores, -1)
        return {
            "main": {"cross_entropy": surprise},
            "scores": {"accuracy": ops.cast(ops.argmax(scores, -1) == batch["label"], "float32")},
        }

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        attended = self.call(batch["maps"])["attended"]
        columns = {"features": batch["maps"], "attended": attended, "change": attended - batch["maps"]}
        sizes = {name: ops.norm(maps, axis=-1, keepdims=True) for name, maps in columns.items()}
        return {name: size / (ops.max(size, axis=(1, 2), keepdims=True) + 1e-9) for name, size in sizes.items()}

    def samples(self, data: FeatureDataSettings, seed: int) -> FeatureSamples:
        return FeatureSamples(data, self.settings, seed)

    def predictions(self, source: Path | None, options: Any) -> Iterator[tuple[Path, Any]]:
        maps = read_array(required(source), "features")
        _require_shape(maps, self.settings.shape)
        results = in_pieces(lambda part: self.infer(self.call, np.asarray(part, "float32")), maps, size=32)
        yield Path("attended.npy"), results["attended"]
        best = [(self.settings.classes[row.argmax()], round(float(row.max()), 4)) for row in results["probabilities"]]
        yield Path("classes.json"), [{"class": name, "probability": probability} for name, probability in best]
