"""Samples for the segmenters: an `input` picture and its `mask`."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache, Layers
from dfkeras.data.degrading import blend_background, degrade
from dfkeras.data.facesets import training_faces
from dfkeras.data.masks import decode_mask
from dfkeras.data.samples import Sample, Samples, shuffled, split, spread
from dfkeras.data.warps import Warp
from dfkeras.errors import DFKerasError
from dfkeras.faces import Faceset
from dfkeras.media import resize, to_float, to_uint8
from dfkeras.media.held_open import OpenFolder
from dfkeras.media.images import list_pictures, report_skipped
from dfkeras.settings.data import SegmentationDataSettings
from dfkeras.settings.segmentation import SegmenterSettings

log = logging.getLogger(__name__)

Labelled = Callable[[], Layers]
"""Reads a picture and its mask at the model's size."""


class SegmentationSamples(Samples):
    """With `unlabelled`, every face is used and the masks are the landmark hulls."""

    def __init__(
        self, data: SegmentationDataSettings, settings: SegmenterSettings, seed: int = 0, unlabelled: bool = False
    ) -> None:
        self.size, self.seed, self.augment = settings.resolution, seed, Augmenter(data.augment)
        if data.masks:
            self.items = _from_folders(data.images, Path(data.masks), self.size)
        else:
            facesets = [training_faces(location, settings.face_type, self.size) for location in data.images]
            self.items = _from_faces(facesets, settings, unlabelled)
        self.cache = DecodeCache(lambda index: self.items[index](), data.cache_mb)
        self.trained, self.held = split(len(self.items), data.hold_out)

    def training(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index, 2**31])
        image, mask = self.cache.first_readable(self.trained, shuffled(len(self.trained), index, self.seed))
        if rng.random() < 0.5:
            other = self.cache.first_readable(self.trained, int(rng.integers(len(self.trained))))
            image = to_uint8(blend_background(*map(to_float, (image, mask, *other)), rng=rng))
        warp = Warp.random(rng, self.size, 0.05, flip=True, grid=True)
        image, mask = warp.distort(image), np.asarray(warp.distort(mask, is_mask=True) > 127, "float32")
        return {"input": self.augment(degrade(to_float(image), mask, rng), rng), "mask": to_uint8(mask)[..., None]}

    def held_out(self, most: int = 64) -> list[Sample]:
        positions = spread(np.arange(len(self.held)), min(most, len(self.held)))
        pairs = (self.cache.first_readable(self.held, position) for position in positions)
        return [
            {"input": image, "mask": to_uint8(np.asarray(mask > 127, "float32"))[..., None]} for image, mask in pairs
        ]


def _from_faces(facesets: list[Faceset], settings: SegmenterSettings, unlabelled: bool) -> list[Labelled]:
    """Faces with polygons; only if there are none, faces that a segmenter has masked."""

    def reader(faces: Faceset, index: int) -> Labelled:
        def read() -> Layers:
            face = faces[index]
            with faces.naming(index):
                layers = (face.image, face.mask if face.polygon_mask is None else face.polygon_mask)
            return tuple(to_uint8(face.reframe(each, settings.face_type, settings.resolution)) for each in layers)

        return read

    if unlabelled:
        return [reader(faces, index) for faces in facesets for index in range(len(faces))]
    drawn, masked = [], []
    for faces in facesets:
        for index, face in faces.readable(decode=False):
            if any(len(points) for _, points in face.polygons):
                drawn.append(reader(faces, index))
            elif "xseg_mask" in face.metadata:
                masked.append(reader(faces, index))
    if not drawn and not masked:
        origins = ", ".join(faces.origin for faces in facesets)
        raise DFKerasError(f"No face in {origins} has polygons or a mask. For plain pictures, set data.masks.")
    log.info("Learning from %d faces with %s", len(drawn or masked), "polygons" if drawn else "stored masks")
    return drawn or masked


def _from_folders(folders: list[str], mask_folder: Path, size: int) -> list[Labelled]:
    if len(folders) > 1 or not Path(folders[0]).is_dir():
        raise DFKerasError("With data.masks, data.images should be one folder of pictures.")
    folder = Path(folders[0])
    picture_names = [path.relative_to(folder) for path in list_pictures(folder)]
    mask_names = [path.relative_to(mask_folder) for path in list_pictures(mask_folder)]
    pictures, masks = OpenFolder(folder), OpenFolder(mask_folder)

    def reader(picture_name: Path, mask_name: Path) -> Labelled:
        def read() -> Layers:
            try:
                mask = decode_mask(masks.read_bytes(mask_name))
            except DFKerasError as error:
                raise DFKerasError(f"{mask_folder / mask_name}: {error}") from error
            return resize(pictures.read_image(picture_name), size), resize(mask, size)

        return read

    masks_by_stem = {name.with_suffix(""): name for name in mask_names}
    pairs = [(name, masks_by_stem.get(name.with_suffix(""))) for name in picture_names]
    if not any(mask for _, mask in pairs):
        raise DFKerasError(f"No picture in {folder} has a mask of the same name in {mask_folder}.")
    report_skipped(folder, [f"{picture.name} (no mask)" for picture, mask in pairs if not mask])
    return [reader(picture, mask) for picture, mask in pairs if mask]
