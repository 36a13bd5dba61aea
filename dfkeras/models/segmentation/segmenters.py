"""XSeg and FANSeg."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from keras import ops

from dfkeras import losses
from dfkeras.data import SegmentationSamples
from dfkeras.data.sources import with_channels
from dfkeras.errors import DFKerasError
from dfkeras.faces import Face, Faceset, open_source
from dfkeras.layers.convolution import serializable
from dfkeras.media import resize
from dfkeras.models.batching import checked_pictures, map_pictures, pictures_in, required
from dfkeras.models.segmentation import networks
from dfkeras.models.segmentation.vgg import load_vgg
from dfkeras.models.swap.reconstruction import dssim_windows
from dfkeras.ops import Tensor
from dfkeras.settings.data import SegmentationDataSettings
from dfkeras.settings.segmentation import FANSegSettings, XSegSettings
from dfkeras.training import Batch, Model, Noise, Terms


class Segmenter(Model):
    """Learns which pixels are face, from labelled pictures."""

    sums_over_batch = True
    batch_keys = ("input", "mask")
    ranks_by_val_loss = False  # cross-entropy rises with confidence, even as the overlap improves

    def call(self, images: Tensor) -> Tensor:
        return ops.sigmoid(self.unet(images))

    def call_inputs(self, data: Any) -> tuple[Any, ...]:
        if isinstance(data, dict) and "input" in data:
            data = data["input"]
        (pictures,) = super().call_inputs(data)
        return (checked_pictures(self, pictures),)

    def segment(self, images: Any) -> np.ndarray:
        """The probability of face, (N, R, R, 1), for RGB pictures: uint8 or float in [0, 1]."""
        return np.asarray(map_pictures(self, self.call, images))

    def segment_face(self, face: Face, size: int) -> np.ndarray:
        """A mask of the whole aligned picture at `size`, even if the model sees another face type."""
        face_type, side = self.settings.face_type, self.settings.resolution
        mask = self.segment(face.reframe(face.image, face_type, side))[..., 0]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        # Replicated by a pixel, or a mask that reaches the edge would fade there.
        matrix = face.matrix(face_type, side) + np.outer([1, 1], [0, 0, 1])
        return resize(cv2.warpAffine(np.pad(mask, 1, "edge"), matrix, (face.size,) * 2, flags=flags), size)

    def refuse_pretraining(self) -> None:
        if getattr(self.settings, "pretrain", False):
            raise DFKerasError(
                "This segmenter is in pretrain mode, and draws no masks until it is trained with that off."
            )

    def predictions(self, source: Path | None, options: Any) -> Iterator[tuple[Path, Any]]:
        """A mask for each picture, of its size and name: 255 is face."""
        self.refuse_pretraining()
        faces = open_source(required(source), folder_kinds=(Faceset,))
        if not isinstance(faces, Faceset):
            for name, image in pictures_in(source):
                mask = self.segment(resize(with_channels(image, 3), self.settings.resolution))[..., 0]
                yield name.with_suffix(".png"), resize(mask, image.shape[1], image.shape[0])
        else:
            for index, face in faces.readable():
                yield faces.entries[index].path.with_suffix(".png"), self.segment_face(face, face.size)

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        logits = self.unet(batch["input"])
        found, true = ops.cast(logits > 0, "float32"), ops.cast(batch["mask"], "float32")
        if true.shape != logits.shape:
            raise DFKerasError(f"Masks should be shaped {tuple(logits.shape)}, not {tuple(true.shape)}.")
        shared, either = (ops.sum(combine(found, true), axis=(1, 2, 3)) for combine in (ops.minimum, ops.maximum))
        return {
            "main": {"cross_entropy": losses.sigmoid_cross_entropy(true, logits)},
            "scores": {"iou": ops.where(either > 0, shared / ops.maximum(either, 1), 1.0)},
        }

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        picture, mask = batch["input"], self.call(batch["input"])
        return {"picture": picture, "label": batch["mask"], "predicted": mask, "cut out": picture * mask}

    def samples(self, data: SegmentationDataSettings, seed: int) -> SegmentationSamples:
        return SegmentationSamples(data, self.settings, seed, unlabelled=getattr(self.settings, "pretrain", False))


@serializable
class XSeg(Segmenter):
    """DeepFaceLab's segmenter. The arguments are the keys of `XSegSettings`."""

    Settings = XSegSettings

    def make_networks(self) -> None:
        self.unet = networks.xseg(self.settings.resolution, self.settings.width, not self.settings.pretrain, "unet")

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        if not self.settings.pretrain:
            return super().loss_terms(batch, noise)
        grey = ops.sum(batch["input"] * np.asarray([0.299, 0.587, 0.114], "float32"), axis=-1, keepdims=True)
        drawn = self.call(batch["input"])
        dssim = sum(5 * losses.dssim(grey, drawn, window) for window in dssim_windows(self.settings.resolution))
        return {"main": {"dssim": dssim, "mse": 10 * losses.mse(grey, drawn)}}


@serializable
class FANSeg(Segmenter):
    """TernausNet, DeepFaceLab's earlier segmenter. The arguments are the keys of `FANSegSettings`."""

    Settings = FANSegSettings

    def make_networks(self) -> None:
        self.unet = networks.ternaus(self.settings.resolution, self.settings.width, "unet")

    def load_first_weights(self) -> None:
        if self.settings.pretrained_encoder:
            load_vgg(self.unet, self.settings.pretrained_encoder)
