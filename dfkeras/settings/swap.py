"""The `model:` sections of the face-swap families. Names and defaults follow DeepFaceLab's."""

import re
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from dfkeras.errors import suggest
from dfkeras.settings.base import GanType, ModelSettings, Settings
from dfkeras.settings.data import PairDataSettings

FaceTypeOption = Literal["h", "mf", "f", "wf", "head"]
ColorTransfer = Literal["none", "rct", "lct", "mkl", "idt", "sot"]

_COMMON_ARCHITECTURES = [base + tail for base in ("df", "liae") for tail in ("", "-u", "-d", "-ud", "-udt")]


def discriminator_strides(patch_size: int) -> tuple[int, ...]:
    """Strides of the shortest stack of 3x3 convolutions that sees about `patch_size` pixels."""
    candidates = []
    for layers in range(1, 10):
        for bits in range(2 ** (layers - 1)):
            strides = (2, *(1 + (bits >> index & 1) for index in range(layers - 1)))
            field, jump = 1, 1
            for stride in strides:
                field, jump = field + 2 * jump, jump * stride
            candidates.append((abs(field - patch_size), field, layers, -sum(strides), -bits, strides))
    return min(candidates)[-1]


def spectral_recipe(optimizer: dict[str, Any]) -> dict[str, Any]:
    """Our best optimizer for autoencoders. Its rate does not carry over to one that the user names."""
    ours = {"name": "spectral", "learning_rate": 5e-4} if optimizer.get("name", "spectral") == "spectral" else {}
    return ours | {"betas": (0.9, 0.99), "warmup_steps": 50, "clip_norm": 1.0, "average_decay": 0.999}


class SampleSettings(Settings):
    """How a face becomes a training sample."""

    resolution: int = Field(128, ge=16, le=1024)
    """The side of the face picture, in pixels."""
    face_type: FaceTypeOption = "f"
    """How much the picture shows: half face, mid-full, full, whole face or head."""
    random_warp: bool = True
    """Distort the input with a random grid. Turn it off late in training, for sharpness."""
    random_src_flip: bool = False
    """Mirror src faces at random."""
    random_dst_flip: bool = True
    """Mirror dst faces at random."""
    random_scale: float = Field(0.15, ge=0, le=0.5)
    """Faces are enlarged or shrunk at random by up to this share."""
    random_hsv_power: float = Field(0, ge=0, le=1)
    """Shift the hue, saturation and value of src inputs at random. 0.05 is typical."""
    uniform_yaw: bool = False
    """Draw all head turns equally often, however few faces show them."""
    ct_mode: ColorTransfer = "none"
    """Recolour each src sample like a random dst face."""


class SwapSettings(SampleSettings, ModelSettings):
    fixed = frozenset({"resolution", "face_type", "ae_dims", "e_dims", "d_dims", "d_mask_dims", "center_input"})
    data_settings = PairDataSettings
    deepfacelab_optimizer: ClassVar[dict[str, Any]] = {"name": "adabelief", "learning_rate": 5e-5}

    ae_dims: int = Field(256, ge=1, le=4096)
    """Width of the bottleneck."""
    e_dims: int = Field(64, ge=1, le=1024)
    """Width of the encoder."""
    d_dims: int = Field(64, ge=1, le=1024)
    """Width of the decoder."""
    d_mask_dims: int = Field(22, ge=1, le=1024)
    """Width of the mask decoder."""
    center_input: bool = True
    """Centre the pictures on zero before the first layer, which speeds up early training."""
    initialization: Literal["icnr", "glorot"] = "icnr"
    """First weights: icnr starts as a smooth upscaler with quiet residual blocks."""
    masked_training: bool = True
    """Learn the face alone, not what is around it."""
    eyes_mouth_prio: bool = False
    """Weigh errors in the eyes and mouth heavily."""
    blur_out_mask: bool = False
    """Blur the target outside the mask, so that the face's edge blends easily."""
    gan_power: float = Field(0, ge=0, le=10)
    """Weight of the patch discriminator, for late training. 0.1 is typical."""
    gan_type: GanType = "gan"
    """The adversarial loss. DeepFaceLab's is gan; the last three add a gradient penalty."""
    gan_patch_size: int | None = Field(None, ge=3, le=640)
    """Pixels that the discriminator sees at once; by default an eighth of the resolution."""
    gan_dims: int = Field(16, ge=1, le=512)
    """Width of the discriminator."""
    pretrain: bool = False
    """Learn faces in general, from many people. Turning it off starts the bottleneck afresh."""

    @property
    def resolution_unit(self) -> int:
        return 32

    @property
    def gan_strides(self) -> tuple[int, ...]:
        return discriminator_strides(self.gan_patch_size or self.resolution // 8)

    @model_validator(mode="after")
    def _check_resolution(self) -> Self:
        unit = self.resolution_unit
        if self.resolution % unit:
            nearest = max(1, round(self.resolution / unit)) * unit
            raise ValueError(
                f"resolution {self.resolution} should be a multiple of {unit} for this architecture. "
                f"Did you mean {nearest}?"
            )
        if self.gan_power and self.resolution % (shrink := 2 ** self.gan_strides.count(2)):
            raise ValueError(f"gan_patch_size {self.gan_patch_size} needs a resolution that is a multiple of {shrink}")
        return self

    def in_effect(self) -> Self:
        """These settings with what pretrain mode overrules."""
        if not self.pretrain:
            return self
        unused = ("gan_power", "true_face_power", "face_style_power", "bg_style_power", "random_hsv_power")
        return self.model_copy(
            update={key: 0.0 for key in unused if key in type(self).model_fields}
            | dict.fromkeys(("random_src_flip", "random_dst_flip", "uniform_yaw"), True)
            | {"random_warp": False, "ct_mode": "none"}
        )

    @classmethod
    def meaning(cls, values: dict[str, Any], network: str) -> dict[str, Any]:
        meaning = super().meaning(values, network)
        if network != "encoder":
            meaning.pop("center_input", None)
        if architecture := meaning.pop("architecture", None):
            # The other letters, and df against liae, show in the names and shapes of the weights.
            letters = architecture.partition("-")[2]
            meaning["architecture option c"] = "c" in letters
            if network.startswith(("encoder", "inter")):
                meaning["architecture option u"] = "u" in letters
        return meaning

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        if preset != "deepfacelab":
            return {"optimizer": spectral_recipe(optimizer)}
        # DeepFaceLab's dropout switch also makes the rate swing.
        swing = {"schedule": "cycle", "schedule_steps": 500} if optimizer.get("lr_dropout") else {}
        return {
            "model": {"center_input": False, "initialization": "glorot"},
            "optimizer": swing | cls.deepfacelab_optimizer,
        }


class SAEHDSettings(SwapSettings):
    """Swaps faces: DeepFaceLab's main model."""

    fixed = SwapSettings.fixed | {"architecture"}

    architecture: str = "liae-ud"
    """df or liae, then any of: u (normalised code), d (doubled output), t (deeper), c (cosine)."""
    true_face_power: float = Field(0, ge=0, le=10)
    """Weight of the code discriminator, which makes df swaps more like src. 0.01 is typical."""
    face_style_power: float = Field(0, ge=0, le=100)
    """Pull the swap's colour and contrast towards dst's."""
    bg_style_power: float = Field(0, ge=0, le=100)
    """Pull what is around the swapped face towards dst's surroundings."""

    @field_validator("architecture")
    @classmethod
    def _check_architecture(cls, text: str) -> str:
        match = re.fullmatch(r"(df|liae)(?:-([udtc]+))?", text.lower())
        if not match:
            raise ValueError(
                "should be df or liae, optionally with a dash and any of u, d, t, c. "
                + suggest(text, _COMMON_ARCHITECTURES)
            )
        return match[1] + ("-" + "".join(sorted(set(match[2]), key="udtc".index)) if match[2] else "")

    @model_validator(mode="after")
    def _check_true_face(self) -> Self:
        if self.true_face_power and self.is_liae:
            raise ValueError(f"true_face_power needs a df architecture, not {self.architecture}")
        return self

    @property
    def is_liae(self) -> bool:
        return self.architecture.startswith("liae")

    @property
    def options(self) -> str:
        return self.architecture.partition("-")[2]

    @property
    def resolution_unit(self) -> int:
        return 32 if {"d", "t"} & set(self.options) else 16


class Quick96Settings(SAEHDSettings):
    """Swaps faces at 96 pixels, for a first try."""

    deepfacelab_optimizer = {"name": "rmsprop", "learning_rate": 2e-4, "lr_dropout": 0.7, "schedule": "constant"}

    architecture: str = "df-ud"
    resolution: int = Field(96, ge=16, le=1024)
    ae_dims: int = Field(128, ge=1, le=4096)
    d_mask_dims: int = Field(16, ge=1, le=1024)
    random_dst_flip: bool = False
    random_scale: float = Field(0.05, ge=0, le=0.5)

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return super().recipe(preset, optimizer) | {"train": {"batch_size": 4}}


class AMPSettings(SwapSettings):
    """Swaps faces, with a result that can be morphed between the two people."""

    fixed = SwapSettings.fixed | {"inter_dims", "morph_factor"}

    resolution: int = Field(224, ge=16, le=1024)
    face_type: FaceTypeOption = "wf"
    eyes_mouth_prio: bool = True
    inter_dims: int = Field(1024, ge=2, le=4096)
    """Channels of the code, which morphing divides between the two people."""
    morph_factor: float = Field(0.5, gt=0, le=1)
    """The share of those channels that carries src during training."""
    train_inter: bool = False
    """Train the two inter layers, which otherwise keep their random first values."""
