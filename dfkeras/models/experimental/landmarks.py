"""Landmarks without labels (Jakab et al., arXiv:1806.07823)."""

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
from dfkeras.data.warps import Warp
from dfkeras.faces.geometry import transform_points
from dfkeras.layers import FRN, TLU, Conv, DepthToSpace
from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import faces_in, map_pictures
from dfkeras.models.blocks import to_float32
from dfkeras.models.probes import linear_fit
from dfkeras.models.swap.reconstruction import dssim_windows
from dfkeras.ops import Tensor
from dfkeras.settings.data import FaceDataSettings
from dfkeras.settings.experimental import LandmarksSettings
from dfkeras.training import Batch, Model, Noise, Terms


class LandmarkSamples(PosedFaces):
    """A `target`, and as `source` a warped picture of the same person, which says nothing of where things are."""

    def _warp(self, rng: np.random.Generator) -> Warp:
        return Warp.random(rng, self.settings.resolution, 0.15, flip=False, grid=True)

    def _sample(self, number: int, rng: np.random.Generator) -> Sample:
        source = self.augment(self.image(self.of_same_person(number, rng)), rng)
        return {"source": self._warp(rng).distort(source), "target": self._warp(rng).move(self.image(number))}

    def training(self, index: int) -> Sample:
        number = self.trained[shuffled(len(self.trained), index, self.seed)]
        return self._sample(number, np.random.default_rng([self.seed, index, 2**31]))

    def held_out(self) -> list[Sample]:
        return [self._sample(number, np.random.default_rng(number)) for number in self.some(self.held, 32)]

    def labelled(self, numbers: np.ndarray, moved: bool) -> tuple[np.ndarray, np.ndarray]:
        """Pictures with their true landmarks."""
        warps = {
            at: self._warp(np.random.default_rng(at)) if moved else Warp(self.settings.resolution)
            for at in self.some(numbers, 1000)
        }
        pictures = [warp.move(self.image(at)) for at, warp in warps.items()]
        return np.stack(pictures), np.stack(
            [transform_points(warp.matrix, self.landmarks[at]) for at, warp in warps.items()]
        )


def _block(x: Tensor, filters: int, size: int = 3, stride: int = 1) -> Tensor:
    return TLU()(FRN()(Conv(filters, size, stride)(x)))


def _spots(points: Tensor, side: int, radius: float) -> Tensor:
    """(N, side, side, K) Gaussian spots at (N, K, 2) points, which are (x, y) in [-1, 1]."""
    grid = (2 * np.arange(side, dtype="float32")[:, None] + 1) / side - 1
    across, down = (ops.exp(-ops.square((grid - points[:, None, :, axis]) / radius)) for axis in range(2))
    return down[:, :, None] * across[:, None]


@serializable
class Landmarks(Model):
    """Rebuilds a target from another picture's looks and a few points. The arguments are `LandmarksSettings`' keys."""

    Settings = LandmarksSettings

    def make_networks(self) -> None:
        settings = self.settings

        def trunk(head: keras.Layer) -> keras.Model:
            picture = keras.Input((settings.resolution, settings.resolution, 3))
            x = _block(_block(layers.Rescaling(4.0, -2.0)(picture), settings.width, 7), settings.width)
            for factor in (2, 4, 8):
                x = _block(_block(x, factor * settings.width, stride=2), factor * settings.width)
            return keras.Model(picture, to_float32(head(x)))

        self.appearance, self.finder = trunk(layers.Identity()), trunk(Conv(settings.points, 1))
        x = joined = keras.Input((*self.appearance.output_shape[1:3], 8 * settings.width + settings.points))
        for factor in (8, 4, 2):
            x = DepthToSpace()(_block(_block(x, factor * settings.width), 2 * factor * settings.width))
        self.renderer = keras.Model(joined, to_float32(Conv(3)(_block(x, settings.width)), "sigmoid"))

    def call(self, images: Tensor) -> dict[str, Tensor]:
        """(N, K, 2) points, as (x, y) from -1 at one edge to 1 at the other."""
        maps = self.finder(images)
        grid = (2 * np.arange(maps.shape[1], dtype="float32")[:, None] + 1) / maps.shape[1] - 1
        return {"points": ops.stack([ops.sum(grid * ops.softmax(ops.mean(maps, axis), 1), 1) for axis in (1, 2)], -1)}

    def locate(self, images: Any) -> np.ndarray:
        """The points of aligned faces, as (x, y) in pixels."""
        return np.asarray((map_pictures(self, self.call, images)["points"] + 1) * self.settings.resolution / 2 - 0.5)

    def _rebuild(self, batch: Batch) -> tuple[Tensor, Tensor]:
        points, looks = self.call(batch["target"])["points"], self.appearance(batch["source"])
        side = looks.shape[1]
        return points, self.renderer(ops.concatenate([looks, _spots(points, side, 1.6 / side)], -1))

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        points, rebuilt = self._rebuild(batch)
        distances = ops.sqrt(ops.sum(ops.square(points[:, None] - points[:, :, None]), -1) + 1e-6)
        terms = {
            "dssim": 10 * losses.dssim(rebuilt, batch["target"], dssim_windows(self.settings.resolution)[0]),
            "mse": 10 * losses.mse(rebuilt, batch["target"]),
            "spread": self.settings.spread_weight * (2 - ops.mean(distances, axis=(1, 2))),
        }
        return {"main": terms}

    def marked(self, images: Tensor) -> Tensor:
        side, count = self.settings.resolution, self.settings.points
        spots = _spots(self.call(images)["points"], side, 0.045)
        colors = np.asarray(
            0.5 + np.cos(2 * np.pi * (np.arange(count)[:, None] / count + np.arange(3) / 3)) / 2, "float32"
        )
        return ops.clip(images * (1 - ops.max(spots, -1, keepdims=True)) + ops.matmul(spots, colors), 0, 1)

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        return dict(batch) | {"points": self.marked(batch["target"]), "rebuilt": self._rebuild(batch)[1]}

    def samples(self, data: FaceDataSettings, seed: int) -> LandmarkSamples:
        return LandmarkSamples(data, self.settings, seed)

    def predictions(self, source: Path | None, options: Any) -> Iterator[tuple[Path, Any]]:
        """Each face's crop with its points marked, and those points in the crop's pixels."""
        for name, face in faces_in(source, self.settings):
            yield name, map_pictures(self, self.marked, face)
            yield name.with_suffix(".json"), self.locate(face).astype(float).round(2).tolist()

    def figures(self, samples: LandmarkSamples) -> dict[str, float]:
        """Errors of a linear fit to the true landmarks, and of their mean shape, in percent of the eyes' distance."""
        figures = {}
        for framing in ("aligned", "moved"):
            (seen, known), (unseen, truth) = (
                samples.labelled(part, framing == "moved") for part in (samples.trained, samples.held)
            )
            eyes = np.linalg.norm(truth[:, 36:42].mean(axis=1) - truth[:, 42:48].mean(axis=1), axis=-1)
            guesses = {
                "error": linear_fit(self.locate(seen), known, self.locate(unseen)),
                "mean_shape_error": known.mean(axis=0),
            }
            for name, guess in guesses.items():
                figures[f"{name}_{framing}"] = 100 * float(np.mean(np.linalg.norm(guess - truth, axis=-1).T / eyes))
        return figures
