"""Turning pydantic's findings into sentences."""

import re
import reprlib
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from dfkeras.errors import DFKerasError, suggest
from dfkeras.settings.base import Settings, TypedNumber

Checked = TypeVar("Checked", bound=Settings)

_RENAMED = {"archi": "architecture", "lr": "learning_rate", "clipgrad": "clip_norm", "target_iter": "steps"}
_show = reprlib.Repr()
_show.maxstring = 120


def check(kind: type[Checked], values: Any, section: str = "", folder: Path | None = None) -> Checked:
    """Validate one section. Relative paths in it are taken from `folder`."""
    try:
        return kind.model_validate(values, context={"folder": folder or Path.cwd()})
    except ValidationError as failure:
        # A misspelt key also shows as a missing one; the misspelling is the news.
        errors = sorted(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        by_key = {error["loc"][:1]: error for error in reversed(errors)}
        problems = [_explain(kind, section, error) for error in reversed(by_key.values())]
        raise DFKerasError("\n".join(problems)) from None


def _shown(value: Any) -> str:
    return value.text if isinstance(value, TypedNumber) else _show.repr(value)


def _explain(kind: type[Settings], section: str, error: Any) -> str:
    name = str(error["loc"][0]) if error["loc"] else ""
    inner = get_args(kind.model_fields[name].annotation)[:1] if name in kind.model_fields else ()
    if len(error["loc"]) > 1 and inner and isinstance(inner[0], type) and issubclass(inner[0], Settings):
        return _explain(inner[0], f"{section}.{name}", error | {"loc": error["loc"][1:]})
    key, value = ".".join(filter(None, (section, name))), _shown(error["input"])
    if error["type"] in ("extra_forbidden", "invalid_key"):
        if (section, name) == ("", "augment"):
            return "augment belongs under data:, as data.augment."
        meant = _RENAMED.get(name) if _RENAMED.get(name) in kind.model_fields else name
        return f"{key} (set to {value}) is not a setting. {suggest(meant, kind.model_fields)}"
    if error["type"] == "missing" and len(error["loc"]) == 1:
        return f"{key} is missing. {kind.model_fields[name].description or ''}"
    if error["type"] == "literal_error":
        choices = re.findall(r"(?<![\w-])(?!or )[\w-]+", error["ctx"]["expected"])
        return f"{key}: {value} is not a choice. {suggest(error['input'], choices)}"
    if error["type"] in ("model_type", "dict_type"):
        return f"{key}: {value} should be a section of `key: value` lines."
    reason = re.sub(r"^(Value error,|Input) ", "", error["msg"]).rstrip(".")
    sentence = f"{key}: {value} {reason}" if reason.startswith("should") else f"{key}: {reason}"
    return sentence if sentence.endswith("?") else f"{sentence}."
