"""Splitting a face into its pose, T, and everything else, P."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras import losses
from dfkeras.data import Sample
from dfkeras.data.posed import PosedFaces
from dfkeras.data.samples import shuffled
from dfkeras.layers import Conv, PixelNorm
from dfkeras.layers.convolution import serializable
from dfkeras.media import to_float
from dfkeras.models.batching import faces_in, in_stacks, map_pictures, together
from dfkeras.models.blocks import Blocks, flatten, to_float32, unflatten
from dfkeras.models.probes import linear_fit
from dfkeras.ops import Tensor
from dfkeras.settings.data import FaceDataSettings
from dfkeras.settings.experimental import PoseDisentangleSettings, PoseOptions
from dfkeras.training import Batch, Model, Noise, Terms

_CLASS_CENTRES = np.arange(-88.5, 90, 3, dtype="float32")


class PoseSamples(PosedFaces):
    """A `face` with its `pose`, a `target` of the same person, and a `donor` in nearly the target's pose.

    Half of the targets are the face itself. The donor is someone else, if there is anyone.
    """

    def _sample(self, number: int, rng: np.random.Generator) -> Sample:
        target = number if rng.random() < 0.5 else self.of_same_person(number, rng)
        others = rng.choice(self.trained, 512)
        distances = np.linalg.norm(self.poses[others] - self.poses[target], axis=1)
        donor = self.image(others[np.argmin(distances + 1000 * (self.people[others] == self.people[number]))])
        pictures = {"face": self.image(number), "target": self.image(target), "donor": self.augment(donor, rng)}
        return pictures | {"pose": self.poses[number]}

    def training(self, index: int) -> Sample:
        number = self.trained[shuffled(len(self.trained), index, self.seed)]
        return self._sample(number, np.random.default_rng([self.seed, index, 2**31]))

    def held_out(self) -> list[Sample]:
        numbers = np.random.default_rng(0).permutation(self.some(self.held, 32))
        return [self._sample(number, np.random.default_rng(number)) for number in numbers]


@serializable
class PoseDisentangle(Model):
    """A spy reads the pose from P, and P learns to foil it. The arguments are `PoseDisentangleSettings`' keys.

    The decoder takes T from another person in the same pose, or it would read who it is from T too.
    """

    Settings = PoseDisentangleSettings
    watched = "rebuilt"  # the confusion term rises whenever the spy learns
    ranks_by_val_loss = False  # it includes an adversarial term

    def make_networks(self) -> None:
        settings, blocks, side = self.settings, Blocks(initialization="icnr"), self.settings.resolution // 16
        picture = keras.Input((settings.resolution, settings.resolution, 3))
        x = layers.Rescaling(4.0, -2.0)(picture)
        for level in range(4):
            x = blocks.down(x, settings.width << level, f"down{level}")
        features, sizes = flatten(x), {"t": settings.pose_dims, "p": settings.rest_dims}
        t, p = (layers.Dense(size)(features) for size in sizes.values())
        # P keeps its scale free: on a sphere, the spy would chase it into one point.
        self.encoder = keras.Model(picture, [to_float32(PixelNorm()(t)), to_float32(p)])
        for name, size in sizes.items():
            hidden = [layers.Dense(256, "leaky_relu") for _ in range(2)]
            heads = [
                layers.Dense(2 * len(_CLASS_CENTRES)),
                layers.Reshape((2, -1)),
                layers.Activation("log_softmax", dtype="float32"),
            ]
            setattr(self, f"{name}_classifier", keras.Sequential([keras.Input((size,)), *hidden, *heads]))
        code = keras.Input((sum(sizes.values()),))
        x = blocks.up(unflatten(layers.Dense(side * side * 8 * settings.width)(code), side), 8 * settings.width, "up")
        for level, factor in enumerate((4, 2, 1)):
            x = blocks.res(blocks.up(x, factor * settings.width, f"up{level}"), f"res{level}")
        self.decoder = keras.Model(code, to_float32(Conv(3, 1)(x), "sigmoid"))

    def objectives(self) -> dict[str, list[keras.Layer]]:
        return {"main": [self.encoder, self.t_classifier, self.decoder], "spy": [self.p_classifier]}

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        codes = together(self.encoder, {key: batch[key] for key in ("face", "donor")})
        (t, p), donor_t = codes["face"], ops.stop_gradient(codes["donor"][0])
        truth = ops.softmax(-ops.square((batch["pose"][..., None] - _CLASS_CENTRES) / 3) / 2)  # near classes count too
        spied = self.p_classifier(p)
        code = ops.concatenate([donor_t, p], -1)
        code += ops.where(noise.uniform(1) < 0.5, noise.normal(code.shape[-1]), 0)
        main = {
            "rebuilt": 200 * losses.mae(self.decoder(code), batch["target"]),
            "pose": -ops.sum(truth * self.t_classifier(t), axis=(1, 2)),
            "confusion": -self.settings.confusion_weight * ops.sum(ops.mean(spied, axis=2), axis=1),
        }
        return {"main": main, "spy": {"spy": -0.1 * ops.sum(truth * spied, axis=(1, 2))}}

    def call(self, images: Tensor, pose: Tensor) -> dict[str, Tensor]:
        t, p = self.encoder(pose)[0], self.encoder(images)[1]
        return {"posed": self.decoder(ops.concatenate([t + 0 * p[:, :1], p], -1))}

    def example_inputs(self) -> dict[str, Any]:
        inputs = super().example_inputs()
        return inputs | {"pose": inputs["images"][::-1].copy()}

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        face, other = batch["face"], batch["face"][::-1]
        return {"face": face, "rebuilt": self.call(face, face)["posed"], "pose from": other} | self.call(face, other)

    def samples(self, data: FaceDataSettings, seed: int) -> PoseSamples:
        return PoseSamples(data, self.settings, seed)

    def predictions(self, source: Path | None, options: PoseOptions) -> Iterator[tuple[Path, Any]]:
        pose = to_float(next(faces_in(options.pose, self.settings))[1])[None]
        return in_stacks(
            lambda faces: map_pictures(self, self.call, faces, pose)["posed"], faces_in(source, self.settings)
        )

    def codes(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip("tp", self.encoder(images), strict=True))

    def figures(self, samples: PoseSamples) -> dict[str, float]:
        """Mean errors of yaw and pitch on held-out faces, read by a fresh linear fit to each code, and by guessing."""
        groups = [samples.some(numbers, 1000) for numbers in (samples.trained, samples.held)]
        fitted, tested = (map_pictures(self, self.codes, [samples.image(at) for at in group]) for group in groups)
        known, unknown = (samples.poses[group] for group in groups)
        guesses = {f"from_{name}": linear_fit(fitted[name], known, tested[name]) for name in "tp"}
        return {
            f"pose_error_{name}": float(np.abs(guess - unknown).mean())
            for name, guess in (guesses | {"guessing": known.mean(axis=0)}).items()
        }
