"""Turning a face by editing the code of a frozen df model."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras import losses
from dfkeras.checkpoints import open_results
from dfkeras.data import PairSamples, Sample
from dfkeras.data.posed import yaw_and_pitch
from dfkeras.data.samples import spread
from dfkeras.layers.convolution import serializable
from dfkeras.media import to_float
from dfkeras.models.batching import faces_in, in_stacks, map_pictures, together
from dfkeras.models.swap.base import SIDES
from dfkeras.models.swap.saehd import SAEHD
from dfkeras.ops import Tensor
from dfkeras.settings.checking import check
from dfkeras.settings.data import PairDataSettings
from dfkeras.settings.experimental_swap import LatentPoseSettings, TurnOptions
from dfkeras.training import Batch, Noise, Terms
from dfkeras.training.state import load_results

_TURNS = (-20, -10, 0, 10, 20)


class TurnSamples(PairSamples):
    """Adds two pictures of one person, `before` and `after`, and the `turn` between them in degrees."""

    @functools.cached_property
    def yaws(self) -> dict[str, dict[int, float]]:
        return {
            name: {index: yaw_and_pitch(face)[0] for index, face in side.faces.readable()}
            for name, side in self.sides.items()
        }

    def usable(self, name: str, indices: np.ndarray) -> np.ndarray:
        return np.intersect1d(indices, list(self.yaws[name]))

    @functools.cached_property
    def _trained(self) -> dict[str, np.ndarray]:
        return {name: self.usable(name, side.trained) for name, side in self.sides.items()}

    def picture(self, name: str, index: int) -> np.ndarray:
        return self.sides[name].cache[int(index)][0]

    def _turn(self, name: str, before: int, after: int) -> Sample:
        turn = np.asarray([self.yaws[name][after] - self.yaws[name][before]], "float32")
        return {"before": self.picture(name, before), "after": self.picture(name, after), "turn": turn}

    def training(self, index: int) -> Sample:
        name = SIDES[index % 2]
        pair = np.random.default_rng([self.seed, index]).choice(self._trained[name], 2)
        return super().training(index) | self._turn(name, *pair)

    def held_out(self, warped: bool | None = None) -> list[Sample]:
        held, rng = self.usable("src", self.sides["src"].held), np.random.default_rng(0)
        return [self._turn("src", index, rng.choice(self._trained["src"])) for index in spread(held, 32)]


@serializable
class LatentPose(SAEHD):
    """A df model, and an MLP that moves the output of its `dense1`. The arguments are `LatentPoseSettings`' keys."""

    Settings = LatentPoseSettings
    ranks_by_val_loss = False  # until the turner learns, a sharper face is further from the turned one

    def make_networks(self) -> None:
        super().make_networks()
        code, turn = keras.Input((self.settings.ae_dims,)), keras.Input((1,))
        x = layers.Concatenate()([layers.LayerNormalization()(code), turn / 10])
        for _ in range(3):
            x = layers.Dense(self.settings.turner_dims, "silu", kernel_initializer="he_uniform")(x)
        self.turner = keras.Model((code, turn), code + layers.Dense(code.shape[-1], kernel_initializer="zeros")(x))

    def load_first_weights(self) -> None:
        if base := self.settings.base:
            saved = open_results(Path(base))
            parts = (self.encoder, self.inter, self.decoder_src, self.decoder_dst)
            load_results((weight for part in parts for weight in part.weights), saved)

    def phase_starts(self) -> list[int]:
        return [0 if self.settings.base else self.settings.base_steps]

    def trained_weights(self) -> dict[str, list[keras.Variable]]:
        return {"generator": self.turner.trainable_weights} if self.phase else super().trained_weights()

    def code_of(self, pictures: Tensor) -> Tensor:
        return self.inter.get_layer("dense1")(self.encoder(pictures))

    def turned(self, pictures: Tensor, turn: Tensor, person: str = "src") -> Tensor:
        x = self.turner((self.code_of(pictures), turn + ops.zeros_like(pictures[:, 0, 0, :1])))
        for layer in self.inter.layers[2:]:
            x = layer(x)
        return self.networks[f"decoder_{person}"](x)[0]

    def turn(self, images: Any, yaw: float, person: str = "src") -> np.ndarray:
        """Aligned faces turned by `yaw` degrees, towards the right of the picture, as drawn by one person's decoder."""
        options = check(TurnOptions, {"yaw": yaw, "person": person}, "turn")
        return np.asarray(map_pictures(self, self.turned, images, options.yaw, options.person))

    def prepared(self, batch: Batch) -> Batch:
        is_held_out = isinstance(batch, dict) and set(batch) == {"before", "after", "turn"}
        return batch if is_held_out else super().prepared(batch)

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        if not self.phase:
            return super().loss_terms(batch, noise)
        codes = together(lambda x: ops.stop_gradient(self.code_of(x)), {key: batch[key] for key in ("before", "after")})
        moved = self.turner((codes["before"], batch["turn"]))
        return {"generator": {"code": losses.mae(ops.cast(moved, "float32"), ops.cast(codes["after"], "float32"))}}

    def held_out_terms(self, batch: Batch, noise: Noise) -> Terms:
        return {"loss": 10 * losses.mae(self.turned(batch["before"], batch["turn"]), batch["after"])}

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        return {"src": batch["src_target"]} | {
            f"{turn:+d} degrees": self.turned(batch["src_target"], turn) for turn in _TURNS
        }

    def samples(self, data: PairDataSettings, seed: int) -> TurnSamples:
        return TurnSamples(data, self.settings.in_effect(), seed)

    def predictions(self, source: Path | None, options: TurnOptions) -> Iterator[tuple[Path, Any]]:
        return in_stacks(lambda faces: self.turn(faces, options.yaw, options.person), faces_in(source, self.settings))

    def figures(self, samples: TurnSamples) -> dict[str, float]:
        """A result's yaw is that of the real faces nearest to it. Requests beyond the real range are left out."""
        known, yaws = spread(samples.usable("src", samples.sides["src"].trained), 400), samples.yaws["src"]
        gallery, gallery_yaws = (
            to_float(np.stack([samples.picture("src", at) for at in known])),
            np.array([yaws[at] for at in known]),
        )
        held = sorted(set(spread(samples.usable("src", samples.sides["src"].held), 32)))
        pairs = []
        for turn in _TURNS:
            for index, face in zip(held, self.turn([samples.picture("src", at) for at in held], turn), strict=True):
                nearest = np.argsort(np.square(gallery - face).sum(axis=(1, 2, 3)))[:3]
                if not turn or gallery_yaws.min() <= yaws[index] + turn <= gallery_yaws.max():
                    pairs.append((turn, gallery_yaws[nearest].mean() - yaws[index]))
        asked, measured = np.transpose(pairs)
        slope = float(asked @ measured / (asked @ asked or 1))
        return {"yaw_slope": slope, "yaw_error_degrees": float(np.abs(measured - asked).mean())}
