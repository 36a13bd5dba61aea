"""Samples of two people, for the swap families.

Each side gives `<side>_input`, `_target`, `_mask` and `_eyes_mouth`.
"""

import functools
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache, Layers
from dfkeras.data.samples import Sample, Samples, shuffled, split, spread
from dfkeras.data.warps import Warp, positions
from dfkeras.faces import Faceset, load_faces, masks
from dfkeras.files import PathLike
from dfkeras.media import color, to_float, to_uint8
from dfkeras.ops import Tensor, sample_at
from dfkeras.settings.data import PairDataSettings
from dfkeras.settings.swap import SampleSettings

HELD_OUT_SAMPLES = 32
_PARTS = ("input", "target", "mask", "eyes_mouth")


class _Side:
    """One person's faces, cropped for the model, and the order that they are drawn in."""

    def __init__(self, faces: Faceset, settings: SampleSettings, hold_out: float, cache_mb: float, *keys: int) -> None:
        self.faces, self.settings, self.keys = faces, settings, keys
        self.trained, self.held = split(len(faces), hold_out)
        self.cache = DecodeCache(self._decode, cache_mb)
        self.bins = self._yaw_bins() if settings.uniform_yaw else [np.arange(len(self.trained))]

    def _decode(self, index: int) -> Layers:
        face = self.faces[index]
        frame = functools.partial(face.reframe, face_type=self.settings.face_type, size=self.settings.resolution)
        with self.faces.naming(index):
            image, mask = face.image, face.mask
        features = masks.feature_mask(face.landmarks, image.shape, masks.EYES + masks.MOUTH) * (mask != 0)
        features = frame(features)
        return frame(image), to_uint8(frame(mask)), to_uint8(features / (features.max() or 1))

    def _yaw_bins(self) -> list[np.ndarray]:
        trained = Faceset([self.faces.entries[index] for index in self.trained], self.faces.origin)
        yaws = {position: -face.pose[1] for position, face in trained.readable(decode=False)}
        numbers = np.digitize(list(yaws.values()), np.linspace(-1.2, 1.2, 128)[1:])
        return [np.array(list(yaws))[numbers == number] for number in np.unique(numbers)]

    def draw(self, index: int) -> Layers:
        number = shuffled(len(self.bins), index, *self.keys) if len(self.bins) > 1 else 0
        members = self.bins[number]
        position = members[shuffled(len(members), index // len(self.bins), *self.keys, number + 1)]
        return self.cache.first_readable(self.trained, position)

    def evenly(self, indices: np.ndarray, count: int) -> list[Layers]:
        return [self.cache.first_readable(indices, at) for at in spread(np.arange(len(indices)), count)]


class PairSamples(Samples):
    def __init__(self, data: PairDataSettings, settings: SampleSettings, seed: int = 0) -> None:
        self.settings, self.seed, self.warp_on_device = settings, seed, data.warp_on_device
        self.augment, self.augment_both = Augmenter(data.augment), Augmenter(data.augment_both)
        sources = {"src": (data.src, data.hold_out), "dst": (data.dst, data.hold_out_dst)}
        self.sides = {}
        for number, (name, (location, hold_out)) in enumerate(sources.items()):
            faces = load_faces(location, settings.face_type, drawn_size=2 * settings.resolution)
            self.sides[name] = _Side(faces, settings, hold_out, data.cache_mb / 2, seed, number)

    def training(self, index: int) -> Sample:
        return self.one_side("src", index) | self.one_side("dst", index)

    def one_side(self, name: str, index: int) -> Sample:
        settings, side, is_src = self.settings, self.sides[name], name == "src"
        rng = np.random.default_rng([*side.keys, index, 2**31])
        flip = settings.random_src_flip if is_src else settings.random_dst_flip
        warp = Warp.random(rng, settings.resolution, settings.random_scale, flip, settings.random_warp)
        target, *mask_layers = side.draw(index)
        if is_src and settings.ct_mode != "none":
            dst = self.sides["dst"]
            reference, *_ = dst.cache.first_readable(dst.trained, int(rng.integers(len(dst.trained))))
            target = to_uint8(color.transfer_color(settings.ct_mode, to_float(target), to_float(reference), rng))
        given = target = self.augment_both(target, rng)
        if is_src and (power := settings.random_hsv_power):
            degrees = max(1, int(180 * power))
            shifts = (
                int(rng.integers(-degrees, degrees + 1)),
                *rng.uniform(-power / 2, power / 2, 2).tolist(),
            )
            given = to_uint8(color.shift_hsv(to_float(given), *shifts))
        make = _unwarped_sample if self.warp_on_device else _sample
        return make(name, warp, self.augment(given, rng), target, *mask_layers)

    def held_out(self, warped: bool = True) -> list[Sample]:
        """Under warps that depend on neither the seed nor the recipe, so that runs can be compared."""
        samples: list[Sample] = [{} for _ in range(HELD_OUT_SAMPLES)]
        for name, side in self.sides.items():
            for number, (image, *mask_layers) in enumerate(side.evenly(side.held, HELD_OUT_SAMPLES)):
                warp = Warp.random(np.random.default_rng(number), len(image), 0.15, flip=False, grid=warped)
                samples[number] |= _sample(name, warp, image, image, *mask_layers)
        return [sample for sample in samples if sample]

    def preview(self) -> list[Sample]:
        samples: list[Sample] = [{} for _ in range(4)]
        for name, side in self.sides.items():
            for sample, (image, *mask_layers) in zip(samples, side.evenly(side.trained, 4), strict=True):
                sample |= _sample(name, Warp(len(image)), image, image, *mask_layers)
        return samples


def _sample(
    name: str, warp: Warp, given: np.ndarray, target: np.ndarray, mask: np.ndarray, features: np.ndarray
) -> Sample:
    moved = warp.move(target)
    return {
        f"{name}_input": moved if given is target and warp.nodes is None else warp.distort(given),
        f"{name}_target": moved,
        f"{name}_mask": warp.move(mask, is_mask=True)[..., None],
        f"{name}_eyes_mouth": warp.move(features, is_mask=True)[..., None],
    }


def _unwarped_sample(name: str, warp: Warp, *layers: np.ndarray) -> Sample:
    parts = dict(zip(_PARTS, map(np.atleast_3d, layers), strict=True)) | warp.as_arrays()
    return {f"{name}_{part}": array for part, array in parts.items()}


def finish_warps(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Apply the warps that `warp_on_device` has left in a batch."""
    batch = dict(batch)
    for name in [key.removesuffix("_nodes") for key in batch if key.endswith("_nodes")]:
        size = batch[f"{name}_input"].shape[1]
        moved, distorted = positions(batch.pop(f"{name}_inverse"), batch.pop(f"{name}_nodes"), size)
        for part in _PARTS:
            warped = sample_at(batch[f"{name}_{part}"], distorted if part == "input" else moved, part in _PARTS[:2])
            batch[f"{name}_{part}"] = ops.clip(warped, 0, 1)
    return batch


def face_pairs(
    src: PathLike, dst: PathLike, *, batch_size: int = 8, seed: int = 0, start_step: int = 0, **settings: Any
) -> tf.data.Dataset:
    """Endless batches for a swap model.

    Args:
        src, dst: each a faceset, a folder of photos or a video.
        start_step: where in the stream to begin, when continuing.
        settings: keys of `SampleSettings`, such as `resolution` and `face_type`, and of the
            `data:` section. Nothing is held out unless `hold_out` is given.
    """
    data_keys = {key: settings.pop(key) for key in set(settings) & set(PairDataSettings.model_fields)}
    data = PairDataSettings.model_validate({"src": src, "dst": dst, "hold_out": 0} | data_keys)
    return PairSamples(data, SampleSettings(**settings), seed).dataset(batch_size, start_step)
