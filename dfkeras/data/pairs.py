"""Samples of two people, for the swap families.

Each side gives `<side>_input`, `_target`, `_mask` and `_eyes_mouth`.
"""

import functools
import numbers
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache, Layers
from dfkeras.data.facesets import training_faces
from dfkeras.data.pose_coverage import report_missing_poses
from dfkeras.data.samples import Sample, Samples, shuffled, split, spread
from dfkeras.data.warps import Warp, positions
from dfkeras.errors import DFKerasError, suggest
from dfkeras.faces import Faceset, masks
from dfkeras.files import PathLike
from dfkeras.media import color, to_float, to_uint8
from dfkeras.ops import Tensor, sample_at
from dfkeras.settings.checking import check
from dfkeras.settings.data import PairDataSettings
from dfkeras.settings.swap import SampleSettings

HELD_OUT_SAMPLES = 32
_PARTS = ("input", "target", "mask", "eyes_mouth")
BATCH_KEYS = tuple(f"{side}_{part}" for side in ("src", "dst") for part in _PARTS)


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
        bins = np.digitize(list(yaws.values()), np.linspace(-1.2, 1.2, 128)[1:])
        return [np.array(list(yaws))[bins == number] for number in np.unique(bins)]

    def draw(self, index: int) -> Layers:
        number = shuffled(len(self.bins), index, *self.keys) if len(self.bins) > 1 else 0
        members = self.bins[number]
        position = members[shuffled(len(members), index // len(self.bins), *self.keys, number + 1)]
        return self.cache.first_readable(self.trained, position)

    def evenly(self, indices: np.ndarray, count: int) -> list[Layers]:
        return [self.cache.first_readable(indices, at) for at in spread(np.arange(len(indices)), count)]


class PairSamples(Samples):
    def __init__(self, data: PairDataSettings, settings: SampleSettings, seed: int = 0) -> None:
        self.data, self.seed, self.warp_on_device = data, seed, data.warp_on_device
        self.augment, self.augment_both = Augmenter(data.augment), Augmenter(data.augment_both)
        self._open_sides(settings)

    def _open_sides(self, settings: SampleSettings) -> None:
        data = self.data
        sources = {"src": (data.src, data.hold_out), "dst": (data.dst, data.hold_out_dst)}
        sides = {}
        for number, (name, (location, hold_out)) in enumerate(sources.items()):
            faces = training_faces(location, settings.face_type, drawn_size=2 * settings.resolution)
            sides[name] = _Side(faces, settings, hold_out, data.cache_mb / 2, self.seed, number)
        self.settings = settings
        self.sides = sides

    def dataset(self, *args: Any, **kwargs: Any) -> tf.data.Dataset:
        report_missing_poses(self.sides["src"].faces, self.sides["dst"].faces)
        return super().dataset(*args, **kwargs)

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

    def held_out(self, warped: bool | None = None) -> list[Sample]:
        """Both people, under warps that do not depend on the seed, so that runs can be compared.

        A side with no face held out gives faces that it trains on, or its decline would go unseen.

        Args:
            warped: distort the inputs with the grid. By default, if training does.
        """
        if not any(len(side.held) for side in self.sides.values()):
            return []
        grid = self.settings.random_warp if warped is None else warped
        samples: list[Sample] = [{} for _ in range(HELD_OUT_SAMPLES)]
        for name, side in self.sides.items():
            indices = side.held if len(side.held) else side.trained
            for number, (image, *mask_layers) in enumerate(side.evenly(indices, HELD_OUT_SAMPLES)):
                warp = Warp.random(np.random.default_rng(number), len(image), 0.15, flip=False, grid=grid)
                samples[number] |= _sample(name, warp, image, image, *mask_layers)
        return samples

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


class ScriptPairs(PairSamples):
    """The samples of `face_pairs`. Sampling keys that it was not given follow the model that uses them."""

    def __init__(self, data: PairDataSettings, given: SampleSettings, seed: int) -> None:
        super().__init__(data, given, seed)
        self.given = given

    def follow(self, model_settings: SampleSettings, training: bool) -> None:
        chosen = self.given.model_dump(exclude_unset=True)
        chosen["resolution"] = self.given.resolution  # the dataset's shapes are settled already
        # The model itself reads these: to crop faces when merging, and to choose which networks learn.
        shared = ["resolution", "face_type", "random_warp"] if training else ["resolution", "face_type"]
        for key in shared:
            wanted = getattr(model_settings, key)
            if chosen.get(key, wanted) != wanted:
                raise DFKerasError(
                    f"The model works with {key}={wanted!r}, but face_pairs has {key}={chosen[key]!r}. "
                    "Give both the same."
                )
        of_model = {key: getattr(model_settings, key) for key in SampleSettings.model_fields}
        settings = self.given.model_copy(update=of_model | chosen)
        if settings.model_dump() != self.settings.model_dump():
            self._open_sides(settings)


def script_pairs_in(dataset: Any) -> Iterator[ScriptPairs]:
    """The samples behind each `face_pairs` that a dataset draws on, through any `map`, `take` or the like."""
    if isinstance(dataset, tf.distribute.DistributedDataset):
        dataset = getattr(dataset, "_original_dataset", None)
    if isinstance(dataset, tf.data.Dataset):
        if hasattr(dataset, "script_pairs"):
            yield dataset.script_pairs
        for source in dataset._inputs():
            yield from script_pairs_in(source)


def face_pairs(
    src: PathLike, dst: PathLike, *, batch_size: int = 8, seed: int = 0, start_step: int = 0, **settings: Any
) -> tf.data.Dataset:
    """Endless batches for a swap model.

    Args:
        src, dst: each a faceset, a folder of photos or a video.
        start_step: where in the stream to begin, when continuing.
        settings: keys of `SampleSettings` and of the `data:` section. `resolution` must be the model's. Other
            sampling keys that are left out, such as `face_type`, become the model's when it is given the dataset.
            Nothing is held out unless `hold_out` is given.
    """
    for name, source in (("src", src), ("dst", dst)):
        if not isinstance(source, str | os.PathLike):
            raise DFKerasError(
                f"face_pairs: {name} should be the path of a faceset, a folder of photos or a video, not "
                f"{type(source).__name__}. Masks come from each face's landmarks, so write pictures to a folder first."
            )
    if not isinstance(batch_size, numbers.Integral) or batch_size < 1:
        raise DFKerasError(f"face_pairs: batch_size should be a whole number above 0, not {batch_size!r}.")
    known = [*SampleSettings.model_fields, *PairDataSettings.model_fields, "batch_size", "seed", "start_step"]
    for key in settings:
        if key not in known:
            raise DFKerasError(f"face_pairs: {key} is not an argument. {suggest(key, known)}")
    data_keys = {key: settings.pop(key) for key in set(settings) & set(PairDataSettings.model_fields)}
    data = check(PairDataSettings, {"src": src, "dst": dst, "hold_out": 0} | data_keys, "face_pairs")
    samples = ScriptPairs(data, check(SampleSettings, settings, "face_pairs"), seed)
    dataset = samples.dataset(batch_size, start_step)
    dataset.script_pairs = samples
    return dataset
