"""What all settings share."""

import os
import re
import sys
import unicodedata
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

DRAWN_PREFIX = "drawn:"
GanType = Literal["gan", "lsgan", "hinge", "wgan-gp", "wgan-lp", "dragan"]
_WHOLE_NUMBERS = (int, int | None)
_NUMBERS = (*_WHOLE_NUMBERS, float, float | None)
_TEXTS = (str, str | None, list[str], list[str] | None)
_THOUSANDS = re.compile(r"\d{1,3}(\.\d{3})+")


class TypedNumber:
    """A number from YAML that remembers its spelling, since a folder called 007 is not the folder 7."""

    text: str

    def __str__(self) -> str:
        return self.text


class TypedInt(TypedNumber, int):
    pass


class TypedFloat(TypedNumber, float):
    pass


def _untyped(value: Any, as_text: bool) -> Any:
    """`value` with each `TypedNumber` in it replaced by its spelling, or by a plain number."""
    if isinstance(value, list):
        return [_untyped(each, as_text) for each in value]
    if isinstance(value, TypedNumber) and as_text:
        return value.text
    if isinstance(value, TypedInt):
        return int(value)
    return float(value) if isinstance(value, TypedFloat) else value


class Settings(BaseModel):
    """Immutable and strict about keys. A field's docstring is its documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _keep_what_was_typed(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and field.annotation in _NUMBERS:
            raise ValueError("should be a number")
        is_spelt = isinstance(value, str | TypedFloat)
        if field.annotation in _WHOLE_NUMBERS and is_spelt and _THOUSANDS.fullmatch(str(value)):
            raise ValueError(f"{value} is ambiguous. For thousands, write {str(value).replace('.', '')}")
        return _untyped(value, as_text=field.annotation in _TEXTS or _holds_path(field.rebuild_annotation()))

    @classmethod
    def path_keys(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if _holds_path(field.rebuild_annotation())]

    @classmethod
    def source_keys(cls) -> list[str]:
        """The path keys, less those of pretrained networks."""
        return [name for name, field in cls.model_fields.items() if _uses(field.rebuild_annotation(), _locate)]

    @classmethod
    def locate_value(cls, key: str, text: str, folder: Path) -> str:
        """What `text` means as a value of one of the `path_keys`, when it was written in `folder`."""
        if _uses(cls.model_fields[key].rebuild_annotation(), _locate_weights) and not is_weights_file(text):
            return text
        return locate(text, folder)

    def listed_files(self, key: str) -> list[Path]:
        """Further files that the file of a path key names, as a table names pictures."""
        return []


def _holds_path(annotation: Any) -> bool:
    return _uses(annotation, _locate) or _uses(annotation, _locate_weights)


def _uses(annotation: Any, validator: Any) -> bool:
    if getattr(annotation, "func", None) is validator:
        return True
    return any(_uses(part, validator) for part in get_args(annotation))


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path | TypedNumber) or type(value) is int else value


def locate(text: str, folder: Path) -> str:
    if not text.strip():
        raise ValueError("should be a path")
    if text.startswith(DRAWN_PREFIX):
        return text
    if any(unicodedata.category(character) in ("Cc", "Zl", "Zp") for character in text):
        raise ValueError("should be a path with no control character. Put a path with backslashes in single quotes")
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        encoding = sys.getfilesystemencoding()
        raise ValueError(f"should be a name that this locale ({encoding}) can spell. Set PYTHONUTF8=1") from None
    if os.name != "nt" and not (folder / text).exists():
        if re.match(r"[A-Za-z]:[/\\]", text):
            raise ValueError("should be a path on this machine, not a Windows drive (under WSL, C: is /mnt/c)")
        text = text.replace("\\", "/")
    return str((folder / os.path.expanduser(text)).resolve())  # noqa: PTH111 (Path's would raise on ~name)


def _locate(text: str, info: ValidationInfo) -> str:
    return locate(text, (info.context or {}).get("folder", Path.cwd()))


def is_weights_file(text: str) -> bool:
    """As against the name of a model on the hub."""
    return text.lower().endswith(".safetensors")


def _locate_weights(text: str, info: ValidationInfo) -> str:
    return _locate(text, info) if is_weights_file(text) else text


Location = Annotated[str, BeforeValidator(_path_as_text), AfterValidator(_locate)]
"""A path, made absolute against the `folder` of the validation context; or `drawn:<name>`."""

Pretrained = Annotated[str, BeforeValidator(_path_as_text), AfterValidator(_locate_weights)]
"""A Hugging Face name, or the `Location` of a .safetensors file."""


class ModelSettings(Settings):
    """The `model:` section of one family."""

    fixed: ClassVar[frozenset[str]] = frozenset()
    """Keys that the weights depend on, which therefore cannot change within a run."""

    data_settings: ClassVar[type[Settings]] = Settings
    """The class of this family's `data:` section."""

    predict_options: ClassVar[type[Settings]] = Settings
    """The class of the KEY=VALUE arguments of `dfkeras predict`."""

    @classmethod
    def meaning(cls, values: dict[str, Any], network: str) -> dict[str, Any]:
        """What decides how a network's weights are read without showing in their shapes.

        Weights move to another model only if this agrees. By default it is every fixed key except
        sizes, which do show, and the face type, which a network can learn anew.
        """
        keys = cls.fixed - {"face_type", *cls.path_keys()}
        return {key: value for key, value in values.items() if key in keys and type(value) is not int}

    @classmethod
    def derived(cls, given: dict[str, Any], data: Any, folder: Path) -> dict[str, Any]:
        """Values for keys missing from `given` that follow from the data, such as a vocabulary."""
        return {}

    @classmethod
    def recipe(cls, preset: str, optimizer: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Defaults by config section under a preset, given the user's own `optimizer:` keys."""
        return {}
