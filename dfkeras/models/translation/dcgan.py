"""DCGAN (Radford et al., arXiv:1511.06434)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras import losses
from dfkeras.data import DomainSamples
from dfkeras.errors import DFKerasError
from dfkeras.layers import InstanceNorm, SelfAttention
from dfkeras.layers.convolution import serializable
from dfkeras.losses.adversarial import PENALISED
from dfkeras.media import to_float
from dfkeras.models.batching import in_pieces
from dfkeras.models.blocks import to_float32
from dfkeras.models.kid import MOST_PICTURES, kernel_distances
from dfkeras.models.translation.networks import Norm, Parts
from dfkeras.ops import Tensor
from dfkeras.settings.data import PictureSetSettings
from dfkeras.settings.translation import DCGANSettings, SampleOptions
from dfkeras.training import Batch, Model, Noise, Terms

_HOPELESS_LOSS = 30.0  # under the plain GAN loss, the discriminator is then wrong once in 10^13


def _batch_norm() -> keras.Layer:
    start = keras.initializers.RandomNormal(1.0, 0.02)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, gamma_initializer=start, synchronized=True)


@serializable
class DCGAN(Model):
    """Draws pictures from Gaussian noise. The arguments are the keys of `DCGANSettings`."""

    Settings = DCGANSettings
    mixes_samples = True
    batch_keys = ("images",)
    watched = "defeat"
    ranks_by_val_loss = False  # a blurred average is nearer to real pictures than a sharp sample is

    def make_networks(self) -> None:
        settings = self.settings
        side, factors = settings.resolution >> settings.doublings, [min(2**at, 8) for at in range(settings.doublings)]
        parts, noise = Parts(settings, use_bias=False), keras.Input((settings.noise_dims,))
        x = layers.Dense(
            side * side * factors[-1] * settings.width, use_bias=False, kernel_initializer=parts.initializer()
        )(noise)
        x = parts.finish(layers.Reshape((side, side, -1))(x), _batch_norm())
        for factor in reversed(factors[:-1]):
            x = parts.finish(parts.transposed(x, factor * settings.width, 4), _batch_norm())
        x = SelfAttention(pooled=True)(x) if settings.attention else x
        self.generator = keras.Model(noise, to_float32(parts.transposed(x, settings.channels, 4), "tanh"))

        parts = Parts(settings, slope=0.2, judging=True, use_bias=False)
        picture = keras.Input(self.generator.output_shape[1:])
        x = parts.conv(picture, settings.judge_width, 4, 2)
        x = SelfAttention(pooled=True)(x) if settings.attention else x
        for factor in factors[1:]:
            x = parts.conv(x, factor * settings.judge_width, 4, 2, self._judge_norm())
        self.judge = keras.Model(picture, parts.linear(x, 1, side, margin=0))

    def _judge_norm(self) -> Norm:
        if self.settings.spectral_norm:
            return None
        if self.settings.gan_type in PENALISED:  # a penalty on each picture's slope means nothing if pictures mix
            return InstanceNorm(groups=1)
        return lambda x: _batch_norm()(x, training=True)

    def objectives(self) -> dict[str, list[keras.Layer]]:
        return {"generator": [self.generator], "judge": [self.judge]}

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        settings = self.settings
        fake = self.generator(noise.normal(settings.noise_dims), training=True)
        labels = (1 - noise.uniform(1, 1, 1) / 10, noise.uniform(1, 1, 1) / 10) if settings.soft_labels else (1.0, 0.0)
        real = 2 * batch["images"] - 1
        fooling, judging = losses.contest(self.judge, real, fake, settings.gan_type, noise.uniform, labels=labels)
        terms = {"generator": {"gan": fooling}, "judge": {"judge_loss": judging}}
        # The losses swing widely in a healthy run, so only a hopeless one counts. A Wasserstein loss has no such scale.
        defeat = ops.zeros_like(fooling) if settings.gan_type.startswith("wgan") else ops.relu(fooling - _HOPELESS_LOSS)
        return terms | {"watched": {"defeat": defeat}}

    def call(self, noise: Tensor) -> dict[str, Tensor]:
        return {"images": (self.generator(noise, training=False) + 1) / 2}

    def seeded_noise(self, count: int, seed: int = 0) -> np.ndarray:
        return np.random.default_rng(seed).standard_normal((count, self.settings.noise_dims), "float32")

    def sample(self, count: int = 16, seed: int = 0) -> np.ndarray:
        """(count, R, R, C) pictures in [0, 1]."""
        return np.asarray(
            in_pieces(lambda noise: self.infer(self.call, noise)["images"], self.seeded_noise(count, seed))
        )

    def held_out_terms(self, batch: Batch, noise: Noise) -> Terms:
        """How near to each real picture the nearest of some fixed samples comes."""
        drawn = self.call(self.seeded_noise(32))["images"]
        return {"loss": ops.min(ops.mean(ops.abs(batch["images"][:, None] - drawn), axis=(2, 3, 4)), axis=1)}

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        columns = ops.split(self.call(self.seeded_noise(28))["images"], 7)
        return {"real": batch["images"]} | {f"drawn {at + 1}": column for at, column in enumerate(columns)}

    def samples(self, data: PictureSetSettings, seed: int) -> DomainSamples:
        return DomainSamples(
            {"images": (data.images, None)}, data, self.settings.resolution, self.settings.channels, seed
        )

    def example_inputs(self) -> dict[str, Any]:
        return {"noise": self.seeded_noise(2)}

    def predictions(self, source: Path | None, options: SampleOptions) -> Iterator[tuple[Path, Any]]:
        if source:
            raise DFKerasError("dcgan draws from noise, and takes no input: dfkeras predict RUN OUTPUT count=16")
        keys = self.seeded_noise(options.count, options.seed)
        positions = np.arange((options.count - 1) * (options.between + 1) + 1)
        for part in np.split(positions, range(16, len(positions), 16)):
            key, along = np.divmod(part, options.between + 1)
            # Along an arc, since the midpoint of a chord is shorter than any noise seen in training.
            angle = np.asarray(np.pi / 2 * along[:, None] / (options.between + 1), "float32")
            noise = np.cos(angle) * keys[key] + np.sin(angle) * keys[np.minimum(key + 1, options.count - 1)]
            for position, picture in zip(part, self.infer(self.call, noise)["images"], strict=True):
                yield Path(f"{position + 1:05d}.png"), picture

    def figures(self, samples: DomainSamples) -> dict[str, float]:
        domain = samples.domains["images"]
        real = to_float(np.stack(domain.held_out(min(MOST_PICTURES, len(domain.held)))))
        return kernel_distances({"kid": (self.sample(MOST_PICTURES), real)}, samples.data.kid_network)
