"""The settings of the experimental families that are built like the swap models."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from dfkeras.checkpoints import open_results
from dfkeras.errors import DFKerasError
from dfkeras.settings.base import Location, Settings, locate
from dfkeras.settings.swap import FaceTypeOption, SAEHDSettings, SwapSettings


class HeadSettings(SwapSettings):
    """Swaps whole heads, at a high resolution."""

    fixed = SwapSettings.fixed | {"learn_mask", "up_down_blocks"}
    deepfacelab_optimizer = {"name": "rmsprop", "learning_rate": 5e-5}

    resolution: int = Field(448, ge=32, le=1024)
    face_type: FaceTypeOption = "head"
    eyes_mouth_prio: bool = True
    gan_dims: int = Field(256, ge=1, le=512)
    gan_patch_size: int | None = Field(None, ge=3, le=640)
    """Pixels that each person's discriminator sees at once; by default a sixteenth of the resolution."""
    learn_mask: bool = True
    """Without a mask branch the masks cover the whole square: merge with mask=hull or a segmenter."""
    up_down_blocks: bool = False
    """Decoder blocks that refine at twice the size and come back, instead of plain residual ones."""

    @property
    def gan_strides(self) -> tuple[int, ...]:
        return (2,) * max(1, (self.gan_patch_size or self.resolution // 16).bit_length() - 1)


class _PowerOfTwoSettings(SwapSettings):
    e_dims: int = Field(16, ge=1, le=1024)
    d_dims: ClassVar[int]  # type: ignore[misc]  # not a key: the decoders mirror the encoder

    @property
    def resolution_unit(self) -> int:
        return 1 << self.resolution.bit_length() - 1


class DeepSettings(_PowerOfTwoSettings):
    """Swaps faces through convolutions alone, down to one pixel."""

    deepfacelab_optimizer = {"name": "rmsprop", "learning_rate": 5e-5}

    ae_dims: int = Field(64, ge=1, le=4096)
    d_mask_dims: int = Field(4, ge=1, le=1024)


class ProgressiveSettings(_PowerOfTwoSettings):
    """Swaps faces, growing from 4 pixels to the full resolution."""

    fixed = SwapSettings.fixed | {"stage_steps", "shared_levels"}
    deepfacelab_optimizer = {"name": "rmsprop", "learning_rate": 2e-4}

    d_mask_dims: ClassVar[int]  # type: ignore[misc]  # not a key: the mask comes from the picture's layers
    stage_steps: int = Field(2000, ge=1)
    """Steps at each size, over which that size also fades in."""
    shared_levels: int = Field(0, ge=0, le=8)
    """The lowest levels of the decoder that both people share."""


class StagedSettings(SwapSettings):
    """Swaps faces with a decoder that gains a second tower part of the way through."""

    deepfacelab_optimizer = {"name": "rmsprop", "learning_rate": 2e-4, "lr_dropout": 0.7, "schedule": "constant"}

    resolution: int = Field(192, ge=16, le=1024)
    ae_dims: int = Field(128, ge=1, le=4096)
    e_dims: int = Field(128, ge=4, le=1024, multiple_of=4)
    d_mask_dims: int = Field(64, ge=2, le=1024)
    join_at: int = Field(20_000, ge=0)
    """The step at which the second tower joins."""

    @property
    def resolution_unit(self) -> int:
        return 16


class TurnOptions(Settings):
    yaw: float = Field(15, ge=-180, le=180)
    """Degrees to turn by. Positive is towards the right of the picture."""
    person: Literal["src", "dst"] = "src"
    """Whose decoder draws the result."""


class LatentPoseSettings(SAEHDSettings):
    """Turns a face by a requested yaw, in the code of a trained df model."""

    fixed = SAEHDSettings.fixed | {"turner_dims"}
    predict_options = TurnOptions

    architecture: str = "df-ud"
    base: Location | None = None
    """A df saehd run or checkpoint, whose weights are frozen and whose architecture and widths are taken over."""
    base_steps: int = Field(20_000, ge=0)
    """Without `base`, the autoencoder is trained first, for this many steps."""
    turner_dims: int = Field(512, ge=1, le=8192)
    """Width of the network that edits the code."""

    @model_validator(mode="after")
    def _check_df(self) -> Self:
        if self.is_liae:
            raise ValueError(f"latent_pose needs a df architecture, not {self.architecture}")
        return self

    @classmethod
    def derived(cls, given: dict[str, Any], data: Any, folder: Path) -> dict[str, Any]:
        if not str(given.get("base", "")).strip() or SAEHDSettings.fixed | {"base_steps", "turner_dims"} <= set(given):
            return {}
        try:
            saved = open_results(Path(locate(str(given["base"]), folder)), newest=True)
        except ValueError as error:
            raise DFKerasError(f"model.base: {error}") from None
        theirs = saved.notes.get("settings", {}).get("model", {})
        if "architecture" not in theirs:
            raise DFKerasError(f"model.base: {given['base']} is not a saehd run, or a checkpoint of one.")
        return {key: theirs[key] for key in SAEHDSettings.fixed}
