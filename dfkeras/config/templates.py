"""Commented configs, generated from the typed settings."""

from typing import Any

from dfkeras.config.families import FAMILIES
from dfkeras.config.reading import dump_yaml
from dfkeras.config.schema import SECTIONS, parse_config
from dfkeras.errors import DFKerasError, suggest
from dfkeras.settings.base import Settings
from dfkeras.settings.footage import MergeSettings

_DRAWN = {"src": "drawn:copper", "dst": "drawn:slate", "images": ["drawn:copper", "drawn:slate"]}


def commented_config(family: str) -> str:
    """Every key with its default and meaning. It runs as it stands, on drawn faces."""
    if family == "merge":
        defaults = MergeSettings().model_dump(mode="json")
        return "".join(f"{f'{k}={_inline(v)}':<28} # {_description(MergeSettings, k)}\n" for k, v in defaults.items())
    if family not in FAMILIES:
        raise DFKerasError(f"{family!r} is not a family. {suggest(family, FAMILIES)}")
    fields = FAMILIES[family].data_settings.model_fields
    data = {key: value for key, value in _DRAWN.items() if key in fields}
    (stage,) = parse_config({"model": {"type": family}, "data": data, "output": "."}).stages
    lines = [f"output: runs/{family}"]
    for name in SECTIONS:
        lines += ["", f"{name}:", *([f"  type: {family}"] if name == "model" else [])]
        settings = getattr(stage, name)
        for key, value in settings.model_dump(mode="json").items():
            fixed = " Fixed for a run." if name == "model" and key in stage.model.fixed else ""
            # Defaults stay commented out, so that a preset can still change them.
            entry = f"{'' if name == 'data' and key in data else '# '}{key}: {_inline(value)}"
            lines.append(f"  {entry:<34} # {_description(type(settings), key)}{fixed}")
    return "\n".join(lines) + "\n"


def _inline(value: Any) -> str:
    return dump_yaml([value], inline=True).strip()[1:-1]


def _description(kind: type[Settings], key: str) -> str:
    """A family that changes only a default inherits the description."""
    fields = (getattr(base, "model_fields", {}).get(key) for base in kind.__mro__ if issubclass(base, Settings))
    return next(field.description for field in fields if field and field.description)
