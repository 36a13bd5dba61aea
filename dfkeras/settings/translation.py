"""The settings of the translation families and DCGAN. Defaults are those of their papers."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dfkeras.settings.base import GanType, Location, ModelSettings, Settings
from dfkeras.settings.data import PictureSetSettings, UnpairedDataSettings


class TranslateOptions(Settings):
    direction: Literal["a2b", "b2a"] = "a2b"
    """Which domain the input is from."""
    guide: Location | None = None
    """A picture of the target domain whose style to take: for munit, and needed by gdwct."""
    styles: int = Field(3, ge=1, le=1000)
    """Without a guide, munit writes this many sampled styles of each picture."""
    seed: int = Field(0, ge=0)
    """Decides the sampled styles."""


class SampleOptions(Settings):
    count: int = Field(16, ge=1, le=1_000_000)
    """Pictures to draw from noise."""
    between: int = Field(0, ge=0, le=1000)
    """Interpolate this many more between each picture and the next."""
    seed: int = Field(0, ge=0)
    """Decides the noise."""


class AdversarialSettings(ModelSettings):
    fixed = frozenset({"resolution", "channels", "width", "judge_width", "spectral_norm", "resampling"})

    resolution: int = Field(256, ge=8, le=2048, multiple_of=4)
    """The side of the training pictures, in pixels."""
    channels: Literal[1, 3] = 3
    """1 for grey, 3 for RGB."""
    width: int = Field(64, ge=2, le=512, multiple_of=2)
    """Channels of the generator at full size."""
    judge_width: int = Field(64, ge=1, le=512)
    """Channels of the discriminator's first layer."""
    gan_type: GanType = "lsgan"
    """The adversarial loss. The last three add a gradient penalty."""
    spectral_norm: bool = False
    """Keep the top singular value of each discriminator kernel at 1."""
    resampling: Literal["strided", "fir"] = "strided"
    """fir changes size through a [1, 3, 3, 1] filter, which does not alias."""


class TranslatorSettings(AdversarialSettings):
    fixed = AdversarialSettings.fixed | {"blocks", "judge_layers", "judge_scales", "pool_size"}
    data_settings = UnpairedDataSettings
    predict_options = TranslateOptions

    blocks: int = Field(4, ge=1, le=32)
    """Residual blocks: in each generator of cyclegan, otherwise in each encoder and decoder."""
    judge_layers: int = Field(4, ge=1, le=8)
    """Halvings in a discriminator."""
    judge_scales: int = Field(3, ge=1, le=5)
    """Discriminators for each domain, each seeing the picture at half the size of the last."""
    pool_size: int = Field(0, ge=0, le=1000)
    """Earlier fakes that each discriminator keeps seeing."""
    gan_weight: float = Field(1, ge=0)
    """Weight of the adversarial loss, for both players."""
    identity_weight: float = Field(10, ge=0)
    """Weight of the L1 error of a picture rendered in its own domain."""
    cycle_weight: float = Field(10, ge=0)
    """Weight of the L1 error of a picture translated there and back."""

    @property
    def least_resolution(self) -> int:
        return int(2 ** (self.judge_layers + self.judge_scales - 1))

    @model_validator(mode="after")
    def _check_judges(self) -> Self:
        if self.resolution < self.least_resolution:
            raise ValueError(
                f"these discriminators need a resolution of {self.least_resolution}. Lower judge_layers or judge_scales"
            )
        return self

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {"optimizer": {"learning_rate": 1e-4, "betas": (0.5, 0.999)}, "train": {"batch_size": 1}}


class CycleGANSettings(TranslatorSettings):
    """Translates between two unpaired sets of pictures, by a round trip."""

    blocks: int = Field(9, ge=1, le=32)
    judge_layers: int = Field(3, ge=1, le=8)
    judge_scales: int = Field(1, ge=1, le=5)
    pool_size: int = Field(50, ge=0, le=1000)
    identity_weight: float = Field(5, ge=0)

    @property
    def least_resolution(self) -> int:
        return 3 * super().least_resolution

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return super().recipe(preset, optimizer) | {"optimizer": {"learning_rate": 2e-4, "betas": (0.5, 0.999)}}


class UNITSettings(TranslatorSettings):
    """Translates through a noisy code that both domains share."""

    gan_type: GanType = "gan"
    judge_layers: int = Field(6, ge=1, le=8)
    judge_scales: int = Field(1, ge=1, le=5)
    gan_weight: float = Field(10, ge=0)
    identity_weight: float = Field(100, ge=0)
    cycle_weight: float = Field(100, ge=0)
    kl_weight: float = Field(0.1, ge=0)
    """Weight of the mean square of the codes, of pictures and of their translations."""


class SharedContentSettings(TranslatorSettings):
    """Translates through a content code, with a decoder for each domain."""

    fixed = TranslatorSettings.fixed | {"shared_encoder"}

    cycle_weight: float = Field(0, ge=0)
    shared_encoder: bool = True
    """One encoder for both domains, rather than one each."""
    content_weight: float = Field(1, ge=0)
    """Weight of the L1 change in the content code after rendering."""

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return super().recipe(preset, optimizer) | {"optimizer": {"learning_rate": 1e-4, "betas": (0.5, 0.9)}}


class StyledSettings(TranslatorSettings):
    fixed = TranslatorSettings.fixed | {"style_dims", "groups"}

    content_weight: float = Field(1, ge=0)
    """Weight of the L1 change in the content code after translation."""
    style_weight: float = Field(1, ge=0)
    """Weight of the L1 distance between the style asked for and the style found."""
    weight_penalty: float = Field(1e-4, ge=0)
    """Times half the sum of the squared kernels."""

    @property
    def least_resolution(self) -> int:
        return max(16, super().least_resolution)


class MUNITSettings(StyledSettings):
    """Translates in many styles, sampled or taken from a guide."""

    cycle_weight: float = Field(0, ge=0)
    style_dims: int = Field(8, ge=1, le=1024)
    """Numbers in a style code."""


class GDWCTSettings(StyledSettings):
    """Translates in the style of a guide, by colouring groups of channels."""

    groups: int = Field(8, ge=1)
    """Groups of channels, each with its own colouring matrix."""
    whitening_weight: float = Field(0.001, ge=0)
    """Weight of each group's distance from unit covariance."""
    coloring_weight: float = Field(10, ge=0)
    """Weight of each colouring basis's distance from orthogonality."""

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if 4 * self.width % self.groups:
            raise ValueError(f"groups should divide the code's {4 * self.width} channels")
        return self


class DCGANSettings(AdversarialSettings):
    """Draws new pictures from noise."""

    fixed = AdversarialSettings.fixed | {"noise_dims", "attention", "gan_type"}
    data_settings = PictureSetSettings
    predict_options = SampleOptions

    resolution: int = Field(64, ge=8, le=1024)
    gan_type: GanType = "gan"
    noise_dims: int = Field(100, ge=1, le=4096)
    """Gaussian values behind each picture."""
    soft_labels: bool = False
    """Teach the discriminator 0.9 to 1 for real and 0 to 0.1 for fake."""
    attention: bool = False
    """Self-attention in both networks, at half size."""

    @property
    def doublings(self) -> int:
        return (self.resolution // 4).bit_length() - 1

    @model_validator(mode="after")
    def _check_resolution(self) -> Self:
        if self.resolution % 2**self.doublings:
            raise ValueError(
                f"resolution {self.resolution} should be 4, 5, 6 or 7 times a power of two, such as 28 or 64"
            )
        return self

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {"optimizer": {"learning_rate": 2e-4, "betas": (0.5, 0.999)}, "train": {"batch_size": 64}}
