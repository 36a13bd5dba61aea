"""The `data:` sections."""

from typing import Any

from pydantic import Field, field_validator

from dfkeras.errors import suggest
from dfkeras.settings.base import Location, Settings

Augmentation = str | dict[str, dict[str, Any] | None]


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


class PictureDataSettings(Settings):
    hold_out: float = Field(0.05, ge=0, le=1)
    """The share of pictures (of src, for a swap) kept out of training and scored as val_loss."""
    augment: list[Augmentation] = []
    """Albumentations transforms for the network's input, as Name or {Name: {argument: value}}."""
    cache_mb: int = Field(1024, ge=0)
    """Memory for decoded pictures. Those that do not fit are decoded at each use."""

    @field_validator("augment", "augment_both", check_fields=False)
    @classmethod
    def _check_transforms(cls, entries: list[Augmentation]) -> list[Augmentation]:
        make_transforms(entries)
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


class SegmentationDataSettings(PictureDataSettings):
    images: list[Location] = Field(min_length=1)
    """Facesets labelled with polygons or masks; or, with `masks`, one folder of pictures."""
    masks: Location | None = None
    """A folder with a mask of the same name for each picture: light is face, dark is not."""

    @field_validator("images", mode="before")
    @classmethod
    def _accept_one(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]
