"""Finding a picture from another picture and a sentence (TIRG: Vo et al., arXiv:1812.07119)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras.data.sources import fitted
from dfkeras.data.triples import TripleSamples, tokens_of
from dfkeras.errors import DFKerasError
from dfkeras.layers.convolution import serializable
from dfkeras.media import to_float
from dfkeras.models.batching import in_pieces, in_stacks, map_pictures, pictures_in, together
from dfkeras.models.blocks import Blocks, to_float32
from dfkeras.models.resnet import load_resnet18, resnet18
from dfkeras.ops import Tensor
from dfkeras.settings.experimental import RetrievalSettings, SearchOptions, TripleDataSettings
from dfkeras.training import Batch, Model, Noise, Terms, whole_batch


class Gain(keras.Layer):
    def __init__(self, start: float) -> None:
        super().__init__(dtype="float32")
        self.gain = self.add_weight(shape=(), initializer=keras.initializers.Constant(start), name="gain")

    def call(self, x: Tensor) -> Tensor:
        return self.gain * x


@serializable
class Retrieval(Model):
    """The sentence gates and shifts the picture's embedding. The arguments are the keys of `RetrievalSettings`."""

    Settings = RetrievalSettings
    mixes_samples = True  # the other targets of the whole batch are the negatives
    ranks_by_val_loss = False  # the learned sharpness makes each miss cost more, even as recall improves

    def make_networks(self) -> None:
        settings, side = self.settings, self.settings.resolution
        if settings.pretrained_backbone:
            self.backbone = resnet18(side)
        else:
            picture, blocks = keras.Input((side, side, 3)), Blocks(initialization="icnr")
            x = layers.Rescaling(4.0, -2.0)(picture)
            for level in range(side.bit_length() - 3):
                x = blocks.down(x, settings.width * min(2**level, 8), f"down{level}", size=3)
            self.backbone = keras.Model(picture, layers.Flatten()(x))
        features = keras.Input(self.backbone.output_shape[1:])
        self.projection = keras.Model(
            features, to_float32(layers.Dense(settings.dims)(layers.LayerNormalization()(features)))
        )

        image, tokens = keras.Input((settings.dims,)), keras.Input((settings.max_words,), dtype="int32")
        words = layers.Embedding(len(settings.vocabulary.split()) + 2, settings.word_dims, "random_normal")(tokens)
        text = layers.LayerNormalization()(layers.Dense(settings.dims)(layers.LSTM(settings.text_dims)(words)))
        joined = layers.Concatenate()([image, text])
        gate, shift = (layers.Dense(settings.dims)(layers.Dense(2 * settings.dims, "relu")(joined)) for _ in range(2))
        self.composer = keras.Model((image, tokens), Gain(1.0)(to_float32(gate, "sigmoid") * image) + Gain(1.0)(shift))
        self.sharpness = Gain(4.0)

    def load_first_weights(self) -> None:
        if self.settings.pretrained_backbone:
            load_resnet18(self.backbone, self.settings.pretrained_backbone)

    def embed(self, images: Tensor) -> Tensor:
        return self.projection(self.backbone(images))

    def call(self, images: Tensor, tokens: Tensor) -> dict[str, Tensor]:
        """Unit vectors: the pictures' own `keys`, and the `queries` that they make with the sentences."""
        embedded = self.embed(images)
        return {"keys": ops.normalize(embedded), "queries": ops.normalize(self.composer((embedded, tokens)))}

    def keys(self, images: Tensor) -> Tensor:
        return ops.normalize(self.embed(images))

    def example_inputs(self) -> dict[str, Any]:
        return super().example_inputs() | {"tokens": np.full((2, self.settings.max_words), 2, "int32")}

    def _vectors(self, batch: Batch) -> list[Tensor]:
        """The queries, their sources and their targets, each of the learned length."""
        embedded = together(self.embed, {key: batch[key] for key in ("source", "target")})
        queries = self.composer((embedded["source"], batch["tokens"]))
        return [self.sharpness(ops.normalize(each)) for each in (queries, *embedded.values())]

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        queries, _, targets = self._vectors(batch)
        everything = ops.logsumexp(ops.matmul(queries, ops.transpose(whole_batch(targets))), axis=1)
        return {"main": {"cross_entropy": everything - ops.sum(queries * targets, axis=1)}}

    def held_out_terms(self, batch: Batch, noise: Noise) -> Terms:
        """The target against the source alone, so that the score does not depend on the batch."""
        queries, sources, targets = self._vectors(batch)
        return {"loss": ops.softplus(ops.sum(queries * (sources - targets), axis=1))}

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        shown = ops.concatenate([batch["source"], batch["target"]])
        scores = ops.matmul(self.call(batch["source"], batch["tokens"])["queries"], ops.transpose(self.keys(shown)))
        return {
            "source": batch["source"],
            "target": batch["target"],
            "best of these": ops.take(shown, ops.argmax(scores, 1), 0),
        }

    def samples(self, data: TripleDataSettings, seed: int) -> TripleSamples:
        return TripleSamples(data, self.settings, seed)

    def _queries(self, images: np.ndarray, tokens: np.ndarray) -> dict[str, np.ndarray]:
        return dict(self.infer(self.call, to_float(images), tokens))

    def predictions(self, source: Path | None, options: SearchOptions) -> Iterator[tuple[Path, Any]]:
        tokens, side = tokens_of(options.text, self.settings)[None], self.settings.resolution
        if tokens.max() < 2:
            raise DFKerasError(f"The model knows no word of {options.text!r}. Its config.yaml lists the vocabulary.")
        gallery = ((name, fitted(image, side)) for name, image in pictures_in(Path(options.gallery)))
        if not (found := dict(in_stacks(lambda images: map_pictures(self, self.keys, images), gallery))):
            raise DFKerasError(f"{options.gallery} holds no picture that can be read.")
        names, keys, matches = list(found), np.stack(list(found.values())), {}
        for name, image in pictures_in(source):
            scores = keys @ self._queries(fitted(image, side)[None], tokens)["queries"][0]
            best = np.argsort(-scores)[: options.top]
            matches[str(name)] = [{"picture": str(names[at]), "similarity": round(float(scores[at]), 4)} for at in best]
        yield Path("matches.json"), matches

    def figures(self, samples: TripleSamples) -> dict[str, float]:
        """Recall among all pictures of the held-out triples but the source, beside the picture alone and chance."""
        sources, texts, targets = zip(*samples.held[:2000], strict=True)
        gallery = np.unique([*sources, *targets])
        keys = in_pieces(lambda part: map_pictures(self, self.keys, samples.images(part)), gallery, size=64)
        tokens = np.stack([tokens_of(text, self.settings) for text in texts])
        found = in_pieces(lambda part, words: self._queries(samples.images(part), words), sources, tokens, size=32)
        figures: dict[str, float] = {}
        for name, vectors in (("recall", found["queries"]), ("picture_alone_recall", found["keys"])):
            scores = np.where(np.equal.outer(sources, gallery), -np.inf, vectors @ keys.T)
            ranks = (scores >= scores[np.equal.outer(targets, gallery)][:, None]).sum(axis=1)
            figures |= {f"{name}_at_{k}": float(np.mean(ranks <= k)) for k in (1, 5, 10)}
        return figures | {"chance_at_1": 1 / max(len(gallery) - 1, 1)}
