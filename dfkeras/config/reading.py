"""YAML files and KEY=VALUE arguments."""

import contextlib
import copy
import io
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from dfkeras.config.families import settings_class
from dfkeras.config.schema import SECTIONS, Outline
from dfkeras.errors import DFKerasError
from dfkeras.settings.base import Settings, TypedFloat, TypedInt, locate
from dfkeras.settings.training import InitFromSettings

log = logging.getLogger(__name__)

MAX_BYTES, MAX_VALUES = 100_000, 10_000


@contextlib.contextmanager
def blaming(path: object) -> Iterator[None]:
    """Name the file in the message of any mistake that the block finds."""
    try:
        yield
    except DFKerasError as error:
        raise DFKerasError(f"{path}: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise DFKerasError("there is no such file.")
    with path.open("rb") as file:
        values = parse_yaml(file.read(MAX_BYTES + 1))
    if not isinstance(values, dict):
        raise DFKerasError("a config needs the sections model, data and output. `dfkeras init saehd` prints one.")
    return values


class _SpellingConstructor(SafeConstructor):
    """Only the setting knows whether 007 or 2027-01-04 is a name, so the spelling is kept until then."""

    def spelt_int(self, node: Any) -> TypedInt:
        number = TypedInt(self.construct_yaml_int(node))
        number.text = node.value
        return number

    def spelt_float(self, node: Any) -> TypedFloat:
        number = TypedFloat(self.construct_yaml_float(node))
        number.text = node.value
        return number


_SpellingConstructor.add_constructor("tag:yaml.org,2002:int", _SpellingConstructor.spelt_int)
_SpellingConstructor.add_constructor("tag:yaml.org,2002:float", _SpellingConstructor.spelt_float)
_SpellingConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse_yaml(source: bytes | str) -> Any:
    """YAML 1.2, in which 5e-5 is a number."""
    if len(source) > MAX_BYTES:
        raise DFKerasError(f"a config can be {MAX_BYTES:,} bytes at most.")
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _SpellingConstructor
    try:
        values = reader.load(source)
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
    """A copy of a config, or of other settings, with each `section.key=value` set.

    Paths are taken from the working folder. An override holds for the whole run: it is taken out of
    the stages, unless those are among the overrides too.
    """
    values, overrides = copy.deepcopy(values), list(overrides)
    stages_are_given = any(override.startswith("stages=") for override in overrides)
    # The family decides which keys are paths.
    for override in sorted(overrides, key=lambda override: not override.startswith("model.type=")):
        key, equals, text = override.partition("=")
        if not key or not equals:
            raise DFKerasError(f"{override!r} should be KEY=VALUE, such as train.steps=1000.")
        *parents, leaf = key.split(".")
        section = values
        for parent in parents:
            inner = section.get(parent) or {}
            inner = {"run": inner} if parent == "init_from" and not isinstance(inner, dict) else inner
            if not isinstance(inner, dict):
                raise DFKerasError(f"{key}: {parent} is not a section of keys. Give all of it: {parent}=[...].")
            section[parent] = dict(inner)
            section = section[parent]
        section[leaf] = _read_value(key, text, _section_class(values, parents) if parents else kind)
        if stages_are_given:
            continue
        if len(parents) == 1 and parents[0] in SECTIONS:
            _take_out_of_stages(values, parents[0], [leaf])
        elif key in SECTIONS and isinstance(section[leaf], dict):
            _take_out_of_stages(values, key, list(section[leaf]))
    return values


def _take_out_of_stages(values: dict[str, Any], section: str, keys: list[str]) -> None:
    if not isinstance(values.get("stages"), list):
        return
    for stage in values["stages"]:
        if isinstance(stage, dict) and isinstance(stage.get(section), dict):
            for key in stage[section].keys() & keys:
                if section == "data" and key in _section_class(values, ["data"]).source_keys():
                    raise DFKerasError(
                        f"data.{key} changes at the stage at {stage.get('at')}, so an override could mean the data "
                        "before that or after. Edit the config instead."
                    )
                log.info("%s.%s stays as given: the stage at %s will not change it.", section, key, stage.get("at"))
            stage[section] = {key: value for key, value in stage[section].items() if key not in keys}


def _section_class(values: dict[str, Any], parents: list[str]) -> type[Settings]:
    family = values["model"].get("type") if isinstance(values.get("model"), dict) else None
    if parents in (["model"], ["data"]) and isinstance(family, str):
        return settings_class(family) if parents == ["model"] else settings_class(family).data_settings
    return InitFromSettings if parents == ["init_from"] else Settings


def _read_value(key: str, text: str, kind: type[Settings]) -> Any:
    name = key.rpartition(".")[2]

    def located(text: str) -> str:
        return locate(text, Path.cwd()) if key == "init_from" else kind.locate_value(name, text, Path.cwd())

    try:
        if key in ("who", "caption", "text"):
            return text.strip("[]") if key == "who" else text
        if name not in kind.path_keys() and key != "init_from":
            return parse_yaml(text)
        if key != "output" and text.startswith("[") and text.endswith("]") and not Path(text).exists():
            return [located(str(each)) for each in parse_yaml(text)]
        return None if text == "null" else located(text)
    except ValueError as error:
        raise DFKerasError(f"{key}: {text!r} {error}") from None
