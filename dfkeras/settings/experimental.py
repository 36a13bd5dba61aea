"""The settings of the experimental families that do not swap."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from dfkeras.errors import DFKerasError
from dfkeras.settings.base import DRAWN_PREFIX, Location, ModelSettings, Pretrained, Settings
from dfkeras.settings.data import FaceDataSettings, HeldOutSettings, PictureDataSettings
from dfkeras.settings.swap import FaceTypeOption, spectral_recipe
from dfkeras.settings.vocabulary import make_vocabulary
from dfkeras.stored import read_array, read_table

_MOST_CLASSES = 2000  # they are kept in the run's config, whose size is limited


class FaceModelSettings(ModelSettings):
    fixed = frozenset({"resolution", "face_type", "width", "points", "pose_dims", "rest_dims"})
    data_settings = FaceDataSettings

    resolution: int = Field(128, ge=16, le=1024, multiple_of=16)
    """The side of the face picture, in pixels."""
    face_type: FaceTypeOption = "wf"
    """How much of an aligned face that picture shows."""
    width: int = Field(32, ge=2, le=512)
    """Channels of the first layer."""

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {"optimizer": spectral_recipe(optimizer), "train": {"batch_size": 32}}


class PoseOptions(Settings):
    pose: Location
    """A picture of the face whose pose to take."""


class PoseDisentangleSettings(FaceModelSettings):
    """Splits a face into its pose (T) and everything else (P), to give it another face's pose."""

    predict_options = PoseOptions

    resolution: int = Field(96, ge=16, le=1024, multiple_of=16)
    width: int = Field(64, ge=2, le=512)
    pose_dims: int = Field(256, ge=2, le=4096)
    """Numbers in T."""
    rest_dims: int = Field(256, ge=2, le=4096)
    """Numbers in P. The fewer, the less pose can hide there."""
    confusion_weight: float = Field(0.1, ge=0)
    """Weight of keeping the pose unreadable from P."""


class LandmarksSettings(FaceModelSettings):
    """Finds points that follow the face, without labels."""

    points: int = Field(30, ge=2, le=1024)
    """How many."""
    spread_weight: float = Field(0.02, ge=0)
    """Weight of the term that pushes them apart. From about 0.1 it drives them off the face."""


class FeatureDataSettings(HeldOutSettings):
    features: Location
    """An .npz with `features`, shaped (N, H, W, C), and `labels`, numbers or names; or an .npy of the former."""
    labels: Location | None = None
    """With an .npy of features, an .npy of their labels."""

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        features = read_array(Path(self.features), "features")
        labels = read_array(Path(self.labels or self.features), "labels", or_only=bool(self.labels))
        if features.ndim != 4 or labels.size != len(features) or not features.size:
            raise DFKerasError(
                f"{self.features}: expected (N, H, W, C) maps and N labels, not {features.shape} and {labels.shape}."
            )
        return features, labels.ravel().astype(str)


class AttentionClassifierSettings(ModelSettings):
    """Classifies stored feature maps through self-attention."""

    fixed = frozenset({"shape", "classes", "pooled"})
    data_settings = FeatureDataSettings

    shape: tuple[PositiveInt, PositiveInt, PositiveInt] = (7, 7, 192)
    """Height, width and channels of a map. By default, those of the data."""
    classes: list[str] = Field(["mouth open", "mouth shut"], min_length=2, max_length=_MOST_CLASSES)
    """The labels. By default, those of the data."""
    pooled: bool = False
    """Attend to a quarter of the positions, after max pooling."""

    @classmethod
    def derived(cls, given: dict[str, Any], data: Any, folder: Path) -> dict[str, Any]:
        if data.features.startswith(DRAWN_PREFIX) or {"shape", "classes"} <= set(given):
            return {}
        features, labels = data.read()
        found = {"shape": features.shape[1:], "classes": np.unique(labels).tolist()}
        return {key: value for key, value in found.items() if key not in given}

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {"optimizer": {"learning_rate": 1e-3, "clip_norm": 1.0}, "train": {"batch_size": 32}}


DRAWN_CHANGES: dict[str, dict[Any, str]] = {
    "person": {"copper": "show the one with red hair", "slate": "show the one with black hair"},
    "yaw": {-0.4: "turn left", 0: "look ahead", 0.4: "turn right"},
    "smile": {-1: "frown", 1: "smile"},
    "mouth_open": {0: "shut the mouth", 0.9: "open the mouth"},
    "eyes_open": {0.1: "close the eyes", 1: "open the eyes"},
    "light": {-1: "light it from the left", 1: "light it from the right"},
}


class TripleDataSettings(PictureDataSettings):
    triples: Location
    """A CSV file with the columns source, text and target. Its pictures' paths are relative to it."""

    def read(self) -> list[tuple[str, ...]]:
        return read_table(Path(self.triples), "source", "text", "target")

    def listed_files(self, key: str) -> list[Path]:
        names = dict.fromkeys(name for source, _, target in self.read() for name in (source, target))
        return [Path(self.triples).parent / name.replace("\\", "/") for name in names]


class SearchOptions(Settings):
    text: str
    """How the wanted picture differs from the input."""
    gallery: Location
    """The folder of pictures to search."""
    top: int = Field(5, ge=1)
    """How many of the best to list."""


class RetrievalSettings(ModelSettings):
    """Finds a picture from another picture and a sentence that says what differs."""

    fixed = frozenset({"resolution", "width", "pretrained_backbone", "vocabulary", "word_dims", "text_dims", "dims"})
    data_settings = TripleDataSettings
    predict_options = SearchOptions

    resolution: int = Field(224, ge=16, le=1024, multiple_of=16)
    """The side that pictures are shrunk and cropped to."""
    width: int = Field(32, ge=1, le=512)
    """Channels of the first layer, without a pretrained backbone."""
    pretrained_backbone: Pretrained | None = None
    """A ResNet-18 to start from: a Hugging Face name such as timm/resnet18.a1_in1k, or a .safetensors file."""
    vocabulary: str = make_vocabulary([text for choices in DRAWN_CHANGES.values() for text in choices.values()])
    """The known words, with spaces between. By default, the commonest 50 kB of the captions' words."""
    max_words: int = Field(16, ge=1, le=512)
    """Words of a sentence that are read. In Chinese, Japanese and Thai, each character counts as one."""
    word_dims: int = Field(300, ge=1, le=4096)
    """Width of a word's embedding."""
    text_dims: int = Field(1024, ge=1, le=8192)
    """Width of the LSTM."""
    dims: int = Field(512, ge=2, le=8192)
    """Width of the space that is searched."""

    @field_validator("vocabulary")
    @classmethod
    def _check_vocabulary(cls, text: str) -> str:
        if not text.split():
            raise ValueError("should hold some words")
        return text

    @classmethod
    def meaning(cls, values: dict[str, Any], network: str) -> dict[str, Any]:
        return super().meaning(values, network) if network == "composer" else {}

    @classmethod
    def derived(cls, given: dict[str, Any], data: Any, folder: Path) -> dict[str, Any]:
        if data.triples.startswith(DRAWN_PREFIX) or "vocabulary" in given:
            return {}
        return {"vocabulary": make_vocabulary([text for _, text, _ in data.read()])}

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        ours = {"learning_rate": 2e-4, "average_decay": 0.9999, "schedule": "step", "schedule_steps": 25_000}
        return {"optimizer": ours | {"clip_norm": 1.0}, "train": {"batch_size": 32}}
