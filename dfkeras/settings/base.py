"""What all settings share."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

DRAWN_PREFIX = "drawn:"
GanType = Literal["gan", "lsgan", "hinge", "wgan-gp", "wgan-lp", "dragan"]
_NUMBERS = (int, float, int | None, float | None)


class Settings(BaseModel):
    """Immutable and strict about keys. A field's docstring is its documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in _NUMBERS:
            raise ValueError("should be a number")
        return value

    @classmethod
    def path_keys(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if _holds_path(field.rebuild_annotation())]


def _holds_path(annotation: Any) -> bool:
    return getattr(annotation, "func", None) is _locate or any(map(_holds_path, get_args(annotation)))


def _path_as_text(value: Any) -> Any:
    # YAML reads a folder called 2027 as a number.
    return str(value) if isinstance(value, Path) or type(value) is int else value


def locate(text: str, folder: Path) -> str:
    if not text.strip():
        raise ValueError("should be a path")
    if text.startswith(DRAWN_PREFIX):
        return text
    if os.name != "nt" and not (folder / text).exists():
        if re.match(r"[A-Za-z]:[/\\]", text):
            raise ValueError("should be a path on this machine, not a Windows drive (under WSL, C: is /mnt/c)")
        text = text.replace("\\", "/")
    return str((folder / os.path.expanduser(text)).resolve())  # noqa: PTH111 (Path's would raise on ~name)


def _locate(text: str, info: ValidationInfo) -> str:
    return locate(text, (info.context or {}).get("folder", Path.cwd()))


Location = Annotated[str, BeforeValidator(_path_as_text), AfterValidator(_locate)]
"""A path, made absolute against the `folder` of the validation context; or `drawn:<name>`."""


class ModelSettings(Settings):
    """The `model:` section of one family."""

    fixed: ClassVar[frozenset[str]] = frozenset()
    """Keys that the weights depend on, which therefore cannot change within a run."""

    data_settings: ClassVar[type[Settings]] = Settings
    """The class of this family's `data:` section."""

    predict_options: ClassVar[type[Settings]] = Settings
    """The class of the KEY=VALUE arguments of `dfkeras predict`."""

    @classmethod
    def derived(cls, given: dict[str, Any], data: Any, folder: Path) -> dict[str, Any]:
        """Values for keys missing from `given` that follow from the data, such as a vocabulary."""
        return {}

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Defaults by config section under a preset, given the user's own `optimizer:` keys."""
        return {}
