"""The `model:` sections of the face segmenters."""

from typing import Any, ClassVar

from pydantic import Field

from dfkeras.settings.base import ModelSettings, Pretrained
from dfkeras.settings.data import SegmentationDataSettings
from dfkeras.settings.swap import FaceTypeOption


class SegmenterSettings(ModelSettings):
    fixed = frozenset({"resolution", "face_type", "width"})
    data_settings = SegmentationDataSettings
    deepfacelab_optimizer: ClassVar[dict[str, Any]] = {"name": "rmsprop", "learning_rate": 1e-4}

    resolution: int = Field(256, ge=64, le=1024, multiple_of=64)
    """The side of the picture that the network sees, in pixels."""
    face_type: FaceTypeOption = "wf"
    """How much of an aligned face that picture shows."""
    width: int = Field(32, ge=2, le=256, multiple_of=2)
    """Channels of the first level."""

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        ours = {"learning_rate": 5e-4, "warmup_steps": 30, "clip_norm": 1.0, "average_decay": 0.999}
        return {"optimizer": cls.deepfacelab_optimizer if preset == "deepfacelab" else ours, "train": {"batch_size": 4}}


class XSegSettings(SegmenterSettings):
    """Draws face masks: DeepFaceLab's segmenter."""

    deepfacelab_optimizer = SegmenterSettings.deepfacelab_optimizer | {"lr_dropout": 0.7}

    pretrain: bool = False
    """Learn to redraw unlabelled faces in grey, through the bottleneck alone."""


class FANSegSettings(SegmenterSettings):
    """Draws face masks with TernausNet, which can start from ImageNet."""

    face_type: FaceTypeOption = "f"
    width: int = Field(64, ge=2, le=256, multiple_of=2)
    pretrained_encoder: Pretrained | None = None
    """A VGG to start from: a Hugging Face name such as timm/vgg11.tv_in1k, or a .safetensors file."""
