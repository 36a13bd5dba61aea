"""Commented configs, a JSON Schema and the reference page, all generated from the typed settings."""

import json
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from dfkeras.config.families import FAMILIES
from dfkeras.config.reading import dump_yaml
from dfkeras.config.schema import SECTIONS, Outline, parse_config
from dfkeras.errors import DFKerasError, suggest
from dfkeras.settings.base import Settings
from dfkeras.settings.callbacks import CallbackSettings
from dfkeras.settings.footage import MergeSettings
from dfkeras.settings.training import InitFromSettings, OptimizerSettings, TrainSettings

_FIRST, _SECOND = "drawn:copper", "drawn:slate"
_DRAWN = dict.fromkeys(("src", "a", "images", "faces", "features"), _FIRST) | {"dst": _SECOND, "b": _SECOND}
# Where the default is DeepFaceLab's but a new project does better with the value in the example config.
_RECOMMENDED: dict[str, dict[str, Any]] = {"saehd": {"face_type": "wf"}}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below", "multiple_of": "a multiple of"}
_COMMON: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "optimizer": OptimizerSettings,
    "init_from": InitFromSettings,
    "callbacks": CallbackSettings,
}


def template(name: str) -> str:
    """What `dfkeras init` prints."""
    others = {
        "merge": lambda: "".join(f"{line}\n" for line in _options(MergeSettings)),
        "schema": lambda: json.dumps(json_schema(), indent=1) + "\n",
        "reference": reference,
        "demo": lambda: Path(__file__).with_name("demo.yaml").read_text(encoding="utf-8"),
    }
    if name.lower() not in (*FAMILIES, *others):
        raise DFKerasError(f"{name!r} is not a family. {suggest(name, [*FAMILIES, *others])}")
    return others[name.lower()]() if name.lower() in others else commented_config(name.lower())


def drawn_data(family: str) -> dict[str, Any]:
    """A `data:` section that needs no files."""
    fields, drawn = FAMILIES[family].data_settings.model_fields, _DRAWN | {"triples": "drawn:both"}
    return {
        key: [_FIRST, _SECOND] if get_origin(fields[key].annotation) is list else drawn[key]
        for key in drawn
        if key in fields
    }


def commented_config(family: str) -> str:
    """Every key with its default and meaning. It runs as it stands, on drawn faces."""
    given = {"model": {"type": family} | _RECOMMENDED.get(family, {}), "data": drawn_data(family)}
    (stage,) = parse_config(given | {"output": "."}).stages
    lines = [f"# {FAMILIES[family].__doc__}", f"output: runs/{family}"]
    for name in SECTIONS:
        lines += ["", f"{name}:", *([f"  type: {family}"] if name == "model" else [])]
        settings = getattr(stage, name)
        for key, value in settings.model_dump(mode="json").items():
            fixed = " Fixed for a run." if name == "model" and key in stage.model.fixed else ""
            # Defaults stay commented out, so that a preset can still change them.
            entry = f"{'' if key in given.get(name, {}) else '# '}{key}: {_inline(value)}"
            lines.append(f"  {entry:<34} # {_explanation(type(settings), key)}{fixed}")
    if options := _options(stage.model.predict_options):
        lines += ["", "# Options of `dfkeras predict`:", *(f"#   {line}" for line in options)]
    return "\n".join(lines) + "\n"


def json_schema() -> dict[str, Any]:
    """For editors, which use it to complete and explain keys. `fit` checks more."""
    definitions: dict[str, Any] = {}

    def section(kind: type[Settings], **more_keys: Any) -> dict[str, Any]:
        schema = kind.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        keys = {key: value | {"description": _description(kind, key)} for key, value in schema["properties"].items()}
        for key in kind.path_keys():  # one path may stand for a list of them
            keys[key] |= {"type": ["array", "string"]} if keys[key].get("type") == "array" else {}
        return schema | {"properties": keys | more_keys}

    sections = {name: section(kind) for name, kind in _COMMON.items()}
    for name, short_form in (("init_from", "string"), ("callbacks", "array")):
        sections[name] |= {"type": ["object", short_form, "null"]}
    for name in ("train", "optimizer"):
        sections[name] |= {"type": ["object", "null"]}
    sections["train"]["properties"]["devices"]["anyOf"].append({"type": "string"})
    family_key = {"anyOf": [{"enum": list(FAMILIES)}, {"type": "string", "pattern": "[.:]"}]}
    model = {"type": "object", "required": ["type"], "properties": {"type": family_key}}
    by_family = [
        {
            "if": {"properties": {"model": {"properties": {"type": {"const": family}}}}},
            "then": {"properties": {"model": section(kind, type={}), "data": section(kind.data_settings)}},
        }
        for family, kind in FAMILIES.items()
    ]
    outline = section(Outline, model=model, **sections) | {"title": "dfkeras config", "allOf": by_family}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **outline, "$defs": definitions}


def reference() -> str:
    """Markdown. A key is listed once, under all the families that share it."""
    lines = [
        "# Config reference",
        "",
        "Printed by `dfkeras init reference`. `dfkeras init FAMILY` shows that family's own defaults.",
    ]
    groups: dict[str, list[tuple[type[Settings], str]]] = {
        "Top level": [(Outline, key) for key in Outline.model_fields]
    }
    groups |= {f"`{name}`": [(kind, key) for key in kind.model_fields] for name, kind in _COMMON.items()}
    for name, attribute in (("`model`", None), ("`data`", "data_settings"), ("`predict`", "predict_options")):
        users: dict[tuple[type[Settings], str], list[str]] = {}
        for family, settings in FAMILIES.items():
            kind = getattr(settings, attribute) if attribute else settings
            for key in kind.model_fields:
                users.setdefault((_describer(kind, key), key), []).append(family)
        for entry, families in users.items():
            groups.setdefault(
                f"{name}: {'all families' if len(families) == len(FAMILIES) else ', '.join(families)}", []
            ).append(entry)
    groups["`merge`"] = [(MergeSettings, key) for key in MergeSettings.model_fields]
    for title, entries in groups.items():
        lines += ["", f"## {title}", "", "| Key | Usual default | Meaning |", "|---|---|---|"]
        for kind, key in entries:
            default = _default(kind, key)
            shown = f"`{default}`" if 0 < len(default) < 30 else "" if default else "required"
            lines.append(f"| `{key}` | {shown} | {_explanation(kind, key)} |")
    return "\n".join(lines) + "\n"


def _options(kind: type[Settings]) -> list[str]:
    return [f"{f'{key}={_default(kind, key)}':<28} # {_explanation(kind, key)}" for key in kind.model_fields]


def _default(kind: type[Settings], key: str) -> str:
    field = kind.model_fields[key]
    return "" if field.is_required() else _inline(field.default)


def _inline(value: Any) -> str:
    return dump_yaml([value], inline=True).strip()[1:-1]


def _describer(kind: type[Settings], key: str) -> type[Settings]:
    """A family that changes only a default inherits the description. This is the class that it comes from."""
    bases = [
        base for base in kind.__mro__ if issubclass(base, Settings) and key in vars(base).get("__annotations__", {})
    ]
    return next(base for base in bases if base.model_fields[key].description)


def _description(kind: type[Settings], key: str) -> str:
    return str(_describer(kind, key).model_fields[key].description)


def _explanation(kind: type[Settings], key: str) -> str:
    """What a key means, and the values that it takes."""
    field, sentences = kind.model_fields[key], [_description(kind, key)]
    if choices := _choices(field.annotation):
        sentences.append(f"Choices: {', '.join(map(_inline, choices))}.")
    bounds = [
        f"{words} {getattr(constraint, name)}"
        for name, words in _BOUNDS.items()
        for constraint in field.metadata
        if hasattr(constraint, name)
    ]
    if bounds:
        sentences.append(f"Range: {', '.join(bounds)}.")
    return " ".join(sentences)


def _choices(annotation: Any) -> list[Any]:
    """All the values of a type that has only a few, and otherwise none."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) in (Union, UnionType):
        options = [_choices(option) for option in get_args(annotation) if option is not type(None)]
        if all(options):
            return [choice for choices in options for choice in choices]
    return []
