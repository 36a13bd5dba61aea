"""YAML files and KEY=VALUE arguments."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from dfkeras.config.families import settings_class
from dfkeras.config.schema import Config, Outline, parse_config
from dfkeras.errors import DFKerasError
from dfkeras.files import PathLike
from dfkeras.settings.base import Settings, locate
from dfkeras.settings.training import InitFromSettings

MAX_BYTES, MAX_VALUES = 100_000, 10_000


def load_config(path: PathLike, overrides: Iterable[str] = ()) -> Config:
    """Read a config file, or the config.yaml of a run folder."""
    path = Path(path).expanduser()
    path = path / "config.yaml" if path.is_dir() else path
    try:
        if not path.exists():
            raise DFKerasError("there is no such file.")
        with path.open("rb") as file:
            values = parse_yaml(file.read(MAX_BYTES + 1))
        if not isinstance(values, dict):
            raise DFKerasError("a config needs the sections model, data and output. `dfkeras init saehd` prints one.")
        return parse_config(apply_overrides(values, overrides), path.absolute().parent)
    except DFKerasError as error:
        raise DFKerasError(f"{path}: {error}") from None


def parse_yaml(source: bytes | str) -> Any:
    """YAML 1.2, in which 5e-5 is a number."""
    if len(source) > MAX_BYTES:
        raise DFKerasError(f"a config can be {MAX_BYTES:,} bytes at most.")
    try:
        values = YAML(typ="safe", pure=True).load(source)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark, problem = (
            getattr(error, "problem_mark", None),
            getattr(error, "problem", None) or str(error).split("\n")[0],
        )
        if "double-quoted" in str(getattr(error, "context", "")):
            problem += ". Put a path with backslashes in single quotes"
        elif hasattr(error, "encoding"):
            problem += ". Save the file as UTF-8"
        raise DFKerasError(f"{f'line {mark.line + 1}: ' if mark else ''}not valid YAML: {problem}.") from None
    pending = [values]
    for value in pending:  # aliases can make a short file stand for an endless one
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else []
        if len(pending) > MAX_VALUES:
            raise DFKerasError(f"a config can hold {MAX_VALUES:,} values at most.")
    return values


def dump_yaml(values: Any, inline: bool = False) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width, writer.sort_base_mapping_type_on_output = inline, 4096, False  # type: ignore[assignment]
    writer.dump(values, text)
    return text.getvalue()


def apply_overrides(values: dict[str, Any], overrides: Iterable[str], kind: type[Settings] = Outline) -> dict[str, Any]:
    """Set each `section.key=value`, in a config or in other settings. Paths are taken from the working folder."""
    # The family decides which keys are paths.
    for override in sorted(overrides, key=lambda override: not override.startswith("model.type=")):
        key, equals, text = override.partition("=")
        if not key or not equals:
            raise DFKerasError(f"{override!r} should be KEY=VALUE, such as train.steps=1000.")
        *parents, leaf = key.split(".")
        section = values
        for parent in parents:
            inner = section.get(parent) or {}
            inner = {"run": inner} if parent == "init_from" and isinstance(inner, str) else inner
            if not isinstance(inner, dict):
                raise DFKerasError(f"{key}: {parent} is not a section of keys. Give all of it: {parent}=[...].")
            section[parent] = dict(inner)
            section = section[parent]
        section[leaf] = _read_value(key, text, _section_class(values, parents) if parents else kind)
    return values


def _section_class(values: dict[str, Any], parents: list[str]) -> type[Settings]:
    family = values["model"].get("type") if isinstance(values.get("model"), dict) else None
    if parents in (["model"], ["data"]) and isinstance(family, str):
        return settings_class(family) if parents == ["model"] else settings_class(family).data_settings
    return InitFromSettings if parents == ["init_from"] else Settings


def _read_value(key: str, text: str, kind: type[Settings]) -> Any:
    name = key.rpartition(".")[2]
    try:
        if key in ("who", "caption", "text"):
            return text.strip("[]") if key == "who" else text
        if name not in kind.path_keys() and key != "init_from":
            return parse_yaml(text)
        if key != "output" and text.startswith("[") and text.endswith("]") and not Path(text).exists():
            return [locate(str(each), Path.cwd()) for each in parse_yaml(text)]
        return None if text == "null" else locate(text, Path.cwd())
    except ValueError as error:
        raise DFKerasError(f"{key}: {text!r} {error}") from None
