"""Settings of `extract` and `merge`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from dfkeras.settings.base import Settings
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
