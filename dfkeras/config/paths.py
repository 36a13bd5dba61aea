"""The paths in a config, which a run keeps relative to its folder so that they follow the project."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dfkeras.config.families import settings_class
from dfkeras.settings.base import DRAWN_PREFIX, Settings
from dfkeras.settings.training import InitFromSettings


def as_list(value: str | list[str] | None) -> list[str]:
    """The locations of a path key, which may hold one, several or none."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def real_locations(value: str | list[str] | None) -> list[str]:
    return [location for location in as_list(value) if not location.startswith(DRAWN_PREFIX)]


def relative_to_run(values: dict[str, Any], run: Path) -> dict[str, Any]:
    return _map_paths(values, lambda kind, key, text: relative_path(text, run))


def relative_path(location: str, run: Path) -> str:
    if Path(location).anchor != run.anchor:  # drawn faces, a name on the hub, or another drive
        return location
    return Path(os.path.relpath(location, run)).as_posix()


def located_from_run(values: dict[str, Any], run: Path, written_in: Path) -> dict[str, Any]:
    """Make paths absolute. If the run has moved without its data, they lead to where that still is."""

    def find(kind: type[Settings], key: str, text: str) -> str:
        try:
            here, there = (kind.locate_value(key, text, folder) for folder in (run, written_in))
        except ValueError:  # checking the config will name the key
            return text
        return there if not Path(here).exists() and Path(there).exists() else here

    return _map_paths(values, find)


def _map_paths(values: dict[str, Any], change: Callable[[type[Settings], str, str], str]) -> dict[str, Any]:
    """A copy with each path of `model`, `data`, their stages and `init_from` changed. Mistakes are passed over."""
    values = copy.deepcopy(values)
    sections: list[tuple[Any, type[Settings]]] = [(values.get("init_from"), InitFromSettings)]
    model, stages = values.get("model"), values.get("stages")
    if isinstance(model, dict) and isinstance(model.get("type"), str):
        model_kind = settings_class(model["type"])
        for stage in [values, *(stages if isinstance(stages, list) else [])]:
            if isinstance(stage, dict):
                sections += [(stage.get("model"), model_kind), (stage.get("data"), model_kind.data_settings)]
    for section, kind in sections:
        if not isinstance(section, dict):
            continue
        for key in section.keys() & kind.path_keys():
            if isinstance(section[key], str):
                section[key] = change(kind, key, section[key])
            elif isinstance(section[key], list):
                section[key] = [change(kind, key, str(each)) for each in section[key]]
    return values
