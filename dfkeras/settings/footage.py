"""Settings of `extract` and `merge`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from dfkeras.settings.base import Location, Settings
from dfkeras.settings.swap import FaceTypeOption


def _read_who(value: Any) -> Any:
    if isinstance(value, Path | str) and value not in ("all", "main"):
        numbers = [part.strip() for part in str(value).split(",")]
        if all(number.isdecimal() for number in numbers):
            return [int(number) for number in numbers]
        if not Path(value).expanduser().is_file():
            raise ValueError("should be all, main, track numbers such as 0,2, or a photo that exists")
        return str(Path(value).expanduser().resolve())
    return [value] if isinstance(value, int) else value


Who = Annotated[list[int] | str, BeforeValidator(_read_who)]


class ExtractSettings(Settings):
    face_type: FaceTypeOption = "wf"
    """How much the pictures show. wf serves every model except head."""
    size: int | None = Field(None, ge=64, le=2048)
    """Their side in pixels; by default each face's own, between 256 and 1024."""
    who: Who = "all"
    """all; main, the largest face as each shot opens; track numbers; or a photo of the person."""
    every: int = Field(1, ge=1)
    """Keep one frame in this many."""


class MergeSettings(Settings):
    who: Who = "main"
    """main, the largest face as each shot opens; all; track numbers; or a photo of the person."""
    alignments: Location | None = None
    """A faceset from this footage, whose faces and landmarks are used instead of searching."""
    frames: tuple[int, int] | None = None
    """The first and last frame, counting from 1, as in 100-150."""
    mode: Literal["overlay", "hist-match", "seamless", "seamless-hist-match", "raw-rgb", "raw-predict", "original"] = (
        "overlay"
    )
    """How the face is blended in. raw-rgb pastes the whole square; raw-predict shows it alone."""
    mask: Literal[
        "auto", "full", "hull", "src", "dst", "both", "either", "xseg-src", "xseg-dst", "xseg-both", "all"
    ] = "auto"
    """The learned masks, the segmenter's, or all four multiplied. auto is all with a segmenter, else both."""
    segmenter: Location | None = None
    """The run of a trained xseg or fanseg, which keeps hands and hair in front of the face."""
    erode: int | None = Field(None, ge=-400, le=400)
    """Shrink the mask, in quarters of a model pixel. By default, an eighth of the resolution."""
    blur: int | None = Field(None, ge=0, le=400)
    """Soften the mask, in the same unit. By default, three eighths of the resolution."""
    face_scale: float = Field(0, ge=-50, le=50)
    """Shrink the face by this many percent."""
    color_transfer: Literal["none", "rct", "lct", "mkl", "mkl-m", "idt", "idt-m", "sot-m", "mix-m"] = "rct"
    """How the face takes on the shot's colours."""
    masked_hist_match: bool = True
    """In the hist-match modes, compare only what is inside the mask."""
    hist_match_threshold: int = Field(238, ge=0, le=255)
    """In those modes, lower values keep highlights out of the match."""
    sharpen: float = Field(0, ge=-100, le=100)
    """Sharpen the face or, below zero, smooth it."""
    sharpen_mode: Literal["gaussian", "box"] = "gaussian"
    """box is the stronger."""
    motion_blur: float = Field(0, ge=0, le=100)
    """Smear the face along its motion, by this percentage of two frames' travel."""
    morph: float | None = Field(None, ge=0, le=1)
    """For AMP: from 0, dst unchanged, to 1, all src."""
    codec: Literal["h264", "lossless", "prores"] = "h264"
    """For a video output."""
    fps: float | None = Field(None, gt=0, le=1000)
    """The frame rate, when pictures are merged into a video."""
    format: Literal["png", "tif", "exr", "jpg"] = "png"
    """For a folder output."""
    bits: Literal[8, 16] | None = None
    """The depth of PNG and TIFF; by default the input's."""
    matte: Location | None = None
    """Also write the matte, to this folder, picture or video."""
    patches: Location | None = None
    """Also write each face as RGBA to this folder, with a JSON file of the matrix that places it."""
    sheet: bool = False
    """Write one picture with a few frames before and after, for trying settings."""
    caption: str | None = Field(None, max_length=200)
    """Text to show at the bottom of every frame."""
    certificate: Location | None = None
    """A PEM certificate chain with which to sign the output under C2PA."""
    private_key: Location | None = None
    """Its PEM key."""

    @field_validator("frames", mode="before")
    @classmethod
    def _read_range(cls, value: Any) -> Any:
        text = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        if value is None:
            return None
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", text)) or not 1 <= int(match[1]) <= int(
            match[2] or match[1]
        ):
            raise ValueError("should be a frame or a range such as 100-150, counting from 1")
        return int(match[1]), int(match[2] or match[1])

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        if (self.mask == "all" or self.mask.startswith("xseg")) and not self.segmenter:
            raise ValueError(f"mask={self.mask} needs segmenter=RUN")
        if bool(self.certificate) != bool(self.private_key):
            raise ValueError("signing needs both certificate and private_key")
        return self

    @property
    def mask_mode(self) -> str:
        return self.mask if self.mask != "auto" else "all" if self.segmenter else "both"
