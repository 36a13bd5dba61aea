"""The `data:` sections."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from dfkeras.errors import DFKerasError, suggest
from dfkeras.settings.base import DRAWN_PREFIX, Location, Pretrained, Settings

Augmentation = str | dict[str, dict[str, Any] | None]
Locations = Annotated[
    list[Location], Field(min_length=1), BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


def make_transforms(entries: list[Augmentation]) -> list[Any]:
    """Albumentations transforms from `Name` or `{Name: {argument: value}}` entries."""
    if not entries:
        return []
    import inspect

    import albumentations

    # A transform that moves pixels would leave the masks and the target behind.
    known = {
        name: value
        for name, value in vars(albumentations).items()
        if isinstance(value, type) and issubclass(value, albumentations.ImageOnlyTransform)
    }
    transforms = []
    for entry in entries:
        for name, arguments in ({entry: None} if isinstance(entry, str) else entry).items():
            if name not in known:
                raise ValueError(
                    f"{name!r} is not an albumentations transform that leaves pixels in place. " + suggest(name, known)
                )
            # Albumentations only warns of an unknown argument.
            accepted = inspect.signature(known[name]).parameters
            for key in set(arguments or {}) - set(accepted):
                raise ValueError(f"{name} has no argument {key!r}. {suggest(key, accepted)}")
            transforms.append(known[name](**(arguments or {})))
    return transforms


def try_transforms(entries: list[Augmentation], shape: tuple[int, ...] = (256, 256, 3)) -> None:
    """Apply each transform once, since one that cannot work might not be drawn until deep into a run."""
    for transform in make_transforms(entries):
        name, image = type(transform).__name__, np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        try:
            result = transform(image=image, force_apply=True)["image"]
        except Exception as error:  # each transform fails in its own way
            raise DFKerasError(f"{name} cannot be applied to a single picture shaped {shape}: {error}") from error
        if result.dtype != np.uint8:
            raise DFKerasError(f"{name} gives {result.dtype} pictures. Leave it out: dfkeras scales pictures itself.")
        if result.shape != shape:
            raise DFKerasError(f"{name} changes a picture's shape from {shape} to {result.shape}.")


class HeldOutSettings(Settings):
    hold_out: float = Field(0.05, ge=0, le=1)
    """The share of the data (of src, for a swap) kept out of training and scored as val_loss."""


class PictureDataSettings(HeldOutSettings):
    augment: list[Augmentation] = []
    """Albumentations transforms for the network's input, as Name or {Name: {argument: value}}."""
    cache_mb: int = Field(1024, ge=0)
    """Memory for decoded pictures. Those that do not fit are decoded at each use."""

    @field_validator("augment", "augment_both", check_fields=False)
    @classmethod
    def _check_transforms(cls, entries: list[Augmentation]) -> list[Augmentation]:
        try_transforms(entries)
        return entries


class PairDataSettings(PictureDataSettings):
    src: Location
    """The face to put in: a faceset (folder, .pak, .zip), a folder of photos, or a video."""
    dst: Location
    """The face to replace, in any of the same forms."""
    augment_both: list[Augmentation] = []
    """Transforms that the target gets too, so that the model learns to draw them: shadows, say."""
    hold_out_dst: float = Field(0, ge=0, le=0.5)
    """The share of dst held out. It trains in full by default, since it will be merged."""
    warp_on_device: bool = False
    """Warp within the training step, for when a GPU waits for the processor."""


class SegmentationDataSettings(PictureDataSettings):
    images: Locations
    """Facesets labelled with polygons or masks; or, with `masks`, one folder of pictures."""
    masks: Location | None = None
    """A folder with a mask of the same name for each picture: light is face or, in a label map, all but 0."""


class FaceDataSettings(PictureDataSettings):
    faces: Locations
    """Facesets, folders of photos or videos: one for each person, or with a folder for each."""
    poses: Location | None = None
    """A CSV file with the columns file, yaw and pitch, in degrees. By default poses come from the landmarks."""


class CropSettings(PictureDataSettings):
    zoom: float = Field(1, ge=1, le=4)
    """Half of the samples are random crops of the picture enlarged by this. The papers use 1.117."""
    flip: bool = False
    """Mirror half of the samples."""
    patches: bool = False
    """Crop at random from the pictures at their own size, instead of shrinking them first."""
    kid_network: Pretrained | None = "timm/resnet18.a1_in1k"
    """The ResNet-18 that `evaluate` measures KID with: a Hugging Face name or a .safetensors file."""


class PictureSetSettings(CropSettings):
    images: Location
    """A folder of pictures or of TFRecord shards, an .npy, or an .npz with an array `images`."""


class UnpairedDataSettings(CropSettings):
    a: Location | None = None
    """The first domain: a folder of pictures or of TFRecord shards, an .npy, or an .npz with `images`."""
    b: Location | None = None
    """The second domain, in any of the same forms."""
    folder: Location | None = None
    """Used instead of those two: a folder with trainA and trainB, and perhaps testA and testB to hold out."""

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        own = [each for each in (self.a, self.b) if each and not each.startswith(DRAWN_PREFIX)]
        if own if self.folder else not (self.a and self.b):
            raise ValueError("give either both a and b, or a folder that holds trainA and trainB")
        return self

    def sources(self) -> dict[str, tuple[Any, Any]]:
        """What to train on and what, if anything, to hold out, for each domain."""
        if not self.folder:
            return {"a": (self.a, None), "b": (self.b, None)}
        found = {path.name.lower(): path for path in Path(self.folder).iterdir()}
        if not {"traina", "trainb"} <= set(found):
            raise DFKerasError(f"data.folder: {self.folder} should hold the folders trainA and trainB.")
        return {name: (found[f"train{name}"], found.get(f"test{name}")) for name in "ab"}
